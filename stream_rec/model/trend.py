"""Each item's chance of the next click, whoever makes it.

trend_j = sum_s weight_s clicks_js / total_s, over click counts that decay at seven time scales and one uniform share.
Time is counted in ticks, about one a click. The weights are learned by online EM.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import dot, exp, f32, lane_numbers, total, where
from stream_rec.model.layout import SCALES, Record
from stream_rec.model.tables import Array, Tables

UNIFORM = SCALES - 1
DECAY_RATES = np.array([-1 / (32 * 8**scale) for scale in range(UNIFORM)] + [0], np.float32)
SLOWEST_LEARNING = 2e-4
LEAST_WEIGHT = 1e-3
FIRST_SLOW_SCALE, RETOTAL_EVERY = 4, 256


@inline
def _decay(ticks: Any) -> Lanes:
    return exp(load_at(DECAY_RATES, 0, SCALES) * f32(ticks))


@inline
def decayed_clicks(core: Record, item: Record) -> Lanes:
    return load(item.clicks) * _decay(core.tick - item.tick)


@inline
def trend_of(core: Record, item: Record) -> Any:
    return dot(decayed_clicks(core, item), load(core.trend_scale))


@inline
def all_clicks(item: Record) -> Any:
    """At the slowest scale, as of the item's last click."""
    return item.clicks[UNIFORM - 1]


@inline
def is_clicked(item: Record) -> Any:
    return all_clicks(item) > 0


@inline
def rescale(core: Record) -> None:
    """Due whenever the weights, the totals or the number of items change."""
    totals = load(core.trend_totals)
    totals = where(lane_numbers(totals) == UNIFORM, core.items, totals)
    store(core.trend_scale, load(core.trend_weights) / (totals + 1e-3))


@inline
def count_click(core: Record, item: Record, ticks: Any) -> None:
    clicks = decayed_clicks(core, item)
    credit = clicks * load(core.trend_scale)
    rate = ticks * f32(max(SLOWEST_LEARNING, 1 / (core.tick + 20)))
    weights = load(core.trend_weights)
    store(core.trend_weights, weights + rate * (credit * (1 / total(credit)) + LEAST_WEIGHT - weights))

    added, decay = where(lane_numbers(clicks) == UNIFORM, 0, ticks), _decay(ticks)
    store(item.clicks, clicks * decay + added)
    store(core.trend_totals, load(core.trend_totals) * decay + added)
    core.tick += ticks
    item.tick = core.tick
    if core.counted % RETOTAL_EVERY == 0:  # in float32, a total of millions rounds most of a click away
        for scale in range(FIRST_SLOW_SCALE, UNIFORM):
            core.trend_totals[scale] = math.expm1(core.tick * DECAY_RATES[scale]) / DECAY_RATES[scale]
    rescale(core)


@lean_kernel
def _write_trends(m: Tables, rows: Array, trends: Array) -> None:
    for at in range(len(rows)):
        trends[at] = trend_of(m.core, m.items[rows[at]])


def trends_of(m: Tables, rows: Array) -> Array:
    trends = np.empty(len(rows), np.float32)
    _write_trends(m, rows, trends)
    return trends
