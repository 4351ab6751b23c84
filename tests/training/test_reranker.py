"""The reranker against numpy, and the top-k heap against a sort."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_rec import Recommender
from stream_rec.kernels.jit import lean_kernel
from stream_rec.ranking import reranker
from stream_rec.ranking.features import INPUTS
from stream_rec.ranking.gates import GATES
from stream_rec.ranking.reranker import HIDDEN, WEIGHTS
from stream_rec.store import scratch
from tests.training.reference import derivative


@lean_kernel
def _score(s, weights):
    reranker.score_candidates(s, weights)


@lean_kernel
def _take_gradient(s, weights):
    reranker.take_gradient(s, weights)


def network(weights, features, gates):
    a, b, v, linear = np.split(weights, [reranker.B, reranker.V, reranker.L])
    hidden = np.maximum(0, features @ a.reshape(INPUTS, HIDDEN) + gates @ b.reshape(GATES, HIDDEN))
    return features @ (gates @ linear.reshape(GATES, INPUTS)) + hidden @ v


@pytest.mark.parametrize("candidates", [1, 37])
def test_the_rerankers_scores_and_gradient_are_its_formulas(candidates):
    random, s = np.random.default_rng(0), Recommender()._scratch
    held, s.summary.state["gates"] = random.normal(0, 0.2, WEIGHTS).astype(np.float32), random.normal(size=GATES)
    s.rerank.inputs[: candidates * INPUTS], s.query.state["count"] = random.normal(size=candidates * INPUTS), candidates
    weights, gates = held.astype(float), s.summary.state["gates"].astype(float)
    features = s.rerank.inputs[: candidates * INPUTS].reshape(candidates, INPUTS).astype(float)
    _score(s, held)
    assert_allclose(s.rerank.scores[:candidates], network(weights, features, gates), atol=1e-4)

    by_score = random.choice([-1, 1], candidates) * random.uniform(2 * reranker.NEGLIGIBLE, 1, candidates)
    by_score[3::4] = 0
    s.rerank.scores[:candidates] = by_score
    _take_gradient(s, held)
    expected = derivative(lambda nudged: by_score @ network(nudged, features, gates), weights, step=1e-7)
    assert_allclose(s.rerank.gradient, expected, atol=1e-4)


def test_the_reranker_learns_the_true_odds_of_the_next_click():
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
def _top_k(top, scores, limit):
    for item in range(len(scores)):
        scratch.offer(top, limit, item, scores[item])
    return scratch.finish(top)


def test_the_heap_gives_the_top_of_a_sort():
    random, top = np.random.default_rng(0), Recommender()._scratch.top
    for _ in range(500):
        count, limit, levels = random.integers(0, 200), random.integers(1, 80), random.choice([3, 10**6])
        scores = random.integers(-levels, levels, count).astype(np.float32)
        length = _top_k(top, scores, limit)
        assert_array_equal(top.scores[:length], np.sort(scores)[::-1][:limit])
        assert_array_equal(scores[top.items[:length]], top.scores[:length])
        assert len(set(top.items[:length])) == length
