"""Rendle and Freudenthaler's rank-based sampler, with its exact probability.

Draw a factor f with p(f|c) proportional to |phi_f| sigma_f, and a rank r with p(r) proportional to exp(-r / lambda).
Take the r-th item in f's order: from the top if phi_f > 0, else from the bottom. So
q(j|c) = sum_f p(f|c) p(rank of j in f), read from the same stale orders that are drawn from.

An order ranks by bias + ln trend +- REACH V_f / sigma_f: an item's whole score for a context with that one factor.
Without the first two terms it would propose items that nobody clicks any more.
"""

from typing import Any

import numpy as np

from stream_rec.embeddings.batch import MiniBatch
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.random import below, fraction
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import count_true, f32, magnitude, running_total, to_float, total, where, zeros_like
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.recent import WINDOW
from stream_rec.signals.trend import trends_of
from stream_rec.store.component import ITEMS, VECTOR, Column, Component, allocate, packed, scalars, whole
from stream_rec.store.model import Model

RANKS = 192
LAMBDA = 50
REACH = 4
RANK_WEIGHTS = np.round(255 * np.exp(-np.arange(RANKS) / LAMBDA)).astype(np.uint8)
"""Whole numbers, so that a byte holds an item's exact weight in an order."""
_RANK_TICKETS = np.repeat(np.arange(RANKS, dtype=np.uint8), RANK_WEIGHTS)
_TICKETS_UP_TO = np.cumsum(RANK_WEIGHTS, dtype=np.int64)
_BYTES = Column("u1", lambda settings: settings.dim)
_STEPS_A_UNIT, _MOST_STEPS = 512, 32000
"""Scores are sorted as whole steps, two of which add up to no more than 17 bits."""


class FactorOrders(Component):
    name = "adaptive"
    slots = packed(ITEMS, rank_slot="u2")
    orders: Array = whole("i4", lambda settings: 2 * settings.dim * RANKS, training_only=True)
    weights: Array = whole({"top": _BYTES, "bottom": _BYTES}, training_only=True)
    """At an item's `rank_slot`, its weight in each factor's order from either end. Slot 0 is all zeros."""
    state: Record = scalars(spread=VECTOR, items="i8")

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        if not len(self.weights):
            self.weights = allocate(1, self.weights.dtype)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:  # no draws until the orders name the new rows
            m.items.rows["rank_slot"][: len(m.items)], self.state["spread"] = 0, 0


@inline
def _tickets(orders: FactorOrders) -> Any:
    return _TICKETS_UP_TO[min(RANKS, orders.state.items) - 1]


@inline
def condition_on(orders: FactorOrders, batch: MiniBatch, contexts: int, draws: int) -> Any:
    """Readies `draw` and `expected_draws` for the first few `embedded` contexts, which draw in rotation.

    Gives False if there is nothing to draw by.
    """
    top = bottom = zeros_like(load(batch.state.top_chances))
    usable = True
    for index in range(contexts):
        phi = load(batch.embedded[index].vector)
        chances = magnitude(phi) * load(orders.state.spread)
        store(batch.embedded[index].factor_bounds, running_total(chances))
        all_chances = total(chances)
        usable &= all_chances > f32(1e-20)
        own_draws = np.uint32(draws + contexts - 1 - index) // np.uint32(contexts)
        chances *= f32(own_draws) / (all_chances * f32(_tickets(orders)))
        top, bottom = top + where(phi > 0, chances, 0), bottom + where(phi > 0, 0, chances)
    store(batch.state.top_chances, top)
    store(batch.state.bottom_chances, bottom)
    return usable


@inline
def draw(m: Model, context: Record) -> Any:
    dim = len(context.vector)
    factor = min(
        dim - 1, count_true(load(context.factor_bounds) <= fraction(m.random.state) * context.factor_bounds[dim - 1])
    )
    order = factor + dim * (context.vector[factor] <= 0)
    return m.adaptive.orders[order * RANKS + _RANK_TICKETS[below(m.random.state, _tickets(m.adaptive))]]


@inline
def expected_draws(orders: FactorOrders, batch: MiniBatch, item: Record) -> Any:
    """Gives the sum of q(j|c) over the draws that `condition_on` was told of."""
    weights = orders.weights[item.rank_slot]
    return total(
        to_float(load(weights.top)) * load(batch.state.top_chances)
        + to_float(load(weights.bottom)) * load(batch.state.bottom_chances)
    )


def _whole_steps(values: Array) -> Array:
    """Gives scores as the top bits of an int32, which leaves the bits below for a place in the window."""
    steps: Array = np.clip(values * _STEPS_A_UNIT, -_MOST_STEPS, _MOST_STEPS).astype(np.int32, order="C") * np.int32(
        WINDOW
    )
    return steps


def refresh(m: Model) -> None:
    """Ranks the items of the recent clicks anew."""
    if not m.config.values["adaptive_share"]:
        return
    state, dim = m.adaptive.state, m.settings.dim
    m.items.rows["rank_slot"][m.adaptive.orders[m.adaptive.orders < len(m.items)]] = 0
    rows = np.flatnonzero(np.bincount(m.recent.window + 1)[1:])
    state["items"], state["spread"], m.adaptive.orders[:] = len(rows), 0, 0
    if len(rows) < 2:
        return
    vectors = np.nan_to_num(m.items.rows["vector"][rows], copy=False)
    state["spread"] = spread = vectors.std(axis=0)
    vectors *= REACH / np.maximum(spread, 1e-12)
    # Each key carries its item, so a plain partial sort will do, which is several times quicker than argpartition.
    offsets = np.nan_to_num(m.items.rows["bias"][rows] + np.log(trends_of(m, rows)))
    base = np.arange(len(rows), dtype=np.int32) - _whole_steps(offsets)
    reach, keys = _whole_steps(vectors.T), np.empty((2 * dim, len(rows)), np.int32)
    np.subtract(base, reach, out=keys[:dim])
    np.add(base, reach, out=keys[dim:])
    ranks = min(RANKS, len(rows))
    keys.partition(ranks - 1, axis=1)
    best = np.sort(keys[:, :ranks], axis=1) & (WINDOW - 1)
    m.adaptive.orders.reshape(2 * dim, RANKS)[:, :ranks] = rows[best]
    m.adaptive.weights = allocate(min(len(rows), best.size) + 1, m.adaptive.weights.dtype)
    _note_ranks(m, ranks)


@lean_kernel
def _note_ranks(m: Model, ranks: int) -> None:
    """Gives each item of the orders its `rank_slot` and its weights there."""
    dim, slots = len(m.adaptive.state.spread), 0
    for order in range(2 * dim):
        for rank in range(ranks):
            item = m.items.rows[m.adaptive.orders[order * RANKS + rank]]
            if not item.rank_slot:
                slots += 1
                item.rank_slot = slots
            weights = m.adaptive.weights[item.rank_slot]
            (weights.top if order < dim else weights.bottom)[order % dim] = RANK_WEIGHTS[rank]
