"""How much less it says against a newly listed item that it has few clicks than it says against an old one.

A click rate's posterior mean is (1 + clicks) / (N + age), for N items and an age in ticks. Against an item as old as
the stream, that gives odds of 1 + (ticks at listing) / (N + age).
"""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd_math import f32
from stream_rec.store.model import Model

_MOST_ODDS = 9
_ODDS_SHARED = 3
"""Items that come together share the benefit, so that a whole new feed, or a late one, does not fill the lists."""
_CLICKS_AN_ITEM = 4
"""An item counts among the newly listed until the catalogue has had about so many clicks for each item."""


@inline
def note_click(state: Record) -> None:
    state.newly_listed *= 1 - 1 / (_CLICKS_AN_ITEM * state.items)
    state.newly_listed += 1e-12  # never subnormal, which is slow


@inline
def odds_of(m: Model, item: Any) -> Any:
    """Gives the odds less 1."""
    state, listed_at = m.content.state, m.content.rows[item].listed_at
    items, new = f32(state.items), f32(state.newly_listed) + f32(1)
    most = items * min(f32(_MOST_ODDS), f32(_ODDS_SHARED) * max(f32(0), items - new) / new)
    return min(most, listed_at) / (items + max(f32(0), f32(m.trend.state.ticks) - listed_at))
