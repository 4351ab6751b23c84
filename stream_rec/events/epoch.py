"""Counts since 1970, in whichever unit."""

import math

import numpy as np
from numpy.typing import NDArray

MILLISECONDS_IN = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}

_SCALES = np.array([*MILLISECONDS_IN.values()])
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
"""1e11 is the year 5138 in seconds and 1973 in milliseconds, so a number's size tells its unit."""
_ROUNDING_SLACK = 5e-4
"""As a float, 0.123 s is a hair under 123 ms."""


def whole_milliseconds(numbers: NDArray[np.float64], unit: str = "auto") -> NDArray[np.float64]:
    """NaN stays NaN."""
    with np.errstate(over="ignore"):
        scaled = numbers * (_scales_by_size(np.abs(numbers)) if unit == "auto" else MILLISECONDS_IN[unit])
    floored: NDArray[np.float64] = np.floor(scaled + _ROUNDING_SLACK)
    return floored


def _scales_by_size(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    ends = np.array([np.fmin.reduce(sizes, initial=math.inf), np.fmax.reduce(sizes, initial=0)])
    units = _UNIT_BOUNDS.searchsorted(ends, "right")
    return _SCALES[units[:1] if units[0] == units[1] else _UNIT_BOUNDS.searchsorted(sizes, "right")]
