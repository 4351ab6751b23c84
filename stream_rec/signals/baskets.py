"""Each item's chance of being ordered with a cart, from two kinds of evidence in past orders.

One is the share of the nearest orders that hold the item, where an order weighs overlap^3 / size. The other is its
strongest rule from any one item of the cart, counted over nearby lines only: in a long order, those belong together.
"""

import math
from typing import Any

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd_math import f32
from stream_rec.store import scratch, tally
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.store.tally import MOST_KEYS, Tally
from stream_rec.users.actions import actions_of
from stream_rec.users.orders import Orders
from stream_rec.users.repurchases import repeat_rate, season_of

LARGEST_CART, ORDERS_AN_ITEM, NEARBY_LINES, NEAREST_ORDERS, LINES_READ = 512, 512, 6, 256, 16_384
"""The most that one query reads."""
_RULE_PRIOR = 2
"""Orders."""
_LIFT, _LIFT_PRIOR = f32(0.15), f32(10)
"""A chance is divided by (the item's sales + the prior) to this power: a small step from confidence towards lift."""
_HABIT = f32(10)
"""Each of the user's own purchases of an item adds this times its rate of repeats to the factor on its chance."""


class NearOrders(Tally):
    """By order, the summed rarity (IDF) of the items that it shares with the cart."""

    name = "near_orders"


class NearLines(Tally):
    """By item, the summed 1 / distance from the lines of one item of the cart."""

    name = "near_lines"


@routine
def _read_orders_of(book: Orders, s: Scratch, item: int, most: int, chances: Tally) -> None:
    """Notes the item's latest orders, and raises each chance to the confidence of the rule from this item."""
    at, count, lines = book.of_item[item].last_line, 0, book.lines
    rarity = f32(math.log(1 + book.state.orders / (1 + book.of_item[item].listed_lines)))
    while at and count < most:
        order = lines[at].order
        if order:  # unless it was erased
            tally.add(s.near_orders, order, rarity)
            for other in range(max(1, at - NEARBY_LINES), min(book.state.lines, at + NEARBY_LINES + 1)):
                if lines[other].order == order and other != at and lines[other].item != NONE:
                    tally.add(s.near_lines, lines[other].item, f32(1) / f32(abs(other - at)))
        at, count = lines[at].earlier_line, count + 1
    for entry in s.near_lines.entries[: s.near_lines.state.count]:
        more = entry.sum / f32(count + _RULE_PRIOR) - tally.sum_of(chances, entry.key)
        if more > 0:
            tally.add(chances, entry.key, more)
    tally.clear(s.near_lines)


@inline
def _add_nearest_orders(book: Orders, s: Scratch, chances: Tally) -> tuple[Any, Any]:
    """Gives about how many orders count, and the share of their weight that is in orders of several items."""
    near, top, alone = s.near_orders, s.top, f32(0)
    for entry in near.entries[: near.state.count]:
        size, weight = book.orders[entry.key].size, entry.sum * entry.sum * entry.sum
        if size > 1:
            scratch.offer(top, NEAREST_ORDERS, -entry.key, weight / f32(size))  # the latest wins a tie
        else:
            alone += weight
    tally.clear(near)
    count, total, lines_left = scratch.finish(top), f32(0), LINES_READ
    for place in range(count):
        total += top.scores[place]
    for place in range(count):
        at, share = book.orders[-top.items[place]].first_line, top.scores[place] / total
        while at and lines_left:
            if book.lines[at].item != NONE:
                tally.add(chances, book.lines[at].item, share)
            at, lines_left = book.lines[at].next_line, lines_left - 1
    return (total / top.scores[0], total / (total + alone)) if count else (f32(0), f32(0))


@routine
def tally_companions(m: Model, s: Scratch, user: int, cart: Array, chances: Tally) -> Any:
    """Fills in the chances, which add up to 1 at most. Gives about how many orders bear them out."""
    for item in cart[:LARGEST_CART]:
        if item != NONE:
            _read_orders_of(m.orders, s, item, min(ORDERS_AN_ITEM, MOST_KEYS // min(LARGEST_CART, len(cart))), chances)
    orders, mass = _add_nearest_orders(m.orders, s, chances)
    for action in actions_of(m, user):
        chance = tally.sum_of(chances, action.item)
        if chance:
            tally.add(chances, action.item, chance * _HABIT * action.purchases * repeat_rate(m, action.item))
    total = f32(0)
    for entry in chances.entries[: chances.state.count]:
        entry.sum *= math.sqrt(season_of(m, entry.key)) / (m.repurchases.rows[entry.key].sold + _LIFT_PRIOR) ** _LIFT
        total += entry.sum
    for entry in chances.entries[: chances.state.count]:
        entry.sum *= mass / total
    return orders
