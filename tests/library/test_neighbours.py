"""Each item's last clickers, the lists that come of their histories, and the switch that turns those off."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.users.clickers import CLICKERS
from tests.support.library import batch_of, fast_model, mixed_events, names


def clickers(model, item):
    (row,) = model._ranker().item_rows([item])
    ring = model._model.clickers.rings["users"][row]
    return set(ring[ring >= 0].tolist())


def rows_of(model, users):
    return set(model._ranker().user_rows(list(users)).tolist())


def named_users(model):
    m = model._model
    rings = m.clickers.rings["users"][: len(m.items)]
    return np.bincount(rings[rings >= 0], minlength=len(m.users))


def test_an_item_keeps_its_last_clickers_once_each():
    model = Recommender()
    for user in range(100):
        model.learn([user] * 11, [*(f"{user}-{own}" for own in range(9)), "shared", "shared"])
    assert clickers(model, "shared") == rows_of(model, range(100 - CLICKERS, 100))


@pytest.mark.parametrize("leaving", ["stays", "overflows", "is disliked"])
def test_a_forget_leaves_the_user_in_no_list_though_the_item_has_left_their_history(leaving):
    model = Recommender(max_history=16)
    model.learn(["ada", "cookie", "bob"], ["kettle", "teapot", "kettle"])
    model.merge("cookie", "ada")
    assert clickers(model, "teapot") == rows_of(model, ["ada"])
    if leaving == "overflows":
        model.learn(["ada"] * 20, range(20))
    elif leaving == "is disliked":
        model.learn(["ada"], ["kettle"], types=["dislike"])
    assert ("kettle" in model.history("ada")) == (leaving == "stays")
    model.forget("ada")
    assert clickers(model, "kettle") == rows_of(model, ["bob"])
    assert named_users(model).sum() == 1


def test_each_users_count_of_slots_is_exact_through_merges_forgets_and_evictions():
    model = fast_model(max_users=40, max_items=50, max_history=16)
    events = list(mixed_events(0, 4000))
    for start in range(0, len(events), 200):
        model.apply(batch_of(events[start : start + 200]))
        users = model._model.users.rows[: len(model._model.users)]
        assert named_users(model).tolist() == users["in_rings"].tolist()
        assert not users["in_rings"][users["erased"] | (users["owner"] >= 0) > 0].any()
    assert model.stats().evicted_items and model.stats().evicted_users


def routes(model):
    """A user takes a route: its start, five items at random, and its end. All but 20 routes are taken twice."""
    draw = np.random.default_rng(0)
    for user, route in enumerate(draw.permutation([*range(1500), *range(20, 1500)])):
        between = [f"other-{item}" for item in draw.choice(3000, 5, replace=False)]
        model.learn([f"walker-{user}"] * 7, [f"start-{route}", *between, f"end-{route}"])
    return model


def test_neighbours_find_an_item_that_lay_further_off_than_covisits_reach():
    model, between = routes(Recommender()), [f"other-{item}" for item in range(5)]
    assert model._model.neighbour_use.state["on"]
    lists = [names(model.recommend(recent=[f"start-{route}", *between], k=3)) for route in range(20)]
    assert sum(f"end-{route}" in listed for route, listed in enumerate(lists)) >= 17


def test_neighbours_are_switched_off_where_they_tell_nothing_and_on_again_when_they_do():
    model, draw = Recommender(), np.random.default_rng(0)
    model.learn(draw.integers(0, 8000, 100_000), draw.integers(0, 300, 100_000))
    assert not model._model.neighbour_use.state["on"]
    assert routes(model)._model.neighbour_use.state["on"]
