"""One partition's decoded messages, and when each is due in the merge.

A partition is always delivered in its own order, so a message's turn is not its own time: the k-th message of a chunk
takes the chunk's k-th smallest time. For ordered messages that is exact. A stray 1970 or 2099 only shifts its
neighbours by one place, and medians keep it from reaching past the ends of its chunk.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.events import NO_TIME
from stream_rec_consumers.kafka.chunk import Chunk, Numbers

_WINDOW = 31


class Run(NamedTuple):
    """The next messages of a chunk, up to `stop`."""

    backlog: "Backlog"
    chunk: Chunk
    stop: int

    @property
    def turns(self) -> Numbers:
        return self.chunk.turns[self.chunk.delivered : self.stop]


class Backlog:
    def __init__(self) -> None:
        self.chunks: deque[Chunk] = deque()
        self.cost = 0
        self.frontier = int(NO_TIME)
        """The time that the partition has been read up to."""
        self._recent = np.empty(0, np.int64)

    def append(self, chunk: Chunk) -> None:
        times = chunk.times(before=self.frontier)
        chunk.turns = np.sort(times)
        seam = int(self.chunks[-1].turns[-1] if self.chunks else NO_TIME)
        if chunk.turns[0] < seam:
            seam = _median(np.concatenate([self._recent, times[: len(self._recent) + 1]]))
            np.maximum(chunk.turns, seam, out=chunk.turns)
            for earlier in reversed(self.chunks):
                if earlier.turns[-1] <= seam:
                    break
                np.minimum(earlier.turns, seam, out=earlier.turns)
        self._recent = np.concatenate([self._recent, times[-_WINDOW:]])[-_WINDOW:]
        self.frontier = max(seam, _median(self._recent))
        self.chunks.append(chunk)
        self.cost += chunk.cost

    def due(self, horizon: int) -> Iterator[Run]:
        for chunk in self.chunks:
            stop = int(chunk.turns.searchsorted(horizon, "right"))
            if stop > chunk.delivered:
                yield Run(self, chunk, stop)
            if stop < len(chunk.turns):
                return

    def advance(self, stop: int) -> None:
        """The first chunk has been delivered up to `stop`."""
        first = self.chunks[0]
        first.delivered = stop
        if stop == len(first.turns):
            self.cost -= self.chunks.popleft().cost


def _median(times: Numbers) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])
