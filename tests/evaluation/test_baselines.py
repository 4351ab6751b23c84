import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from stream_rec.evaluation.baselines import Covisit, baselines, covisit, trending
from stream_rec.evaluation.content import item_tokens
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.scores import score
from stream_rec.events import Kind, Listing
from stream_rec.simulator import Shop
from tests.support.library import numbered


@pytest.fixture(scope="module")
def log():
    return Log([Shop(users=100, items=150).clicks(3000)])


def plain_scores(log, now, horizon, setting=None):
    """Every item's score for the user of click `now`, from tables of all pairs, and that user's history."""
    users, items = log.clicks.users.tolist(), log.clicks.items.tolist()
    trend, histories, pairs = Counter(), defaultdict(list), defaultdict(Counter)
    for at in range(now):
        trend[items[at]] += math.exp((at - now) / horizon)
        if setting:
            for gap, earlier in enumerate(reversed(histories[users[at]][-setting.window :]), 1):
                weight = math.exp((at - now) / setting.memory) / gap
                pairs[earlier][items[at]] += weight
                pairs[items[at]][earlier] += setting.back * weight
        histories[users[at]].append(items[at])
    total, history = trend.total(), histories[users[now]]
    scores = Counter({item: 0.1 * count / total for item, count in trend.items()})
    for gap, earlier in enumerate(reversed(history[-setting.window :] if setting else []), 1):
        divisor = (pairs[earlier].total() + 10) * gap
        scores.update({item: count / divisor for item, count in pairs[earlier].items()})
    return scores, history


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("horizon", [5, 1000])
def test_trending_lists_what_plain_counting_does(log, horizon, repeats):
    questions = Questions.choose(log, 20, 10, 0.1, repeats)
    for click, outcome in zip(questions.clicks, trending(log, questions, horizon), strict=True):
        scores, history = plain_scores(log, click, horizon)
        assert outcome.listed == [item for item, _ in scores.most_common() if repeats or item not in history][:10]


@pytest.mark.parametrize("setting", [Covisit(500, 5, 0.5), Covisit(10**6, 10, 0.0)])
def test_covisit_lists_items_as_good_as_tables_of_all_pairs_do(log, setting):
    questions = Questions.choose(log, 15, 10, 0.1, repeats=False)
    for click, outcome in zip(questions.clicks, covisit(log, questions, 1000, setting, item_tokens(log)), strict=True):
        scores, history = plain_scores(log, click, 1000, setting)
        best = [value for item, value in scores.most_common() if item not in history][:10]
        assert not set(outcome.listed) & set(history)
        np.testing.assert_allclose([scores[item] for item in outcome.listed], best, rtol=0.05)


def test_tuned_covisit_beats_trending_in_the_simulated_shop():
    log = Log([Shop().clicks(30_000)])
    outcomes = baselines(log, Questions.choose(log, 500, 20, 0.5, repeats=False))
    assert score(outcomes["co-visit"], 1).hit_rate.value > score(outcomes["trending"], 1).hit_rate.value + 0.1


def test_content_adds_the_squared_tf_idf_likeness_of_items_that_are_listed_by_then():
    draw, shop = np.random.default_rng(0), Shop(users=100, items=150)
    early, late = shop.clicks(1500), shop.clicks(1500)
    items = sorted({*early.items.to_pylist(), *late.items.to_pylist(), "never clicked"})
    titles = {item: {f"w{word}" for word in draw.integers(40, size=4)} for item in items}
    listings = [Listing(" ".join(sorted(titles[item]))) for item in items]
    log = Log([early, numbered(Kind.DESCRIBE, "", items, listings), late])
    counts, ids = Counter(word for own in titles.values() for word in own), [*log.item_ids.to_pylist(), "never clicked"]
    vectors = np.array(
        [[(word in titles[item]) * math.log(len(ids) / n) for word, n in counts.items()] for item in ids]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    questions, setting = Questions.choose(log, 15, 10, 0.2, repeats=False), Covisit(10**6, 5, 0.5, content=0.1)
    for click, outcome in zip(questions.clicks, covisit(log, questions, 1000, setting, item_tokens(log)), strict=True):
        scores, history = plain_scores(log, click, 1000, setting)
        last = history[::-1][:10] if click >= len(early) else []
        likeness = vectors @ (vectors[last].T @ 0.7 ** np.arange(len(last)))
        recent = np.bincount(log.clicks.items[:click], np.exp((np.arange(click) - click) / 1000), len(ids))
        scores.update(dict(enumerate(0.1 * likeness**2 * np.log(2 + recent))))
        best = [value for item, value in scores.most_common() if item not in history][:10]
        np.testing.assert_allclose([scores[item] for item in outcome.listed], best, rtol=0.05)
    assert list(baselines(log, questions)) == ["trending", "co-visit", "content"]


def test_the_cold_segment_holds_the_clicks_on_items_with_at_most_two_earlier_ones(log):
    questions, items = Questions.choose(log, 500, 10, 0, repeats=False), log.clicks.items.tolist()
    cold = [items[:click].count(items[click]) <= 2 for click in questions.clicks]
    assert questions.segments(log)["cold items"].tolist() == cold and any(cold)
