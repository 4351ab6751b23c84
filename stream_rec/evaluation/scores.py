"""How lists are scored, for `stream-rec evaluate` and for the live trainer alike."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Ranked(NamedTuple):
    """What was listed for a user just before a click, best first, and where the clicked item stood."""

    listed: Sequence[Hashable]
    rank: float
    """From 1; infinite if the item was not listed."""


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float


@dataclass(frozen=True)
class Scores:
    """NaN where there were too few questions to tell."""

    questions: int
    hit_rate: Estimate
    mrr: Estimate
    ndcg: Estimate
    coverage: float


def judge(listed: Sequence[Hashable], clicked: Hashable) -> Ranked:
    return Ranked(listed, listed.index(clicked) + 1 if clicked in listed else math.inf)


def score(outcomes: Sequence[Ranked], catalogue_size: int, users: Iterable[int] | None = None) -> Scores:
    """One user's questions are not independent, so given `users` the standard errors are clustered by user."""
    ranks = np.array([outcome.rank for outcome in outcomes], float)
    groups = np.arange(len(ranks)) if users is None else np.unique(list(users), return_inverse=True)[1]
    distinct = len(set(chain.from_iterable(outcome.listed for outcome in outcomes)))
    return Scores(
        len(ranks),
        hit_rate=estimate(np.isfinite(ranks).astype(float), groups),
        mrr=estimate(1 / ranks, groups),
        ndcg=estimate(1 / np.log2(1 + ranks), groups),
        coverage=min(1.0, distinct / catalogue_size) if len(ranks) and catalogue_size else math.nan,
    )


def estimate(values: NDArray[np.float64], groups: NDArray[np.intp]) -> Estimate:
    """The mean, with its standard error clustered by `groups`, which are numbered from 0."""
    if not len(values):
        return Estimate(math.nan, math.nan)
    mean = float(values.mean())
    residuals = np.bincount(groups, values - mean)
    if len(residuals) == 1:
        return Estimate(mean, math.nan)
    return Estimate(mean, math.sqrt((residuals**2).sum() * len(residuals) / (len(residuals) - 1)) / len(values))
