"""Writes the lists that were served to a topic, for sites that report no impressions of their own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager

from stream_rec.errors import StreamRecError
from stream_rec.events import MAX_SHOWN
from stream_rec.events.missing import NO_IDS
from stream_rec.http.answers import AnswerBody
from stream_rec.http.endpoint import OnServed
from stream_rec.metrics import Metrics
from stream_rec.process.logs import RateLimitedLog
from stream_rec.ranking import cursor as cursors
from stream_rec.settings.root import Settings
from stream_rec.settings.source import SourceSettings
from stream_rec.source.own import OwnMessage, encode
from stream_rec.source.writer import open_writer

log = logging.getLogger(__name__)

MAX_WAITING_ITEMS = 100_000
_LISTS_AT_ONCE = 16
_PAUSE_SECONDS, _CLOSE_SECONDS = 0.05, 2.0


class ServedLists:
    """A query only appends to a queue. A thread encodes and produces, and what does not fit is dropped and counted."""

    def __init__(self, url: str, settings: SourceSettings) -> None:
        self._writer = open_writer(url, settings)
        self._waiting: deque[tuple[str | int, AnswerBody, str | None, float]] = deque()
        # Each count has one thread that writes it.
        self._items_added = self._items_taken = self._turned_away = self._overflowed = 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="served-lists", daemon=True)
        self._thread.start()

    def add(self, user: str | int, answer: AnswerBody, cursor: str | None) -> None:
        """For the query port's thread. Never blocks."""
        if self._items_added - self._items_taken > MAX_WAITING_ITEMS:
            self._turned_away += 1
        else:
            self._items_added += len(answer.items)
            self._waiting.append((user, answer, cursor, time.time()))

    def samples(self) -> Iterator[tuple[str, tuple[str, ...], float]]:
        yield "served_lists_total", ("written",), self._writer.delivered
        yield "served_lists_total", ("dropped",), self._turned_away + self._overflowed + self._writer.failed

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2 * _CLOSE_SECONDS)

    def _run(self) -> None:
        trouble, failed = RateLimitedLog(log, "served lists are being dropped"), 0
        while not self._closed.wait(_PAUSE_SECONDS):
            self._produce()
            self._writer.flush(0)
            if self._writer.failed > failed:
                failed = self._writer.failed
                trouble.report(StreamRecError(self._writer.failure))
        self._produce()
        self._writer.flush(_CLOSE_SECONDS)
        self._writer.close()

    def _produce(self) -> None:
        for number in range(len(self._waiting)):
            user, answer, cursor, moment = self._waiting.popleft()
            self._items_taken += len(answer.items)
            if (user := str(user)) not in NO_IDS:
                items = [each.item for each in answer.items[:MAX_SHOWN]]
                place = min(1 + len(cursors.decode(cursor)) // cursors.HASH_BYTES, MAX_SHOWN) if cursor else 1
                message = OwnMessage("shown", user, items, int(moment * 1000), place, answer.request_id)
                self._overflowed += not self._writer.put(user.encode(), encode(message))
            if not number % _LISTS_AT_ONCE:
                time.sleep(0)  # a query that waits for the interpreter gets it now


@contextmanager
def recording_served(settings: Settings, metrics: Metrics) -> Iterator[OnServed | None]:
    if settings.http.served_to is None:
        yield None
        return
    with closing(ServedLists(settings.http.served_to, settings.source)) as served:
        metrics.watch_served(served.samples)
        yield served.add


def with_served_topic(source: str, served_to: str | None) -> str:
    """Adds the topic of served lists to a source's address, if both are on the same brokers."""
    if served_to is None:
        return source
    (servers, _, topics), (served_servers, _, topic) = (url.rstrip("/").rpartition("/") for url in (source, served_to))
    if topic in topics.split(","):
        return source
    if servers != served_servers:
        log.warning("http.served_to names other brokers than the source does, so its lists are not learnt here")
        return source
    return f"{servers}/{topics},{topic}"
