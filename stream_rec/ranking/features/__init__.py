"""What the reranker is told of a candidate. A feature is one function, and its place in this registry."""

from itertools import accumulate
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.dispatch import results_of
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, load, load_at, store
from stream_rec.kernels.simd_math import dot, f32, log, where
from stream_rec.ranking.features import activity, content, embedding, evidence, neighbours, popularity
from stream_rec.signals.trend import clicks_of_others
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

FEATURES = (
    embedding.product,
    embedding.bias,
    embedding.taste_product,
    embedding.cosine,
    popularity.opening,
    embedding.norm,
    popularity.trend,
    popularity.time_since_click,
    popularity.share_by_time_scale,
    embedding.last_click_product,
    evidence.evidence_strength,
    evidence.evidence_lift,
    neighbours.neighbour_evidence,
    neighbours.neighbours_read,
    activity.clicks_by_clock,
    activity.age,
    activity.days_since_click,
    evidence.repeat_rate,
    content.likeness,  # last, so that a model with no catalogue can skip it
)

_LANES = [(feature, lane) for feature in FEATURES for lane in range(feature.width)]
_PADDING = -len(_LANES) % LINE
INPUTS = len(_LANES) + _PADDING
"""Numbers for each candidate. Those past the features' are 0."""
INPUT_NAMES = [f"{feature.name}.{lane}" for feature, lane in _LANES]
INITIAL_WEIGHTS = [feature.initial_weights[lane] if feature.initial_weights else 0 for feature, lane in _LANES]

_OFFSETS = [0, *accumulate(feature.width for feature in FEATURES[:-1])]
_PRODUCT, _BIAS, _TREND = (
    _OFFSETS[FEATURES.index(each)] for each in (embedding.product, embedding.bias, popularity.trend)
)
CONTENT_INPUT = _OFFSETS[FEATURES.index(content.likeness)]
_WITHOUT_CONTENT = CONTENT_INPUT + -CONTENT_INPUT % LINE
_NEIGHBOURS = _OFFSETS[FEATURES.index(neighbours.neighbour_evidence)]
_NEIGHBOURS_END = _OFFSETS[FEATURES.index(neighbours.neighbours_read)] + 1
_SCALES = np.array([feature.scale for feature, _ in _LANES] + [0] * _PADDING, np.float32)
_TAKES_LOG = np.array([feature.log for feature, _ in _LANES] + [0] * _PADDING, np.int32)
_write_values = results_of([feature.value for feature in FEATURES], _OFFSETS)


@routine
def describe_candidates(m: Model, s: Scratch, inputs: Array) -> None:
    """Writes INPUTS numbers for each candidate. It works in passes, so that the processor overlaps the candidates."""
    query, trend = s.query, m.trend.state
    phi = load(query.state.context)
    query.state.squared_norm = dot(phi, phi)
    query.state.unused_inputs = 0 if m.tokens.state.count else INPUTS - _WITHOUT_CONTENT
    for place in range(query.state.count):
        candidate = query.candidates[place]
        item = m.items.rows[np.uint32(candidate.row)]
        vector, clicks = load(item.vector), clicks_of_others(trend, item, candidate.own_clicks)
        candidate.product, candidate.squared_norm = dot(vector, phi), dot(vector, vector)
        candidate.trend = chance = dot(clicks, load(trend.factors))
        candidate.trend_per_mille = f32(1000) * chance
        store(candidate.clicks, clicks)
    for place in range(query.state.count):
        _write_values(inputs[place * INPUTS :], m, s, query.candidates[place])
    for start in range(0, query.state.count * INPUTS, INPUTS):
        for at in range(0, _WITHOUT_CONTENT, LINE):
            values = load_at(inputs, start + at, LINE)
            values = where(load_at(_TAKES_LOG, at, LINE) > 0, log(values), values)
            store(inputs, values * load_at(_SCALES, at, LINE), start + at)


@inline
def favour_cold_items(m: Model, s: Scratch) -> None:
    content.add_bonuses(m, s, s.rerank.inputs[CONTENT_INPUT:], INPUTS)


@inline
def drop_neighbours(s: Scratch, inputs: Array) -> None:
    """Leaves the inputs as they would be had no neighbour been read."""
    for start in range(0, s.query.state.count * INPUTS, INPUTS):
        for at in range(_NEIGHBOURS, _NEIGHBOURS_END):
            inputs[start + at] = 0


@inline
def log_trend(x: Array) -> Any:
    """Gives ln(1000 trend), from a candidate's inputs."""
    return x[_TREND] / _SCALES[_TREND]


@inline
def embedding_score(x: Array) -> Any:
    """Gives the embeddings' own score, from a candidate's inputs."""
    return x[_PRODUCT] / _SCALES[_PRODUCT] + x[_BIAS] + log_trend(x)
