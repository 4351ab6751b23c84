"""Past orders, kept whole for `bought_together`.

An order is a list of lines. Each item's lines form a list too, and so do each user's orders, for a forget to find.
All lists run from the latest, and end at number 0, which is never used.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import (
    ITEMS,
    NONE,
    USERS,
    Column,
    Component,
    Growth,
    per_row,
    pool,
    reference,
    scalars,
    transient,
)
from stream_rec.store.eviction import all_but_the_least
from stream_rec.store.model import Model

LONGEST_ORDER = 256
"""Lines. A longer order counts as several."""
OPEN_ORDERS = 8
"""A line may belong to any of its user's last so many orders."""
ORDER_PAUSE = 1800
"""Seconds. A purchase with no order id joins its user's last one, unless it comes later than this."""
MOST_LINES, _BUDGET_SHARE, _TRIMMED_SHARE = 1 << 22, 1 / 8, 1 / 4
_KEYS = 2**16 - 1
"""An order's id is kept as one of so few numbers that it identifies nobody."""


class Orders(Component):
    name = "orders"
    # `earlier_line` is NONE in a line that is not in its item's list.
    lines: Array = pool(
        {"item": reference(ITEMS), "order": "i4", "earlier_line": "i4", "next_line": "i4"},
        Growth("lines", per_change=1),
    )
    orders: Array = pool(
        {"first_line": "i4", "earlier_order": "i4", "key": "u2", "size": "u2"}, Growth("orders", per_change=1)
    )
    of_item: Array = per_row(ITEMS, last_line="i4", listed_lines="i4")
    of_user: Array = per_row(USERS, last_order="i4", ordered_at="u4")
    state: Record = scalars(lines=Column("i8", initial=1), orders=Column("i8", initial=1))
    limit: Record = transient({"lines": "i8"}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        fitting = m.capacity.max_bytes(ITEMS) * _BUDGET_SHARE // (self.lines.itemsize + self.orders.itemsize)
        self.limit["lines"] = min(MOST_LINES, fitting)

    def trim(self, m: Model) -> None:
        """Drops orders if the limit is reached: first the old ones whose items all have many later ones."""
        while self.state["lines"] >= self.limit["lines"]:
            worth = np.zeros(int(self.state["orders"]), np.float32)
            _rate_orders(self, np.zeros(len(m.items), np.int32), worth)
            worth[0] = np.inf  # it is no order, and dropping it would free nothing
            keep = all_but_the_least(worth, len(worth), _TRIMMED_SHARE) & (worth > 0)
            self.of_item[: len(m.items)] = 0
            _keep_orders(self, self.of_user[: len(m.users)], keep, np.zeros(len(keep), np.int32))

    def of(self, user: int) -> list[list[int]]:
        """Gives the rows of the items in each of a user's orders, all oldest first."""
        found, number = [], self.of_user["last_order"][user]
        while number:
            items, at = [], self.orders["first_line"][number]
            while at:
                items.append(int(self.lines["item"][at]))
                at = self.lines["next_line"][at]
            found.append([item for item in reversed(items) if item != NONE])
            number = self.orders["earlier_order"][number]
        return found[::-1]


@inline
def is_full(book: Orders) -> Any:
    return book.state.lines >= book.limit.lines


@inline
def _append_line(book: Orders, number: int, item: int, listed: bool) -> None:
    at, order, of_item = book.state.lines, book.orders[number], book.of_item[item]
    line = book.lines[at]
    line.item, line.order, line.next_line, line.earlier_line = item, number, order.first_line, NONE
    order.first_line, order.size, book.state.lines = at, order.size + 1, at + 1
    if listed:
        line.earlier_line, of_item.last_line, of_item.listed_lines = of_item.last_line, at, of_item.listed_lines + 1


@inline
def _holds(book: Orders, order: Record, item: int) -> bool:
    at = order.first_line
    while at and book.lines[at].item != item:
        at = book.lines[at].next_line
    return at > 0  # type: ignore[no-any-return]


@inline
def _open_order(book: Orders, buyer: Record, key: Any, time: int) -> int:
    """Gives the order that a purchase belongs to, or 0."""
    number: int = buyer.last_order
    if not key:
        return number if not book.orders[number].key and abs(time - buyer.ordered_at) <= ORDER_PAUSE else 0
    for _ in range(OPEN_ORDERS):
        if book.orders[number].key == key:
            return number
        number = book.orders[number].earlier_order
    return 0


@routine
def add_line(book: Orders, user: int, item: int, order_hash: Any, time: int, dated: bool, listed: bool) -> bool:
    """Adds a purchase to its order, and tells whether it was new there. Only a `listed` line leads a query to it."""
    buyer, key = book.of_user[user], 1 + np.int64(order_hash % np.uint64(_KEYS)) if order_hash else 0
    number = _open_order(book, buyer, key, time)
    buyer.ordered_at = time
    again = _holds(book, book.orders[number], item)
    if again and (key or dated):  # with neither, only a repeat tells that another order has begun
        return False
    if again or not number or book.orders[number].size == LONGEST_ORDER:
        number, book.state.orders = book.state.orders, book.state.orders + 1
        book.orders[number].key, book.orders[number].earlier_order, buyer.last_order = key, buyer.last_order, number
    _append_line(book, number, item, listed)
    return True


@routine
def erase_orders(book: Orders, user: int) -> None:
    buyer = book.of_user[user]
    while buyer.last_order:
        order = book.orders[buyer.last_order]
        while order.first_line:
            line = book.lines[order.first_line]
            order.first_line, line.item, line.order, line.next_line = line.next_line, NONE, 0, 0
        buyer.last_order, order.earlier_order, order.key, order.size = order.earlier_order, 0, 0, 0
    buyer.ordered_at = 0


@routine
def merge_orders(book: Orders, giver: int, taker: int) -> None:
    """Gives the taker both users' orders, still the latest first."""
    one, other = book.of_user[giver], book.of_user[taker]
    at, waiting = max(one.last_order, other.last_order), min(one.last_order, other.last_order)
    other.last_order, other.ordered_at = at, max(one.ordered_at, other.ordered_at)
    one.last_order, one.ordered_at = 0, 0
    while waiting:
        order = book.orders[at]
        order.earlier_order, waiting = max(order.earlier_order, waiting), min(order.earlier_order, waiting)
        at = order.earlier_order


@lean_kernel
def _rate_orders(book: Orders, later_lines: Array, worth: Array) -> None:
    for at in range(book.state.lines - 1, 0, -1):
        line = book.lines[at]
        if line.item != NONE and line.earlier_line != NONE:
            later_lines[line.item] += 1
            worth[line.order] = max(worth[line.order], 1 / (later_lines[line.item] * (book.state.lines - at)))


@lean_kernel
def _keep_orders(book: Orders, buyers: Array, keep: Array, new_numbers: Array) -> None:
    """Closes the gaps that the others leave. A dropped order's new number is that of its user's kept one before it."""
    state, orders, lines = book.state, book.orders, book.lines
    old_orders, old_lines, state.orders, state.lines = state.orders, state.lines, 1, 1
    for number in range(1, old_orders):
        key, new_numbers[number] = orders[number].key, new_numbers[orders[number].earlier_order]
        orders[number] = orders[0]
        if keep[number]:
            orders[state.orders].key, orders[state.orders].earlier_order = key, new_numbers[number]
            new_numbers[number], state.orders = state.orders, state.orders + 1
    for buyer in buyers:
        buyer.last_order = new_numbers[buyer.last_order]
    for line in lines[1:old_lines]:
        item, number, listed = line.item, line.order, line.earlier_line != NONE
        line.item, line.order, line.earlier_line, line.next_line = 0, 0, 0, 0
        if keep[number] and item != NONE:
            _append_line(book, new_numbers[number], item, listed)
