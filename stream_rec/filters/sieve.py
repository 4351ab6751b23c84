"""Runs a filter's program on the sketches, for all items at once. It finds every item that matches, and a few more.

Each test has a bitmap of the items that reach it. A sketch may leave an outcome in doubt, so every item also goes on
as if it had failed. That passes no more items, as a program has no NOT.
"""

from typing import Any

import numpy as np

from stream_rec.filters.program import (
    ABSENT,
    ACCEPTS,
    FIELD,
    HEADER,
    HIT,
    IF_NOT,
    IF_SO,
    IN_RANGES,
    MISS,
    OPERATION,
    OTHER_FIELD,
    SIZE,
    Filter,
)
from stream_rec.filters.sketches import (
    BLOCK,
    BLOCK_WORDS,
    BLOOM_BITS,
    RANK_BITS,
    WORD_BITS,
    bits_of,
    plane_for,
    ranks_of,
)
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import LINE, Lanes, load_at, store
from stream_rec.kernels.simd_math import bits_in, lowest_bit, true_lanes, zeros_like
from stream_rec.store.component import Component, allocate, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_MOST_RANGES = 1024
"""With more, testing every item is the quicker."""
_PRECISION = 32
"""A range is widened by about one part in so many, where that saves reading some planes."""
_FOUND, _MET, _FIRST_TEST = range(3)
"""The bitmaps: the result, the items that may meet the present test, and those that reach each test."""


class Sieve(Component):
    name = "sieve"
    bits: Array = transient("i4")
    state: Record = transient({"words": "i8", "count": "i8", "tight": "?", "in_use": "?"}, None)
    """A bitmap's length; the items found; whether sketches could narrow every test; whether it is the query's."""


def sift(m: Model, s: Scratch, where: Filter) -> int:
    """Leaves the items that may match in `s.sieve`, and counts them."""
    m.sketches.cover(m, where)
    while (count := _sift(m, s.sieve, where.program, len(where.tests))) < 0:
        s.sieve.bits = allocate(-2 * count, np.int32)
    return count


@inline
def _block(bits: Array, at: int) -> Lanes:
    return load_at(bits, at, BLOCK_WORDS)


@inline
def _add(bits: Array, at: int, more: Lanes) -> None:
    store(bits, _block(bits, at) | more, at)


@inline
def _bit(number: int, place: int) -> Any:
    return np.int32(-((number >> place) & 1))


@routine
def _meet_range(m: Model, sketch: Record, first: int, last: int, met: Array) -> None:
    """Compares the ranks with both ends, from the lowest bit that matters up."""
    (below, low), (high, up_to) = ranks_of(sketch, first), ranks_of(sketch, last)
    low, high, lowest = (below + low) // 2, (high + up_to) // 2, 0
    while _PRECISION << lowest <= up_to - below:
        lowest += 1
    bits, stride = bits_of(m, sketch), m.sketches.state.words
    for at in range(0, len(met), BLOCK_WORDS):
        above = zeros_like(_block(met, at))
        at_least = above ^ -1
        for place in range(lowest, RANK_BITS):
            plane = _block(bits, (1 + place) * stride + at)
            at_least = (plane & at_least) | ((plane | at_least) & _bit(~low, place))
            above = (plane & above) | ((plane | above) & _bit(~high, place))
        _add(met, at, at_least & (above ^ -1))


@routine
def _meet_key(m: Model, sketch: Record, key: int, surely: bool, met: Array) -> None:
    bits, stride, (below, up_to) = bits_of(m, sketch), m.sketches.state.words, ranks_of(sketch, key)
    if below < up_to:
        for at in range(0, len(met), BLOCK_WORDS):
            _add(met, at, _block(bits, (1 + below) * stride + at))
    elif not surely:
        for at in range(0, len(met), BLOCK_WORDS):
            found = _block(bits, plane_for(sketch, key, 0) * stride + at)
            for which in range(1, BLOOM_BITS):
                found = found & _block(bits, plane_for(sketch, key, which) * stride + at)
            _add(met, at, found)


@routine
def _meet(m: Model, test: Array, met: Array) -> bool:
    """Finds the items that may meet a test that accepts HIT, or surely meet one that accepts MISS.

    Tells whether the sketch could say.
    """
    sketch, surely = m.sketches.of[test[FIELD]], test[ACCEPTS] & MISS > 0
    if test[OPERATION] != IN_RANGES or len(test) > HEADER + 2 * _MOST_RANGES or (sketch.ordered and surely):
        return False
    for at in range(len(met)):
        met[at] = 0
    for at in range(HEADER, len(test), 2):
        if sketch.ordered:
            _meet_range(m, sketch, test[at], test[at + 1], met)
        elif test[at] == test[at + 1]:
            _meet_key(m, sketch, test[at], surely, met)
        else:
            return False
    return True


@lean_kernel
def _sift(m: Model, sieve: Sieve, program: Array, tests: int) -> int:
    """If it lacks room, it gives minus the words that it needs."""
    items, bits = m.items.state.count, sieve.bits
    words = sieve.state.words = (items + BLOCK - 1) // BLOCK * BLOCK_WORDS
    if len(bits) < (_FIRST_TEST + tests) * words:
        return -(_FIRST_TEST + tests) * words  # type: ignore[no-any-return]
    for bitmap in range(_FIRST_TEST + tests):
        if bitmap != _MET:
            own = bits[bitmap * words : (bitmap + 1) * words]
            for at in range(words):
                own[at] = -(bitmap == _FIRST_TEST)
    sieve.state.tight, start, met = True, 0, bits[_MET * words : _FIRST_TEST * words]
    for number in range(tests):
        test = program[start : start + program[start + SIZE]]
        start, accepts, present = start + len(test), test[ACCEPTS], bits_of(m, m.sketches.of[test[FIELD]])
        known = accepts & (HIT | MISS) in (HIT, MISS) and _meet(m, test, met)
        doubt = not known and (accepts & (HIT | MISS) > 0 or test[OPERATION] == OTHER_FIELD)
        sieve.state.tight &= known or not doubt or accepts & (HIT | MISS) == HIT | MISS
        flip, narrowed, all_present = (np.int32(-(accepts & MISS > 0)), np.int32(-known), np.int32(-doubt))
        all_absent, here = np.int32(-(accepts & ABSENT > 0)), _FIRST_TEST + number
        if_so = _FOUND if number + test[IF_SO] == tests else here + test[IF_SO]
        for at in range(0, words, BLOCK_WORDS):
            reached, has = _block(bits, here * words + at), _block(present, at)
            accepted = has & (((_block(met, at) ^ flip) & narrowed) | all_present) | ((has ^ -1) & all_absent)
            _add(bits, if_so * words + at, reached & accepted)
            if test[IF_NOT]:
                _add(bits, (here + test[IF_NOT]) * words + at, reached)
    for at in range(items >> 5, words):
        bits[at] &= (1 << max(0, items - at * WORD_BITS)) - 1
    count = 0
    for at in range(words):
        count += bits_in(bits[at])
    sieve.state.count = count
    return count


@inline
def is_sifted_out(sieve: Sieve, row: int) -> Any:
    return sieve.state.in_use and (sieve.bits[row >> 5] >> (row & (WORD_BITS - 1))) & 1 == 0


@routine
def found_rows(sieve: Sieve, word: int, rows: Array) -> tuple[int, int]:
    """Writes out the items found from one word on, while there is room. Counts them, and gives the next word."""
    bits, count = sieve.bits, 0
    while word < sieve.state.words and count + LINE * WORD_BITS <= len(rows):
        others = true_lanes(load_at(bits, word, LINE) == 0) ^ ((1 << LINE) - 1)
        while others:
            at, others = word + lowest_bit(others), others & (others - 1)
            rest = np.int64(bits[at]) & 0xFFFFFFFF
            end = count + bits_in(rest)
            while count < end:  # two at a time, so that most words take one turn and the branch is foreseen
                rows[count], rest = at * WORD_BITS + lowest_bit(rest), rest & (rest - 1)
                rows[count + 1], rest = at * WORD_BITS + lowest_bit(rest), rest & (rest - 1)
                count += 2
            count = end
        word += LINE
    return count, word
