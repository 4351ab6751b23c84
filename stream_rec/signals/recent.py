"""The items of the last clicks, in a ring, with each item's count in a short and a long window of them."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import prefetch
from stream_rec.signals import Click
from stream_rec.store.component import ITEMS, NONE, Component, packed, reference, scalars, whole
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

SHORT_WINDOW, WINDOW = 1024, 1 << 15


class RecentClicks(Component):
    name = "recent"
    counts = packed(ITEMS, in_short_window="u2", in_long_window="u2")
    window: Array = whole(reference(ITEMS), WINDOW)
    state: Record = scalars(count="i8")
    """`count` is of all the clicks that have counted. Periodic work is timed by it."""

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        recent, items = m.recent, m.items.rows
        leaves_short, leaves_long = clicked_before(recent, SHORT_WINDOW), clicked_before(recent, WINDOW)
        if leaves_short != NONE:
            items[leaves_short].in_short_window -= 1
        if leaves_long != NONE:
            items[leaves_long].in_long_window -= 1
        items[click.item].in_short_window += 1
        items[click.item].in_long_window += 1
        recent.window[recent.state.count & (WINDOW - 1)] = click.item
        recent.state.count += 1
        prefetch(items[clicked_before(recent, WINDOW - 2)].clicks, 0)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        """Gives the evicted items' places to items spread evenly over the catalogue."""
        if table != ITEMS:
            return
        items = m.items.rows[: len(m.items)]
        if not len(items):
            self.state["count"] = 0
            return
        count = int(self.state["count"])
        gaps = np.flatnonzero(self.window[:count] == NONE)
        self.window[gaps] = np.linspace(0, len(items) - 1, len(gaps))
        latest_first = self.window[(count - 1 - np.arange(min(WINDOW, count))) % WINDOW]
        items["in_long_window"] = np.bincount(latest_first, minlength=len(items))
        items["in_short_window"] = np.bincount(latest_first[:SHORT_WINDOW], minlength=len(items))


@inline
def clicked_before(recent: RecentClicks, clicks_ago: int) -> Any:
    """Gives the item of an earlier click, or NONE if the stream is not that long."""
    return recent.window[(recent.state.count - clicks_ago) & (WINDOW - 1)]
