"""Reads and decodes a source on its own thread, a little ahead of training."""

import queue
import threading
from contextlib import suppress

from stream_rec.metrics import Metrics
from stream_rec.runtime.workers import Workers
from stream_rec.source import Delivery, Lag, Position, Reading, Source, open_source

POLL_SECONDS = 0.5
_DELIVERIES_AHEAD, _USUAL_DELIVERY_BYTES = 8, 1 << 20
_MAX_EMPTY_TAKES = 4
"""After a stop, before a source that does not end is given up."""


class _Deliveries(queue.Queue[Delivery | None]):
    """A queue in which a large delivery takes the place of several."""

    _places = 0

    def _qsize(self) -> int:
        return self._places

    def _put(self, item: Delivery | None) -> None:
        self._places += _places_of(item)
        super()._put(item)

    def _get(self) -> Delivery | None:
        self._places -= _places_of(item := super()._get())
        return item


def _places_of(delivery: Delivery | None) -> int:
    events = None if delivery is None else delivery.events
    texts = () if events is None else (events.users, events.items, events.listings, events.requests)
    size: int = sum(each.nbytes for each in texts if each is not None)
    return max(1, size // _USUAL_DELIVERY_BYTES)


class Feed:
    """Ends when the source does, on `halt`, or when the process stops. What was read by then is still handed over."""

    def __init__(self, reading: Reading, workers: Workers, metrics: Metrics) -> None:
        self.source: Source | None = None
        self.exhausted = False
        self._workers, self._metrics = workers, metrics
        self._deliveries = _Deliveries(_DELIVERIES_AHEAD)
        self._opened, self._halted = threading.Event(), threading.Event()
        self._empty_takes_since_end = 0
        metrics.watch_lag(self._lag)
        self._thread = workers.start("reader", lambda: self._read(reading))

    def wait_until_open(self) -> bool:
        """False if it ends first."""
        while not (self._opened.wait(0.1) or self._ending()):
            self._workers.beat()
        return self._opened.is_set()

    def take(self) -> Delivery | None:
        """Blocks for a moment; None if nothing came."""
        with suppress(queue.Empty):
            delivery = self._deliveries.get(timeout=POLL_SECONDS)
            self.exhausted = delivery is None
            return delivery
        # A source that is opening or stuck cannot be interrupted, and must not hold up the last snapshot.
        self._empty_takes_since_end += self._ending()
        self.exhausted = self._empty_takes_since_end > _MAX_EMPTY_TAKES
        return None

    @property
    def ends_soon(self) -> bool:
        """Only the few deliveries that have been read are left."""
        return self._ending() or (self.source is not None and self.source.finished)

    def halt(self) -> None:
        self._halted.set()

    def commit(self, position: Position) -> None:
        if self.source is not None:
            self.source.commit(position)

    def close(self) -> None:
        self.halt()
        while not self.exhausted:
            self.take()
        self._thread.join(POLL_SECONDS)
        if self.source is not None and not self._thread.is_alive():
            self.source.close()

    def _lag(self) -> list[Lag] | None:
        return [] if self.source is None else self.source.lag()

    def _ending(self) -> bool:
        return self._halted.is_set() or self._workers.stopping.is_set()

    def _read(self, reading: Reading) -> None:
        try:
            self.source = source = open_source(reading)
            self._opened.set()
            while not (source.finished or self._ending()):
                self._workers.beat()
                with self._metrics.stage("read"):
                    delivery = source.poll(POLL_SECONDS)
                if delivery is not None:
                    self._deliveries.put(delivery)
        finally:
            self._deliveries.put(None)
