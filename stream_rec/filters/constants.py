"""Arithmetic and comparisons on the values that are known before any item is looked at. None is SQL's NULL."""

import operator
from datetime import timedelta
from typing import Any

from stream_rec.catalogue.values import FLOAT, TEXT, TIME, TYPE_NAMES, TYPES, converted
from stream_rec.errors import InputError
from stream_rec.events.attributes import MILLISECOND, Time
from stream_rec.filters.syntax import duration_of

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def shown(value: Any) -> str:
    return {Time: "a time", timedelta: "a duration", tuple: "a list"}.get(type(value)) or f"{value!r:.40}"


def as_type(value: Any, kind: int, what: str) -> Any:
    """Converts a value that is compared with `what`, or raises InputError."""
    if type(value) not in TYPES or (result := converted(value, kind)) is None:
        raise InputError(f"{what} is {'a ' * (kind != TEXT)}{TYPE_NAMES[kind]}, and {shown(value)} is not")
    return result


def _read(value: Any) -> Any:
    """Reads a text as the number, duration or time that it spells, as a query string has only text."""
    if not isinstance(value, str):
        return value
    readings = converted(value, FLOAT), duration_of(value), converted(value, TIME), value
    return next(reading for reading in readings if reading is not None)


def calculate(sign: str, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    left, right = _read(left), _read(right)
    try:
        match left, sign, right:
            case (Time(), "+" | "-", timedelta()):
                return Time(_OPERATORS[sign](left.ms, right // MILLISECOND))
            case (int() | float(), "+" | "-", timedelta()):
                return calculate(sign, as_type(left, TIME, "what a duration is added to"), right)
            case (timedelta(), "+", Time()):
                return calculate(sign, right, left)
            case (int() | float() | timedelta(), _, int() | float() | timedelta()):
                result = _OPERATORS[sign](left, right)
                return result if result == result else None
    except ZeroDivisionError:
        return None
    except (OverflowError, ValueError):
        raise InputError("the result is too large") from None
    except TypeError:
        pass
    advice = "; a duration has a unit, as in 48h" * isinstance(left, Time)
    raise InputError(f"{shown(left)} {sign} {shown(right)} cannot be worked out{advice}")


def compare(sign: str, left: Any, right: Any) -> bool | None:
    if left is None or right is None:
        return None
    if isinstance(left, str) and type(right) in TYPES:
        left = as_type(left, TYPES[type(right)], shown(right))
    if type(left) not in TYPES:
        raise InputError(f"{shown(left)} cannot be compared with {shown(right)}")
    return bool(_OPERATORS[sign](left, as_type(right, TYPES[type(left)], shown(left))))
