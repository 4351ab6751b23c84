import math

import numpy as np

from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import LiveScorer
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.replay import TRAINER, replay
from stream_rec.evaluation.scores import score
from stream_rec.events import EventBatch
from stream_rec.simulator import Shop

EVERY_CLICK = 1e6


def test_scoring_does_not_change_what_the_model_learns():
    shop, plain, scored = Shop(), Recommender(), Recommender()
    scorer = LiveScorer(scored, EVERY_CLICK)
    for batch in [shop.catalogue(), EventBatch.empty(), *(shop.clicks(1000) for _ in range(20))]:
        plain.apply(batch)
        scorer.apply(batch)
    assert scorer.summary().scored > 100
    expected, actual = plain.export().arrays, scored.export().arrays
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def test_live_figures_equal_those_of_evaluate_on_the_same_clicks():
    clicks, model = Shop(users=200, items=200).clicks(1200), Recommender()
    scorer = LiveScorer(model, EVERY_CLICK)
    for row in range(len(clicks)):
        scorer.apply(clicks[row : row + 1])
    log = Log([clicks])
    outcomes = replay(log, Questions.choose(log, len(log), 20, 0, False), model.settings, None, lambda _: None)[TRAINER]
    offline, live = score(outcomes, len(log.item_ids)), scorer.summary()
    assert (live.scored, live.hit_rate, live.mrr) == (offline.questions, offline.hit_rate.value, offline.mrr.value)


def test_a_trained_model_scores_above_trending():
    shop, model = Shop(), Recommender()
    model.apply(shop.clicks(100_000))
    scorer = LiveScorer(model, EVERY_CLICK)
    for _ in range(30):
        scorer.apply(shop.clicks(50))
    summary = scorer.summary()
    assert summary.hit_rate > summary.trending_hit_rate + 0.1 > 0.15
    assert summary.mrr > summary.trending_mrr
    assert 0 < summary.coverage <= 1


def test_with_no_time_to_spend_scoring_stops_and_learning_goes_on():
    shop, model = Shop(), Recommender()
    scorer = LiveScorer(model, time_share=0)
    assert math.isnan(scorer.summary().hit_rate)
    for _ in range(50):
        scorer.apply(shop.clicks(1000))
    scored = scorer.summary().scored
    scorer.apply(shop.clicks(1000))
    assert (scorer.summary().scored, model.stats().events) == (scored, 51_000)
