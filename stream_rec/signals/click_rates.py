"""Each item's impressions and the clicks on them, decayed by the clock at four time scales.

An impression's exposure is the attention that its place gets, times how far its user is trusted. A click on it counts
by the same trust, so that trust changes how much is known of a click rate, and never the rate.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import exp, f32
from stream_rec.store.component import ITEMS, NONE, Column, Component, per_row, reference, scalars
from stream_rec.store.model import Model
from stream_rec.users.impressions import SLOTS

MEMORIES = (600, 5400, 16 * 3600, 14 * 86_400)
"""Seconds."""
SCALES = len(MEMORIES)
SLOWEST = SCALES - 1
_DECAY_RATES = -1 / np.array(MEMORIES, np.float32)
_EACH_SCALE = Column("f4", SCALES)
_PRIOR_EXPOSURE, _SITE_MEMORY = 20, 1e6
"""The site's click rate starts from one click in so much exposure, and its totals are halved at so much."""
_CLOCK_SET_BACK = 3600


class ClickRates(Component):
    name = "click_rates"
    rows: Array = per_row(
        ITEMS,
        exposure=_EACH_SCALE,
        clicks=_EACH_SCALE,
        lengths=_EACH_SCALE,  # the sum of exposure * ln(the list's length / the usual): a long list has more rivals
        seconds="i8",  # up to which those are decayed
        impressions="u4",  # all that there have been, by anyone
        since="u4",  # the second at which the item became known
    )
    state: Record = scalars(
        attention=Column("f4", SLOTS),  # of each place, against the first; the click model keeps it
        all_exposure="f8",
        all_clicks="f8",
        all_lengths="f8",
        # The latest list, whose length is not known until it has ended:
        open_items=reference(ITEMS, SLOTS),
        open_exposures=Column("f4", SLOTS),
        open_count="i8",
        open_length="i8",
    )


@inline
def seconds_now(m: Model) -> Any:
    """Gives the stream's present, which no impression moves. Where no click has a time, each counts as a second."""
    clock = m.clock.state
    return clock.present // 1000 if clock.witnesses else clock.events


@inline
def decay(seconds: int) -> Lanes:
    return exp(load_at(_DECAY_RATES, 0, SCALES) * f32(max(0, seconds)))


@inline
def site_rate(state: Record) -> Any:
    """Gives the clicks that one unit of exposure brings, over all items."""
    return f32((state.all_clicks + 1) / (state.all_exposure + _PRIOR_EXPOSURE))


@inline
def relative_length(state: Record, length: int) -> Any:
    """Gives ln(length / the usual length of a list)."""
    return math.log(f32(length)) - f32(state.all_lengths / state.all_exposure) if state.all_exposure else f32(0)


@inline
def _bring_up_to(item: Record, now: int) -> None:
    if not 0 <= item.seconds - now < _CLOCK_SET_BACK:
        factors = decay(now - item.seconds)
        # The small addition keeps what decays for long from becoming subnormal, which is slow.
        store(item.exposure, load(item.exposure) * factors + 1e-9)
        store(item.clicks, load(item.clicks) * factors + 1e-9)
        store(item.lengths, load(item.lengths) * factors + 1e-9)
        item.seconds = now


@routine
def end_list(m: Model) -> None:
    """Tells the items of the latest list how long it was."""
    state = m.click_rates.state
    length, total = max(1, state.open_length), 0.0
    longer = relative_length(state, length)
    for at in range(state.open_count):
        if state.open_items[at] != NONE:
            item = m.click_rates.rows[state.open_items[at]]
            store(item.lengths, load(item.lengths) + state.open_exposures[at] * longer)
        total += state.open_exposures[at]
        state.open_items[at], state.open_exposures[at] = NONE, 0
    state.open_count, state.open_length = 0, 0
    state.all_exposure, state.all_lengths = state.all_exposure + total, state.all_lengths + total * math.log(length)
    if state.all_exposure > _SITE_MEMORY:
        state.all_exposure /= 2
        state.all_clicks /= 2
        state.all_lengths /= 2


@inline
def note_place(m: Model, place: int) -> None:
    """Ends the latest list, unless the place follows its last one."""
    if place <= m.click_rates.state.open_length:
        end_list(m)
    m.click_rates.state.open_length = place


@inline
def count_exposure(m: Model, row: int, exposure: Any, now: int) -> None:
    """Counts an impression at one of the first SLOTS places, after `note_place`."""
    state, item = m.click_rates.state, m.click_rates.rows[row]
    _bring_up_to(item, now)
    store(item.exposure, load(item.exposure) + exposure)
    state.open_items[state.open_count], state.open_exposures[state.open_count] = row, exposure
    state.open_count += 1


@inline
def count_click(m: Model, row: int, trust: Any, now: int) -> None:
    item = m.click_rates.rows[row]
    _bring_up_to(item, now)
    store(item.clicks, load(item.clicks) + trust)
    m.click_rates.state.all_clicks += trust
