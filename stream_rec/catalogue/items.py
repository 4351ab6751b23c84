"""The table of items, and whether each may be recommended."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.store import ids, tombstones
from stream_rec.store.component import ITEMS, NONE, packed
from stream_rec.store.ids import Table
from stream_rec.store.model import Model
from stream_rec.store.tombstones import Tombstones

AVAILABLE, UNAVAILABLE, REMOVED = 0, 1, 2
_LIFTED = -1
"""The time of a tombstone whose item has been listed again."""


class Items(Table):
    """`rows` has all that scoring an item reads: its vector, then one cache line, which is full."""

    name = ITEMS
    rows_per_click = rows_per_change = 1
    availability = packed(ITEMS, status="u1")


class Withdrawn(Tombstones):
    """The items that were not available when they were evicted. A late click must not bring one back as available."""

    name = "withdrawn"

    def before_eviction(self, m: Model, table: str, keep: Array) -> None:
        if table == ITEMS:
            leaving = np.flatnonzero(~keep & (m.items.rows["status"][: len(keep)] != AVAILABLE))
            m.capacity.reserve_in(m, self, len(leaving))
            _withdraw(m, leaving)
            self.trim(max(tombstones.LEAST_KEPT, m.capacity.max_rows(ITEMS)))

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        if is_withdrawn(m.withdrawn, ids.hash_of_row(m.items, row)):
            m.items.rows[row].status = UNAVAILABLE


@lean_kernel
def _withdraw(m: Model, rows: Array) -> None:
    for row in rows:
        tombstones.add(m.withdrawn, ids.hash_of_row(m.items, row), m.clock.state.events)


@inline
def is_withdrawn(withdrawn: Withdrawn, hashed: Any) -> Any:
    at = tombstones.find(withdrawn, hashed)
    return at != NONE and withdrawn.entries[at].time != _LIFTED


@inline
def set_status(m: Model, row: int, status: int) -> None:
    """Sets an item's status. Its row then speaks for it again, and no longer a tombstone."""
    m.items.rows[row].status = status
    at = tombstones.find(m.withdrawn, ids.hash_of_row(m.items, row))
    if at != NONE:
        m.withdrawn.entries[at].time = _LIFTED
