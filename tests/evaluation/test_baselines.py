import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from stream_rec.evaluation.baselines import Covisit, baselines, covisit, trending
from stream_rec.evaluation.content import item_tokens
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.scores import score
from stream_rec.simulator import Shop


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
