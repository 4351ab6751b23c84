"""How much a young reranker trains, and what it must not learn from."""

import numpy as np

from stream_rec import Recommender
from stream_rec.store.effort import YOUTH
from tests.support.library import clubs, names


def steps(model):
    return int(model._model.reranker.state["steps"])


def test_a_young_model_trains_more_unless_it_is_fast():
    assert steps(clubs(Recommender())) > 3 * steps(clubs(Recommender(effort="fast")))


def test_a_mature_model_trains_as_little_as_a_fast_one():
    counts = []
    for effort in ("thorough", "fast"):
        model = clubs(Recommender(effort=effort), 600)
        model._model.recent.window[:] = np.arange(len(model._model.recent.window)) % 80
        model._model.recent.state["count"] = model._model.hot.state["as_of"] = YOUTH
        before = steps(model)
        counts.append(steps(clubs(model, 12_000, seed=1)) - before)
    assert 0 < max(counts) < 12_000 / 100


def test_the_last_visit_in_the_stream_is_not_taken_for_a_strangers_own():
    """Visits that follow each other whole make the last few clicks of the stream look like the user's own."""
    model, draw = Recommender(repeats=True), np.random.default_rng(0)
    visits = [draw.choice(draw.choice(2000, 3, replace=False), 6) for _ in range(5000)]
    model.learn(np.repeat(np.arange(len(visits)), 6), np.concatenate(visits))
    for _ in range(20):
        own = [str(item) for item in draw.choice(2000, 3, replace=False)]
        assert set(names(model.recommend(recent=own, k=3))) == set(own)
    assert model._model.trend.state["weights"][0] < 0.05
