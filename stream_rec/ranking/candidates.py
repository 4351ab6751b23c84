"""The items that one query, or one lesson of the blend, scores.

`marks` holds, for each item: 0, EXCLUDED, OFFERED, or its place among the candidates + 1. It is all zeros in between.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, load_at, prefetch, store
from stream_rec.kernels.simd_math import f32, lane_numbers, total, where
from stream_rec.model.histories import NEW_VISIT
from stream_rec.model.layout import COVISIT_SLOTS, NONE
from stream_rec.model.tables import Array, Tables

EXCLUDED, OFFERED = -1, -2
EVIDENCE = 8
"""Numbers gathered for a candidate from the history."""
LAST_NEXT, LAST_NEAR, RECENT_NEXT, RECENT_NEAR, BROAD_NEAR, NEAR_COUNT, OWN_RECENCY, OWN_TIMES = range(EVIDENCE)
COVISIT_SOURCES, PROPOSING_SOURCES = 8, 4
"""The last clicks whose co-visits are evidence, and those of them whose co-visits are also candidates."""
OWN_CANDIDATES = 48
_NO_EVIDENCE = np.zeros(EVIDENCE, np.float32)


@inline
def enter(m: Tables, item: int) -> Any:
    """Makes the item a candidate unless it is excluded, and gives its place, or a negative number."""
    mark = m.marks[item]
    if mark == 0 or mark == OFFERED:
        mark = m.work.candidates + 1
        m.candidates[mark - 1], m.marks[item], m.work.candidates = item, mark, mark
        store(m.evidence, load_at(_NO_EVIDENCE, 0, EVIDENCE), (mark - 1) * EVIDENCE)
        prefetch(m.items, item)
    return mark - 1


@inline
def mark_history(m: Tables, history: Array, mark: int) -> None:
    for click in history:
        m.marks[click.item] = mark


@inline
def _only(kind: int, value: Any) -> Lanes:
    return where(lane_numbers(load_at(_NO_EVIDENCE, 0, EVIDENCE)) == kind, value, 0)


@inline
def prefetch_covisits(m: Tables, history: Array) -> None:
    for back in range(min(COVISIT_SOURCES, len(history))):
        prefetch(m.covisits, history[len(history) - 1 - back].item)


@routine
def enter_covisits(m: Tables, history: Array) -> None:
    """Enters the items clicked around the last few of the history, with the evidence for each."""
    recency = f32(1)
    for back in range(min(COVISIT_SOURCES, len(history))):
        click, last = history[len(history) - 1 - back], f32(back == 0)
        row = m.covisits[click.item]
        # Counts become shares of the row, shrunk while it has few.
        by_next = (_only(LAST_NEXT, last) + _only(RECENT_NEXT, recency)) / (total(load(row.next)) + 2)
        by_near = _only(LAST_NEAR, last) + _only(RECENT_NEAR, recency) + _only(BROAD_NEAR, 0.3)
        by_near = by_near / (total(load(row.near)) + 5) + _only(NEAR_COUNT, f32(0.01) * recency)
        for slot in range(COVISIT_SLOTS):
            item = row.items[slot]
            at = (enter(m, item) if back < PROPOSING_SOURCES and item != NONE else m.marks[item] - 1) * EVIDENCE
            if at >= 0:
                added = by_next * row.next[slot] + by_near * row.near[slot]
                store(m.evidence, load_at(m.evidence, at, EVIDENCE) + added, at)
        recency *= f32(0.35) if click.pause >= NEW_VISIT else f32(0.7)


@routine
def note_repeats(m: Tables, history: Array) -> None:
    """Enters the history's last items, and tells every candidate that is in the history how it stands there."""
    for back in range(len(history)):
        click = history[len(history) - 1 - back]
        place = enter(m, click.item) if back < OWN_CANDIDATES else m.marks[click.item] - 1
        if place >= 0:
            m.evidence[place * EVIDENCE + OWN_RECENCY] = f32(0.3) / f32(back + 1)
            m.evidence[place * EVIDENCE + OWN_TIMES] = f32(click.times) / f32(len(history) + 4)


@inline
def clear(m: Tables, history: Array) -> None:
    mark_history(m, history, 0)
    for place in range(m.work.candidates):
        m.marks[m.candidates[place]] = 0
    m.work.candidates = 0
