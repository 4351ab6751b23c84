"""The blend's network against numpy, and the shortlist against a sort."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_rec import Recommender
from stream_rec.kernels.jit import lean_kernel
from stream_rec.model import shortlist
from stream_rec.model.layout import BLEND_WEIGHTS, FEATURES, GATES, HIDDEN
from stream_rec.ranking import blend
from tests.training.reference import derivative


@lean_kernel
def _score(m):
    blend.score_candidates(m, m.core.blend)


@lean_kernel
def _take_gradient(m):
    blend.take_gradient(m)


def network(weights, features, gates):
    a, b, v, linear = np.split(weights, [blend.B, blend.V, blend.L])
    hidden = np.maximum(0, features @ a.reshape(FEATURES, HIDDEN) + gates @ b.reshape(GATES, HIDDEN))
    return features @ (gates @ linear.reshape(GATES, FEATURES)) + hidden @ v


@pytest.mark.parametrize("candidates", [1, 37])
def test_the_blends_scores_and_gradient_are_its_formulas(candidates):
    random, m = np.random.default_rng(0), Recommender()._tables
    m.core["blend"], m.work["gates"] = random.normal(0, 0.2, BLEND_WEIGHTS), random.normal(size=GATES)
    m.features[: candidates * FEATURES], m.work["candidates"] = random.normal(size=candidates * FEATURES), candidates
    weights, gates = m.core["blend"].astype(float), m.work["gates"].astype(float)
    features = m.features[: candidates * FEATURES].reshape(candidates, FEATURES).astype(float)
    _score(m)
    assert_allclose(m.candidate_scores[:candidates], network(weights, features, gates), atol=1e-4)

    by_score = random.choice([-1, 1], candidates) * random.uniform(2 * blend.NEGLIGIBLE, 1, candidates)
    by_score[3::4] = 0
    m.candidate_scores[:candidates] = by_score
    _take_gradient(m)
    expected = derivative(lambda nudged: by_score @ network(nudged, features, gates), weights, step=1e-7)
    assert_allclose(m.work["blend_gradient"], expected, atol=1e-4)


def test_the_blend_learns_the_true_odds_of_the_next_click():
    random, odds, doors = np.random.default_rng(0), np.array([0.6, 0.3, 0.1]), 40
    first = random.integers(0, doors, 30_000)
    second = doors + (first + random.choice(3, len(first), p=odds)) % doors
    model = Recommender()
    model.learn(np.repeat(np.arange(len(first)), 2), np.column_stack([first, second]).ravel())
    found = []
    for door in range(doors):
        model.learn([-1 - door], [door])
        chances = {int(item): np.exp(score) for item, score in model.recommend(-1 - door, k=2 * doors)}
        found.append([chances[doors + (door + turn) % doors] / sum(chances.values()) for turn in range(3)])
    assert_allclose(np.mean(found, axis=0), odds, atol=0.06)


@lean_kernel
def _shortlist(m, scores, limit):
    for item in range(len(scores)):
        shortlist.offer(m, limit, item, scores[item])
    return shortlist.close(m)


def test_the_shortlist_is_the_top_of_a_sort():
    random, m = np.random.default_rng(0), Recommender()._tables
    for _ in range(500):
        count, limit, levels = random.integers(0, 200), random.integers(1, 80), random.choice([3, 10**6])
        scores = random.integers(-levels, levels, count).astype(np.float32)
        length = _shortlist(m, scores, limit)
        assert_array_equal(m.shortlist_scores[:length], np.sort(scores)[::-1][:limit])
        assert_array_equal(scores[m.shortlist[:length]], m.shortlist_scores[:length])
        assert len(set(m.shortlist[:length])) == length
