"""Reads what filters and answers can name: an item's attributes, and its id, categories and first time seen."""

import difflib
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_rec.catalogue.attributes import MAX_VALUES, UNNAMED
from stream_rec.catalogue.items import AVAILABLE
from stream_rec.catalogue.values import EMPTY_LIST, TEXT, TIME, TYPE_NAMES, datetime_of, value_of
from stream_rec.errors import InputError
from stream_rec.events.attributes import Attribute, Time
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.store import ids
from stream_rec.store.clock import NEVER
from stream_rec.store.component import NONE
from stream_rec.store.ids import Table
from stream_rec.store.model import Model

ITEM_ID, CATEGORIES, FIRST_SEEN, FIELD_COUNT = range(UNNAMED + 1, UNNAMED + 5)
_NAMES_LISTED = 20


class Field(NamedTuple):
    number: int
    name: str
    type: int
    is_list: bool


BUILT_IN = {
    field.name: field
    for field in (
        Field(ITEM_ID, "item_id", TEXT, False),
        Field(CATEGORIES, "categories", TEXT, True),
        Field(FIRST_SEEN, "first_seen", TIME, False),
    )
}


class AttributeInfo(msgspec.Struct, frozen=True):
    name: str
    type: str
    """number, text, boolean or time."""
    is_list: bool
    items: int
    """How many have it."""
    refused: int
    """Values that were not stored, being of the wrong type or past a limit."""
    example: str
    """The last of those, and why."""


class ItemData(msgspec.Struct, frozen=True):
    item: str
    title: str | None
    categories: list[str]
    available: bool
    listed: bool
    """Whether the catalogue has named it."""
    first_seen: datetime | None
    """None if that was before any event had a time."""
    attributes: dict[str, Any]


def text_in(padded: Array) -> str:
    return padded.tobytes().rstrip(b"\0").decode(errors="ignore")


def fields_of(m: Model) -> dict[str, Field]:
    """Gives each field by its name. An attribute hides a built-in field of its name."""
    fields: dict[str, Field] | None = m.attributes.fields
    if fields is None:
        m.attributes.fields = fields = BUILT_IN | {field.name: field for field in _attributes(m)}
    return fields


def _attributes(m: Model) -> list[Field]:
    schema = m.attributes.schema[: m.attributes.state["count"]]
    return [
        Field(at, text_in(each["label"]), int(each["type"]), bool(each["is_list"])) for at, each in enumerate(schema)
    ]


def field_of(m: Model, name: str) -> Field:
    """Finds a field, or raises InputError with the nearest name."""
    fields = fields_of(m)
    if name in fields:
        return fields[name]
    known = f"there are {', '.join(sorted(fields)[:_NAMES_LISTED])}" + ", ..." * (len(fields) > _NAMES_LISTED)
    raise InputError(f"no item has an attribute {str(name)[:80]!r}; {suggestion(str(name), fields) or known}")


def suggestion(name: str, known: Iterable[str]) -> str | None:
    folded = {each.casefold(): each for each in known}
    nearest = difflib.get_close_matches(name[:80].casefold(), folded, 1)
    return f"did you mean {folded[nearest[0]]!r}?" if nearest else None


def describe_attributes(m: Model) -> list[AttributeInfo]:
    """Lists the attributes. One with an empty name counts the values whose names were refused."""
    schema = m.attributes.schema
    fields = _attributes(m) + [Field(UNNAMED, "", TEXT, False)] * bool(schema[UNNAMED]["refused"])
    return [
        AttributeInfo(name, TYPE_NAMES[kind], is_list, int(own["items"]), int(own["refused"]), text_in(own["example"]))
        for (_, name, kind, is_list), own in zip(fields, schema[[field.number for field in fields]], strict=True)
    ]


def refused_values(m: Model) -> dict[str, int]:
    schema = m.attributes.schema
    return {text_in(each["label"]): int(each["refused"]) for each in schema[schema["refused"] > 0]}


@inline
def keys_of(m: Model, field: int, row: int) -> tuple[int, int]:
    """Gives the first and the end of the places at which `key_at` finds the item's values. A missing one has none."""
    start, stop = entries_of(m, field, row)
    return start + (start < stop and field < UNNAMED and m.attributes.keys[start] == EMPTY_LIST), stop


@inline
def entries_of(m: Model, field: int, row: int) -> tuple[int, int]:
    """Is `keys_of`, but gives an empty list one place."""
    if field < UNNAMED:
        own, numbers = m.attributes.rows[row], m.attributes.numbers
        start, end = own.start, own.start + own.size
        while start < end and numbers[start] != field:
            start += 1
        stop = start
        while stop < end and numbers[stop] == field:
            stop += 1
        return start, stop
    listing = m.listings.rows[row]
    if field == CATEGORIES:
        return listing.categories_start, listing.categories_start + listing.categories_size
    return row, row + (field == ITEM_ID or listing.first_seen != NEVER)


@inline
def key_at(m: Model, field: int, at: int) -> Any:
    if field < UNNAMED:
        return m.attributes.keys[at]
    if field == FIRST_SEEN:
        return m.listings.rows[at].first_seen
    if field == ITEM_ID:
        return np.int64(ids.hash_of_row(m.items, at))
    return np.int64(ids.hash_of_row(m.categories, m.listings.memberships[at]))


@inline
def text_place(m: Model, field: int, at: int) -> Any:
    """Gives the row of a text value in the table that `_table_of` names."""
    if field < UNNAMED:
        return ids.row_of_hash(m.texts, np.uint64(m.attributes.keys[at]))
    return at if field == ITEM_ID else m.listings.memberships[at]


def _table_of(m: Model, field: int) -> Table:
    table: Table = m.items if field == ITEM_ID else m.categories if field == CATEGORIES else m.texts
    return table


@lean_kernel
def _read(m: Model, field: int, is_text: bool, row: int, out: Array) -> int:
    """Writes out an item's keys, or its texts' rows, and counts them. Gives NONE if it lacks the attribute."""
    (start, stop), entries = keys_of(m, field, row), entries_of(m, field, row)
    for at in range(start, stop):
        out[at - start] = text_place(m, field, at) if is_text else key_at(m, field, at)
    return stop - start if entries[0] < stop or field == CATEGORIES else NONE


def stored_value(m: Model, field: Field, row: int) -> Attribute:
    out = np.empty(MAX_VALUES, np.int64)
    if row == NONE or (count := _read(m, field.number, field.type == TEXT, row, out)) == NONE:
        return None
    keys, table = out[:count].tolist(), _table_of(m, field.number)
    values = [table.id_of(key) if field.type == TEXT else value_of(key, field.type) for key in keys]
    return tuple(values) if field.is_list else values[0]


def _public(value: Attribute) -> Any:
    if isinstance(value, tuple):
        return list(map(_public, value))
    return datetime_of(value) if isinstance(value, Time) else value


def _public_value(m: Model, field: Field, row: int) -> Any:
    value = stored_value(m, field, row)
    return None if field.number == FIRST_SEEN and value == Time(0) else _public(value)


def values_of(m: Model, row: int, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Gives the named fields of an item, with None for a missing one. With no names, the attributes that it has."""
    if names is not None:
        return {name: _public_value(m, field_of(m, name), row) for name in names}
    attributes = (field for field in fields_of(m).values() if field.number < UNNAMED)
    return {field.name: value for field in attributes if (value := _public_value(m, field, row)) is not None}


def item_data(m: Model, row: int) -> ItemData:
    item, categories, first_seen = (_public_value(m, field, row) for field in BUILT_IN.values())
    available, listed = m.items.rows[row]["status"] == AVAILABLE, m.items.rows[row]["listed"]
    title = m.listings.title_of(row)
    return ItemData(item, title, categories, bool(available), bool(listed), first_seen, values_of(m, row))
