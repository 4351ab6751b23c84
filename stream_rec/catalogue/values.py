"""The types of attributes, the conversions between them, and the int64 key that stands for a stored value.

The keys of numbers and times are in the order of their values. The key of a text is its hash.
"""

import math
import re
import struct
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from stream_rec.events import MAX_ID_BYTES
from stream_rec.events.attributes import EPOCH, MILLISECOND, Scalar, Time
from stream_rec.events.columns import ids_from_list
from stream_rec.events.epoch import whole_milliseconds
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.store import ids

UNTYPED, INTEGER, FLOAT, TEXT, BOOLEAN, TIME = range(6)
"""A number attribute is INTEGER until its first fraction."""
TYPE_NAMES = ("text", "number", "number", "text", "boolean", "time")
TYPES = {int: INTEGER, float: FLOAT, str: TEXT, bool: BOOLEAN, Time: TIME}
EMPTY_LIST, LOWEST, HIGHEST = -(2**63), 1 - 2**63, 2**63 - 1
"""The key that marks a list with nothing in it, and the bounds of all other keys."""

_NUMBER = re.compile(r"[+-]?(\d{1,40}|((\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?))", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TIMES = range(Time.of(datetime.min).ms, Time.of(datetime.max).ms + 1)
_DOUBLE, _BITS = struct.Struct("d"), struct.Struct("q")


def type_of(value: Scalar) -> int:
    """Gives the type of an attribute whose first value this is."""
    if isinstance(value, str) and converted(value, TIME) is not None and _DATE.match(value):
        return TIME
    return TYPES[type(value)]


def converted(value: Scalar, kind: int) -> Any:
    """Gives the value as one of that type, or None if it cannot be read so. A number stays an int or a float."""
    own = TYPES[type(value)]
    if kind in (INTEGER, FLOAT):
        if isinstance(value, str) and (match := _NUMBER.fullmatch(value.strip())):
            return float(value) if match[2] else int(value)
        return value if own in (INTEGER, FLOAT) else None
    if own == kind:
        return value
    if kind == TEXT:
        return str(value) if own in (INTEGER, FLOAT) else None
    if kind == BOOLEAN:
        return _BOOLEANS.get(str(value).lower())
    return _time_of(value) if kind == TIME else None


def _time_of(value: Scalar) -> Time | None:
    """Reads ISO 8601, or a count since 1970 in any unit."""
    try:
        if isinstance(value, str) and _DATE.match(value):
            return Time.of(datetime.fromisoformat(value))
        number = converted(value, FLOAT)
        return None if number is None else Time(int(whole_milliseconds(np.array([float(number)]))[0]))
    except (ValueError, OverflowError):
        return None


def keys_around(value: Any, kind: int) -> tuple[int, int]:
    """Gives the greatest key at or below a converted value, and the least at or above. They may be out of bounds."""
    if kind == FLOAT:
        near = value if isinstance(value, float) else float(min(max(value, -(2**1023)), 2**1023))
        key = float_key(near)
        return key - (near > value), key + (near < value)
    if kind == INTEGER:
        value = min(max(value, -(2**64)), 2**64)
        return math.floor(value), math.ceil(value)
    key = text_key(value) if kind == TEXT else value.ms if kind == TIME else int(value)
    return key, key


def exact_key(value: Any, kind: int) -> int | None:
    """Gives the key of a converted value that is no text, or None if an attribute of that type cannot hold it."""
    below, above = keys_around(value, kind)
    sound = below in _TIMES if kind == TIME else LOWEST <= below <= HIGHEST and abs(value) != math.inf
    return below if below == above and sound else None


def float_key(number: float) -> int:
    bits: int = _BITS.unpack(_DOUBLE.pack(number))[0]
    return bits if bits >= 0 else EMPTY_LIST - bits


def float_keys(numbers: Array) -> Array:
    bits = numbers.astype(np.float64).view(np.int64)
    return np.where(bits < 0, -(bits & HIGHEST), bits)


def value_of(key: int, kind: int) -> Scalar:
    """Gives the value of a key that is no text's."""
    if kind == FLOAT:
        return math.copysign(_DOUBLE.unpack(_BITS.pack(abs(key)))[0], key)
    return Time(key) if kind == TIME else bool(key) if kind == BOOLEAN else key


def datetime_of(time: Time) -> datetime:
    return EPOCH + min(time.ms, _TIMES[-1]) * MILLISECOND


def text_key(text: str) -> int:
    """Cuts a text that is longer than any stored one, so that the cache stays small. It still equals none."""
    return _cached_key(text[: MAX_ID_BYTES + 1])


@lru_cache(maxsize=4096)
def _cached_key(text: str) -> int:
    packed, offsets = ids_from_list([text])
    return _hash(packed, int(offsets[1]))


@lean_kernel
def _hash(text: Array, size: int) -> int:
    return np.int64(ids.hash_of(text, 0, size))  # type: ignore[return-value]
