"""How visits begin and go on. Some items are what visitors arrive at, and others what they go on to."""

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd_math import f32
from stream_rec.signals import Click
from stream_rec.signals.trend import all_clicks
from stream_rec.store.component import ITEMS, Component, packed, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.histories import NEW_VISIT

_SITE_MEMORY = 10_000
"""Clicks."""
_ITEM_PRIOR, _SLOWEST_ITEM_RATE = f32(5), f32(0.01)
"""An item's mean moves at 1 / (its clicks + the prior), down to a floor."""


class Visits(Component):
    name = "visits"
    openings = packed(ITEMS, opening="f4")  # the share of its clicks that began a visit, less the site's
    state: Record = scalars(opening_share="f4", usual_pause="f4")

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        site, item, pause = m.visits.state, m.items.rows[click.item], click.pause
        rate = f32(1) / f32(min(_SITE_MEMORY, m.recent.state.count + 1))
        site.usual_pause += rate * (pause - site.usual_pause) * (pause < NEW_VISIT)
        surprise = f32(pause >= NEW_VISIT) - site.opening_share
        site.opening_share += rate * surprise
        item.opening += (surprise - item.opening) * max(_SLOWEST_ITEM_RATE, f32(1) / (all_clicks(item) + _ITEM_PRIOR))
