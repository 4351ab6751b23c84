"""Features from the likeness of a candidate's tokens to the history's."""

import math

import numpy as np

from stream_rec.content import freshness
from stream_rec.content.postings import UNCLICKED
from stream_rec.content.profile import SINGLE_CLICKS, SPARE, UNCLICKED_LIFTS, likeness_of
from stream_rec.content.tokens import coldness, has_tokens
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load_at
from stream_rec.kernels.simd_math import f32, highest, lane_numbers, log, where
from stream_rec.ranking.features.feature import feature
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

LAST, LAST_BUT_ONE, NEAREST_OF_THREE, NEAREST, NEAREST_SQUARED, NO_CLICK, COLD, COLD_NEAREST = range(SINGLE_CLICKS)
"""The first lanes. The others are the logarithms of the profile's, and then the candidate's prior."""
_EXTRA_COLD_SHARE, _LEAST_COLD_SHARE, _SIBLING_BONUS = 0.08, 0.005, f32(6)
_USUAL_COSINE = 0.05
_SCALES = np.array([2] * 5 + [1, 1, 2] + [0.5] * 3 + [0.3] * 4 + [0.5], np.float32)
_INITIAL_WEIGHTS = (0.3, 0, 0, 0.3, 0, 0, 0, 0, 0.3, 0, 0, 0.5, 0.5, 0.3, 0.3, 0)


@routine
def _likeness(m: Model, s: Scratch, candidate: Record) -> Lanes:
    item = candidate.row
    sums = likeness_of(m, s.profile, item)
    lanes = lane_numbers(sums)
    nearest, cold = highest(where(lanes < SINGLE_CLICKS, sums, 0)), coldness(m, item)
    values = where(lanes < SINGLE_CLICKS, sums, log(1 + sums * where(lanes < UNCLICKED_LIFTS, 1 / _USUAL_COSINE, 1)))
    values = where(lanes == NEAREST_OF_THREE, highest(where(lanes < 3, sums, 0)), values)
    values = where(lanes == NEAREST, nearest, where(lanes == NEAREST_SQUARED, nearest * nearest, values))
    values = where(lanes == NO_CLICK, f32(m.content.rows[item].kind == UNCLICKED), values)
    values = where(lanes == COLD, cold, where(lanes == COLD_NEAREST, cold * nearest, values))
    if m.content.rows[item].listed_at and s.profile.state.count and s.profile.state.lone_click_coldness < 1:
        candidate.prior = math.log1p(freshness.odds_of(m, item) * cold * cold)
    return where(lanes == SPARE, candidate.prior, values) * load_at(_SCALES, 0, LINE)


@feature(width=LINE, initial_weights=_INITIAL_WEIGHTS)
def likeness(m: Model, s: Scratch, candidate: Record) -> Lanes:
    candidate.prior = 0
    if m.config.values.rerank and has_tokens(m, candidate.row):
        return _likeness(m, s, candidate)
    return load_at(s.profile.weights, 0, LINE)


@inline
def add_bonuses(m: Model, s: Scratch, inputs: Array, stride: int) -> None:
    """Changes the scores in serving. `inputs` starts at the first candidate's lanes.

    Only clicks can settle a cold item's rate, so it gets the benefit of the doubt: the more, the fewer clicks such
    items get anyway. And where the history is one item with few clicks, as in `similar`, its tokens are all we know.
    """
    if m.tokens.state.count and s.profile.state.count and not m.content.state.as_stored:
        for_cold = f32(math.log1p(_EXTRA_COLD_SHARE / max(_LEAST_COLD_SHARE, m.content.state.cold_share)))
        unknown = s.profile.state.lone_click_coldness**2
        for_cold, for_siblings = for_cold * (f32(1) - unknown), _SIBLING_BONUS * unknown
        for place in range(s.query.state.count):
            x = inputs[place * stride :]
            s.rerank.scores[place] += for_cold * x[COLD] ** 2 + for_siblings * x[LAST]
