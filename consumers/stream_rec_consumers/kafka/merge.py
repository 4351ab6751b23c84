"""Interleaves the backlogs of partitions by time.

A partition is always delivered in its own order, so a message's sort key is not its own time: the k-th message of a
chunk takes the chunk's k-th smallest time. For ordered messages that is exact. A stray 1970 or 2099 only shifts its
neighbours by one place, and medians keep it from reaching past the ends of its chunk.
"""

from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.events import NO_TIME, EventBatch
from stream_rec.source import Tally
from stream_rec_consumers.fields.values import Integers
from stream_rec_consumers.kafka.chunk import Chunk, RejectedMessage
from stream_rec_consumers.outcomes import tally_of

NO_HORIZON = int(np.iinfo(np.int64).max)
MOST_MESSAGES = 32_768
"""About as many go into one delivery, so that the trainer can stop for a snapshot in between."""
_USUAL_COST = 2
"""Of messages that take more memory than this many ordinary ones, fewer go into a delivery."""
_WINDOW = 31
"""A partition has been read up to the median time of its last this many messages."""


class Run(NamedTuple):
    """The next messages of a chunk, up to `stop`."""

    backlog: "Backlog"
    chunk: Chunk
    stop: int

    @property
    def sort_keys(self) -> Integers:
        return self.chunk.sort_keys[self.chunk.delivered : self.stop]


class Backlog:
    """One partition's decoded messages that have not been delivered."""

    def __init__(self) -> None:
        self.chunks: deque[Chunk] = deque()
        self.cost = 0
        self.time_reached = int(NO_TIME)
        """The time that the partition has been read up to."""
        self._recent = np.empty(0, np.int64)

    def append(self, chunk: Chunk) -> None:
        times = chunk.times(before=self.time_reached)
        chunk.sort_keys = np.sort(times)
        boundary = int(self.chunks[-1].sort_keys[-1] if self.chunks else NO_TIME)
        if chunk.sort_keys[0] < boundary:
            boundary = _median(np.concatenate([self._recent, times[: len(self._recent) + 1]]))
            np.maximum(chunk.sort_keys, boundary, out=chunk.sort_keys)
            for earlier in reversed(self.chunks):
                if earlier.sort_keys[-1] <= boundary:
                    break
                np.minimum(earlier.sort_keys, boundary, out=earlier.sort_keys)
        self._recent = np.concatenate([self._recent, times[-_WINDOW:]])[-_WINDOW:]
        self.time_reached = max(boundary, _median(self._recent))
        self.chunks.append(chunk)
        self.cost += chunk.cost

    def due(self, horizon: int) -> Iterator[Run]:
        for chunk in self.chunks:
            stop = int(chunk.sort_keys.searchsorted(horizon, "right"))
            if stop > chunk.delivered:
                yield Run(self, chunk, stop)
            if stop < len(chunk.sort_keys):
                return

    def advance(self, stop: int) -> None:
        """Marks the first chunk as delivered up to `stop`."""
        first = self.chunks[0]
        first.delivered = stop
        if stop == len(first.sort_keys):
            self.cost -= self.chunks.popleft().cost


class Merged(NamedTuple):
    events: EventBatch
    tally: Tally
    rejected: list[RejectedMessage]
    messages: int


def merge(backlogs: Collection[Backlog], horizon: int) -> Merged:
    """Takes the earliest of the messages that are due by `horizon` out of their backlogs."""
    runs = _earliest_runs(backlogs, horizon)
    if not runs:
        return Merged(EventBatch.empty(), Tally(), [], 0)
    parts, sort_keys, outcomes, rejected, skipped = [], [], [], [], 0
    for backlog, chunk, stop in runs:
        decoded, start = chunk.decoded, chunk.delivered
        rows = decoded.rows_of(start, stop)
        parts.append(decoded.events[rows])
        sort_keys.append(chunk.sort_keys[decoded.origins[rows]])
        outcomes.append(decoded.outcomes[start:stop])
        rejected += [each for each in chunk.rejected if start <= each.index < stop]
        skipped += decoded.skipped_in(start, stop)
        backlog.advance(stop)
    events = EventBatch.concat(parts)
    if runs[0].backlog is not runs[-1].backlog:
        # Stable, so that a partition keeps its order and the rows of a message stay together.
        events = events.take(np.concatenate(sort_keys).argsort(kind="stable"))
    return Merged(events, tally_of(np.concatenate(outcomes), skipped), rejected, sum(map(len, outcomes)))


def _earliest_runs(backlogs: Collection[Backlog], horizon: int) -> list[Run]:
    costs = [each.chunks[0].message_cost for each in backlogs if each.chunks]
    most = max(1, MOST_MESSAGES * _USUAL_COST // max([_USUAL_COST, *costs]))
    runs = [run for backlog in backlogs for run in _up_to(most, backlog.due(horizon))]
    sort_keys = [run.sort_keys for run in runs]
    if sum(map(len, sort_keys)) < most:
        return runs
    nearer = int(np.partition(np.concatenate(sort_keys), most - 1)[most - 1])
    # Equal times can bring more than were asked for.
    return list(_up_to(2 * most, (run for backlog in backlogs for run in backlog.due(nearer))))


def _up_to(messages: int, runs: Iterator[Run]) -> Iterator[Run]:
    while messages > 0 and (run := next(runs, None)) is not None:
        messages -= len(run.sort_keys)
        yield run


def _median(times: Integers) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])
