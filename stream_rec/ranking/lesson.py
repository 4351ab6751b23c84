"""Teaches the blend with a click that nothing has learnt yet.

The loss is a softmax over the catalogue. Co-visit and hot items stand for themselves; the rest is sampled, and a
sampled item stands for 1 / (m q) items. So the blend's scores are comparable across any set of candidates.
"""

import math

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load, load_at, store
from stream_rec.kernels.simd_math import exp, f32, highest, total
from stream_rec.model.layout import LINE
from stream_rec.model.samplers import mixed
from stream_rec.model.tables import BLEND_NEGATIVES, Array, Tables
from stream_rec.ranking import blend, candidates, features

HOT_CANDIDATES = 40
FIRST_PERIOD, LAST_PERIOD, CLICKS_TO_LENGTHEN = 3, 128, 6000
"""Clicks between lessons. A young blend has much to learn, and a lesson costs as much as ten clicks."""


@inline
def _softmax_in_place(scores: Array, count: int) -> None:
    for place in range(count, count + LINE):
        scores[place] = -1e30
    peak, whole = f32(-1e30), f32(0)
    for at in range(0, count, LINE):
        peak = max(peak, highest(load_at(scores, at, LINE)))
    for at in range(0, count, LINE):
        mass = exp(load_at(scores, at, LINE) - peak)
        store(scores, mass, at)
        whole += total(mass)
    for at in range(0, count, LINE):
        store(scores, load_at(scores, at, LINE) * (f32(1) / whole), at)


@routine
def teach_blend(m: Tables, history: Array, idle: int, clicked: int) -> None:
    core = m.core
    core.blend_due = core.counted + min(LAST_PERIOD, FIRST_PERIOD + core.counted // CLICKS_TO_LENGTHEN)
    features.read_history(m, history, idle)
    if not m.rules.repeats:
        candidates.mark_history(m, history, candidates.EXCLUDED)
    candidates.enter_covisits(m, history)
    for index in range(min(HOT_CANDIDATES, core.hot_count)):
        candidates.enter(m, core.hot[index])
    if m.rules.repeats:
        candidates.note_repeats(m, history)
    certain = m.work.candidates

    m.slot_items[BLEND_NEGATIVES] = clicked
    store(m.embedded[0].vector, load(m.work.context))
    mixed.fill_slots(m, BLEND_NEGATIVES, 1, 0.5, 0.25 if m.rules.adaptive_share else 0.0, BLEND_NEGATIVES + 1)
    for slot in range(BLEND_NEGATIVES + 1):
        candidates.enter(m, m.slot_items[slot])
    if m.rules.repeats:
        candidates.note_repeats(m, history)
    features.describe_candidates(m)
    blend.score_candidates(m, core.blend)
    following = certain
    for slot in range(BLEND_NEGATIVES + 1):
        if m.marks[m.slot_items[slot]] - 1 == following:
            # The odds of being drawn at least once: the clicked item is corrected too, or its being there would tell.
            m.candidate_scores[following] -= math.log(-math.expm1(-m.slot_draws[slot]))
            following += 1

    _softmax_in_place(m.candidate_scores, m.work.candidates)
    m.candidate_scores[m.marks[clicked] - 1] -= 1
    blend.take_gradient(m)
    blend.descend(m)
    candidates.clear(m, history)
