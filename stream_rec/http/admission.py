"""When a query runs, if at all. Single ones run on the event loop, since a hop to a thread costs more than they do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec import Struct

from stream_rec.http.errors import unavailable
from stream_rec.http.limits import MAX_WAITING_BATCHES
from stream_rec.http.routes import ApiQuery

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries
    from stream_rec.process.fair_lock import FairLock

_OVERLOADED = "overloaded: try again shortly, or add replicas"
_QUERY_TIME_FOR_TRAINING_TIME = 8


class Admission:
    """The loop works in rounds: it reads every waiting request and then answers them one by one. So a request's wait
    is the work done before it in its round, and past `max_wait` the rest of the round is refused.

    Training takes the model for about a millisecond at a time, which would let through one query a millisecond.
    So after waiting for the model, a round keeps it, for several times as long as it waited.

    For the loop's thread only.
    """

    def __init__(self, max_wait: float) -> None:
        self._max_wait = max_wait
        self._worked = self._counted_to = 0.0
        self._held_lock: FairLock | None = None
        self._held_until = 0.0
        self._batches = 0
        self._batch_thread = ThreadPoolExecutor(1, "http-batch")

    def run(self, query: ApiQuery, queries: "Queries") -> Struct:
        started = perf_counter()
        if not self._worked:
            self._counted_to = started
            asyncio.get_running_loop().call_soon(self._end_round)
        elif self._worked > self._max_wait:
            self._release_lock()
            raise unavailable(_OVERLOADED)
        try:
            if self._held_lock is None:
                self._hold_lock(queries, started)
            return query.run(queries)
        finally:
            now = perf_counter()
            # One query that waits out a snapshot's pause is no sign of overload.
            self._worked += min(now - self._counted_to, self._max_wait / 8)
            self._counted_to = now
            if now > self._held_until:
                self._release_lock()

    async def run_batch(self, query: ApiQuery, queries: "Queries") -> Struct:
        """For work so long that single queries should not wait behind it."""
        if self._batches >= MAX_WAITING_BATCHES:
            raise unavailable(_OVERLOADED)
        self._batches += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._batch_thread, query.run, queries)
        finally:
            self._batches -= 1

    def close(self) -> None:
        self._batch_thread.shutdown(wait=False, cancel_futures=True)

    def _hold_lock(self, queries: "Queries", since: float) -> None:
        lock = queries.turns()
        lock.__enter__()
        now = perf_counter()
        self._held_lock, self._held_until = lock, now + _QUERY_TIME_FOR_TRAINING_TIME * (now - since)

    def _release_lock(self) -> None:
        if self._held_lock is not None:
            self._held_lock.__exit__()
            self._held_lock = None

    def _end_round(self) -> None:
        self._worked = 0.0
        self._release_lock()
