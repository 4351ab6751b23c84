"""Simulated experiments, read every day. Users come back, differ widely, and a few spend a hundred times the rest."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.experiments.statistics import METRICS, SPLIT_ALPHA, lifts, split_p_value
from stream_rec.outcomes.arms import BANDS, LOWEST_BAND

DAYS = 28


def arm(chance, experiments, users, clicks=1.0, buys=1.0, spends=1.0, tail=1.5):
    """Totals by day and experiment. The factors multiply the chance of a click and of being a buyer, and amounts."""
    shape, totals = (experiments, users), np.zeros((DAYS, experiments), Recommender()._model.arms.totals.dtype)
    keenness, is_buyer = chance.beta(1, 12, shape) * 0.7 * clicks, chance.random(shape) < 0.2 * buys
    activity, wealth = chance.beta(1, 4, users), chance.lognormal(3, tail, shape) * spends
    shown, clicked, spent = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for day, today in enumerate(totals):
        before, count = users * day // DAYS, users * (day + 1) // DAYS
        here = np.append(np.flatnonzero(chance.random(before) < activity[:before]), np.arange(before, count))
        shown[:, here] += 10
        clicked[:, here] += chance.binomial(10, keenness[:, here])
        spent[:, here] += wealth[:, here] * is_buyer[:, here] * (chance.random((experiments, len(here))) < 0.5)
        x, y = shown[:, :count], clicked[:, :count]
        today["users"], today["impressions"], today["clicks"] = count, x.sum(1), y.sum(1)
        for name, pair in {
            "impressions_squared": (x, x),
            "clicks_squared": (y, y),
            "clicks_by_impressions": (x, y),
        }.items():
            today[name] = np.einsum("ij,ij->i", *pair)
        rows, columns = np.nonzero(spent[:, :count] > 0)
        amounts = spent[rows, columns]
        cells = rows * BANDS + np.clip(np.frexp(amounts)[1] - LOWEST_BAND, 0, BANDS - 1)
        for power, name in enumerate(("spenders", "revenue", "revenue_squared")):
            today[name] = np.bincount(cells, amounts**power, experiments * BANDS).reshape(-1, BANDS)
        today["clickers"], today["buyers"] = (y > 0).sum(1), today["spenders"].sum(1)
    return totals


def ever_excludes(interval, truth):
    return ((interval.low > truth) | (interval.high < truth)).any(0)


@pytest.mark.parametrize("sizes", [(1500, 1500), (2700, 300), (600, 600, 600, 600)], ids=["even", "90-10", "four"])
def test_of_1000_experiments_with_no_effect_read_daily_at_most_5_percent_ever_name_a_winner(sizes):
    chance = np.random.default_rng(0)
    control, *others = (arm(chance, 1000, users) for users in sizes)
    intervals = [interval for other in others for interval in lifts(control, other, len(others)).values()]
    assert all(np.isfinite(interval.low[-1]).all() for interval in intervals)
    false_winners = np.any([ever_excludes(interval, 0) for interval in intervals], 0).sum()
    print(sizes, "false winners:", false_winners)
    assert false_winners <= 50


def test_a_planted_lift_is_covered_on_every_day_and_is_found():
    chance = np.random.default_rng(1)
    found = lifts(arm(chance, 200, 8000, tail=1), arm(chance, 200, 8000, 1.15, 1.3, 1.2, tail=1), 1)
    missed = np.any(
        [ever_excludes(found[name], truth) for name, truth in zip(METRICS, (0.15, 0.3, 0.56), strict=True)], 0
    )
    power = [(found[name].low[-1] > 0).mean() for name in METRICS]
    print("missed:", missed.sum(), "found:", power)
    assert missed.mean() <= 0.05 and min(power) > 0.8


def test_one_huge_order_neither_wins_nor_hides_a_lift():
    chance = np.random.default_rng(2)
    control, variant = arm(chance, 1, 20_000, tail=1)[-1], arm(chance, 1, 20_000, spends=1.5, tail=1)[-1]
    for name, value in (("spenders", 1), ("revenue", 1e7), ("revenue_squared", 1e14)):
        control[name][0, 24 - LOWEST_BAND] += value
    lift = lifts(control, variant, 1)["revenue_per_user"]
    assert 0 < lift.low < 0.5 < lift.high


def test_a_variant_that_nobody_clicks_loses_and_a_few_users_are_too_early():
    chance = np.random.default_rng(3)
    lift = lifts(arm(chance, 1, 2000), arm(chance, 1, 2000, clicks=0), 1)["click_through"]
    assert np.isnan(lift.high[0]) and lift.high[-1] < -0.5


def test_a_true_split_read_daily_is_not_flagged_and_a_loss_of_one_user_in_ten_is():
    chance, shares = np.random.default_rng(4), [0.7, 0.2, 0.1]
    users = chance.multinomial(1000, shares, (1000, DAYS)).cumsum(1).tolist()
    assert sum(any(split_p_value(day, shares) <= SPLIT_ALPHA for day in days) for days in users) <= 5
    assert split_p_value([14_000, 12_600], [0.5, 0.5]) < SPLIT_ALPHA
    assert split_p_value([100], [0.5]) < SPLIT_ALPHA < split_p_value([5], [0.5])
