"""Each item's chance of the next click, whoever makes it.

trend_j = sum_s weight_s clicks_js / total_s, over click counts that decay at seven time scales and one uniform share.
Time is counted in ticks, about one a click. The weights are learned by online EM.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import dot, exp, f32, lane_numbers, total, where
from stream_rec.signals import Click
from stream_rec.store.component import ITEMS, Column, Component, packed, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

SCALES = 8
UNIFORM = SCALES - 1
SLOWEST = UNIFORM - 1
SHORTEST_MEMORY, MEMORY_STEP = 32, 8
"""Ticks, and the factor from each time scale to the next."""
DECAY_RATES = np.array([-1 / (SHORTEST_MEMORY * MEMORY_STEP**scale) for scale in range(UNIFORM)] + [0], np.float32)
SLOWEST_LEARNING, PRIOR_TICKS, LEAST_WEIGHT = 2e-4, 20, 1e-3
"""The EM's rate is 1 / (ticks + prior), down to a floor, and no time scale's weight reaches 0."""
FIRST_SLOW_SCALE, RETOTAL_EVERY = 4, 256
_EACH_SCALE = Column("f4", SCALES)


class Trend(Component):
    name = "trend"
    counts = packed(ITEMS, clicks=_EACH_SCALE, tick="f8")  # decayed at each time scale, as of `tick`
    state: Record = scalars(
        weights=Column("f4", SCALES, 1 / SCALES),
        totals=_EACH_SCALE,
        factors=_EACH_SCALE,  # weights / totals
        ticks="f8",
    )

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        m.items.rows[row].clicks[UNIFORM] = 1
        _rescale(m)

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        count_click(m, m.items.rows[click.item], click.ticks, click.repeat)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            _rescale_from_python(m)

    def long_run_share(self, item: Record) -> float:
        return float(item["clicks"][SLOWEST] / max(1, self.state["totals"][SLOWEST]))


@inline
def _decay(ticks: Any) -> Lanes:
    return exp(load_at(DECAY_RATES, 0, SCALES) * f32(ticks))


@inline
def decayed_clicks(trend: Record, item: Record) -> Lanes:
    return load(item.clicks) * _decay(trend.ticks - item.tick)


@inline
def clicks_of_others(trend: Record, item: Record, own_clicks: int) -> Lanes:
    """Gives the item's decayed clicks less a user's own, which were no later than its last."""
    clicks = load(item.clicks)
    clicks -= where(lane_numbers(clicks) == UNIFORM, 0, f32(own_clicks))
    return where(clicks > 0, clicks, 0) * _decay(trend.ticks - item.tick)


@inline
def trend_of(trend: Record, item: Record) -> Any:
    return dot(decayed_clicks(trend, item), load(trend.factors))


@inline
def all_clicks(item: Record) -> Any:
    """Gives the item's clicks at the slowest scale, as of its last click."""
    return item.clicks[SLOWEST]


@inline
def is_clicked(item: Record) -> Any:
    return all_clicks(item) > 0


@inline
def _rescale(m: Model) -> None:
    """Sets `factors`, which is due whenever the weights, the totals or the number of items change."""
    trend = m.trend.state
    totals = load(trend.totals)
    totals = where(lane_numbers(totals) == UNIFORM, m.items.state.count, totals)
    store(trend.factors, load(trend.weights) / (totals + 1e-3))


@lean_kernel
def _rescale_from_python(m: Model) -> None:
    _rescale(m)


@inline
def count_click(m: Model, item: Record, ticks: Any, repeat: bool) -> None:
    """Counts a click. A repeat teaches the weights nothing: the user's own last click would explain it."""
    trend = m.trend.state
    clicks = decayed_clicks(trend, item)
    credit = clicks * load(trend.factors)
    rate = ticks * f32(not repeat) * f32(max(SLOWEST_LEARNING, 1 / (trend.ticks + PRIOR_TICKS)))
    weights = load(trend.weights)
    store(trend.weights, weights + rate * (credit * (1 / total(credit)) + LEAST_WEIGHT - weights))

    added, decay = where(lane_numbers(clicks) == UNIFORM, 0, ticks), _decay(ticks)
    store(item.clicks, clicks * decay + added)
    store(trend.totals, load(trend.totals) * decay + added)
    trend.ticks += ticks
    item.tick = trend.ticks
    if m.recent.state.count % RETOTAL_EVERY == 0:  # in float32, a total of millions rounds most of a click away
        for scale in range(FIRST_SLOW_SCALE, UNIFORM):
            trend.totals[scale] = math.expm1(trend.ticks * DECAY_RATES[scale]) / DECAY_RATES[scale]
    _rescale(m)


@lean_kernel
def _write_trends(m: Model, rows: Array, trends: Array) -> None:
    for at in range(len(rows)):
        trends[at] = trend_of(m.trend.state, m.items.rows[rows[at]])


def trends_of(m: Model, rows: Array) -> Array:
    trends = np.empty(len(rows), np.float32)
    _write_trends(m, rows, trends)
    return trends
