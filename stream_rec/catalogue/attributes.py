"""Items' attributes. An item has a stretch of entries, each an attribute's number and the key of one value.

The entries of a list lie together. `schema.py` decides the types, and `fields.py` reads the values.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.catalogue.values import EMPTY_LIST, TEXT, UNTYPED
from stream_rec.events.columns import Ids
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.settings.model import ModelSettings
from stream_rec.store import ids
from stream_rec.store.component import ITEMS, NONE, Column, Component, Growth, packed, per_row, pool, scalars, whole
from stream_rec.store.eviction import keep_rows
from stream_rec.store.ids import Table
from stream_rec.store.model import Model

MAX_ATTRIBUTES, MAX_NAME, MAX_LIST_LENGTH, MAX_VALUES = 250, 128, 256, 512
"""Names in a model, bytes in a name, values in a list, and values of one item."""
UNNAMED = MAX_ATTRIBUTES
"""The schema's record that counts the values whose names were refused. Also the number of a dead entry."""
ENTRY_BYTES, EXAMPLE_BYTES = 9, 256
_LEAST_WORTH_COMPACTING = 65536
"""Bytes."""

NAME, TYPE, IS_LIST, KEY = COLUMNS = range(4)
"""The columns of a packed value. NAME is the name's hash until `fits_schema` puts the attribute's number there."""
DELETED, UNFIT = -1, -2
"""In place of a type."""


class PackedValues(NamedTuple):
    """Listing i's values are the rows from `firsts[i]` up to `firsts[i + 1]`. A text's KEY is its place in `texts`."""

    values: Array
    firsts: Array
    texts: Ids


class Texts(Table):
    """Each distinct text that is some attribute's value."""

    name = "texts"
    rows_per_click, rows_per_change = 0, MAX_VALUES
    marks = packed("texts", used="?")


class Attributes(Component):
    name = "attributes"
    rows: Array = per_row(ITEMS, start="i8", size="i8")
    numbers: Array = pool("u1", Growth("end", per_change=2 * MAX_VALUES))
    keys: Array = pool("i8", Growth("end", per_change=2 * MAX_VALUES))
    schema: Array = whole(
        {
            "hash": "i8",  # of the name
            "label": Column("u1", MAX_NAME),
            "type": "i8",
            "is_list": "?",
            "items": "i8",
            "refused": "i8",
            "example": Column("u1", EXAMPLE_BYTES),  # of a refused value
        },
        MAX_ATTRIBUTES + 1,
    )
    state: Record = scalars(end="i8", garbage="i8", count="i8")
    """`garbage` is in bytes, and `count` is of the schema's records."""

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.fields: Any = None
        """What `fields.fields_of` last read from the schema."""

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS and self.state["end"]:
            self.compact(m)

    def compact(self, m: Model) -> None:
        """Drops the entries and texts that no item uses."""
        rows = self.rows[: len(m.items)]
        self.numbers, _ = ids.compacted(self.numbers, rows["start"], rows["size"])
        self.keys, rows["start"] = ids.compacted(self.keys, rows["start"], rows["size"])
        self.state["end"], self.state["garbage"], self.schema["items"] = rows["size"].sum(), 0, 0
        m.texts.rows["used"][: len(m.texts)] = False
        _count_use(m)
        keep_rows(m, "texts", m.texts.rows["used"][: len(m.texts)].copy())


@lean_kernel
def _count_use(m: Model) -> None:
    attributes = m.attributes
    for item in range(m.items.state.count):
        _count_item(attributes, item, 1)
    for at in range(attributes.state.end):
        if attributes.schema[attributes.numbers[at]].type == TEXT and attributes.keys[at] != EMPTY_LIST:
            m.texts.rows[ids.row_of_hash(m.texts, np.uint64(attributes.keys[at]))].used = True


@lean_kernel
def has_much_garbage(m: Model) -> bool:
    state, texts = m.attributes.state, m.texts.state
    held = ENTRY_BYTES * state.end + texts.id_end + m.items.state.count
    due: bool = 2 * state.garbage > held + _LEAST_WORTH_COMPACTING
    return due


@routine
def _count_item(attributes: Attributes, item: int, change: int) -> None:
    row, numbers = attributes.rows[item], attributes.numbers
    for at in range(row.start, row.start + row.size):
        if at == row.start or numbers[at] != numbers[at - 1]:
            attributes.schema[numbers[at]].items += change


@routine
def number_of(attributes: Attributes, hashed: int) -> int:
    """Gives the number of the attribute whose name has this hash, or NONE."""
    for number in range(attributes.state.count):
        if attributes.schema[number].hash == hashed:
            return number
    return NONE


@routine
def fits_schema(m: Model, values: Array, kept: int) -> bool:
    """Tells whether one listing's values can be stored as they are, beside so many others. If so, it numbers them."""
    attributes = m.attributes
    for at in range(len(values)):
        number, kind = number_of(attributes, values[at, NAME]), values[at, TYPE]
        if kind != DELETED:
            known = attributes.schema[number]
            if number == NONE or kind not in (UNTYPED, known.type) or values[at, IS_LIST] > known.is_list:
                return False
            kept += 1
    if kept > MAX_VALUES:
        return False
    for at in range(len(values)):
        values[at, NAME] = number_of(attributes, values[at, NAME])
    return True


@routine
def count_kept(m: Model, item: int, values: Array) -> int:
    """Counts the item's entries that a partial listing leaves alone."""
    attributes, kept = m.attributes, 0
    if item != NONE:
        row = attributes.rows[item]
        for at in range(row.start, row.start + row.size):
            kept += not _is_named(values, attributes.schema[attributes.numbers[at]].hash)
    return kept


@inline
def _is_named(values: Array, name: int) -> bool:
    named = False
    for at in range(len(values)):
        named |= values[at, NAME] == name
    return named


@inline
def _text_key(m: Model, texts: Ids, place: int) -> Any:
    text = texts.text, texts.offsets[place], texts.offsets[place + 1]
    if ids.look_up(m.texts, text) == NONE:
        ids.add(m.texts, text)
        m.attributes.state.garbage += text[2] - text[1]  # only compaction tells whether it stays in use
    return np.int64(ids.hash_of(*text))


@routine
def write_attributes(m: Model, item: int, values: Array, texts: Ids, partial: bool) -> None:
    """Stores values that `fits_schema` has numbered. They take the place of the old ones if there is room."""
    attributes = m.attributes
    numbers, keys, state, row = attributes.numbers, attributes.keys, attributes.state, attributes.rows[item]
    end = state.end
    for at in range(row.start, row.start + (row.size if partial else 0)):
        if not _is_named(values, numbers[at]):
            numbers[end], keys[end], end = numbers[at], keys[at], end + 1
    for at in range(len(values)):
        kind, key = values[at, TYPE], values[at, KEY]
        if kind != DELETED:
            numbers[end], keys[end] = values[at, NAME], _text_key(m, texts, key) if kind == TEXT else key
            end += 1

    _count_item(attributes, item, -1)
    size = end - state.end
    for at in range(row.start, row.start + row.size):
        numbers[at] = UNNAMED
    if size <= row.size:
        for at in range(size):
            numbers[row.start + at], keys[row.start + at] = numbers[state.end + at], keys[state.end + at]
            numbers[state.end + at] = keys[state.end + at] = 0
        state.garbage += ENTRY_BYTES * (row.size - size)
    else:
        state.garbage += ENTRY_BYTES * row.size
        row.start, state.end = state.end, end
    row.size = size
    _count_item(attributes, item, 1)
