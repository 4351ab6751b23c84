"""Gives attributes their types, from their values and with no set-up, and packs values for the kernel.

Most listings fit the schema as it is, and are packed many at a time. The kernel stops at any other, which `conform`
then settles alone. So the types follow from the order of the listings, and never from their batches.
"""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_rec.catalogue.attributes import (
    COLUMNS,
    DELETED,
    MAX_ATTRIBUTES,
    MAX_LIST_LENGTH,
    MAX_NAME,
    MAX_VALUES,
    UNFIT,
    UNNAMED,
    PackedValues,
)
from stream_rec.catalogue.fields import Field, fields_of
from stream_rec.catalogue.values import (
    BOOLEAN,
    EMPTY_LIST,
    FLOAT,
    HIGHEST,
    INTEGER,
    LOWEST,
    TEXT,
    TYPE_NAMES,
    UNTYPED,
    converted,
    exact_key,
    float_key,
    float_keys,
    text_key,
    type_of,
)
from stream_rec.events import MAX_ID_BYTES
from stream_rec.events.attributes import Attribute, Scalar
from stream_rec.events.columns import ids_of
from stream_rec.kernels.bundle import Array
from stream_rec.store.component import NONE
from stream_rec.store.model import Model

logger = logging.getLogger(__name__)

_PLACEHOLDERS = frozenset({"", "-", "n/a", "N/A", "null", "NULL", "NaN"})
"""As an attribute's first value, such a text would make text of all the numbers that follow."""
_EXACT_IN_A_FLOAT = 2**53


class _Refused(Exception):
    """Says why a value is not stored."""


def _key_of(value: Any, kind: int) -> Any:
    """Gives the value's key in an attribute of that type, or for a text the text. Gives None if it does not fit."""
    own: Any = type(value)
    if own is str and kind == TEXT and value.isascii():  # the usual cases first, as a catalogue has millions of values
        return value if len(value) <= MAX_ID_BYTES else None
    if (own is int and kind == INTEGER and LOWEST <= value <= HIGHEST) or (own is bool and kind == BOOLEAN):
        return value
    if own is float and kind == FLOAT and math.isfinite(value):
        return float_key(value)
    if (value := converted(value, kind)) is None:
        return None
    if kind != TEXT:
        return exact_key(value, kind)
    try:
        return value if len(value.encode()) <= MAX_ID_BYTES else None
    except UnicodeError:
        return None


def _elements(value: Attribute) -> list[Scalar]:
    return [each for each in (value if isinstance(value, tuple) else (value,)) if each is not None]


def pack_values(fields: Mapping[str, Field], listings: Iterable[Mapping[str, Attribute]]) -> PackedValues:
    """Packs the attributes of some listings, as the types in `fields`. It reads nothing else of the model."""
    cells: list[int] = []
    texts: list[str] = []
    firsts = [0]
    for attributes in listings:
        for name, value in attributes.items():
            field, is_list = fields.get(name), type(value) is tuple
            elements = _elements(value) if is_list else (value,)
            if field is None or len(elements) > MAX_LIST_LENGTH:
                cells += 0, UNFIT, 0, 0
            elif value is None or (field.type == UNTYPED and value in _PLACEHOLDERS):
                cells += text_key(name), DELETED, 0, 0
            elif not elements:
                cells += text_key(name), UNTYPED, True, EMPTY_LIST
            else:
                hashed, kind = text_key(name), field.type
                for element in elements:
                    key = _key_of(element, kind)
                    if type(key) is str:
                        texts.append(key)
                        key = len(texts) - 1
                    cells += (0, UNFIT, 0, 0) if key is None else (hashed, kind, is_list, key)
        firsts.append(len(cells) // len(COLUMNS))
    return PackedValues(np.array(cells, np.int64).reshape(-1, len(COLUMNS)), np.array(firsts), ids_of(texts))


def conform(m: Model, item: str, row: int, attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """Extends the schema for one listing, and gives the values that then fit. The others are counted and named.

    `row` is the item whose other attributes stay, or NONE.
    """
    start, size = (0, 0) if row == NONE else m.attributes.rows[["start", "size"]][row].item()
    held = np.bincount(m.attributes.numbers[start : start + size], minlength=UNNAMED)
    fitting: dict[str, Attribute] = {}
    for name, value in attributes.items():
        number = UNNAMED
        try:
            number = _number_for(m, name, fitting)
            if value is not None:
                value = _fit(m, number, value, MAX_VALUES - size + held[number])
            size += (0 if value is None else max(1, len(_elements(value)))) - held[number]
            fitting[name] = value
        except _Refused as reason:
            if value is not None:
                _count(m, number, f"{name[:60]!r} of item {item[:40]!r} is {value!r:.60}, {reason}")
    return fitting


def _number_for(m: Model, name: str, spared: Iterable[str]) -> int:
    """Gives the attribute's number. A new one gets a record: at the limit, that of one that no item has any more."""
    fields, schema, state = fields_of(m), m.attributes.schema, m.attributes.state
    if name in fields and fields[name].number < UNNAMED:
        return fields[name].number
    if not (name.isprintable() and 0 < len(name.encode()) <= MAX_NAME):
        raise _Refused(f"but a name must be printable text of 1 to {MAX_NAME} bytes")
    if (number := int(state["count"])) < MAX_ATTRIBUTES:
        state["count"] += 1
    else:
        unused = set(np.flatnonzero(schema["items"][:number] == 0).tolist()) - {fields[each].number for each in spared}
        if not unused:
            raise _Refused(f"but there are {MAX_ATTRIBUTES} attributes already")
        number = min(unused)
        schema[UNNAMED]["refused"] += schema[number]["refused"]
    schema[number] = 0
    schema[number]["hash"] = text_key(name)
    _write_text(schema[number]["label"], name)
    _set_type(m, number, UNTYPED, False)
    return number


def _fit(m: Model, number: int, value: Attribute, room: int) -> Attribute:
    """Changes the attribute's type if the value calls for it and nothing is lost. Gives the value to store."""
    known, elements = m.attributes.schema[number], _elements(value)
    kind, is_list = int(known["type"]), bool(known["is_list"]) or isinstance(value, tuple)
    if len(elements) > MAX_LIST_LENGTH or max(1, len(elements)) > room:
        raise _Refused(f"but a list may have {MAX_LIST_LENGTH} values, and an item {MAX_VALUES}")
    if kind == UNTYPED and value in _PLACEHOLDERS:
        return None
    choices = [kind, FLOAT] if kind == INTEGER and _integers_fit_floats(m, number, elements) else [kind]
    if kind == UNTYPED or not known["items"]:
        choices += [*map(type_of, elements[:1]), FLOAT, TEXT][: 3 if isinstance(value, tuple) else 2]
    for choice in choices:
        if all(_key_of(element, choice) is not None for element in elements):
            _set_type(m, number, choice, is_list)
            return value
    if kind != UNTYPED and any(converted(element, kind) is None for element in elements):
        raise _Refused(f"not {'a ' * (kind != TEXT)}{TYPE_NAMES[kind]}")
    if any(isinstance(element, str) for element in elements) and kind in (UNTYPED, TEXT):
        raise _Refused(f"but a text must be Unicode of {MAX_ID_BYTES} bytes at most")
    raise _Refused("which the attribute cannot hold exactly")


def _entries(m: Model, number: int) -> Array:
    end = m.attributes.state["end"]
    return np.flatnonzero((m.attributes.numbers[:end] == number) & (m.attributes.keys[:end] != EMPTY_LIST))


def _integers_fit_floats(m: Model, number: int, elements: list[Scalar]) -> bool:
    """Tells whether these values need an integer attribute to become one of floats, and it can."""
    needed = any(_key_of(each, INTEGER) is None and _key_of(each, FLOAT) is not None for each in elements)
    return needed and bool((np.abs(m.attributes.keys[_entries(m, number)]) <= _EXACT_IN_A_FLOAT).all())


def _set_type(m: Model, number: int, kind: int, is_list: bool) -> None:
    known = m.attributes.schema[number]
    if kind == UNTYPED or (known["type"], known["is_list"]) != (kind, is_list):
        if (known["type"], kind) == (INTEGER, FLOAT):
            entries = _entries(m, number)
            m.attributes.keys[entries] = float_keys(m.attributes.keys[entries])
        known["type"], known["is_list"], m.attributes.fields = kind, is_list, None
        m.sketches.drop(number)


def _write_text(padded: Array, text: str) -> None:
    padded[:] = np.frombuffer(text.encode()[: len(padded)].ljust(len(padded), b"\0"), np.uint8)


def _count(m: Model, number: int, example: str) -> None:
    """Counts a refused value. It logs an attribute's first, tenth, hundredth and so on."""
    known = m.attributes.schema[number]
    known["refused"] += 1
    _write_text(known["example"], example)
    if str(known["refused"]).rstrip("0") == "1":
        logger.warning("an attribute's value was not stored (%s such so far): %s", f"{known['refused']:,}", example)
