"""Inner products of many items with many centres or queries, of which only the highest are kept.

A matrix product would write them all to memory first, and with BLAS's threads. Here four items at a time meet a panel
of 32 others in registers, on the calling thread.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import Lanes, load_at, prefetch, store
from stream_rec.kernels.simd_math import count_true, first_true, highest, lane_numbers, where, zeros_like

Vectors = NDArray[np.float32]
Numbers = NDArray[np.int64]

_DEPTH = 64
_PANEL = 32
_BLOCK = 256
"""Items that stay in the cache while every panel of queries meets them."""


def nearest_centres(vectors: Vectors, members: Numbers, centres: Vectors) -> tuple[Numbers, Vectors]:
    """For each of `vectors[members]` the nearest centre, argmax <x, c> - <c, c> / 2; and each centre's sum of them."""
    cells, sums = np.empty(len(members), np.int64), np.zeros_like(centres)
    offsets = _padded(-0.5 * lengths_of(centres) ** 2, -np.inf)
    _assign(vectors, members, _panels(centres), offsets, cells, sums)
    return cells, sums


def best_items(vectors: Vectors, lengths: Vectors, queries: Vectors) -> tuple[Vectors, Numbers]:
    """Exact search: each query's 64 highest scores, best first, and their places in `vectors`.

    `lengths` are those of the vectors without their last column.
    """
    scores = np.full((len(queries), 1 + _DEPTH), -np.inf, np.float32)
    scores[:, 0], places = np.inf, np.full(scores.shape, -1, np.int32)
    query_lengths, weights = _padded(lengths_of(queries[:, :-1]), 0), _padded(queries[:, -1], 0)
    bars, hopeful = _padded(scores[:, -1], np.inf), np.empty(_BLOCK, np.int64)
    bounds = lengths, query_lengths, weights
    _search(vectors, _panels(queries), bounds, bars, scores, places, hopeful, np.empty(_PANEL, np.float32))
    found = slice(1, 1 + len(vectors))
    return scores[:, found], places[:, found].astype(np.int64)


def lengths_of(vectors: Vectors) -> Vectors:
    lengths: Vectors = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths


def _padded(array: Vectors, filler: float) -> Vectors:
    whole = np.full((len(array) + -len(array) % _PANEL, *array.shape[1:]), filler, np.float32)
    whole[: len(array)] = array
    return whole


def _panels(vectors: Vectors) -> Vectors:
    """Each 32 vectors transposed, end to end."""
    return _padded(vectors, 0).reshape(-1, _PANEL, vectors.shape[1]).transpose(0, 2, 1).ravel()


@inline
def _four(places: Numbers, at: int, count: int) -> tuple[int, int, int, int]:
    """The last place stands in for any beyond it."""
    last = count - 1
    return places[at], places[min(at + 1, last)], places[min(at + 2, last)], places[min(at + 3, last)]


@inline
def _products(vectors: Vectors, four: Any, panels: Vectors, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Of four items with the panel that begins at vector `first`."""
    width = vectors.shape[1]
    a = b = c = d = zeros_like(load_at(panels, 0, _PANEL))
    for column in range(width):
        lanes = load_at(panels, first * width + column * _PANEL, _PANEL)
        a += lanes * vectors[four[0], column]
        b += lanes * vectors[four[1], column]
        c += lanes * vectors[four[2], column]
        d += lanes * vectors[four[3], column]
    return a, b, c, d


@inline
def _higher(leaders: tuple[Lanes, Lanes], scores: Lanes, first: int) -> tuple[Lanes, Lanes]:
    """Each lane's highest score so far, and whose it is."""
    better = scores > leaders[0]
    return where(better, scores, leaders[0]), where(better, lane_numbers(scores) + first, leaders[1])


@inline
def _winner(leaders: tuple[Lanes, Lanes]) -> Any:
    return highest(where(leaders[0] == highest(leaders[0]), leaders[1], 0))


@inline
def _fetch(vectors: Vectors, place: int) -> None:
    for column in range(0, vectors.shape[1], 16):
        prefetch(vectors, place * vectors.shape[1] + column)


@lean_kernel
def _assign(
    vectors: Vectors, members: Numbers, panels: Vectors, offsets: Vectors, cells: Numbers, sums: Vectors
) -> None:
    zeros = zeros_like(load_at(offsets, 0, _PANEL))
    for at in range(0, len(members), 4):
        for ahead in range(at + 8, min(at + 12, len(members))):
            _fetch(vectors, members[ahead])
        four = _four(members, at, len(members))
        a = b = c = d = zeros - np.inf, zeros_like(lane_numbers(zeros))
        for first in range(0, len(offsets), _PANEL):
            scores, offset = _products(vectors, four, panels, first), load_at(offsets, first, _PANEL)
            a, b = _higher(a, scores[0] + offset, first), _higher(b, scores[1] + offset, first)
            c, d = _higher(c, scores[2] + offset, first), _higher(d, scores[3] + offset, first)
        winners = _winner(a), _winner(b), _winner(c), _winner(d)
        for which in range(min(4, len(members) - at)):
            cell = cells[at + which] = winners[which]
            for column in range(vectors.shape[1]):
                sums[cell, column] += vectors[four[which], column]


@inline
def _insert(scores: Vectors, places: Array, start: int, score: float, place: int) -> None:
    """Into the sorted list at `start`, before which stands an infinite score. What it beats moves down by one."""
    own, above = load_at(scores, start, _DEPTH), load_at(scores, start - 1, _DEPTH)
    moved = where(above < score, load_at(places, start - 1, _DEPTH), place)
    store(places, where(own < score, moved, load_at(places, start, _DEPTH)), start)
    store(scores, where(own < score, where(above < score, above, score), own), start)


@lean_kernel
def _search(
    vectors: Vectors,
    panels: Vectors,
    bounds: tuple[Vectors, Vectors, Vectors],
    bars: Vectors,
    scores: Vectors,
    places: Array,
    hopeful: Numbers,
    lane_scores: Vectors,
) -> None:
    """A score is at most |query| |item| + weight popularity, and few items can so pass a query's bar, its 64th best."""
    lengths, query_lengths, weights = bounds
    for start in range(0, len(vectors), _BLOCK):
        for first in range(0, len(bars), _PANEL):
            reach, weight, count = load_at(query_lengths, first, _PANEL), load_at(weights, first, _PANEL), 0
            for at in range(start, min(start + _BLOCK, len(vectors))):
                most = reach * lengths[at] + weight * vectors[at, -1]
                hopeful[count] = at
                count += count_true(most > load_at(bars, first, _PANEL)) > 0
            for at in range(0, count, 4):
                four = _four(hopeful, at, count)
                products = _products(vectors, four, panels, first)
                for which in range(min(4, count - at)):
                    passing = products[which] > load_at(bars, first, _PANEL)
                    store(lane_scores, products[which])
                    for _ in range(count_true(passing)):
                        lane = first_true(passing)
                        query, passing = first + lane, passing & (lane_numbers(passing) > lane)
                        bars[query] = min(lane_scores[lane], scores[query, _DEPTH - 1])
                        _insert(scores, places, query * (_DEPTH + 1) + 1, lane_scores[lane], four[which])
