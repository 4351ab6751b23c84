"""Differences between two versions of an array, in a form that compresses well and loses no bit.

Each 32 bits are subtracted as integers, so a float that has moved a little gives a small number. That is zigzag coded,
and its four bytes go to four planes, of which the upper ones are then mostly zeros.
"""

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel

PLANES = 4


def to_planes(differences: Array) -> Array:
    """Codes int32 numbers as four rows of bytes, the lowest first."""
    zigzag = (differences << 1) ^ (differences >> 31)
    return np.ascontiguousarray(zigzag.view(np.uint8).reshape(-1, PLANES).T)


@lean_kernel
def add_runs(runs: Array, planes: Array, target: Array) -> None:
    """Adds coded differences to int32 numbers, as far as `target` reaches. A run is a gap and a length."""
    at = taken = 0
    for run in range(len(runs)):
        at += runs[run, 0]
        length = int(runs[run, 1])
        part = target[at : at + length]
        first, second, third, fourth = planes[0][taken:], planes[1][taken:], planes[2][taken:], planes[3][taken:]
        for each in range(len(part)):
            zigzag = np.uint32(first[each] | second[each] << 8 | third[each] << 16 | fourth[each] << 24)
            part[each] += np.int32(zigzag >> 1) ^ -np.int32(zigzag & 1)
        at, taken = at + length, taken + length
