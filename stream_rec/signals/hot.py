"""The items that trend most and those just listed, kept up as the stream runs. An index knows only its own day's."""

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.signals import Click
from stream_rec.signals.recent import clicked_before
from stream_rec.signals.trend import trend_of
from stream_rec.store import scratch
from stream_rec.store.component import ITEMS, NONE, Component, reference, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

HOT, JUST_LISTED = 64, 64
RENEW_EVERY = 512


class HotItems(Component):
    name = "hot"
    state: Record = scalars(
        items=reference(ITEMS, HOT),  # best first
        count="i8",
        as_of="i8",  # the count of clicks when they were chosen
        just_listed=reference(ITEMS, JUST_LISTED),  # a ring
        listed="i8",
    )

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        if m.recent.state.count - m.hot.state.as_of >= RENEW_EVERY:
            _renew(m, s)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        state = self.state
        items = state["items"][: state["count"]]
        state["count"] = count = np.count_nonzero(items != NONE)
        state["items"][:count] = items[items != NONE]
        if not len(m.items):
            state["as_of"] = 0


@inline
def note_listed(hot: Record, item: int) -> None:
    hot.just_listed[hot.listed % JUST_LISTED] = item
    hot.listed += 1


@inline
def contenders(m: Model) -> int:
    """Counts the items that may be hot now: those that were, and those clicked since."""
    count: int = m.hot.state.count + m.recent.state.count - m.hot.state.as_of
    return count


@inline
def contender(m: Model, index: int) -> int:
    """Gives one of those. It may be NONE, or come more than once."""
    hot = m.hot.state
    item: int = hot.items[index] if index < hot.count else clicked_before(m.recent, index - hot.count + 1)
    return item


@routine
def _renew(m: Model, s: Scratch) -> None:
    hot, marks = m.hot.state, s.marks.of
    for index in range(contenders(m)):
        item = contender(m, index)
        if item != NONE and not marks[item]:
            marks[item] = 1
            scratch.offer(s.top, HOT, item, trend_of(m.trend.state, m.items.rows[item]))
    for index in range(contenders(m)):
        marks[contender(m, index)] = 0
    hot.count, hot.as_of = scratch.finish(s.top), m.recent.state.count
    for index in range(hot.count):
        hot.items[index] = s.top.items[index]
