"""Ids, as UTF-8, to dense rows and back. Whole ids are compared, so two never collide.

A table is three arrays. Row r's id is `bytes[offsets[r] : offsets[r + 1]]`. `slots` is an open-addressing hash table
of words that hold the top half of an id's hash, then its row + 1. All text is followed by PADDING readable bytes.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel, view
from stream_rec.kernels.simd import prefetch, word_at
from stream_rec.model.chance import scramble, u64
from stream_rec.model.layout import NONE
from stream_rec.model.tables import Array, Tables

IdTable = tuple[Array, Array, Array]
Texts = tuple[Array, Array]
"""Ids to look up: bytes and offsets."""
Text = tuple[Array, int, int]
"""One id: bytes, start and stop."""

PADDING = 8
NOT_TEXT = 0xFF
"""UTF-8 never holds this byte."""


@view
def user_ids(m: Tables) -> IdTable:
    return m.user_id_slots, m.user_id_offsets, m.user_id_bytes


@view
def item_ids(m: Tables) -> IdTable:
    return m.item_id_slots, m.item_id_offsets, m.item_id_bytes


@view
def category_ids(m: Tables) -> IdTable:
    return m.category_id_slots, m.category_id_offsets, m.category_id_bytes


@inline
def _word(text: Array, at: Any, stop: int) -> Any:
    return word_at(text, at) & (u64(0xFFFFFFFFFFFFFFFF) >> u64(64 - 8 * min(8, stop - at)))


@inline
def hash_of(text: Array, start: int, stop: int) -> Any:
    """Never 0."""
    mixed = u64(stop - start) * u64(0x9E3779B97F4A7C15)
    while start < stop:
        mixed = scramble(mixed ^ _word(text, start, stop))
        start += 8
    return mixed | u64(1)


@inline
def home(slots: Array, hashed: Any) -> Any:
    return np.int64(((hashed >> u64(32)) * u64(len(slots))) >> u64(32))


@inline
def _row_in(slot: Any) -> Any:
    return np.int64(slot & u64(0xFFFFFFFF)) - 1


@inline
def _probe(slots: Array, hashed: Any, at: int) -> int:
    """The next slot that is empty or may hold this hash."""
    while slots[at] and (slots[at] ^ hashed) >> u64(32):
        at = (at + 1) & (len(slots) - 1)
    return at


@inline
def find(table: IdTable, hashed: Any, text: Array, start: int, stop: int) -> Any:
    slots, offsets, stored = table
    at = _probe(slots, hashed, home(slots, hashed))
    while slots[at]:
        row = _row_in(slots[at])
        ours, end, theirs = offsets[row], offsets[row + 1], np.int64(start)
        if end - ours == stop - start:
            while ours < end and _word(stored, ours, end) == _word(text, theirs, stop):
                ours, theirs = ours + 8, theirs + 8
            if ours >= end:
                return row
        at = _probe(slots, hashed, (at + 1) & (len(slots) - 1))
    return NONE


@inline
def look_up(table: IdTable, text: Array, start: int, stop: int) -> Any:
    return find(table, hash_of(text, start, stop), text, start, stop)


@inline
def look_up_many(
    table: IdTable, texts: Texts, first: int, count: int, hashes: Array, rows: Array, records: Array
) -> None:
    """In passes, each of which starts fetching what the next reads, so that the waits for memory overlap."""
    (slots, offsets, stored), (text, bounds) = table, texts
    for at in range(count):
        hashes[at] = hash_of(text, bounds[first + at], bounds[first + at + 1])
        prefetch(slots, home(slots, hashes[at]))
    for at in range(count):
        rows[at] = max(0, _row_in(slots[_probe(slots, hashes[at], home(slots, hashes[at]))]))
        prefetch(offsets, rows[at])
        prefetch(records, rows[at])
        prefetch(records, rows[at] + 1)  # a record may straddle two lines
    for at in range(count):
        prefetch(stored, offsets[rows[at]])
    for at in range(count):
        rows[at] = find(table, hashes[at], text, bounds[first + at], bounds[first + at + 1])


@inline
def _place(slots: Array, word: Any) -> None:
    at = home(slots, word)
    while slots[at]:
        at = (at + 1) & (len(slots) - 1)
    slots[at] = word


@inline
def add(table: IdTable, row: int, hashed: Any, text: Array, start: int, stop: int) -> None:
    """`row` is the number of ids so far."""
    slots, offsets, stored = table
    end = offsets[row]
    for at in range(stop - start):
        stored[end + at] = text[start + at]
    offsets[row + 1] = end + stop - start
    _place(slots, (hashed >> u64(32) << u64(32)) | u64(row + 1))


@inline
def _vacate(slots: Array, hashed: Any, row: int) -> None:
    """The words after the freed slot are placed anew, or the gap would hide them."""
    at = home(slots, hashed)
    while _row_in(slots[at]) != row:
        at = (at + 1) & (len(slots) - 1)
    slots[at], at = 0, (at + 1) & (len(slots) - 1)
    while slots[at]:
        word, slots[at] = slots[at], 0
        _place(slots, word)
        at = (at + 1) & (len(slots) - 1)


@inline
def erase(table: IdTable, row: int) -> Any:
    """Blots the id out, and gives its hash. The row stays taken until the next eviction."""
    slots, offsets, stored = table
    hashed = hash_of(stored, offsets[row], offsets[row + 1])
    _vacate(slots, hashed, row)
    for at in range(offsets[row], offsets[row + 1]):
        stored[at] = NOT_TEXT
    return hashed


@lean_kernel
def rehash(slots: Array, new_rows: Array, fresh: Array) -> None:
    """Fills `fresh` with the ids that stay. With `new_rows` empty, all stay where they are."""
    for slot in slots:
        if slot:
            row = new_rows[_row_in(slot)] if len(new_rows) else _row_in(slot)
            if row != NONE:
                _place(fresh, (slot >> u64(32) << u64(32)) | u64(row + 1))


@lean_kernel
def gather(source: Array, starts: Array, sizes: Array, target: Array) -> None:
    """Lays the stretches of `source` end to end in `target`."""
    end = waiting = 0
    for stretch in range(len(starts)):
        waiting += sizes[stretch]
        stop = starts[stretch] + sizes[stretch]
        if stretch + 1 == len(starts) or starts[stretch + 1] != stop:  # neighbours are copied as one
            old, new = source[stop - waiting :], target[end:]
            for at in range(waiting):
                new[at] = old[at]
            end, waiting = end + waiting, 0
