"""Removes rows of a table from every component, many at a time."""

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.store.component import NONE
from stream_rec.store.model import Layout, Model

EVICTED_SHARE = 1 / 16


def all_but_the_least(worth: Array, limit: int, share: float = EVICTED_SHARE) -> Array:
    """Gives a mask that keeps the worthiest, and leaves a share of the limit free. Of equals, the first go."""
    leaving = max(1, len(worth) - int(min(limit, len(worth)) * (1 - share)))
    keep: Array = worth > (bar := np.partition(worth, leaving - 1)[leaving - 1])
    keep[np.flatnonzero(worth == bar)[leaving - np.count_nonzero(worth < bar) :]] = True
    return keep


def keep_rows(m: Model, table: str, keep: Array) -> None:
    """Drops the other rows, moves the last ones into the gaps, and renumbers every reference to them."""
    for component in m.components:
        component.before_eviction(m, table, keep)
    count = int(np.count_nonzero(keep))
    gaps, movers = np.flatnonzero(~keep[:count]), count + np.flatnonzero(keep[count:])
    old_rows, new_rows = np.arange(count, dtype=np.int32), np.full(len(keep) + 1, NONE, np.int32)
    old_rows[gaps] = movers
    new_rows[old_rows] = np.arange(count, dtype=np.int32)
    for layout in m.layouts:
        if layout.declaration.table == table:
            records = m.array(layout).view(np.uint8).reshape(-1, layout.dtype.itemsize)
            records[gaps] = records[movers]
            records[count : len(keep)] = 0
    getattr(m, table).keep_ids(old_rows, new_rows)
    in_use = {array.layout.key: array.used for array in m.capacity.growing}
    for layout in m.layouts:
        _renumber_references(layout, m.array(layout).reshape(-1)[: in_use.get(layout.key)], table, new_rows)
    for component in m.components:
        component.after_eviction(m, table, new_rows)


def _renumber_references(layout: Layout, array: Array, table: str, new_rows: Array) -> None:
    for placed in layout.columns:
        if placed.column.table == table and len(array):
            column, words = placed.of(array), array.view(np.int32)
            first = (column.ctypes.data - words.ctypes.data) // words.itemsize
            _renumber(words, first, len(words) // len(array), column.size // len(array), new_rows)


@lean_kernel
def _renumber(words: Array, first: int, stride: int, width: int, new_rows: Array) -> None:
    for start in range(first, len(words), stride):
        for at in range(start, start + width):
            words[at] = new_rows[words[at]]
