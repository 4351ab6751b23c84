"""Trains the reranker on a click that nothing has learnt yet.

The loss is a softmax over the catalogue. Co-visit and hot items stand for themselves; the rest is sampled, and a
sampled item stands for 1 / (m q) items. So the reranker's scores are comparable across any set of candidates.
"""

import math
from typing import Any

from stream_rec.embeddings.batch import MASKED
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import fraction
from stream_rec.kernels.simd import LINE, load_at, store
from stream_rec.kernels.simd_math import exp, f32, highest, total
from stream_rec.ranking import features, gates, reranker, usefulness
from stream_rec.retrieval import query
from stream_rec.retrieval.query import EXCLUDED
from stream_rec.retrieval.sources import gather_for_training, sampled
from stream_rec.store import effort
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_FIRST_PERIOD, _CLICKS_TO_LENGTHEN = 3, 6000
"""Clicks between steps, with no extra effort. A new reranker has much to learn."""
_STEP_WORK, _CANDIDATE_WORK, _MATURE_ALLOWANCE = 2000, 60, 40
"""Rough nanoseconds: of a step, of each of its candidates, and what a click may cost in the end."""
_LEAST_CHANCE = f32(1e-9)


@inline
def _softmax_in_place(scores: Array, count: int) -> None:
    for place in range(count, count + LINE):
        scores[place] = MASKED
    peak, all_mass = f32(MASKED), f32(0)
    for at in range(0, count, LINE):
        peak = max(peak, highest(load_at(scores, at, LINE)))
    for at in range(0, count, LINE):
        mass = exp(load_at(scores, at, LINE) - peak)
        store(scores, mass, at)
        all_mass += total(mass)
    for at in range(0, count, LINE):
        store(scores, load_at(scores, at, LINE) * (f32(1) / all_mass), at)


@routine
def _score(m: Model, s: Scratch, clicked: int) -> Any:
    """Leaves each candidate's dL/dscore in `scores`, and gives the loss."""
    scores, batch = s.rerank.scores, s.batch
    reranker.score_candidates(s, m.reranker.weights)
    following = s.query.state.unsampled
    for slot in range(sampled.SLOTS):
        if query.place_of(s, batch.items[slot]) == following:
            # The odds of being drawn at least once: the clicked item is corrected too, or its being there would tell.
            scores[following] -= math.log(-math.expm1(-batch.draws[slot]))
            following += 1
    _softmax_in_place(scores, s.query.state.count)
    chance = scores[query.place_of(s, clicked)]
    scores[query.place_of(s, clicked)] -= 1
    return -math.log(chance + _LEAST_CHANCE)


@inline
def _period(m: Model, s: Scratch) -> int:
    """Gives the clicks until the next step, by the work that this one took."""
    work = _STEP_WORK + s.query.state.count * _CANDIDATE_WORK + s.query.state.work
    period = min(work / _MATURE_ALLOWANCE, _FIRST_PERIOD + m.recent.state.count / _CLICKS_TO_LENGTHEN)
    if effort.is_young(m):
        period = min(period, work / effort.reranker_allowance(m.recent.state.count))
    return int(period + fraction(m.random.state))


@routine
def train_reranker(m: Model, s: Scratch, history: Array, idle: int, clicked: int) -> None:
    trial, in_use = m.reranker.state.steps % usefulness.TRIAL_EVERY == 0, m.neighbour_use.state.on
    s.neighbours.state.wanted, s.query.state.work = trial, 0
    gates.read_history(m, s, history, idle)
    if not m.config.values.repeats:
        query.mark_history(s, history, EXCLUDED)
    gather_for_training(m, s, history, clicked)
    m.reranker.state.due = m.recent.state.count + _period(m, s)
    if query.place_of(s, clicked) >= 0:  # unless the sources have left it no room
        features.describe_candidates(m, s, s.rerank.inputs)
        loss = _score(m, s, clicked)
        if not (trial and in_use):
            reranker.take_gradient(s, m.reranker.weights)
        if trial:
            features.drop_neighbours(s, s.rerank.inputs)
            usefulness.note_trial(m, _score(m, s, clicked) - loss)
            if in_use:
                reranker.take_gradient(s, m.reranker.weights)
        reranker.descend(m.reranker, s.rerank.gradient)
    s.neighbours.state.wanted = False
    query.clear(s, history)
