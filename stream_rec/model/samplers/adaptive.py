"""Rendle and Freudenthaler's rank-based sampler, with its exact probability.

Draw a factor f with p(f|c) proportional to |phi_f| sigma_f, and a rank r with p(r) proportional to exp(-r / lambda).
Take the r-th item in f's order: from the top if phi_f > 0, else from the bottom. So
q(j|c) = sum_f p(f|c) p(rank of j in f), read from the same stale orders that are drawn from.

An order ranks by bias + ln trend +- REACH V_f / sigma_f: an item's whole score for a context with that one factor.
Without the first two terms it would propose items that nobody clicks any more.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import count_true, f32, magnitude, running_total, to_float, total, where, zeros_like
from stream_rec.model.chance import below, fraction
from stream_rec.model.layout import Record
from stream_rec.model.tables import RANKS, WINDOW, Array, Tables, allocate
from stream_rec.model.trend import trends_of

LAMBDA = 50
REACH = 4
RANK_WEIGHTS = np.round(255 * np.exp(-np.arange(RANKS) / LAMBDA)).astype(np.uint8)
"""Whole numbers, so that a byte holds an item's exact weight in an order."""
_RANK_TICKETS = np.repeat(np.arange(RANKS, dtype=np.uint8), RANK_WEIGHTS)
_TICKETS_UP_TO = np.cumsum(RANK_WEIGHTS, dtype=np.int64)


@inline
def _tickets(m: Tables) -> Any:
    return _TICKETS_UP_TO[min(RANKS, m.core.sorted_items) - 1]


@inline
def aim(m: Tables, contexts: int, draws: int) -> Any:
    """Readies `draw` and `expected_draws` for the first few `embedded` contexts, which take turns to draw.

    False if there is nothing to draw by.
    """
    top = bottom = zeros_like(load(m.work.top_chances))
    usable = True
    for index in range(contexts):
        phi = load(m.embedded[index].vector)
        chances = magnitude(phi) * load(m.core.factor_spread)
        store(m.embedded[index].factor_bounds, running_total(chances))
        whole = total(chances)
        usable &= whole > f32(1e-20)
        turns = np.uint32(draws + contexts - 1 - index) // np.uint32(contexts)
        chances *= f32(turns) / (whole * f32(_tickets(m)))
        top, bottom = top + where(phi > 0, chances, 0), bottom + where(phi > 0, 0, chances)
    store(m.work.top_chances, top)
    store(m.work.bottom_chances, bottom)
    return usable


@inline
def draw(m: Tables, context: Record) -> Any:
    dim = len(context.vector)
    factor = min(dim - 1, count_true(load(context.factor_bounds) <= fraction(m.core) * context.factor_bounds[dim - 1]))
    order = factor + dim * (context.vector[factor] <= 0)
    return m.factor_orders[order * RANKS + _RANK_TICKETS[below(m.core, _tickets(m))]]


@inline
def expected_draws(m: Tables, item: Record) -> Any:
    """The sum of q(j|c) over the draws that `aim` was told of."""
    weights = m.ranked[item.rank_slot]
    return total(
        to_float(load(weights.top)) * load(m.work.top_chances)
        + to_float(load(weights.bottom)) * load(m.work.bottom_chances)
    )


def _whole_steps(values: Array) -> Array:
    """As the top bits of an int32, which leaves the bits below for a place in the window."""
    steps: Array = np.clip(values * 512, -32000, 32000).astype(np.int32, order="C") * np.int32(WINDOW)
    return steps


def sort(m: Tables) -> None:
    """Ranks the items of the recent clicks anew."""
    core, dim = m.core, len(m.core["factor_spread"])
    m.items["rank_slot"][m.factor_orders[m.factor_orders < core["items"]]] = 0
    rows = np.flatnonzero(np.bincount(m.window + 1)[1:])
    core["sorted_items"], core["factor_spread"], m.factor_orders[:] = len(rows), 0, 0
    if len(rows) < 2:
        return
    vectors = np.nan_to_num(m.items["vector"][rows], copy=False)
    core["factor_spread"] = spread = vectors.std(axis=0)
    vectors *= REACH / np.maximum(spread, 1e-12)
    # Each key carries its item, so a plain partial sort will do, which is several times quicker than argpartition.
    offsets = np.nan_to_num(m.items["bias"][rows] + np.log(trends_of(m, rows)))
    base = np.arange(len(rows), dtype=np.int32) - _whole_steps(offsets)
    reach, keys = _whole_steps(vectors.T), np.empty((2 * dim, len(rows)), np.int32)
    np.subtract(base, reach, out=keys[:dim])
    np.add(base, reach, out=keys[dim:])
    ranks = min(RANKS, len(rows))
    keys.partition(ranks - 1, axis=1)
    best = np.sort(keys[:, :ranks], axis=1) & (WINDOW - 1)
    m.factor_orders.reshape(2 * dim, RANKS)[:, :ranks] = rows[best]
    m.ranked = allocate(min(len(rows), best.size) + 1, m.ranked.dtype)
    _note_ranks(m, ranks)


@lean_kernel
def _note_ranks(m: Tables, ranks: int) -> None:
    """Gives each item of the orders a slot in `ranked`. Slot 0, all zeros, is every other item's."""
    dim, slots = len(m.core.factor_spread), 0
    for order in range(2 * dim):
        for rank in range(ranks):
            item = m.items[m.factor_orders[order * RANKS + rank]]
            if not item.rank_slot:
                slots += 1
                item.rank_slot = slots
            weights = m.ranked[item.rank_slot]
            (weights.top if order < dim else weights.bottom)[order % dim] = RANK_WEIGHTS[rank]
