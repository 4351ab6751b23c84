"""Features from when an item was clicked, by the clock. They say nothing of one that this user may have moved."""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.simd import Lanes
from stream_rec.kernels.simd_math import f32
from stream_rec.ranking.features.feature import feature
from stream_rec.signals.activity import SPANS, recent_clicks, time_since
from stream_rec.store.clock import DAY
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_MINUTE = f32(1 / 1440)


@feature(width=SPANS, log=True, scale=0.3)
def clicks_by_clock(m: Model, s: Scratch, candidate: Record) -> Lanes:
    return 1 + recent_clicks(m, m.activity.rows[candidate.row]) * f32(0 if candidate.own_clicks else 2)


@feature(log=True, scale=0.3)
def age(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives the days since the item's first click, kept above 0."""
    first = m.activity.rows[candidate.row].first_click
    return time_since(m, first) * f32(1 / DAY) + _MINUTE if first and not candidate.own_clicks else f32(1)


@feature(log=True, scale=0.2)
def days_since_click(m: Model, s: Scratch, candidate: Record) -> Any:
    last = m.activity.rows[candidate.row].last_click
    return time_since(m, last) * f32(1 / DAY) + _MINUTE if last and not candidate.own_clicks else f32(1)
