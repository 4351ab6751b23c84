"""Orders items by when they were first seen, the latest first, and those of one moment by their rows."""

from typing import Any

import numpy as np

from stream_rec.filters.sieve import is_sifted_out
from stream_rec.filters.sketches import BLOCK
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.retrieval.query import passes
from stream_rec.store.clock import NEVER
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_HOUR = 3_600_000


def blocks_by_time(m: Model) -> Array:
    """Gives the blocks of items, beginning with the one that has the latest."""
    return np.argsort(m.sketches.latest_by_block(m), kind="stable")[::-1].copy()


def in_order(m: Model, rows: Array) -> tuple[Array, Array]:
    """Sorts items, and scores each -ln(1 + hours before the latest of all), so a boost of 2 about halves an age."""
    times = m.listings.rows["first_seen"][rows] % NEVER
    order = np.lexsort((rows, times))[::-1]
    return rows[order], -np.log1p(np.maximum(0, m.sketches.latest_by_block(m).max() - times[order]) / _HOUR)


@inline
def _time_of(m: Model, row: int) -> Any:
    return m.listings.rows[row].first_seen % NEVER


@inline
def _is_newer(m: Model, row: int, other: int) -> Any:
    return (_time_of(m, row), np.int64(row)) > (_time_of(m, other), np.int64(other))


@routine
def find_newest(m: Model, s: Scratch, blocks: Array, where: Array, k: int) -> int:
    """Leaves the k newest items that pass in `s.top.items`, and counts them."""
    newest, count = s.top.items, 0
    for block in blocks:
        first, latest = block * BLOCK, max(0, m.sketches.latest[block])
        if count == k and (latest, first + BLOCK) <= (_time_of(m, newest[k - 1]), np.int64(newest[k - 1])):
            continue
        for row in range(min(first + BLOCK, m.items.state.count) - 1, first - 1, -1):
            is_contender = not is_sifted_out(s.sieve, row) and (count < k or _is_newer(m, row, newest[k - 1]))
            if is_contender and not s.marks.of[row] and passes(m, row, where, True):
                at = count = min(k, count + 1)
                while at > 1 and _is_newer(m, row, newest[at - 2]):
                    newest[at - 1], at = newest[at - 2], at - 1
                newest[at - 1] = row
    return count
