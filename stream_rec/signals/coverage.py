"""Decides whether items that the catalogue does not list, such as a postage fee, are kept off lists.

They are while the catalogue covers nearly all of the last 1,024 clicks. One item counts for 1% of those at most, and
the heaviest unlisted one not at all, so that a fee on every order does not make a whole catalogue look partial.
"""

from typing import Any

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.settings.model import ModelSettings
from stream_rec.signals import Click
from stream_rec.signals.recent import SHORT_WINDOW, clicked_before
from stream_rec.store.clock import NEVER
from stream_rec.store.component import ITEMS, NONE, Column, Component, scalars, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

COVERED, STILL_COVERED = 0.03, 0.06
"""The largest shares of unlisted items at which hiding starts, and goes on."""
_LARGEST_SHARE, _LARGEST_WITH_HEAVIEST = 0.01, 0.25
_JUDGE_EVERY = 512


class Coverage(Component):
    name = "coverage"
    state: Record = scalars(covered="?", listed=Column("i8", initial=-1), unknown_until="i8")
    """`listed` counts the listed items. It is -1 in a stored model that lacks it. `unknown_until` is a click count."""
    setting: Record = transient({"hide": "?", "show": "?"}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.setting["hide"], self.setting["show"] = settings.unlisted == "hide", settings.unlisted == "show"
        if self.state["listed"] < 0:
            self._count(m)

    def before_eviction(self, m: Model, table: str, keep: Array) -> None:
        """Stops hiding for as long as an eviction leaves the coverage unknown."""
        if table != ITEMS:
            return
        leaving = m.items.rows[np.flatnonzero(~keep)]
        if leaving["listed"][leaving["status"] == AVAILABLE].any():  # a click would bring it back as unlisted
            until = NEVER
        elif leaving["in_short_window"][leaving["listed"] == 0].any():  # their recent clicks pass to other items
            until = int(m.recent.state["count"]) + SHORT_WINDOW
        else:
            return
        self.state["covered"], self.state["unknown_until"] = False, max(until, int(self.state["unknown_until"]))

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            self._count(m)

    def _count(self, m: Model) -> None:
        self.state["listed"] = np.count_nonzero(m.items.rows["listed"][: len(m.items)])

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        clicks = m.recent.state.count
        if m.coverage.state.listed and (clicks % _JUDGE_EVERY == 0 or clicks < _JUDGE_EVERY):
            _judge(m)

    def hidden(self, m: Model) -> int:
        """Counts the items that are kept off lists for being unlisted."""
        hiding = self.setting["hide"] or (self.state["covered"] and not self.setting["show"])
        return len(m.items) - int(self.state["listed"]) if hiding and self.state["listed"] else 0


@routine
def _judge(m: Model) -> None:
    state, clicks = m.coverage.state, min(SHORT_WINDOW, m.recent.state.count)
    if m.recent.state.count < state.unknown_until:
        return
    if m.coverage.state.listed == m.items.state.count:
        state.covered = True
        return
    most, whole, unlisted, heaviest = max(1.0, clicks * _LARGEST_SHARE), 0.0, 0.0, 0.0
    for back in range(clicks):
        row = clicked_before(m.recent, back + 1)
        if row != NONE:
            times = max(1, m.items.rows[row].in_short_window)
            weight = min(1.0, most / times)
            whole += weight
            if not m.items.rows[row].listed:
                unlisted, heaviest = unlisted + weight, max(heaviest, weight * times)
    share = STILL_COVERED if state.covered else COVERED
    state.covered = unlisted - heaviest <= share * whole and unlisted <= _LARGEST_WITH_HEAVIEST * whole


@inline
def note_first_listing(m: Model, row: int) -> None:
    m.coverage.state.listed += 1
    if m.items.rows[row].in_short_window:
        _judge(m)


@inline
def is_hidden(m: Model, row: int) -> Any:
    state, setting = m.coverage.state, m.coverage.setting
    return not m.items.rows[row].listed and state.listed > 0 and (setting.hide or (state.covered and not setting.show))
