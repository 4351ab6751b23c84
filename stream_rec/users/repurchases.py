"""How due each of a user's purchases is, by a linear model that every repeated purchase trains.

Its loss is a softmax over the user's purchases. An item's usual interval is the user's own, shrunk towards that of the
item's other buyers, which is shrunk towards the shop's. Intervals are in ln(1 + hours).
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import scramble, u64
from stream_rec.kernels.simd import LINE, load, load_at, store
from stream_rec.kernels.simd_math import dot, f32, root, zeros_like
from stream_rec.store import tally
from stream_rec.store.component import ITEMS, Column, Component, per_row, scalars, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.store.tally import Tally
from stream_rec.users.actions import actions_of

(
    PURCHASES,
    BOUGHT_ONCE,
    ELAPSED,
    SINCE_FIRST,
    INTERVAL,
    REPEAT_RATE,
    SOLD_LATELY,
    SOLD_EVER,
    EARLY,
    LATE,
    EARLY_FOR_REGULAR,
    LATE_FOR_REGULAR,
    NEARLY_DUE_FOR_REGULAR,
) = range(13)
_PRIOR = {PURCHASES: 1, REPEAT_RATE: 1, EARLY: 0.5, LATE: -0.5, EARLY_FOR_REGULAR: 1, NEARLY_DUE_FOR_REGULAR: 1}
"""Until there are repeats to learn from: often bought, often bought again by others, neither early nor long overdue."""
_PRIOR_WEIGHTS = np.array([_PRIOR.get(feature, 0) for feature in range(LINE)], np.float32)
NEGATIVES, _LEARNING_RATE = 7, f32(0.1)
_A_MONTH = math.log(30 * 24)
_SHOP_PRIOR, _ITEM_PRIOR, _RATE_PRIOR = 2, 0.5, 5
"""What the shop's interval counts for beside an item's, an item's beside a user's, and the shop's rate of repeats."""
_LATELY, _SEASON_PRIOR = 16_384, 2
"""Purchases: in the whole shop, and of one item."""
_FURTHEST, _TWICE = 3, math.log(2)


class Repurchases(Component):
    name = "repurchases"
    rows: Array = per_row(ITEMS, sold="f4", repeats="f4", intervals="f4", lately="f4", as_of="i8")
    state: Record = scalars(
        all_sold="i8",
        all_repeats="i8",
        all_intervals="f8",
        weights=Column("f4", LINE),  # added to the prior ones
        squares=Column("f4", LINE, 1),  # Adagrad's accumulator
    )


class RepurchaseScratch(Component):
    name = "repurchase"
    features: Array = transient("f4", LINE)


@inline
def _hours(seconds: Any) -> Any:
    return math.log(f32(1) + f32(max(0, seconds)) * f32(1 / 3600))


@inline
def _sold_lately(shop: Record, item: Record) -> Any:
    return item.lately * math.exp(f32(item.as_of - shop.all_sold) * f32(1 / _LATELY))


@inline
def repeat_rate(m: Model, row: int) -> Any:
    """Gives the share of the item's sales that are repeats, shrunk towards the shop's."""
    shop, item = m.repurchases.state, m.repurchases.rows[row]
    return f32((item.repeats + _RATE_PRIOR * (shop.all_repeats + 1) / (shop.all_sold + 2)) / (item.sold + _RATE_PRIOR))


@inline
def season_of(m: Model, row: int) -> Any:
    """Gives the item's share of the latest sales, against its share of all."""
    shop, item = m.repurchases.state, m.repurchases.rows[row]
    horizons = f32(shop.all_sold + 1) * f32(1 / _LATELY)
    usual = item.sold * -math.expm1(-horizons) / horizons
    return (_sold_lately(shop, item) + f32(_SEASON_PRIOR)) / (usual + f32(_SEASON_PRIOR))


@routine
def _describe(m: Model, x: Array, action: Record, now: int) -> Any:
    """Writes a purchase's features to `x`, and gives its odds of being the user's next repeat."""
    shop, item, repeats = m.repurchases.state, m.repurchases.rows[action.item], action.purchases - 1
    usual = (shop.all_intervals + _A_MONTH) / (shop.all_repeats + 1)
    usual = (item.intervals + _SHOP_PRIOR * usual) / (item.repeats + _SHOP_PRIOR)
    own = _hours((action.last_bought - action.first_bought) / max(1, repeats))
    usual = (repeats * own + _ITEM_PRIOR * usual) / (repeats + _ITEM_PRIOR)
    elapsed, regular = _hours(now - action.last_bought), repeats / (repeats + 2)
    early, late = max(-_FURTHEST, min(0, elapsed - usual)), min(_FURTHEST, max(0, elapsed - usual))

    x[PURCHASES], x[BOUGHT_ONCE] = math.log(f32(action.purchases)), repeats == 0
    x[ELAPSED], x[SINCE_FIRST], x[INTERVAL] = elapsed / 2, _hours(now - action.first_bought) / 2, usual / 2
    x[REPEAT_RATE] = math.log(repeat_rate(m, action.item))
    x[SOLD_LATELY], x[SOLD_EVER] = math.log(f32(1) + _sold_lately(shop, item)) / 2, math.log(f32(1) + item.sold) / 2
    x[EARLY], x[LATE], x[EARLY_FOR_REGULAR], x[LATE_FOR_REGULAR] = early, late, early * regular, late * regular
    x[NEARLY_DUE_FOR_REGULAR] = max(-_TWICE, early) * regular
    score = dot(load_at(x, 0, LINE), load(shop.weights) + load_at(_PRIOR_WEIGHTS, 0, LINE))
    return math.exp(min(f32(20), max(f32(-20), score)))


@inline
def _train(m: Model, x: Array, actions: Array, bought: Record, now: int) -> None:
    """Takes a step of Adagrad on the repeated purchase against some of the user's others."""
    shop, total = m.repurchases.state, _describe(m, x, bought, now)
    chosen = load_at(x, 0, LINE)
    gradient = zeros_like(chosen)
    for draw in range(NEGATIVES):
        other = actions[np.int64(scramble(u64(shop.all_repeats * NEGATIVES + draw)) % u64(len(actions)))]
        if other.purchases and not other.hidden and other.item != bought.item and other.last_bought < now:
            odds = _describe(m, x, other, now)
            gradient, total = gradient + (load_at(x, 0, LINE) - chosen) * odds, total + odds
    gradient *= f32(1) / total
    store(shop.squares, load(shop.squares) + gradient * gradient)
    store(shop.weights, load(shop.weights) - _LEARNING_RATE * gradient / root(load(shop.squares)))


@routine
def learn_purchase(m: Model, s: Scratch, user: int, action: Record, now: int) -> None:
    """Counts a purchase that the user's entry does not hold yet, and trains on it if it is a repeat."""
    shop, item = m.repurchases.state, m.repurchases.rows[action.item]
    if action.purchases and now > action.last_bought:
        if m.config.values.train:
            _train(m, s.repurchase.features, actions_of(m, user), action, now)
        interval = _hours(now - action.last_bought)
        item.repeats, item.intervals = item.repeats + 1, item.intervals + interval
        shop.all_repeats, shop.all_intervals = shop.all_repeats + 1, shop.all_intervals + interval
    item.sold, item.lately, item.as_of = item.sold + 1, _sold_lately(shop, item) + 1, shop.all_sold
    shop.all_sold += 1


@routine
def tally_due(m: Model, s: Scratch, user: int, odds: Tally) -> None:
    """Adds the odds that each of the user's purchases is bought next, at the stream's present time."""
    for action in actions_of(m, user):
        if action.purchases:
            now = max(m.clock.state.now, m.users.rows[user].last_time) // 1000
            tally.add(odds, action.item, _describe(m, s.repurchase.features, action, now))
