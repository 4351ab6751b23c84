"""The values of items' attributes, as a listing carries them."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from stream_rec.errors import InputError

EPOCH, MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


class Time(msgspec.Struct, frozen=True, order=True):
    """Milliseconds since 1970. It is an object in JSON, which tells it from a number."""

    ms: int

    @classmethod
    def of(cls, moment: date) -> "Time":
        """Takes a date for its midnight, and a time with no zone for UTC."""
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        return cls((moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND)


Scalar = bool | int | float | str | Time
Attribute = Scalar | tuple[Scalar | None, ...] | None
"""None is no value."""


def attribute_of(value: Any) -> Attribute:
    """Converts a value of Python, numpy or pandas. NaN and NaT are no value."""
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim else value[()]
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    return tuple(map(_scalar_of, value)) if isinstance(value, list | tuple) else _scalar_of(value)


def _scalar_of(value: Any) -> Scalar | None:
    if value is None or type(value) in (str, int, bool, Time):
        return value  # type: ignore[no-any-return]
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else Time(int(value.astype("datetime64[ms]").astype(np.int64)))
    if isinstance(value, date):
        return Time.of(value) if value == value else None
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        number = float(value if isinstance(value, float) else str(value))  # a float32's 29.9 stays 29.9
        return None if math.isnan(number) else number
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer | np.bool_):
        return bool(value) if isinstance(value, np.bool_) else int(value)
    raise InputError(f"must be a number, text, a boolean, a time or a list of those, not {type(value).__name__}")


def attributes_of(values: Mapping[str, Any] | None) -> dict[str, Attribute]:
    if not isinstance(values, Mapping | None):
        raise InputError(f"attributes must map names to values, and not be a {type(values).__name__}")
    attributes = {}
    for name, value in (values or {}).items():
        if not isinstance(name, str):
            raise InputError(f"an attribute's name must be text, not {name!r:.40}")
        try:
            attributes[name] = attribute_of(value)
        except InputError as error:
            raise InputError(f"the attribute {name[:80]!r} {error}") from None
    return attributes
