"""Tables, which map ids, as UTF-8, to dense rows and back. Whole ids are compared, so two never collide.

Row r's id is `id_bytes[id_offsets[r] : id_offsets[r + 1]]`. All text is followed by PADDING readable bytes.
"""

from typing import Any, ClassVar

import numpy as np

from stream_rec.events import MAX_ID_BYTES
from stream_rec.events.columns import PADDING
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.random import GOLDEN_RATIO, scramble, u64
from stream_rec.kernels.simd import prefetch, word_at
from stream_rec.process.allocator import discard
from stream_rec.store import slots
from stream_rec.store.component import NONE, Component, Declaration, Growth, allocate, hash_index, packed, pool, scalars

Texts = tuple[Array, Array]
"""Ids to look up: bytes and offsets."""
Text = tuple[Array, int, int]
"""One id: bytes, start and stop."""

NOT_TEXT = 0xFF
"""UTF-8 never holds this byte."""
_INDEXED_AT_ONCE, _GATHERED_AT_ONCE = 64, 4096


class Table(Component):
    """A subclass says how many rows one event can add. `rows` has all the columns that are `packed` under its name."""

    rows_per_click: ClassVar[int]
    rows_per_change: ClassVar[int]

    state: Record = scalars(count="i8", id_end="i8", added="i8", evicted="i8", expired="i8")
    rows: Array
    id_offsets: Array
    id_bytes: Array
    id_slots: Array

    @classmethod
    def row_growth(cls, extra: int = 0) -> Growth:
        return Growth("count", cls.rows_per_click, cls.rows_per_change, extra)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        text = Growth("id_end", cls.rows_per_click * MAX_ID_BYTES, cls.rows_per_change * MAX_ID_BYTES, PADDING)
        return {
            "rows": packed(cls.name),
            "id_offsets": pool("i8", cls.row_growth(extra=1)),
            "id_bytes": pool("u1", text),
            "id_slots": hash_index(cls.row_growth()),
            **super().declarations(),
        }

    def __len__(self) -> int:
        return int(self.state["count"])

    def rebuild(self) -> None:
        self.id_slots = slots.empty_slots(len(self) + self.rows_per_change)
        if len(self):
            _index_all(self.id_offsets, self.id_bytes, len(self), self.id_slots, np.empty(_INDEXED_AT_ONCE, np.uint64))

    def id_of(self, row: int) -> str:
        start, stop = self.id_offsets[row : row + 2]
        return self.id_bytes[start:stop].tobytes().decode()

    def keep_ids(self, old_rows: Array, new_rows: Array) -> None:
        """Renumbers the ids. `old_rows` gives each new row's old one, and `new_rows` the reverse."""
        offsets, before, count = self.id_offsets, len(self), len(old_rows)
        starts, sizes = offsets[old_rows], offsets[1:][old_rows]
        sizes -= starts
        self.id_bytes, offsets[:count] = compacted(self.id_bytes, starts, sizes)
        offsets[count], offsets[count + 1 : before + 1] = sizes.sum(), 0
        del starts, sizes
        self.state["count"], self.state["id_end"] = count, offsets[count]
        old_slots, self.id_slots = self.id_slots, allocate(len(self.id_slots), np.uint64)
        slots.rehash(old_slots, new_rows, self.id_slots)


@inline
def _word(text: Array, at: Any, stop: int) -> Any:
    return word_at(text, at) & (u64(0xFFFFFFFFFFFFFFFF) >> u64(64 - 8 * min(8, stop - at)))


@inline
def hash_of(text: Array, start: int, stop: int) -> Any:
    """Hashes an id to a word that is never 0. Tombstones store it, so it must never change."""
    mixed = u64(stop - start) * GOLDEN_RATIO
    while start < stop:
        mixed = scramble(mixed ^ _word(text, start, stop))
        start += 8
    return mixed | u64(1)


@inline
def hash_of_row(table: Table, row: int) -> Any:
    return hash_of(table.id_bytes, table.id_offsets[row], table.id_offsets[row + 1])


@inline
def _find(table: Table, hashed: Any, text: Array, start: int, stop: int) -> Any:
    index, offsets, stored = table.id_slots, table.id_offsets, table.id_bytes
    at = slots.probe(index, hashed, slots.home(index, hashed))
    while index[at]:
        row = slots.row_in(index[at])
        ours, end, theirs = offsets[row], offsets[row + 1], np.int64(start)
        if end - ours == stop - start:
            while ours < end and _word(stored, ours, end) == _word(text, theirs, stop):
                ours, theirs = ours + 8, theirs + 8
            if ours >= end:
                return row
        at = slots.probe(index, hashed, slots.following(index, at))
    return NONE


@inline
def id_at(texts: Texts, index: int) -> Text:
    return texts[0], texts[1][index], texts[1][index + 1]


@inline
def same(texts: Texts, one: int, other: int) -> Any:
    """Tells whether two of the ids are equal."""
    text, bounds = texts
    size = bounds[one + 1] - bounds[one]
    equal = size == bounds[other + 1] - bounds[other]
    for at in range(0, size if equal else 0, 8):
        equal &= _word(text, bounds[one] + at, bounds[one + 1]) == _word(text, bounds[other] + at, bounds[other + 1])
    return equal


@inline
def look_up(table: Table, name: Text) -> Any:
    """Gives the id's row, or NONE."""
    return _find(table, hash_of(*name), *name)


@inline
def row_of_hash(table: Table, hashed: Any) -> Any:
    """Gives the row of an id that is known to be there, from its hash."""
    index = table.id_slots
    at = slots.probe(index, hashed, slots.home(index, hashed))
    while index[at] and hash_of_row(table, slots.row_in(index[at])) != hashed:
        at = slots.probe(index, hashed, slots.following(index, at))
    return slots.row_in(index[at])


@inline
def look_up_many(table: Table, texts: Texts, first: int, count: int, hashes: Array, rows: Array, wanted: Array) -> None:
    """Finds `count` ids, and starts fetching their elements of `wanted`.

    It works in passes, each of which starts fetching what the next reads, so that the waits for memory overlap.
    """
    index, offsets, (text, bounds) = table.id_slots, table.id_offsets, texts
    for at in range(count):
        hashes[at] = hash_of(text, bounds[first + at], bounds[first + at + 1])
        prefetch(index, slots.home(index, hashes[at]))
    for at in range(count):
        rows[at] = max(0, slots.row_in(index[slots.probe(index, hashes[at], slots.home(index, hashes[at]))]))
        prefetch(offsets, rows[at])
        prefetch(wanted, rows[at])
        prefetch(wanted, rows[at] + 1)  # a record may straddle two lines
    for at in range(count):
        prefetch(table.id_bytes, offsets[rows[at]])
    for at in range(count):
        rows[at] = _find(table, hashes[at], text, bounds[first + at], bounds[first + at + 1])


@inline
def add(table: Table, name: Text) -> Any:
    """Gives a new id the next row."""
    (text, start, stop), state, stored = name, table.state, table.id_bytes
    row, end = state.count, state.id_end
    for at in range(stop - start):
        stored[end + at] = text[start + at]
    state.count, state.added = row + 1, state.added + 1
    state.id_end = table.id_offsets[row + 1] = end + stop - start
    slots.insert(table.id_slots, hash_of(text, start, stop), row)
    return row


@inline
def erase(table: Table, row: int) -> Any:
    """Overwrites a row's id, and gives its hash. The row stays taken until the next eviction."""
    hashed = hash_of_row(table, row)
    slots.delete(table.id_slots, hashed, row)
    for at in range(table.id_offsets[row], table.id_offsets[row + 1]):
        table.id_bytes[at] = NOT_TEXT
    return hashed


@lean_kernel
def _index_all(offsets: Array, text: Array, count: int, index: Array, hashes: Array) -> None:
    for first in range(0, count, len(hashes)):
        end = min(count, first + len(hashes))
        for row in range(first, end):
            hashes[row - first] = hash_of(text, offsets[row], offsets[row + 1])
            prefetch(index, slots.home(index, hashes[row - first]))
        for row in range(first, end):
            if offsets[row] == offsets[row + 1] or text[offsets[row]] != NOT_TEXT:
                slots.insert(index, hashes[row - first], row)


def compacted(source: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Moves stretches of `source` end to end into a new array of its length. Gives that, and where each starts there.

    The source loses its memory from the front, as far as no later stretch needs it.
    """
    target, width = allocate(len(source), source.dtype), source.itemsize
    places = np.cumsum(sizes, dtype=np.int64)
    places -= sizes
    parts = [slice(first, first + _GATHERED_AT_ONCE) for first in range(0, len(starts), _GATHERED_AT_ONCE)]
    lowest = [starts[part].min(initial=len(source), where=sizes[part] > 0) for part in parts]
    discarded = 0
    for part, needed_from in zip(parts, np.minimum.accumulate(lowest[::-1])[::-1], strict=True):
        discard(source[discarded:needed_from])
        discarded, rest = needed_from, target[places[part.start] :].view(np.uint8)
        _gather(source.view(np.uint8), starts[part] * width, sizes[part].astype(np.int64) * width, rest)
    return target, places


@lean_kernel
def _gather(source: Array, starts: Array, sizes: Array, target: Array) -> None:
    end = waiting = 0
    for stretch in range(len(starts)):
        waiting += sizes[stretch]
        stop = starts[stretch] + sizes[stretch]
        if stretch + 1 == len(starts) or starts[stretch + 1] != stop:  # neighbours are copied as one
            old, new = source[stop - waiting :], target[end:]
            for at in range(waiting):
                new[at] = old[at]
            end, waiting = end + waiting, 0
