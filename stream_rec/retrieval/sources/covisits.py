"""The items clicked around the last few of the history, with the evidence for each."""

from typing import Any

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, load_at, prefetch, store
from stream_rec.kernels.simd_math import f32, lane_numbers, total, where
from stream_rec.retrieval.query import (
    BROAD_NEAR,
    EVIDENCE,
    LAST_NEAR,
    LAST_NEXT,
    NEAR_COUNT,
    NO_EVIDENCE,
    RECENT_NEAR,
    RECENT_NEXT,
    enter,
    place_of,
)
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.signals.covisits import COVISIT_SLOTS
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.histories import NEW_VISIT

CLICKS_READ, CLICKS_PROPOSING = 8, 4
"""The last clicks whose co-visits are evidence, and those of them whose co-visits are also candidates."""
_RECENCY, _RECENCY_OVER_A_BREAK = f32(0.7), f32(0.35)
_NEXT_PRIOR, _NEAR_PRIOR = 2, 5
"""Counts become shares of their row, shrunk by these while it has few."""
_BROAD_SCALE, _COUNT_SCALE = 0.3, f32(0.01)
"""Bring those two kinds of evidence to the size of the others."""


@inline
def _only(kind: int, value: Any) -> Lanes:
    return where(lane_numbers(load_at(NO_EVIDENCE, 0, EVIDENCE)) == kind, value, 0)


@inline
def prefetch_rows(m: Model, history: Array) -> None:
    for back in range(min(CLICKS_READ, len(history))):
        prefetch(m.covisits.rows, history[len(history) - 1 - back].item)


@routine
def _enter_covisits(m: Model, s: Scratch, history: Array) -> None:
    recency = f32(1)
    for back in range(min(CLICKS_READ, len(history))):
        click, last = history[len(history) - 1 - back], f32(back == 0)
        row = m.covisits.rows[click.item]
        by_next = (_only(LAST_NEXT, last) + _only(RECENT_NEXT, recency)) / (total(load(row.next)) + _NEXT_PRIOR)
        by_near = _only(LAST_NEAR, last) + _only(RECENT_NEAR, recency) + _only(BROAD_NEAR, _BROAD_SCALE)
        by_near = by_near / (total(load(row.near)) + _NEAR_PRIOR) + _only(NEAR_COUNT, _COUNT_SCALE * recency)
        for slot in range(COVISIT_SLOTS):
            item = row.items[slot]
            place = enter(m, s, item) if back < CLICKS_PROPOSING and item != NONE else place_of(s, item)
            if place >= 0:
                candidate, after, near = s.query.candidates[place], row.next[slot], row.near[slot]
                if candidate.own_clicks:  # less the most that this user's own clicks can have added
                    after = max(f32(0), after - f32(candidate.own_clicks))
                    near = max(f32(0), near - f32(candidate.own_clicks + click.times - 1))
                store(candidate.evidence, load(candidate.evidence) + by_next * after + by_near * near)
        recency *= _RECENCY_OVER_A_BREAK if click.pause >= NEW_VISIT else _RECENCY


@inline
def _propose(m: Model, s: Scratch, history: Array, request: Any) -> None:
    if m.config.values.rerank:
        _enter_covisits(m, s, history)


SOURCE = CandidateSource(_propose)
