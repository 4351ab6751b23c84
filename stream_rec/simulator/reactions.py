"""How the simulated shop's users react to the lists that they are shown.

The chance of a click is the attention that a place gets, times the item's appeal, times the user's interest in it.
Appeal is hidden: browsing does not depend on it, so only showing an item finds it out.
"""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events import EventBatch, Kind
from stream_rec.kernels.jit import kernel
from stream_rec.simulator.shop import (
    _LIKED_COLOUR,
    _SHELF,
    _USER,
    COLOURS,
    Shop,
    _colour_of,
    _favourite,
    _item_in,
    _neighbour,
    _Plan,
    _shelf_of,
    _trait,
)

POSITION_BIAS = 0.7
"""Place p gets p^-this of the first place's attention."""
_APPEAL, _WHIM = 14, 15
"""Traits."""
_APPEAL_SPREAD, _MOST_CHANCE = 0.35, 0.8
_ON_THIS_SHELF, _ON_A_FAVOURITE_SHELF, _ON_A_SHELF_NEARBY, _ELSEWHERE, _IN_LIKED_COLOUR = 0.05, 0.03, 0.015, 0.003, 2
_FAVOURITES, _NEIGHBOURS = (0.2, 0.5, 0.8, 0.95), (0.1, 0.5, 0.9)
"""Chances that draw each of a user's favourite shelves, and each of a shelf's neighbours."""


class Reactions:
    """Users react as they are at the shop's latest click. The same lists and seed give the same clicks."""

    def __init__(self, shop: Shop, seed: int = 0, position_bias: float = POSITION_BIAS) -> None:
        self._shop, self._random, self._position_bias = shop, np.random.default_rng(seed), position_bias
        self.expected_clicks = 0.0
        """The sum of all chances so far, which measures lists with less noise than their clicks do."""

    def to(
        self, users: Sequence[str], lists: Sequence[Sequence[str]], time: int, requests: Sequence[str] | None = None
    ) -> EventBatch:
        """Shows each user a list. Gives the impressions, each list followed by its clicks, with the same request id."""
        items = list(chain.from_iterable(lists))
        owners = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        places = np.arange(len(items)) - np.searchsorted(owners, owners) + 1.0
        shop = self._shop
        chances = _chances(shop._plan, shop._visits, shop.clicked, _serials(users)[owners], _serials(items))
        chances *= places**-self._position_bias
        self.expected_clicks += float(chances.sum())
        rows = np.concatenate([np.arange(len(items)), np.flatnonzero(self._random.random(len(items)) < chances)])
        order = np.argsort(owners[rows], kind="stable")
        rows, shown = rows[order], order < len(items)
        return EventBatch(
            pa.array(users, pa.string()).take(owners[rows]),
            pa.array(items, pa.string()).take(rows),
            np.full(len(rows), time, np.int64),
            np.where(shown, places[rows], 1).astype(np.float32),
            np.where(shown, Kind.SHOWN, Kind.CLICK).astype(np.uint8),
            requests=None if requests is None else pa.array(requests, pa.string()).take(owners[rows]),
        )

    def appeal(self, items: Sequence[str]) -> NDArray[np.float64]:
        """Gives each item's hidden factor on its chances. The median is 1, and one item in ten is above 2.1."""
        return np.array([_appeal(self._shop._plan, item) for item in _serials(items)])


def _serials(ids: Sequence[str]) -> NDArray[np.int64]:
    return np.array([int(name.rpartition("-")[2]) for name in ids], np.int64)


@kernel
def _appeal(plan: _Plan, item: int) -> float:
    chance = min(0.99, max(0.01, _trait(plan, _APPEAL, item, 0)))
    return float((chance / (1 - chance)) ** _APPEAL_SPREAD)


@kernel
def _interest(plan: _Plan, user: int, browsed: int, item: int, now: int) -> float:
    shelf, interest = _shelf_of(plan, item), _ELSEWHERE
    if browsed >= 0:
        interest += _ON_THIS_SHELF * (shelf == browsed)
        for chance in _NEIGHBOURS:
            interest += _ON_A_SHELF_NEARBY * (shelf == _neighbour(plan, browsed, chance))
    for chance in _FAVOURITES:
        interest += _ON_A_FAVOURITE_SHELF * (shelf == _favourite(plan, user, chance, now))
    if _colour_of(plan, item) == int(_trait(plan, _LIKED_COLOUR, user, 0) * len(COLOURS)):
        interest *= _IN_LIKED_COLOUR
    return -interest * math.log1p(-_trait(plan, _WHIM, user, item))  # a lasting whim for or against, of mean 1


@kernel
def _chances(
    plan: _Plan, visits: NDArray[np.int64], now: int, users: NDArray[np.int64], items: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Gives the chance of a click at the first place. An item that is no longer on sale has none."""
    chances, browsed = np.zeros(len(users)), -1
    for at, item in enumerate(items):
        if not at or users[at] != users[at - 1]:
            browsed = -1
            for visit in visits:
                browsed = visit[_SHELF] if visit[_USER] == users[at] else browsed
        if item == _item_in(plan, item % plan.items, now):
            chances[at] = min(_MOST_CHANCE, _appeal(plan, item) * _interest(plan, users[at], browsed, item, now))
    return chances
