"""A crowd of fresh ids must not choose what others see. The shop is simulated."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.simulator import Shop
from tests.support.library import names

WARM_UP = 100_000


@pytest.fixture(scope="module")
def clicks():
    return Shop(0, users=3000, items=1000).clicks(WARM_UP + 1000)


@pytest.fixture(scope="module")
def trained(clicks):
    model = Recommender()
    model.apply(clicks[:WARM_UP])
    return model


def reach(model, clicks, item):
    users = list(dict.fromkeys(clicks.users[WARM_UP - 5000 : WARM_UP].to_pylist()))[:300]
    return np.mean([item in names(answer) for answer in model.recommend_many(users)])


@pytest.mark.parametrize("size", [20, 100, 2000])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (2, 0), (0, 2), (2, 2)])
def test_a_crowd_reaches_few_lists_and_keeps_its_own_histories(trained, clicks, size, before, after):
    model, random = Recommender.restore(trained.export()), np.random.default_rng(0)
    popular = names(model.trending(30))
    for number in range(size):
        others = random.choice(popular, before + after, replace=False).tolist()
        items = [*others[:before], "spam", *others[before:]]
        model.learn([f"bot-{number}"] * len(items), items, [clicks.times[WARM_UP] + number] * len(items))
    assert reach(model, clicks, "spam") <= 0.05
    assert "spam" not in names(model.trending(20))
    assert model.history(f"bot-{size - 1}") == items
    assert model.stats().crowd_clicks >= trained.stats().crowd_clicks + size // 2


@pytest.mark.parametrize("same_first_item", [False, True])
def test_a_pause_does_not_make_a_crowd_known(trained, clicks, same_first_item):
    model, bots = Recommender.restore(trained.export()), [f"bot-{number}" for number in range(100)]
    first = ["decoy"] * 100 if same_first_item else names(model.trending(100))
    model.learn(bots * 2, first + ["spam"] * 100, clicks.times[WARM_UP] + np.repeat([0, 2_000_000], 100))
    assert reach(model, clicks, "spam") <= 0.05
    assert "spam" not in names(model.trending(20))


def test_a_crowd_among_real_clicks_reaches_few_lists(trained, clicks):
    model = Recommender.restore(trained.export())
    for number in range(100):
        model.apply(clicks[WARM_UP + 10 * number :][:10])
        model.learn([f"bot-{number}"], ["spam"])
    assert reach(model, clicks, "spam") <= 0.05
    assert "spam" not in names(model.trending(20))


@pytest.mark.parametrize("length", [20, 100])
def test_news_that_real_visitors_click_spreads_as_it_would_with_no_guard(trained, clicks, length):
    guarded, unguarded = (Recommender.restore(trained.export()) for _ in range(2))
    for number in range(length):
        part = clicks[WARM_UP + 10 * number :][:10]
        unguarded._model.crowds.state["fresh_share"] = 1  # any run is then as likely as can be
        for model in (guarded, unguarded):
            model.learn(part.users, [*part.items.to_pylist()[:-1], "news"], part.times)
    assert guarded.item_share("news") > 0.8 * unguarded.item_share("news")
    assert reach(guarded, clicks, "news") > 0.8 * reach(unguarded, clicks, "news") > 0


@pytest.mark.parametrize("length", [1, 2, 4])
def test_a_log_of_sessions_alone_is_learnt_in_full(length):
    random, model = np.random.default_rng(0), Recommender()
    first = random.zipf(1.3, 5000) % 200
    model.learn(np.repeat(np.arange(5000), length), (first[:, None] + 200 * np.arange(length)).ravel())
    assert model.stats().crowd_clicks < 0.01 * model.stats().events
    assert "1" in names(model.trending(length + 1))
    assert length == 1 or "205" in names(model.recommend(recent=[5], k=length))


def test_a_site_whose_ids_all_become_fresh_is_learnt_from_again(trained):
    model = Recommender.restore(trained.export())
    model.learn([f"session-{number}" for number in range(150_000)], np.arange(150_000) % 5 + 10**6)
    assert set(names(model.trending(5))) == {str(10**6 + number) for number in range(5)}


def test_what_the_start_of_a_crowd_gave_a_new_item_is_taken_back_where_nearly_all_ids_are_fresh():
    model, draw = Recommender(effort="fast"), np.random.default_rng(0)
    visits = np.repeat(np.arange(3000), draw.geometric(0.3, 3000))
    model.learn(visits, draw.integers(0, 500, len(visits)))
    shares = []
    for bot in range(30):
        model.learn([f"bot-{bot}"] * 5, [*map(str, draw.choice(500, 4, replace=False)), "spam"])
        shares.append(model.item_share("spam"))
    assert shares[-1] < max(shares) / 4
