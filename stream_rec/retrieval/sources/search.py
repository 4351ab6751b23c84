"""The best items by the embeddings' own score, among those that the filters let through."""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.filters.matching import prefetch_values
from stream_rec.filters.sieve import found_rows, is_sifted_out
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import LINE, load, prefetch, store
from stream_rec.kernels.simd_math import count_true, dot, f32, lane_numbers, log
from stream_rec.retrieval import codes
from stream_rec.retrieval.newest import find_newest
from stream_rec.retrieval.query import OFFERED, enter, passes, passes_if_named
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.signals import hot
from stream_rec.signals.coverage import is_hidden
from stream_rec.signals.trend import trend_of
from stream_rec.store import scratch
from stream_rec.store.component import NONE, Component, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import MAX_CANDIDATES, Scratch

SCAN, SIFTED, ESTIMATED, PROPOSED, NEWEST, ALLOWED, ALLOWED_UNAVAILABLE = range(7)
"""What is searched: the whole catalogue; the items in `s.sieve`, all of them or the best by their codes; an index's
proposals; the newest; or the caller's list: its available items, or its others. Beside the last three, no other item
may be listed."""
_ROWS_AHEAD, _CODES_AHEAD, _CHECKED_AT_ONCE = 8, 32, 32
_SHORTLIST_MARGIN, _WIDE_MARGIN = 18, 120
"""Where neighbours are worth reading, the embeddings' order is less sure."""
_ESTIMATES_KEPT = 3
"""For each place in the shortlist, at first."""


class Batch(Component):
    """Items on their way from the sieve to being scored."""

    name = "batch_of_items"
    rows: Array = transient("i4", MAX_CANDIDATES)
    changed: Array = transient("i4", MAX_CANDIDATES // 4)


class Search(NamedTuple):
    among: int
    rows: Array
    """The proposals, the blocks of items by time, or the caller's list."""
    k: int
    popularity: float
    """The weight of ln trend."""
    where: Array
    """The filter's program."""


@lean_kernel
def shortlist_length(k: int) -> int:
    return k + k // 2 + _SHORTLIST_MARGIN


@inline
def passes_search(m: Model, row: int, search: Search) -> Any:
    if search.among < ALLOWED:
        return passes(m, row, search.where, True)
    return passes_if_named(m, row, search.where, search.among == ALLOWED)


@routine
def _flush(s: Scratch, limit: int, popularity: float) -> None:
    state, top = s.query.state, s.top
    scores = load(state.waiting_scores) + log(load(state.waiting_trends)) * popularity
    if top.state.count < limit or count_true((scores > top.scores[0]) & (lane_numbers(scores) < state.waiting)):
        store(state.waiting_scores, scores)
        for at in range(state.waiting):
            scratch.offer(top, limit, state.waiting_rows[at], state.waiting_scores[at])
    state.waiting = 0


@inline
def _consider(m: Model, s: Scratch, row: int, limit: int, popularity: float) -> None:
    state, item = s.query.state, m.items.rows[row]
    product, at = dot(load(state.context), load(item.vector)), state.waiting
    state.waiting_rows[at], state.waiting_trends[at] = row, trend_of(m.trend.state, item)
    state.waiting_scores[at] = item.bias + (abs(product) if m.config.values.absolute else product)
    state.waiting += 1
    if state.waiting == LINE:
        _flush(s, limit, popularity)


@routine
def _search_catalogue(m: Model, s: Scratch, limit: int, popularity: float) -> None:
    for row in range(m.items.state.count):
        prefetch(m.items.rows, row + _ROWS_AHEAD)
        if not s.marks.of[row] and m.items.rows[row].status == AVAILABLE and not is_hidden(m, row):
            _consider(m, s, row, limit, popularity)


@routine
def _search_rows(m: Model, s: Scratch, limit: int, search: Search, rows: Array) -> int:
    """Scores those of the items that pass, and counts them."""
    passing = 0
    for first in range(0, len(rows), _CHECKED_AT_ONCE):
        part = rows[first : first + _CHECKED_AT_ONCE]
        for row in part:
            prefetch(s.marks.of, row)
            prefetch(m.items.rows, row)
        prefetch_values(m, part)
        for row in part:
            if not s.marks.of[row] and passes(m, row, search.where, True):
                _consider(m, s, row, limit, search.popularity)
                passing += 1
    return passing


@routine
def _search_sifted(m: Model, s: Scratch, limit: int, search: Search) -> None:
    word, rows = 0, s.batch_of_items.rows
    while word < s.sieve.state.words:
        count, word = found_rows(s.sieve, word, rows)
        _search_rows(m, s, limit, search, rows[:count])


@routine
def _estimate(m: Model, s: Scratch, kept: int, popularity: Any) -> int:
    """Leaves the sifted items with the best estimates in `s.top`. Sets aside those clicked since, and counts them."""
    word, changed, batch, query = 0, 0, s.batch_of_items, s.coded_query.state
    rows, all_codes, least = batch.rows, m.codes.rows, f32(-np.inf)
    codes.set_query(s, s.query.state.context)
    while word < s.sieve.state.words:
        count, word = found_rows(s.sieve, word, rows[: len(rows) - _CODES_AHEAD])
        for at in range(count):
            prefetch(all_codes, rows[at + _CODES_AHEAD])
            score = codes.estimate(query, all_codes[rows[at]], popularity)
            if score > least:
                if score >= codes.CHANGED / 2:
                    batch.changed[changed % len(batch.changed)], changed = rows[at], changed + 1
                else:
                    scratch.offer(s.top, kept, rows[at], score)
                    least = s.top.scores[0] if s.top.state.count == kept else least
    return changed


@routine
def _search_estimated(m: Model, s: Scratch, limit: int, search: Search) -> None:
    """Scores the sifted items with the best estimates: more of them, and at last all, while too few pass."""
    kept, batch = _ESTIMATES_KEPT * limit, s.batch_of_items
    while kept <= min(MAX_CANDIDATES, s.sieve.state.count // 2):
        changed = _estimate(m, s, kept, f32(search.popularity))
        count, s.top.state.count = s.top.state.count, 0
        if changed > len(batch.changed):
            break
        for at in range(count):
            batch.rows[at] = s.top.items[at]
        passing = _search_rows(m, s, limit, search, batch.rows[:count])
        if count < kept or passing >= limit + limit // 4:
            _search_rows(m, s, limit, search, batch.changed[:changed])
            return
        s.top.state.count = s.query.state.waiting = 0
        kept = kept * _ESTIMATES_KEPT * limit // (passing + 1)
    _search_sifted(m, s, limit, search)


@inline
def _proposal(m: Model, proposals: Array, index: int) -> Any:
    if index < len(proposals):
        return proposals[index] if proposals[index] < m.items.state.count else NONE
    index -= len(proposals)
    return m.hot.state.just_listed[index] if index < hot.JUST_LISTED else hot.contender(m, index - hot.JUST_LISTED)


@routine
def _search_proposals(m: Model, s: Scratch, limit: int, search: Search) -> None:
    """Searches the index's proposals and the items that it may be too old to know, all scored afresh."""
    count, marks = len(search.rows) + hot.JUST_LISTED + hot.contenders(m), s.marks.of
    for index in range(count - 1, -1, -1):
        row = _proposal(m, search.rows, index)
        if row != NONE and not is_sifted_out(s.sieve, row) and not marks[row] and passes(m, row, search.where, True):
            marks[row] = OFFERED
            _consider(m, s, row, limit, search.popularity)
    for index in range(count):
        row = _proposal(m, search.rows, index)
        marks[row] = 0 if marks[row] == OFFERED else marks[row]


@inline
def _count_passing(m: Model, s: Scratch, search: Search) -> int:
    for row in search.rows:
        prefetch(m.items.rows, row)
    if len(search.where):
        prefetch_values(m, search.rows)
    count = 0
    for row in search.rows:
        count += 0 <= row < m.items.state.count and not s.marks.of[row] and passes(m, row, search.where, True)
    return count


@inline
def _finish(s: Scratch, limit: int, popularity: float) -> int:
    _flush(s, limit, popularity)
    return scratch.finish(s.top)


@inline
def _shortlist(m: Model, s: Scratch, search: Search) -> int:
    """Leaves the best items in `s.top` and counts them. Gives NONE if too few pass, and a deeper search may help."""
    among, k, popularity = search.among, search.k, search.popularity
    limit = shortlist_length(k)
    if m.neighbour_use.state.on and not len(search.where):
        limit += _WIDE_MARGIN - _SHORTLIST_MARGIN
    if among == PROPOSED:
        if _count_passing(m, s, search) < (limit - limit // 12 if len(search.where) else k):
            return NONE
        _search_proposals(m, s, limit, search)
    elif among == ESTIMATED:
        _search_estimated(m, s, limit, search)
    elif among == SIFTED:
        _search_sifted(m, s, limit, search)
    else:
        _search_catalogue(m, s, limit, popularity)
    return _finish(s, limit, popularity)


@routine
def _propose(m: Model, s: Scratch, history: Array, search: Search) -> None:
    state = s.query.state
    if search.among >= ALLOWED:
        for item in search.rows:
            if item != NONE:
                enter(m, s, item)
        state.too_few, state.eligible = False, state.count
    elif search.among == NEWEST:
        for at in range(find_newest(m, s, search.rows, search.where, search.k)):
            enter(m, s, s.top.items[at])
        state.too_few, state.eligible = False, state.count
    else:
        found = _shortlist(m, s, search)
        state.too_few, state.eligible = found == NONE, MAX_CANDIDATES
        for at in range(found):
            enter(m, s, s.top.items[at])


SOURCE = CandidateSource(_propose, in_training=False)
