"""Drops the messages that a producer sent twice."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.events import SAME_MESSAGE, EventBatch
from stream_rec.kernels.jit import kernel
from stream_rec.source import Delivery

Hashes = NDArray[np.uint64]


class Deduplicator:
    """Remembers exactly the last `window` distinct event ids, so what it drops does not depend on batching."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._clear()

    def _clear(self) -> None:
        # Zeroed pages take no memory until a topic has event ids.
        self._ring = np.zeros((self._window, 2), np.uint64)
        self._newest = np.zeros(1 << self._window.bit_length(), np.uint64)
        self._count = 0

    def filter(self, delivery: Delivery) -> Delivery:
        """The same delivery, without its duplicates. A message that has no other click counts as ignored."""
        events = delivery.events
        if events.event_ids is None or not self._window:
            return delivery
        fresh = self._remember(events.event_ids)
        if fresh.all():
            return delivery
        duplicates = _repeated_messages(events, events.event_ids, fresh)
        tally = delivery.tally
        ignored = tally.ignored + Counter(duplicate=duplicates)
        tally = replace(tally, accepted=tally.accepted - duplicates, ignored=ignored)
        return replace(delivery, events=events.take(np.flatnonzero(fresh)), tally=tally)

    def arrays(self) -> dict[str, Hashes]:
        """A copy of the window, oldest first."""
        ids = self._ring[: self._count, 0]
        return {"recent_event_ids": np.roll(ids, -self._count) if len(ids) else ids.copy()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._clear()
        ids = arrays.get("recent_event_ids", ())
        if len(ids) and self._window:
            self._remember(np.array(ids, np.uint64))

    def _remember(self, ids: Hashes) -> NDArray[np.bool_]:
        fresh = np.empty(len(ids), np.bool_)
        self._count = _mark_fresh(np.ascontiguousarray(ids), self._ring, self._newest, self._count, fresh)
        return fresh


def _repeated_messages(events: EventBatch, ids: Hashes, fresh: NDArray[np.bool_]) -> int:
    """Counts the messages that have a duplicate and no fresh click or impression."""
    ends = np.append(ids[1:] != SAME_MESSAGE, True)
    if events.continued is not None:
        ends &= ~events.continued
    messages, count = np.cumsum(ends) - ends, int(ends.sum())
    repeats, clicks = (np.bincount(messages, rows)[:count] for rows in (~fresh, fresh & events.is_activity))
    return int(np.count_nonzero((repeats > 0) & (clicks == 0)))


@kernel
def _mark_fresh(ids: Hashes, ring: Hashes, newest: Hashes, count: int, fresh: NDArray[np.bool_]) -> int:
    """A chained hash table that never deletes: a chain simply ends where its serial numbers leave the window.

    Serial numbers start at 1. `ring` holds each id and the serial number of the one before it in its bucket.
    """
    window = len(ring)
    keep = True
    for row in range(len(ids)):
        event_id = ids[row]
        if event_id == 0:
            keep = True
        elif event_id != SAME_MESSAGE:
            bucket = event_id & np.uint64(len(newest) - 1)
            serial = np.int64(newest[bucket])
            gone = max(count - window, 0)
            while serial > gone and ring[(serial - 1) % window, 0] != event_id:
                serial = np.int64(ring[(serial - 1) % window, 1])
            keep = bool(serial <= gone)
            if keep:
                ring[count % window, 0] = event_id
                ring[count % window, 1] = newest[bucket]
                count += 1
                newest[bucket] = count
        fresh[row] = keep
    return count
