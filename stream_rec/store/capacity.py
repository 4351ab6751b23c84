"""Grows the components' arrays, and counts their bytes against the memory budget."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.atomics import read_counter
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.store import slots
from stream_rec.store.component import ITEMS, USERS, Column, Component, Growth, resized, resolve, transient
from stream_rec.store.model import Layout, Model

SIDES = (USERS, ITEMS)
USER_SIDE, ITEM_SIDE = range(len(SIDES))
_GROWTH_FACTOR, _UNLIMITED_GROWTH_FACTOR, _LEAST_SPARE = 16, 4, 1024
_SLOT_BYTES = 16
"""For each key of a hash index, whose slots are a third to two thirds full."""
_NO_LIMIT = 2**62
_SHRUNK_TO = 7 / 8
"""Of the most rows that a table has had. One eviction leaves more than this."""


class Growing(NamedTuple):
    """An array that fills from its start, with the component whose `state` counts its elements."""

    layout: Layout
    counted_by: Any
    growth: Growth
    per_click: int
    per_change: int

    @property
    def used(self) -> int:
        return int(self.counted_by.state[self.growth.counter])

    @property
    def element_bytes(self) -> int:
        return _SLOT_BYTES if self.layout.declaration.hashed else self.layout.dtype.itemsize

    @property
    def table(self) -> str | None:
        """USERS or ITEMS, if it has an element for each of their rows."""
        name: str = self.counted_by.name
        return name if name in SIDES and self.growth.counter == "count" else None


class Capacity(Component):
    """Tells kernels when to stop for maintenance. A gauge stands for all the arrays that one counter measures."""

    name = "capacity"
    gauges: Array = transient(
        {
            **dict.fromkeys(("address", "capacity", "most", "per_click", "per_change"), "i8"),
            **dict.fromkeys(("user_bytes", "item_bytes"), "i8"),  # of one element
        }
    )
    limits: Record = transient(dict.fromkeys(("rows", "bytes", "own_bytes"), Column("i8", len(SIDES))), None)

    def attach(self, m: Model, memory: int) -> None:
        """Finds the model's growing arrays. None is made longer than a quarter of `memory` ahead of need."""
        self.growing, self._memory = list(_growing_arrays(m)), memory
        self._most_rows = dict.fromkeys(SIDES, 0)

    def set_limit(self, side: str, rows: int, size: int, own_size: int) -> None:
        """A side can count on `own_size` bytes. It may take up to `size`, from what the other leaves of its own."""
        for name, limit in (("rows", rows), ("bytes", size), ("own_bytes", own_size)):
            self.limits[name][SIDES.index(side)] = min(limit, _NO_LIMIT // len(SIDES))

    def max_rows(self, side: str) -> int:
        return int(self.limits["rows"][SIDES.index(side)])

    def max_bytes(self, side: str) -> int:
        return int(self.limits["bytes"][SIDES.index(side)])

    def own_bytes(self, side: str) -> int:
        return int(self.limits["own_bytes"][SIDES.index(side)])

    def row_bytes(self, table: str) -> int:
        """Gives the bytes of one row, without its id's text and what it has in pools."""
        return sum(array.element_bytes for array in self.growing if array.table == table)

    def bytes_held(self, side: str | None = None) -> int:
        """Gives the bytes in use that count against a side's budget; with no side, all of them. Needs no lock."""
        return sum(
            array.used * array.element_bytes
            for array in self.growing
            if side is None or (array.counted_by.side == side and array.growth.budgeted)
        )

    def is_full(self, m: Model, side: str) -> bool:
        own, held = self.limits["own_bytes"], self.bytes_held(side)
        needed_back = held > own[SIDES.index(side)] and sum(map(self.bytes_held, SIDES)) > own.sum()
        return len(getattr(m, side)) >= self.max_rows(side) or held > self.max_bytes(side) or bool(needed_back)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        """Frees the empty rows of a table that has shrunk for good, since others will use its share."""
        if table not in SIDES:
            return
        rows, self._most_rows[table] = len(getattr(m, table)), max(self._most_rows[table], len(new_rows))
        if rows < self._most_rows[table] * _SHRUNK_TO:
            self._most_rows[table] = rows
            for array in self.growing:
                if array.table == table and not array.layout.declaration.hashed:
                    held = m.array(array.layout)
                    m.replace(array.layout, resized(held, len(held), rows + array.growth.extra))

    def reserve(self, m: Model, changing: bool = False) -> None:
        """Makes room for the next click, or with `changing` the next event of any kind. What is learnt is the same."""
        for array in self.growing:
            self._reserve(m, array, max(array.per_change * changing, array.per_click))
        self._set_gauges(m)

    def reserve_in(self, m: Model, component: Component, more: int) -> None:
        """Makes room for `more` elements in all the arrays that this component counts."""
        for array in self.growing:
            if array.counted_by is component:
                self._reserve(m, array, more)

    def _reserve(self, m: Model, array: Growing, more: int) -> None:
        """Queries wait while an array is copied, so the large ones take few steps, the last of them to their limit."""
        if array.used + more <= _capacity(m, array):
            return
        held, used = m.array(array.layout), array.used + array.growth.extra
        if array.layout.declaration.hashed:
            m.replace(array.layout, fresh := slots.empty_slots(used + more))
            slots.rehash(held, np.empty(0, np.int32), fresh)
            return
        longest = self._longest(array)
        size = longest + 2 * more if used < longest else _UNLIMITED_GROWTH_FACTOR * (used + more) + _LEAST_SPARE
        while size // _GROWTH_FACTOR >= used + more + _LEAST_SPARE:
            size //= _GROWTH_FACTOR
        m.replace(array.layout, resized(held, size, min(used, len(held))))

    def _longest(self, array: Growing) -> int:
        """Gives the length that the limits allow, or 0 if they do not bear on this array."""
        side, size = array.counted_by.side, array.element_bytes
        allowed = self.max_rows(side) + array.growth.extra if array.table else self.max_bytes(side) // size
        return min(allowed, self._memory // 4 // size) if array.growth.budgeted else 0

    def _set_gauges(self, m: Model) -> None:
        gauges: dict[int, dict[str, int]] = {}
        for array in self.growing:
            state = array.counted_by.state
            address = state.ctypes.data + state.dtype.fields[array.growth.counter][1]
            gauge = gauges.setdefault(address, {"capacity": _NO_LIMIT, "user_bytes": 0, "item_bytes": 0})
            gauge.update(address=address, per_click=array.per_click, per_change=array.per_change)
            gauge["capacity"] = min(gauge["capacity"], _capacity(m, array))
            gauge["most"] = self.max_rows(array.table) if array.table else _NO_LIMIT
            if array.growth.budgeted:
                gauge["user_bytes" if array.counted_by.side == USERS else "item_bytes"] += array.element_bytes
        dtype = self.gauges.dtype
        self.gauges = np.array([tuple(gauge[name] for name in dtype.names or ()) for gauge in gauges.values()], dtype)


def _growing_arrays(m: Model) -> Iterator[Growing]:
    for layout in m.layouts:
        declaration = layout.declaration
        counted_by = getattr(m, declaration.table or layout.component)
        if growth := counted_by.row_growth() if declaration.table else declaration.growth:
            steps = (resolve(step, m.settings) for step in (growth.per_click, growth.per_change))
            yield Growing(layout, counted_by, growth, *steps)


def _capacity(m: Model, array: Growing) -> int:
    length = len(m.array(array.layout))
    return slots.capacity_of(length) if array.layout.declaration.hashed else length - array.growth.extra


@inline
def fits(capacity: Capacity, events: int, changing: bool) -> Any:
    """Tells whether so many more events will find room and no limit reached, whatever they hold."""
    return fits_after(capacity, 0, events, changing)


@inline
def fits_after(capacity: Capacity, user_bytes: int, events: int, changing: bool) -> Any:
    """Tells the same of a model whose users have first taken so many more bytes."""
    room, item_bytes = True, 0
    for gauge in capacity.gauges:
        step = gauge.per_change if changing else gauge.per_click
        before_last = read_counter(gauge.address) + (events - 1) * step
        room &= (before_last + step <= gauge.capacity) & (before_last < gauge.most)
        user_bytes += before_last * gauge.user_bytes
        item_bytes += before_last * gauge.item_bytes
    own = capacity.limits.own_bytes
    room &= user_bytes + item_bytes <= own[USER_SIDE] + own[ITEM_SIDE]
    return room & (user_bytes <= capacity.limits.bytes[USER_SIDE]) & (item_bytes <= capacity.limits.bytes[ITEM_SIDE])
