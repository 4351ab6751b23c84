"""The trend, the hot items, the co-visit slots and the context's weights, against exact counts."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_rec import Recommender
from stream_rec.embeddings import encoder
from stream_rec.kernels.jit import lean_kernel
from stream_rec.signals import covisits, hot, trend
from stream_rec.signals.covisits import COVISIT_SLOTS
from stream_rec.signals.hot import HOT
from tests.training.rig import long_tailed

MINUTE = 60_000
MEMORIES = 32 * 8.0 ** np.arange(trend.UNIFORM)


def trends_after(clicks):
    """Each click is by another user, and so is one whole tick."""
    model = Recommender(blend=False)
    model.learn(np.arange(len(clicks)), clicks)
    return model._model, trend.trends_of(model._model, np.arange(clicks.max() + 1))


def test_the_trend_is_a_mixture_of_exactly_decayed_click_shares():
    clicks = np.concatenate([np.arange(100), long_tailed(30_000, 100), 99 - long_tailed(500, 30)])
    m, found = trends_after(clicks)
    ages = np.arange(len(clicks))[::-1]
    counts = np.array([np.bincount(clicks, np.exp(-ages / memory)) for memory in MEMORIES] + [np.ones(100)])
    assert_allclose(found, m.trend.state["weights"] @ (counts / counts.sum(axis=1, keepdims=True)), rtol=1e-3)
    assert found.sum() == pytest.approx(1, abs=0.01)


@lean_kernel
def _count_clicks(m, rows, ticks, rounds):
    for _ in range(rounds):
        for at in range(len(rows)):
            trend.count_click(m, m.items.rows[rows[at]], ticks[at], False)
            m.recent.state.count += 1


@pytest.mark.parametrize("least_tick", [0.05, 1])
def test_trends_still_add_up_to_one_after_30_million_clicks(least_tick):
    m, _ = trends_after(np.arange(1000))
    ticks = np.random.default_rng(0).uniform(least_tick, 1, 100_000).astype(np.float32)
    _count_clicks(m, long_tailed(len(ticks), 1000), ticks, 300)
    items = m.items.rows[:1000]
    counts = items["clicks"][:, : trend.UNIFORM] * np.exp((items["tick"] - m.trend.state["ticks"])[:, None] / MEMORIES)
    assert_allclose(counts.sum(axis=0), m.trend.state["totals"][: trend.UNIFORM], rtol=0.02)


def test_the_trend_learns_a_short_memory_on_news_and_a_long_one_on_a_steady_shop():
    steady = np.append(np.arange(200), long_tailed(40_000, 200))
    news = np.unique(long_tailed(40_000, 20) + np.arange(40_000) // 20, return_inverse=True)[1]
    assert trends_after(news)[0].trend.state["weights"][:2].sum() > 0.9
    assert trends_after(steady)[0].trend.state["weights"][:2].sum() < 0.25


def test_the_hot_items_are_those_that_trend_most():
    clicks = np.concatenate([np.arange(500), long_tailed(10_000, 500), 499 - long_tailed(10_000, 500)])
    m, trends = trends_after(clicks[: len(clicks) // hot.RENEW_EVERY * hot.RENEW_EVERY])
    assert m.hot.state["items"][: HOT // 2].tolist() == np.argsort(-trends)[: HOT // 2].tolist()
    assert trends[m.hot.state["items"]].sum() > 0.99 * np.sort(trends)[-HOT:].sum()


def covisits_after(visits, items):
    """The model's slots, and exact faded counts. A visit is a list of (item, minutes since the click before)."""
    model, exact = Recommender(blend=False), defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    model.learn(np.arange(-items, 0), np.arange(items))

    def count(item, other, after, near):
        for counts in exact[item].values():
            counts *= 1 - covisits.FADE * near
        exact[item][other] += after, near

    for user, (clicked, pauses) in enumerate(visits):
        model._model.crowds.state["fresh_share"] = 1  # so that each click counts in full
        model.learn([user] * len(clicked), clicked, np.cumsum(pauses * MINUTE).astype("datetime64[ms]"))
        for at, item in enumerate(clicked):
            for back in range(min(at, covisits.PAIRED_CLICKS)):
                left = covisits.BREAK_FALL ** (pauses[at - back : at + 1] > 30).sum()
                after, near = left * covisits.NEXT_FALL**back, left * covisits.NEAR_FALL**back
                count(clicked[at - 1 - back], item, after, near)
                count(item, clicked[at - 1 - back], 0, near)
    return model._model.covisits.rows, exact


def visits_of(count, shares):
    random = np.random.default_rng(0)
    clicked = [random.choice(len(shares), 8, replace=False, p=shares / shares.sum()) for _ in range(count)]
    return [(items, random.choice([1, 25, 35], 8)) for items in clicked]


def test_co_visit_counts_are_exact_while_the_slots_suffice():
    slots, exact = covisits_after(visits_of(100, np.ones(COVISIT_SLOTS + 1)), COVISIT_SLOTS + 1)
    for item, row in exact.items():
        held = {other: (after, near) for other, after, near in zip(*slots[item], strict=True) if other >= 0}
        assert held.keys() == row.keys()
        assert_allclose([held[other] for other in row], list(row.values()), rtol=1e-4, atol=1e-6)


def test_full_co_visit_slots_keep_the_strongest_pairs_and_overstate_none():
    slots, exact = covisits_after(visits_of(300, 1 / (np.arange(200) + 1.0)), 200)
    for item in range(5):
        held = dict(zip(slots[item]["items"], slots[item]["near"], strict=True))
        near = Counter({other: counts[1] for other, counts in exact[item].items()})
        assert len(near) > 2 * COVISIT_SLOTS
        assert len(held) == COVISIT_SLOTS
        assert all(count <= near[other] * 1.0001 for other, count in held.items())
        assert sum(held.get(other, 0) for other, _ in near.most_common(8)) > 0.85 * sum(
            count for _, count in near.most_common(8)
        )


@pytest.mark.parametrize("length", [1, 5, 16, 40])
def test_a_users_vector_is_the_weighted_sum_of_their_last_clicks(length):
    model, pauses = Recommender(), np.where(np.arange(length) % 4 == 3, 45, 2)
    model.learn(["u"] * length, np.arange(length), np.cumsum(pauses * MINUTE).astype("datetime64[ms]"))
    rows = np.arange(length)[::-1][:16]
    breaks_since = np.array([(pauses[row + 1 :] > 30).sum() for row in rows])
    weights = encoder.RECENCY ** np.arange(len(rows)) * encoder.BREAK**breaks_since + encoder.FLOOR
    m = model._model
    expected = weights / weights.sum() ** 0.75 @ (m.embeddings.contexts["context"][rows] + m.items.rows["vector"][rows])
    assert_allclose(model.user_vector("u")[:-1], expected, atol=1e-4)
