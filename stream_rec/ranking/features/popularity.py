"""Features from how much and when an item is clicked."""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.simd import Lanes, load
from stream_rec.kernels.simd_math import f32
from stream_rec.ranking.features.feature import feature
from stream_rec.ranking.gates import BETWEEN_VISITS, NO_HISTORY
from stream_rec.signals.trend import SCALES
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_ARRIVING, _BROWSING = 5, -1.5
"""The weight of an item's share of openings for a user who begins a visit, and for one in the middle of it."""
_TREND_SHARE = 0.25
"""Of each time scale's ratio, which so stays away from 0."""


@feature()
def opening(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives how often the item begins a visit, signed by whether this user is beginning one."""
    arriving = s.summary.state.gates[NO_HISTORY] + s.summary.state.gates[BETWEEN_VISITS]
    return m.items.rows[candidate.row].opening * (f32(_ARRIVING - _BROWSING) * arriving + f32(_BROWSING))


@feature(log=True, scale=0.5, initial_weights=(2,))
def trend(m: Model, s: Scratch, candidate: Record) -> Any:
    return candidate.trend_per_mille


@feature(log=True, scale=0.2)
def time_since_click(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives the thousands of ticks since the item's last click, kept above 0."""
    ticks = f32(m.trend.state.ticks - m.items.rows[candidate.row].tick)
    return f32(1) if candidate.own_clicks else ticks * f32(1e-3) + f32(0.01)


@feature(width=SCALES - 1, log=True)
def share_by_time_scale(m: Model, s: Scratch, candidate: Record) -> Lanes:
    """Gives the item's share of the clicks at each time scale, against its trend."""
    per_click = (1 - _TREND_SHARE) / (load(m.trend.state.totals) + 1)
    return load(candidate.clicks) * per_click * (f32(1) / candidate.trend) + _TREND_SHARE
