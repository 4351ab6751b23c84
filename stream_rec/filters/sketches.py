"""An index of each field that has been filtered on. Its planes, of one bit an item, tell which items may pass a test.

Plane 0 has the items that have the field. For an ordered field, 12 more hold each value's rank among 4,095 quantiles.
For a text or a list, each of the commonest values has a plane, and every other sets 4 bits of a Bloom filter.

The first query on a field builds its sketch, and listings then keep it up. Sketches are never stored, and a kernel
finds each by its address, so that adding one moves nothing that other threads are reading.
"""

import math
from threading import Lock
from typing import Any

import numpy as np

from stream_rec.catalogue.attributes import MAX_LIST_LENGTH
from stream_rec.catalogue.fields import FIELD_COUNT, FIRST_SEEN, ITEM_ID, Field, entries_of, key_at, keys_of
from stream_rec.catalogue.values import HIGHEST
from stream_rec.filters.program import Filter, is_ordered
from stream_rec.kernels.atomics import integers_at
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine, view
from stream_rec.kernels.random import scramble, u64
from stream_rec.settings.model import ModelSettings
from stream_rec.store.clock import NEVER
from stream_rec.store.component import ITEMS, Component, allocate, transient
from stream_rec.store.model import Model

WORD_BITS, BLOCK_WORDS = 32, 64
BLOCK = WORD_BITS * BLOCK_WORDS
"""Items whose bits are worked on at once."""
RANK_BITS, COMMON, BLOOM_BITS = 12, 32, 4
RANKS = 1 << RANK_BITS
_SAMPLE, _PRIME, _MOST_BLOOM_PLANES = 8 * RANKS, 2_654_435_761, 512
_SPARE_SHARE, _DRIFT_SHARE = 4, 64
"""One in so many of the items: the room for new ones, and the most that may move into one rank before a rebuild."""


class Sketches(Component):
    name = "sketches"
    of: Array = transient(
        {
            **dict.fromkeys(("bits", "landmarks", "arrivals"), "i8"),  # addresses; `bits` is 0 where there is no sketch
            "planes": "i8",
            "ordered": "?",
        },
        FIELD_COUNT,
    )
    """Landmarks are the quantiles or commonest keys, in order, and a spare. Arrivals count items new to each rank."""
    latest: Array = transient("i8")
    """For each block, a time by which all its items had been seen. Empty until `newest` needs it."""
    state: Record = transient({"words": "i8"}, None)
    """The length of a plane, or 0 if there is none."""

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.building = Lock()  # the queries of a snapshot run side by side
        self._arrays: dict[int, tuple[Array, ...]] = {}
        self._addresses = self.of["bits"]

    def reset_after_fork(self) -> None:
        self.building = Lock()

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        if m.sketches.state.words:
            _add_item(m, row)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            self.state["words"], self._addresses[:] = 0, 0

    def drop(self, field: int) -> None:
        self._addresses[field] = 0

    def cover(self, m: Model, where: Filter) -> None:
        """Builds the sketches that a filter needs."""
        for test in where.tests:
            if not self._addresses[test.field.number]:
                with self.building:
                    if not self._addresses[test.field.number]:
                        self._build(m, test.field)

    def latest_by_block(self, m: Model) -> Array:
        with self.building:
            self._lay_out(m)
            if not len(self.latest):
                latest = np.full(self.state["words"] // BLOCK_WORDS, -1)
                _find_latest(m, latest)
                self.latest = latest
        return self.latest

    def _lay_out(self, m: Model) -> None:
        if not self.state["words"]:
            blocks = (len(m.items) + len(m.items) // _SPARE_SHARE) // BLOCK + 2
            self.latest, self._arrays = allocate(0, np.int64), {}
            self.state["words"] = (blocks | 1) * BLOCK_WORDS  # odd, so that the planes do not share cache sets

    def _build(self, m: Model, field: Field) -> None:
        self._lay_out(m)
        keys, sketch = np.empty(_SAMPLE + MAX_LIST_LENGTH, np.int64), self.of[field.number]
        count, items = _sample(m, field.number, keys)
        keys = np.sort(keys[:count])
        if is_ordered(field):
            landmarks, planes = np.full(RANKS, HIGHEST), RANK_BITS
            landmarks[:-1] = keys[np.arange(1, RANKS) * count // RANKS] if count else 0
        else:
            distinct, counts = np.unique(keys, return_counts=True)
            commonest, landmarks = np.argsort(-counts, kind="stable")[: COMMON - 1], np.full(COMMON, HIGHEST)
            landmarks[: len(commonest)] = np.sort(distinct[commonest])
            others = (count - counts[commonest].sum()) / max(1, items)
            planes = COMMON + min(_MOST_BLOOM_PLANES, WORD_BITS * max(1, math.ceil(others)))
        bits, arrivals = allocate((1 + planes) * int(self.state["words"]), np.int32), np.zeros(RANKS, np.int32)
        self._arrays[field.number] = bits, landmarks, arrivals
        sketch["landmarks"], sketch["arrivals"] = landmarks.ctypes.data, arrivals.ctypes.data
        sketch["planes"], sketch["ordered"] = 1 + planes, is_ordered(field)
        _fill(m, field.number, bits)
        sketch["bits"] = bits.ctypes.data  # last, as other threads take it to mean that the sketch is whole


@view
def bits_of(m: Model, sketch: Record) -> Array:
    bits: Array = integers_at(sketch.bits, sketch.planes * m.sketches.state.words, np.int32(0))
    return bits


@routine
def ranks_of(sketch: Record, key: int) -> tuple[int, int]:
    """Counts the landmarks below a key, and those not above it."""
    landmarks = integers_at(sketch.landmarks, RANKS if sketch.ordered else COMMON, np.int64(0))
    below, up_to, step = 0, 0, len(landmarks) // 2
    while step:
        below += step * (landmarks[below + step - 1] < key)
        up_to += step * (landmarks[up_to + step - 1] <= key)
        step //= 2
    return below, up_to


@inline
def plane_for(sketch: Record, key: int, which: int) -> Any:
    """Gives one of the planes in which a key that is no landmark sets its bits."""
    part = np.int64((scramble(u64(key)) >> u64(16 * which)) & u64(0xFFFF))
    return 1 + COMMON + (part * (sketch.planes - 1 - COMMON) >> 16)


@inline
def _set(m: Model, bits: Array, plane: int, row: int, bit: int) -> None:
    bits[plane * m.sketches.state.words + (row >> 5)] |= bit << (row & (WORD_BITS - 1))


@routine
def _write_row(m: Model, field: int, bits: Array, row: int) -> int:
    """Sets the bits of an item that has none set. Gives its rank, unless that is a landmark's: then -1."""
    sketch, (first, stop) = m.sketches.of[field], entries_of(m, field, row)
    _set(m, bits, 0, row, first < stop)
    for at in range(*keys_of(m, field, row)):
        key = key_at(m, field, at)
        below, up_to = ranks_of(sketch, key)
        if sketch.ordered:
            for bit in range(RANK_BITS):
                _set(m, bits, 1 + bit, row, ((below + up_to) // 2 >> bit) & 1)
            return below if below == up_to else -1
        for which in range(1 if below < up_to else BLOOM_BITS):
            _set(m, bits, 1 + below if below < up_to else plane_for(sketch, key, which), row, 1)
    return -1


@lean_kernel
def _fill(m: Model, field: int, bits: Array) -> None:
    for row in range(m.items.state.count):
        _write_row(m, field, bits, row)


@lean_kernel
def _sample(m: Model, field: int, keys: Array) -> tuple[int, int]:
    """Writes out the keys of scattered items. Counts the keys, and the items that had some."""
    count = items = 0
    for draw in range(m.items.state.count):
        start, stop = keys_of(m, field, draw * _PRIME % m.items.state.count)
        for at in range(start, stop):
            keys[count], count = key_at(m, field, at), count + 1
        items += start < stop
        if count >= _SAMPLE:
            break
    return count, items


@routine
def update(m: Model, field: int, row: int) -> None:
    """Brings an item's bits up to date. A sketch whose quantiles no longer fit the values is dropped."""
    sketch = m.sketches.of[field]
    if sketch.bits:
        bits, shift, before = bits_of(m, sketch), row & (WORD_BITS - 1), 0
        for plane in range(sketch.planes):
            at = plane * m.sketches.state.words + (row >> 5)
            before |= ((bits[at] >> shift) & 1) << min(plane, RANK_BITS)
            bits[at] &= ~(1 << shift)
        rank = _write_row(m, field, bits, row)
        if rank >= 0 and before != 2 * rank + 1:
            arrivals = integers_at(sketch.arrivals, RANKS, np.int32(0))
            arrivals[rank] += 1
            if arrivals[rank] > BLOCK + m.items.state.count // _DRIFT_SHARE:
                sketch.bits = 0


@routine
def _add_item(m: Model, row: int) -> None:
    if row >= m.sketches.state.words * WORD_BITS:
        m.sketches.state.words = 0
        for sketch in m.sketches.of:
            sketch.bits = 0
    update(m, ITEM_ID, row)


@routine
def note_seen(m: Model, row: int, time: int) -> None:
    """Keeps the earliest time at which an item was clicked or listed."""
    if time < m.listings.rows[row].first_seen:
        m.listings.rows[row].first_seen = time
        update(m, FIRST_SEEN, row)
        if row // BLOCK < len(m.sketches.latest):
            m.sketches.latest[row // BLOCK] = max(m.sketches.latest[row // BLOCK], time)


@lean_kernel
def _find_latest(m: Model, latest: Array) -> None:
    for row in range(m.items.state.count):
        time = m.listings.rows[row].first_seen
        if time != NEVER:
            latest[row // BLOCK] = max(latest[row // BLOCK], time)
