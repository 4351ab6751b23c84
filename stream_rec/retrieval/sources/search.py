"""The best items by the embeddings' own score, among those that the filters let through."""

from typing import Any, NamedTuple

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, load, prefetch, store
from stream_rec.kernels.simd_math import count_true, dot, lane_numbers, log
from stream_rec.retrieval.query import OFFERED, enter, passes
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.signals import hot
from stream_rec.signals.trend import trend_of
from stream_rec.store import scratch
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.store.scratch import MAX_CANDIDATES, Scratch

SCAN, MEMBERS, FIRST_PROPOSED, PROPOSED, ALLOWED, ALLOWED_UNAVAILABLE = range(6)
"""What is searched: the whole catalogue, the categories' items, an index's first or last proposals, or the caller's
list, beside which no other item may be listed: its available items, or its others."""
_ROWS_AHEAD = 8
_SHORTLIST_MARGIN = 18


class Search(NamedTuple):
    among: int
    rows: Array
    """The items to search, unless it is a SCAN."""
    k: int
    popularity: float
    """The weight of ln trend."""
    categories: Array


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


@inline
def _consider_if_shown(m: Model, s: Scratch, row: int, limit: int, popularity: float) -> None:
    if not s.marks.of[row] and m.items.rows[row].status == AVAILABLE:
        _consider(m, s, row, limit, popularity)


@routine
def _search_catalogue(m: Model, s: Scratch, limit: int, popularity: float) -> None:
    for row in range(m.items.state.count):
        prefetch(m.items.rows, row + _ROWS_AHEAD)
        _consider_if_shown(m, s, row, limit, popularity)


@routine
def _search_members(m: Model, s: Scratch, limit: int, popularity: float, members: Array) -> None:
    """Searches some categories' items, which come in order and may repeat."""
    for at in range(len(members)):
        prefetch(m.items.rows, members[min(at + _ROWS_AHEAD, len(members) - 1)])
        if not at or members[at] != members[at - 1]:
            _consider_if_shown(m, s, members[at], limit, popularity)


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
        if row != NONE and not marks[row] and passes(m, row, search.categories, True):
            marks[row] = OFFERED
            _consider(m, s, row, limit, search.popularity)
    for index in range(count):
        row = _proposal(m, search.rows, index)
        marks[row] = 0 if marks[row] == OFFERED else marks[row]


@inline
def _count_passing(m: Model, s: Scratch, search: Search) -> int:
    for row in search.rows:
        prefetch(m.items.rows, row)
    count = 0
    for row in search.rows:
        count += 0 <= row < m.items.state.count and not s.marks.of[row] and passes(m, row, search.categories, True)
    return count


@inline
def _finish(s: Scratch, limit: int, popularity: float) -> int:
    _flush(s, limit, popularity)
    return scratch.finish(s.top)


@inline
def _shortlist(m: Model, s: Scratch, search: Search) -> int:
    """Leaves the best items in `s.top` and counts them. Gives NONE if too few pass, and a deeper search may help."""
    among, k, popularity = search.among, search.k, search.popularity
    limit = k + k // 2 + _SHORTLIST_MARGIN
    if among == FIRST_PROPOSED and _count_passing(m, s, search) < k:
        return NONE
    if among == MEMBERS:
        _search_members(m, s, limit, popularity, search.rows)
        return _finish(s, limit, popularity)
    if among != SCAN:
        _search_proposals(m, s, limit, search)
        found = _finish(s, limit, popularity)
        if found >= k:
            return found
    if len(search.categories):
        return NONE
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
    else:
        found = _shortlist(m, s, search)
        state.too_few, state.eligible = found == NONE, MAX_CANDIDATES
        for at in range(found):
            enter(m, s, s.top.items[at])


SOURCE = CandidateSource(_propose, in_training=False)
