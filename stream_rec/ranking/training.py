"""Trains the reranker on a click that nothing has learnt yet.

The loss is a softmax over the catalogue. Co-visit and hot items stand for themselves; the rest is sampled, and a
sampled item stands for 1 / (m q) items. So the reranker's scores are comparable across any set of candidates.
"""

import math

from stream_rec.embeddings.batch import MASKED
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, load_at, store
from stream_rec.kernels.simd_math import exp, f32, highest, total
from stream_rec.ranking import features, gates, reranker
from stream_rec.retrieval import query
from stream_rec.retrieval.query import EXCLUDED
from stream_rec.retrieval.sources import gather_for_training, sampled
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

FIRST_PERIOD, LAST_PERIOD, CLICKS_TO_LENGTHEN = 3, 128, 6000
"""Clicks between steps. A young reranker has much to learn, and a step costs as much as ten clicks."""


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
def train_reranker(m: Model, s: Scratch, history: Array, idle: int, clicked: int) -> None:
    clicks, scores, batch = m.recent.state.count, s.rerank.scores, s.batch
    m.reranker.state.due = clicks + min(LAST_PERIOD, FIRST_PERIOD + clicks // CLICKS_TO_LENGTHEN)
    gates.read_history(m, s, history, idle)
    if not m.config.values.repeats:
        query.mark_history(s, history, EXCLUDED)
    gather_for_training(m, s, history, clicked)
    features.describe_candidates(m, s, s.rerank.inputs)
    reranker.score_candidates(s, m.reranker.weights)
    following = s.query.state.unsampled
    for slot in range(sampled.SLOTS):
        if query.place_of(s, batch.items[slot]) == following:
            # The odds of being drawn at least once: the clicked item is corrected too, or its being there would tell.
            scores[following] -= math.log(-math.expm1(-batch.draws[slot]))
            following += 1

    if query.place_of(s, clicked) >= 0:  # unless the sources have left it no room
        _softmax_in_place(scores, s.query.state.count)
        scores[query.place_of(s, clicked)] -= 1
        reranker.take_gradient(s, m.reranker.weights)
        reranker.descend(m.reranker, s.rerank.gradient)
    query.clear(s, history)
