"""Values that are Python objects: dictionaries, or structs that hold only the mapped fields."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, repeat
from operator import is_not
from types import NoneType
from typing import Any, Self
from uuid import UUID

import numpy as np
import pyarrow as pa

from stream_rec.events.missing import CONTAINER
from stream_rec_consumers.fields.decimals import decimal_of, decimal_text
from stream_rec_consumers.fields.values import Rows, float_text


def attribute_for(field: str) -> str:
    """JSON allows names that Python does not."""
    return sys.intern(f"field_{field.encode().hex()}")


def bytes_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _object_text(value: dict[str, Any]) -> str:
    """Only Debezium's decimal of any scale is an object that stands for one value."""
    number = decimal_of(value.get("value"), value.get("scale")) if len(value) == 2 else None
    return CONTAINER if number is None else decimal_text(number)


_TEXT_OF: dict[type, Callable[[Any], str | None]] = {
    str: str,
    int: str,
    NoneType: lambda _: None,
    float: float_text,
    bool: lambda value: "true" if value else "false",
    bytes: bytes_text,
    datetime: datetime.isoformat,
    date: date.isoformat,
    Decimal: decimal_text,
    dict: _object_text,
    UUID: str,
}

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), datetime: pa.timestamp("us")}


_NOT_CONVERTIBLE = (OverflowError, pa.ArrowInvalid, pa.ArrowTypeError)


def _texts(values: Iterable[Any]) -> pa.StringArray:
    return pa.array(
        [_TEXT_OF[type(value)](value) if type(value) in _TEXT_OF else CONTAINER for value in values], pa.string()
    )


def _mixed_as_text(values: list[Any], usual: type) -> pa.StringArray:
    """Python code runs only for the values that are not of the usual type."""
    if usual not in (str, int):
        return _texts(values)
    is_odd = np.frombuffer(bytes(map(is_not, map(type, values), repeat(usual))), np.bool_)
    odd_rows, others = np.flatnonzero(is_odd).tolist(), values.copy()
    for row in odd_rows:
        others[row] = None
    try:
        column = pa.array(others, _ARROW_TYPES[usual]).cast(pa.string())
    except _NOT_CONVERTIBLE:  # an integer beyond 64 bits
        return _texts(values)
    places = np.where(is_odd, len(values) - 1 + np.cumsum(is_odd), np.arange(len(values)))
    return pa.concat_arrays([column, _texts(map(values.__getitem__, odd_rows))]).take(places)


class DictValues:
    def __init__(self, values: list[Any]) -> None:
        self._values = values
        self._fields: dict[str, Self] = {}

    def __len__(self) -> int:
        return len(self._values)

    def field(self, name: str) -> Self:
        if name not in self._fields:
            self._fields[name] = type(self)(self._get(name))
        return self._fields[name]

    def _get(self, name: str) -> list[Any]:
        try:
            return list(map(dict.get, self._values, repeat(name)))
        except TypeError:
            return [value.get(name) if type(value) is dict else None for value in self._values]

    def elements(self) -> tuple[Self, Rows]:
        lists = [value if type(value) is list else () if value is None else (value,) for value in self._values]
        rows = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.intp, len(lists)))
        return type(self)(list(chain.from_iterable(lists))), rows

    def take(self, rows: Rows) -> Self:
        return type(self)(list(map(self._values.__getitem__, rows.tolist())))

    def scalars(self, as_ids: bool = False) -> pa.Array:
        values = self._values
        sample = Counter(map(type, values[:: 1 + len(values) // 16]))
        del sample[NoneType]
        if not sample and values.count(None) == len(values):
            return pa.nulls(len(values))
        usual = max(sample, key=sample.__getitem__, default=str)
        try:
            # Arrow itself refuses what is not text, but would take a fraction for an integer.
            if usual is str or (usual in _ARROW_TYPES and set(map(type, values)) <= {usual, NoneType}):
                return pa.array(values, _ARROW_TYPES[usual])
        except _NOT_CONVERTIBLE:
            pass
        return _mixed_as_text(values, usual)

    def objects(self) -> list[Any]:
        return self._values


class StructValues(DictValues):
    def _get(self, name: str) -> list[Any]:
        return list(map(getattr, self._values, repeat(attribute_for(name)), repeat(None)))
