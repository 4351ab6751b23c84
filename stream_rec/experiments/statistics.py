"""Lifts with intervals that hold however often they are read, and a test of the split that does too.

The functions take arrays of `outcomes.arms.TOTALS`, such as one for each day, and give NaN where it is too early.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.outcomes.arms import BANDS, LOWEST_BAND

METRICS = ("click_through", "conversion", "revenue_per_user")
ALPHA, SPLIT_ALPHA = 0.05, 0.001
FEWEST_USERS, FEWEST_WITH_OUTCOME = 100, 30
"""In each arm, and in both together. With fewer, a mean is too far from normal."""
MOST_CAPPED, CAPPED_SHARE = 10, 0.01
_TUNED_USERS = 500
"""The intervals are tightest, for their users, at about ten times as many."""
_PRIOR_USERS = 100


class Sums(NamedTuple):
    """Over users, for a metric that is sum(y) / sum(x). For a mean, x is 1."""

    users: Array
    with_outcome: Array
    x: Array
    y: Array
    xx: Array
    xy: Array
    yy: Array

    def log_variance(self) -> Array:
        """Gives the variance of ln(sum(y) / sum(x)), by the delta method."""
        variance: Array = self.yy / self.y**2 - 2 * self.xy / (self.x * self.y) + self.xx / self.x**2
        return np.maximum(variance, 0)


class Interval(NamedTuple):
    estimate: Array
    low: Array
    high: Array


def rates(totals: Array) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        return {metric: sums.y / sums.x for metric, sums in _sums(totals, np.array(BANDS - 1)).items()}


def lifts(control: Array, variant: Array, comparisons: int) -> dict[str, Interval]:
    """Gives the variant's relative lift in each metric. ALPHA is shared among the metrics and the comparisons."""
    cap = _last_uncapped_band(control["spenders"] + variant["spenders"])
    ours, theirs = _sums(variant, cap), _sums(control, cap)
    with np.errstate(all="ignore"):
        return {metric: _lift(theirs[metric], ours[metric], ALPHA / len(METRICS) / comparisons) for metric in METRICS}


def split_p_value(users: Sequence[float], shares: Sequence[float]) -> float:
    """Gives 1 / the Bayes factor of a Dirichlet prior against the shares. Under those it is a martingale, so by Ville's
    inequality it ever falls to p with a chance of p at most. Shares that add up to less than 1 mean a missing arm.
    """
    log_factor = math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + sum(users))
    for count, share in zip(users, shares, strict=True):
        prior = _PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(0.0, log_factor))


def _last_uncapped_band(spenders: Array) -> Array:
    """Chooses the cap from both arms together. It touches ever fewer of the buyers, so its bias fades."""
    total = spenders.sum(-1, keepdims=True)
    above = total - spenders.cumsum(-1)
    band: Array = np.argmax(above <= np.minimum(MOST_CAPPED, np.ceil(total * CAPPED_SHARE)), -1)
    return band


def _sums(totals: Array, last_band: Array) -> dict[str, Sums]:
    users, buyers, is_over = totals["users"], totals["buyers"], np.arange(BANDS) > last_band[..., None]
    cap, capped = 2.0 ** (last_band + LOWEST_BAND), totals["spenders"].sum(-1, where=is_over)
    revenue = totals["revenue"].sum(-1, where=~is_over) + capped * cap
    squares = totals["revenue_squared"].sum(-1, where=~is_over) + capped * cap**2
    of_lists = ("clickers", "impressions", "clicks", "impressions_squared", "clicks_by_impressions", "clicks_squared")
    return {
        "click_through": Sums(users, *(totals[name] for name in of_lists)),
        "conversion": Sums(users, buyers, users, buyers, users, buyers, buyers),
        "revenue_per_user": Sums(users, totals["spenders"].sum(-1), users, revenue, users, revenue, squares),
    }


def _lift(control: Sums, variant: Sums, alpha: float) -> Interval:
    """Gives an asymptotic confidence sequence, with a normal mixture boundary, for the log of the ratio."""
    both = Sums(*map(np.add, control, variant))
    logs, variances = [], []
    for arm in (control, variant):
        # An arm with no outcome yet is given half of one user's, as in Haldane's correction.
        logs.append(np.log(np.where(arm.y > 0, arm.y, both.y / both.with_outcome / 2) / arm.x))
        variances.append(np.where(arm.y > 0, arm.log_variance(), 2))
    # A small arm that has met few large outcomes understates its variance, so the pooled one is a floor.
    inverse_users = 1 / control.users + 1 / variant.users
    variance = np.maximum(variances[0] + variances[1], both.log_variance() * both.users * inverse_users)
    age = 4 / inverse_users / _TUNED_USERS
    radius = np.sqrt(variance * (1 + 1 / age) * np.log((1 + age) / alpha**2))
    is_enough = (np.minimum(control.users, variant.users) >= FEWEST_USERS) & (both.with_outcome >= FEWEST_WITH_OUTCOME)
    middle = np.where(is_enough, logs[1] - logs[0], np.nan)
    return Interval(np.expm1(middle), np.expm1(middle - radius), np.expm1(middle + radius))
