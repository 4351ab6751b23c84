"""The first stage of a query: the best items by the embeddings' own score, among those that the filters let through."""

from typing import Any

from stream_rec.kernels.jit import inline, routine, view
from stream_rec.kernels.simd import load, prefetch, store
from stream_rec.kernels.simd_math import count_true, dot, lane_numbers, log
from stream_rec.model import histories, hot, shortlist, trend
from stream_rec.model.categories import categories_of
from stream_rec.model.layout import AVAILABLE, JUST_LISTED, LEAD_IN, LINE, NONE
from stream_rec.model.tables import Array, Tables
from stream_rec.ranking.candidates import OFFERED


@view
def visit_of(m: Tables, user: int, recent: Array) -> tuple[Array, int]:
    """The user's history with the recent clicks after it, and the code of the pause since."""
    history, idle = m.histories[LEAD_IN:LEAD_IN], 0
    if user != NONE:
        history = histories.history_of(m, m.users[user])
        idle = histories.pause_code(max(0, m.core.now - m.users[user].last_time))
    if not len(recent):
        return history, idle
    # Filled from the back, so that an item is kept at its last click.
    start, usual_pause = len(m.visit), int(m.core.usual_pause)  # clicks given with a query have no times
    for at in range(len(recent) - 1, -1, -1):
        if recent[at] != NONE and not m.marks[recent[at]]:
            start, m.marks[recent[at]] = start - 1, OFFERED
            click = m.visit[start]
            click.item, click.pause, click.times = recent[at], usual_pause, 1
    if start < len(m.visit):
        m.visit[start].pause, idle = idle if len(history) else histories.FIRST_CLICK, usual_pause
    for at in range(len(history) - 1, -1, -1):
        if start > LEAD_IN and not m.marks[history[at].item]:
            start -= 1
            m.visit[start] = history[at]
    for item in recent:
        m.marks[item] = 0
    return m.visit[start:], idle


@inline
def passes(m: Tables, row: int, categories: Array) -> Any:
    """The one test of whether an item may be shown, on every path."""
    found = not len(categories)
    if not found:  # before the status, which lies in the item's own record and so costs a fetch from memory
        for category in categories_of(m, row):
            for wanted in categories:
                found |= category == wanted
    return found and m.items[row].status == AVAILABLE


@routine
def _flush(m: Tables, limit: int, popularity: float) -> None:
    work = m.work
    scores = load(work.batch_scores) + log(load(work.batch_trends)) * popularity
    if work.shortlisted < limit or count_true((scores > m.shortlist_scores[0]) & (lane_numbers(scores) < work.batched)):
        store(work.batch_scores, scores)
        for at in range(work.batched):
            shortlist.offer(m, limit, work.batch_items[at], work.batch_scores[at])
    work.batched = 0


@inline
def _consider(m: Tables, row: int, limit: int, popularity: float) -> None:
    work, item = m.work, m.items[row]
    product, at = dot(load(work.context), load(item.vector)), work.batched
    work.batch_items[at], work.batch_trends[at] = row, trend.trend_of(m.core, item)
    work.batch_scores[at] = item.bias + (abs(product) if m.rules.absolute else product)
    work.batched += 1
    if work.batched == LINE:
        _flush(m, limit, popularity)


@inline
def _consider_if_shown(m: Tables, row: int, limit: int, popularity: float) -> None:
    if not m.marks[row] and m.items[row].status == AVAILABLE:
        _consider(m, row, limit, popularity)


@routine
def from_catalogue(m: Tables, limit: int, popularity: float) -> int:
    """Exact search. Leaves the shortlist, and gives its length."""
    for row in range(m.core.items):
        prefetch(m.items, row + 8)
        _consider_if_shown(m, row, limit, popularity)
    _flush(m, limit, popularity)
    return shortlist.close(m)


@routine
def from_members(m: Tables, limit: int, popularity: float, members: Array) -> int:
    """Exact search of some categories' items, which come in order and may repeat."""
    for at in range(len(members)):
        prefetch(m.items, members[min(at + 8, len(members) - 1)])
        if not at or members[at] != members[at - 1]:
            _consider_if_shown(m, members[at], limit, popularity)
    _flush(m, limit, popularity)
    return shortlist.close(m)


@inline
def _proposal(m: Tables, proposals: Array, index: int) -> Any:
    if index < len(proposals):
        return proposals[index] if proposals[index] < m.core.items else NONE
    index -= len(proposals)
    return m.core.just_listed[index] if index < JUST_LISTED else hot.contender(m, index - JUST_LISTED)


@routine
def count_passing(m: Tables, categories: Array, proposals: Array) -> int:
    for row in proposals:
        prefetch(m.items, row)
    count = 0
    for row in proposals:
        count += 0 <= row < m.core.items and not m.marks[row] and passes(m, row, categories)
    return count


@routine
def from_proposals(m: Tables, limit: int, popularity: float, categories: Array, proposals: Array) -> int:
    """Among the index's proposals and the items that it may be too old to know, all scored afresh."""
    count = len(proposals) + JUST_LISTED + hot.contenders(m)
    for index in range(count - 1, -1, -1):
        row = _proposal(m, proposals, index)
        if row != NONE and not m.marks[row] and passes(m, row, categories):
            m.marks[row] = OFFERED
            _consider(m, row, limit, popularity)
    for index in range(count):
        row = _proposal(m, proposals, index)
        m.marks[row] = 0 if m.marks[row] == OFFERED else m.marks[row]
    _flush(m, limit, popularity)
    return shortlist.close(m)
