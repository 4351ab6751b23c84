"""Runs a filter's program on one item. This is the exact test; sketches only say which items are worth it."""

from typing import Any

import numpy as np

from stream_rec.catalogue.attributes import UNNAMED
from stream_rec.catalogue.fields import CATEGORIES, ITEM_ID, entries_of, key_at, keys_of, text_place
from stream_rec.catalogue.values import FLOAT, INTEGER
from stream_rec.filters.program import (
    ABOVE,
    ABSENT,
    ACCEPTS,
    BELOW,
    EQUAL,
    FIELD,
    HEADER,
    HIT,
    IF_NOT,
    IF_SO,
    IN_RANGES,
    MISS,
    OPERATION,
    SIZE,
    TEXT_ORDER,
    Filter,
)
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.store import ids
from stream_rec.store.component import NONE
from stream_rec.store.ids import Table
from stream_rec.store.model import Model


@inline
def _sign(left: Any, right: Any) -> int:
    return BELOW if left < right else ABOVE if left > right else EQUAL


@inline
def _in_ranges(bounds: Array, key: int) -> Any:
    first, count = 0, len(bounds) // 2
    while count > 1:
        half = count // 2
        first, count = first + half * (bounds[2 * (first + half)] <= key), count - half
    return count > 0 and bounds[2 * first] <= key <= bounds[2 * first + 1]


@routine
def _text_sign(table: Table, row: int, text: Array) -> int:
    start, stop = table.id_offsets[row], table.id_offsets[row + 1]
    for at in range(min(stop - start, len(text))):
        if table.id_bytes[start + at] != text[at]:
            return _sign(table.id_bytes[start + at], text[at])
    return _sign(stop - start, len(text))


@inline
def _comparable(m: Model, field: int, other: int, key: int) -> Any:
    """Gives an integer's key as a float's, if the other field is of floats."""
    schema = m.attributes.schema
    if max(field, other) < UNNAMED and schema[field].type == INTEGER and schema[other].type == FLOAT:
        return np.float64(abs(key)).view(np.int64) * (1 if key > 0 else -1)
    return key


@routine
def _meets(m: Model, test: Array, row: int, at: int) -> Any:
    """Tells whether one value meets a test of another kind than IN_RANGES."""
    field, signs, other = test[FIELD], test[HEADER], test[len(test) - 1]
    if test[OPERATION] == TEXT_ORDER:
        place, text = text_place(m, field, at), test[HEADER + 1 :]
        if field == ITEM_ID:
            return signs & _text_sign(m.items, place, text)
        return signs & (
            _text_sign(m.categories, place, text) if field == CATEGORIES else _text_sign(m.texts, place, text)
        )
    key, found = _comparable(m, field, other, key_at(m, field, at)), 0
    start, stop = keys_of(m, other, row)
    for theirs in range(start, stop):
        found |= _sign(key, _comparable(m, other, field, key_at(m, other, theirs)))
    return signs & found


@inline
def _outcome(m: Model, test: Array, row: int) -> int:
    field, operation = test[FIELD], test[OPERATION]
    start, stop = keys_of(m, field, row)
    for at in range(start, stop):
        if _in_ranges(test[HEADER:], key_at(m, field, at)) if operation == IN_RANGES else _meets(m, test, row, at) > 0:
            return HIT
    if start == stop and _lacks(m, field, row):
        return ABSENT
    other = test[len(test) - 1]
    return ABSENT if operation > TEXT_ORDER and other != CATEGORIES and _lacks(m, other, row) else MISS


@routine
def _lacks(m: Model, field: int, row: int) -> bool:
    start, stop = entries_of(m, field, row)
    return start == stop


@inline
def matches(m: Model, program: Array, row: int) -> bool:
    return _run(m, program, np.intp(row))  # one type of row, so that it is compiled once


@routine
def _run(m: Model, program: Array, row: Any) -> bool:
    at, skipped = 0, 0
    while at < len(program):
        test = program[at : at + program[at + SIZE]]
        if not skipped:
            skipped = test[IF_SO] if _outcome(m, test, row) & test[ACCEPTS] else test[IF_NOT]
            if not skipped:
                return False
        at, skipped = at + len(test), skipped - 1
    return True


@routine
def prefetch_values(m: Model, rows: Array) -> None:
    """Starts fetching what `matches` reads of these items, so that the waits for memory overlap."""
    attributes, count = m.attributes, m.items.state.count
    for row in rows:
        prefetch(attributes.rows, row)
        prefetch(m.listings.rows, row)
    for row in rows:
        if 0 <= row < count:
            own = attributes.rows[row]
            prefetch(attributes.numbers, own.start)
            prefetch(attributes.keys, own.start)
            prefetch(attributes.keys, own.start + own.size - 1)
            prefetch(m.listings.memberships, m.listings.rows[row].categories_start)


@lean_kernel
def _write_matches(m: Model, program: Array, rows: Array, out: Array) -> None:
    for at in range(len(rows)):
        out[at] = rows[at] != NONE and matches(m, program, rows[at])


def matching(m: Model, where: Filter, rows: Array) -> Array:
    """Tells which of these items match. NONE does not."""
    out = np.empty(len(rows), np.bool_)
    _write_matches(m, where.program, np.ascontiguousarray(rows, np.int64), out)
    return out


@lean_kernel
def first_unknown(table: Table, text: Array, offsets: Array) -> int:
    for at in range(len(offsets) - 1):
        if ids.look_up(table, (text, offsets[at], offsets[at + 1])) == NONE:
            return at
    return NONE
