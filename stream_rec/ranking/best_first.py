"""One user's items in the order of their boosted scores, found with as few searches as that order needs.

A search knows no boosts. It gives the best items of a region of the catalogue, and so a bound on the scores of the
region's other items. An item is given out once no region's bound, with the boosts that could apply there, is above it.
Until then the region with the highest bound is split by a boost, or searched further.
"""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stream_rec.filters.matching import matching
from stream_rec.filters.program import Filter
from stream_rec.kernels.bundle import Array
from stream_rec.ranking.caps import Cap
from stream_rec.ranking.ranker import Query, Ranker
from stream_rec.retrieval.query import MAX_LIST

EXACT_BOOSTS = 3
"""The strongest so many are searched in all their combinations, and each of the others alone."""
_MOST_NEW = 64
"""Items that a further search asks for at first. They may all have a value that `max_per` is about to fill."""


class Boost(NamedTuple):
    text: str
    where: Filter
    factor: float
    log: float

    def favoured(self) -> Filter:
        return self.where if self.log > 0 else ~self.where


class _Region(NamedTuple):
    bound: float
    """On the boosted score of its items that have not been found."""
    gain: float
    """The most that boosts add to a score here."""
    where: Filter
    splits: Sequence[Boost]


class BestFirst:
    """Yields (score, row). A further search leaves out the values that have filled their caps."""

    def __init__(self, ranker: Ranker, user: Array, query: Query, boosts: Sequence[Boost], caps: list[Cap]) -> None:
        """`boosts` come strongest first, and `query.k` says how many items are likely to be taken."""
        self._ranker, self._user, self._query, self._boosts, self._caps = ranker, user, query, boosts, caps
        self._found: set[int] = set()
        self._waiting: list[tuple[float, int]] = []
        """The best last."""
        self._regions: list[_Region] = []
        splits = boosts[:EXACT_BOOSTS]
        gain = sum([boost.log for boost in splits if boost.log > 0]) if splits else 0.0
        self.personal = self._search(query, _Region(math.inf, gain, query.where, splits), in_stages=True)
        for boost in boosts[EXACT_BOOSTS:] if self._regions else ():
            self._search(query._replace(where=query.where & boost.favoured()), None)

    def __iter__(self) -> Iterator[tuple[float, int]]:
        waiting, regions = self._waiting, self._regions
        while regions:
            regions.sort(key=itemgetter(0))
            bound = regions[-1].bound
            while waiting and waiting[-1][0] >= bound:
                yield waiting.pop()
            self._expand(regions.pop())
        yield from reversed(waiting)

    def _expand(self, region: _Region) -> None:
        bound, gain, where, splits = region
        if splits:
            favoured, lost = splits[0].favoured(), abs(splits[0].log)
            self._regions.append(_Region(bound - lost, gain - lost, where & ~favoured, splits[1:]))
            region = _Region(bound, gain, where := where & favoured, splits[1:])
        for cap in self._caps:
            where = cap.narrowed(where)
        # What was found is found again and not denied, since denying an item can change the scores of others.
        known = int(np.count_nonzero(matching(self._ranker.model, where, np.fromiter(self._found, np.int64))))
        k = min(MAX_LIST, known + max(known // 2, min(_MOST_NEW, (self._query.k + 1) // 2)))
        self._search(self._query._replace(where=where, k=k), region if k < MAX_LIST else None)

    def _search(self, query: Query, region: _Region | None, in_stages: bool = False) -> bool:
        """Adds what a search finds, and keeps its region if that may hold more. Tells whether it was personal."""
        rows, scores, personal, has_more = self._ranker.best_rows(self._user, query, in_stages)
        if has_more and region is not None:
            self._regions.append(_Region(min(region.bound, scores.item(-1) + region.gain), *region[1:]))
        for boost in self._boosts:
            scores = scores + matching(self._ranker.model, boost.where, rows) * boost.log
        found, waiting, listed = self._found, self._waiting, rows.tolist()
        for cap in self._caps:
            cap.read(rows, listed)
        new = zip(reversed(scores.tolist()), reversed(listed), strict=True)
        waiting[:0] = [each for each in new if each[1] not in found] if found else new
        waiting.sort(key=itemgetter(0))  # stable, so that ties stay in the ranker's order
        found.update(listed)
        return personal
