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
