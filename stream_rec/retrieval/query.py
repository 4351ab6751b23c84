"""One query, or one training step of the reranker: its history, its filters and its candidates.

An item's mark is 0, EXCLUDED, OFFERED, or its place among the candidates + 1.
"""

from typing import Any

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.embeddings import encoder
from stream_rec.embeddings.batch import EXAMPLE
from stream_rec.filters.matching import matches
from stream_rec.filters.sieve import is_sifted_out
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, view
from stream_rec.kernels.simd import LINE, Lanes, load_at, prefetch, store
from stream_rec.signals.coverage import is_hidden
from stream_rec.signals.trend import SCALES
from stream_rec.store.component import NONE, VECTOR, Column, Component, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import MAX_CANDIDATES, Scratch
from stream_rec.users import histories
from stream_rec.users.actions import actions_of, is_excluded
from stream_rec.users.blocks import LEAD_IN
from stream_rec.users.histories import CLICK, history_of

MAX_LIST = 10_000
"""Ids in one list of a query."""
EXCLUDED, OFFERED = -1, -2
EVIDENCE = 8
"""Numbers that the sources gather for a candidate from the history."""
LAST_NEXT, LAST_NEAR, RECENT_NEXT, RECENT_NEAR, BROAD_NEAR, NEAR_COUNT, OWN_RECENCY, OWN_TIMES = range(EVIDENCE)
NO_EVIDENCE = np.zeros(EVIDENCE, np.float32)


class QueryScratch(Component):
    name = "query"
    visit: Array = transient(CLICK, lambda settings: LEAD_IN + settings.max_history + MAX_LIST)
    """A history with the query's own recent clicks after it."""
    example: Record = transient(EXAMPLE, None)
    candidates: Array = transient(
        {
            "evidence": Column("f4", EVIDENCE),
            "from_neighbours": Column("f4", EVIDENCE),
            "row": "i4",
            "own_clicks": "i4",  # this user's on the item, which are to be kept out of the shared features
            # Worked out once for all the features:
            "clicks": Column("f4", SCALES),  # decayed to the present
            "product": "f4",  # <phi, V>
            "squared_norm": "f4",
            "prior": "f4",  # is added to the reranker's score, in training too
            "trend": "f4",
            "trend_per_mille": "f4",
        },
        MAX_CANDIDATES,
    )
    state: Record = transient(
        {
            "context": VECTOR,  # phi
            "squared_norm": "f4",  # of phi
            "count": "i8",
            "work": "i8",  # the sources' rough cost in nanoseconds, which paces the reranker's training
            "eligible": "i8",  # only the first so many may be listed
            "unsampled": "i8",  # the candidates after the first so many were drawn at random
            "unused_inputs": "i8",  # the reranker's last so many are 0
            "too_few": "?",  # the search found too few items that pass the filters, and is to be made deeper
            # Items that are being scored by the embeddings alone, a SIMD vector at a time:
            "waiting": "i8",
            "waiting_rows": Column("i4", LINE),
            "waiting_scores": Column("f4", LINE),
            "waiting_trends": Column("f4", LINE),
        },
        None,
    )


@inline
def enter(m: Model, s: Scratch, item: int) -> Any:
    """Makes the item a candidate, and gives its place. That is negative if it is ruled out or there is no room."""
    return place_of(s, item) if is_sifted_out(s.sieve, item) else enter_unfiltered(m, s, item)


@inline
def enter_unfiltered(m: Model, s: Scratch, item: int) -> Any:
    """Is `enter` for an item whose score is needed even if the filter rules it out."""
    mark, query = s.marks.of[item], s.query
    if (mark == 0 or mark == OFFERED) and query.state.count < MAX_CANDIDATES:
        mark = query.state.count + 1
        query.candidates[mark - 1].row, s.marks.of[item], query.state.count = item, mark, mark
        store(query.candidates[mark - 1].evidence, load_at(NO_EVIDENCE, 0, EVIDENCE))
        query.candidates[mark - 1].own_clicks = 0
        prefetch(m.items.rows, item)
        prefetch(m.activity.rows, item)
    return mark - 1


@inline
def own_clicks(m: Model, click: Record) -> Any:
    """Counts the clicks of an entry of the history that are to be kept out of the shared features."""
    return 0 if m.reranker.state.sees_own_clicks else click.times


@inline
def place_of(s: Scratch, item: int) -> Any:
    """Gives the item's place among the candidates, or a negative number."""
    return s.marks.of[item] - 1


@inline
def mark_history(s: Scratch, history: Array, mark: int) -> None:
    for click in history:
        s.marks.of[click.item] = mark


@inline
def mark_actions(m: Model, s: Scratch, user: int, exclude: int, mark: int) -> None:
    """Marks what the user has rejected, and those of their purchases and carts that `exclude` names."""
    for action in actions_of(m, user):
        if is_excluded(action, exclude):
            s.marks.of[action.item] = mark


@inline
def clear(s: Scratch, history: Array) -> None:
    """Drops the candidates, and the marks on them and on the history."""
    mark_history(s, history, 0)
    for place in range(s.query.state.count):
        s.marks.of[s.query.candidates[place].row] = 0
    s.query.state.count = 0


@inline
def passes(m: Model, row: int, where: Array, available: bool) -> Any:
    """Tells whether an item matches the filter's program, is not hidden as unlisted, and is as available as asked."""
    return not is_hidden(m, row) and passes_if_named(m, row, where, available)


@inline
def passes_if_named(m: Model, row: int, where: Array, available: bool) -> Any:
    """Is `passes` for an item that the caller has named, which need not be in the catalogue."""
    return (m.items.rows[row].status == AVAILABLE) == available and (not len(where) or matches(m, where, row))


@view
def history_with(m: Model, s: Scratch, row: int, recent: Array) -> tuple[Array, int]:
    """Gives the user's history with the recent clicks after it, and the code of the pause since."""
    history, idle, visit, marks = m.histories.clicks[LEAD_IN:LEAD_IN], 0, s.query.visit, s.marks.of
    if row != NONE:
        history = history_of(m.histories, m.users.rows[row])
        idle = histories.pause_code(max(0, m.clock.state.now - m.users.rows[row].last_time))
    if not len(recent):
        return history, idle
    # Filled from the back, so that an item is kept at its last click.
    start, usual_pause = len(visit), int(m.visits.state.usual_pause)  # clicks given with a query have no times
    for at in range(len(recent) - 1, -1, -1):
        if recent[at] != NONE and not marks[recent[at]]:
            start -= 1
            marks[recent[at]] = len(visit) - start
            click = visit[start]
            click.item, click.pause, click.times = recent[at], usual_pause, 1
        elif recent[at] != NONE:
            click = visit[len(visit) - marks[recent[at]]]
            click.times = min(histories.MOST_TIMES, click.times + 1)
    if start < len(visit):
        visit[start].pause, idle = idle if len(history) else histories.FIRST_CLICK, usual_pause
    for at in range(len(history) - 1, -1, -1):
        if start > LEAD_IN and not marks[history[at].item]:
            start -= 1
            visit[start] = history[at]
    for item in recent:
        marks[item] = 0
    return visit[start:], idle


@inline
def encode(m: Model, s: Scratch, history: Array, idle: int) -> Lanes:
    """Sets the query's context vector, and gives it."""
    encoder.weigh_context(history, idle, s.query.example)
    phi = encoder.embed(m, s.query.example)
    store(s.query.state.context, phi)
    return phi
