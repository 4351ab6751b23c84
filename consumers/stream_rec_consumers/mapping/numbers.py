"""Numbers from a column, where one bad value must neither fail nor slow the others."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_PIECES = 16
_FEW = 48
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
"""Not 1,234, which may be a thousand."""
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|JPY|CHF|CAD|AUD|SEK|NOK|DKK|PLN|CZK|INR|CNY|KRW|BRL|MXN|kr|zł)"
_AMOUNT = re.compile(rf"\+?([-−(]?)(?:{CURRENCY}\s?)?(-?)(\d[\d.,'’\s]{{0,32}}?)(?:\s?{CURRENCY})?(-?)\)?")  # noqa: RUF001
_DIGITS = re.compile(r"(\d+|[1-9]\d{0,2}(\D)\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
"""The whole part, what groups its digits, and the fraction."""
_UNCLEAR = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def convert_texts(
    texts: pa.StringArray, all_at_once: Callable[[pa.Array], Floats], one_by_one: Callable[[list[str]], Floats]
) -> Floats:
    """Arrow refuses a whole column for one value, so the pieces that it refuses are narrowed down to a few."""
    try:
        return all_at_once(texts)
    except pa.ArrowInvalid:
        if len(texts) <= _FEW:
            return one_by_one(texts.to_pylist())
    step = -(-len(texts) // _PIECES)
    pieces = (texts[at : at + step] for at in range(0, len(texts), step))
    return np.concatenate([convert_texts(piece, all_at_once, one_by_one) for piece in pieces])


def as_numbers(column: pa.Array) -> Floats:
    """NaN for what is not a number."""
    if pa.types.is_string(column.type):
        return convert_texts(column, cast_to_floats, numbers_or_nans)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return cast_to_floats(column)
    return np.full(len(column), math.nan)


def as_amounts(column: pa.Array) -> Floats:
    """Like `as_numbers`, but also reads amounts of money, such as `$1,299.00`, and an account's `(5)` or `5-`."""
    numbers = as_numbers(column)
    if pa.types.is_string(column.type) and (unread := np.isnan(numbers)).any():
        numbers = numbers.copy()
        numbers[unread] = list(map(amount_or_nan, column.filter(unread).to_pylist()))
    return numbers


def amount_or_nan(text: str, mark: str | None = None) -> float:
    """Reads a number that may have a currency and groups of digits. Only a known decimal `mark` settles 1,234."""
    if not (amount := _AMOUNT.fullmatch(text)) or not (digits := _DIGITS.fullmatch(amount[3])):
        return math.nan
    number = float(f"{''.join(filter(str.isdecimal, digits[1]))}.{digits[3] or 0}")
    if unclear := _UNCLEAR.fullmatch(amount[3]):
        if mark is None and unclear[1] == ",":
            return math.nan
        number = int(amount[3].replace(unclear[1], "")) / (1000 if unclear[1] == (mark or ".") else 1)
    return -number if amount[1] or amount[2] or amount[4] else number


def cast_to_floats(column: pa.Array) -> Floats:
    floats: Floats = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return floats


def numbers_or_nans(texts: list[str]) -> Floats:
    return np.array(list(map(number_or_nan, texts)), np.float64)


def number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float(text.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(text) else math.nan
