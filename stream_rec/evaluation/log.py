"""A log in memory, as the model takes it and as numbers for the baselines."""

import logging
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tqdm import tqdm

from stream_rec.errors import InputError
from stream_rec.evaluation.reading import events_of
from stream_rec.events import EventBatch, EventType, Kind
from stream_rec.process.limits import memory_limit
from stream_rec.settings.source import SourceSettings

logger = logging.getLogger(__name__)

Numbers = NDArray[np.int64]

_MEMORY_SHARE = 0.4
"""The rest is for the models."""
_BYTES_AN_EVENT, _COPIES_OF_IDS = 150, 3
"""At the peak, while the clicks are numbered."""


class Grouped(NamedTuple):
    """The clicks of owner `o`, oldest first, are `clicks[starts[o] : starts[o + 1]]`."""

    clicks: Numbers
    starts: Numbers


class LoggedClicks(NamedTuple):
    """Clicks, users and items are each numbered in order of appearance."""

    users: Numbers
    items: Numbers
    by_user: Grouped
    by_item: Grouped
    places: Numbers
    """Where each click is in `by_user.clicks`."""
    trails: NDArray[np.int32]
    """The user, item and number of each of `by_user.clicks`, side by side so that one read of memory gets all three."""


class Log:
    def __init__(self, batches: Sequence[EventBatch]) -> None:
        self._batches = [batch for batch in batches if len(batch)]
        if not any(_shows_interest(batch).any() for batch in self._batches):
            raise InputError("the log holds no click to score")
        self._batch_starts = [0, *accumulate(map(len, self._batches))]
        self._rows = np.flatnonzero(np.concatenate(list(map(_shows_interest, self._batches))))
        self.times: Numbers = np.concatenate([batch.times for batch in self._batches])[self._rows]
        users, self.user_ids = self._numbered([batch.users for batch in self._batches])
        items, self.item_ids = self._numbered([batch.items for batch in self._batches])
        by_user, places = grouped(users), np.empty_like(users)
        places[by_user.clicks] = np.arange(len(users))
        trails = np.stack([users[by_user.clicks], items[by_user.clicks], by_user.clicks], axis=1, dtype=np.int32)
        self.clicks = LoggedClicks(users, items, by_user, grouped(items), places, trails)

    @classmethod
    def read(cls, url: str, settings: SourceSettings, limit: int | None = None) -> Self:
        """The source's first events: `limit` at most, and as many as fit in memory. Shows progress on a terminal."""
        batches, count, room = [], 0, memory_limit() * _MEMORY_SHARE
        with (
            closing(events_of(url, settings)) as events,
            tqdm(desc="reading", total=limit, unit=" events", unit_scale=True, disable=None, leave=False) as bar,
        ):
            for batch in events:
                if room <= 0:
                    logger.warning("only the first %s events fit in memory, and the rest are left out", f"{count:,}")
                    break
                room -= len(batch) * _BYTES_AN_EVENT + (batch.users.nbytes + batch.items.nbytes) * _COPIES_OF_IDS
                batches.append(batch[: limit and limit - count])
                count += len(batches[-1])
                bar.update(len(batches[-1]))
                if count == limit:
                    break
        return cls(batches)

    def __len__(self) -> int:
        return len(self._rows)

    def between(self, start: int, stop: int) -> Iterator[EventBatch]:
        """Every event from click `start` up to click `stop`, the catalogue's and deletions included."""
        row, end = int(self._rows[start]) if start else 0, int(self._rows[stop])
        while row < end:
            number = bisect_right(self._batch_starts, row) - 1
            first = self._batch_starts[number]
            piece = self._batches[number][row - first : end - first]
            row += len(piece)
            yield piece

    def _numbered(self, ids: list[pa.StringArray]) -> tuple[Numbers, pa.LargeStringArray]:
        encoded = pa.chunked_array(ids).cast(pa.large_string()).take(self._rows).combine_chunks().dictionary_encode()
        return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def _shows_interest(batch: EventBatch) -> NDArray[np.bool_]:
    """A dislike or a return is learnt, but is no click to foresee."""
    marks: NDArray[np.bool_] = batch.kinds == Kind.CLICK
    return marks if batch.types is None else marks & (batch.types < EventType.CART_REMOVAL)


def grouped(owners: Numbers) -> Grouped:
    return Grouped(np.argsort(owners, kind="stable"), np.concatenate([[0], np.bincount(owners).cumsum()]))
