"""Keeps a snapshot's histories, catalogue and deletions fresh from the source, without training."""

import logging
import threading
import time
from contextlib import closing

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import InputError, StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.runtime.feed import POLL_SECONDS
from stream_rec.runtime.intake import Intake
from stream_rec.runtime.workers import Workers
from stream_rec.settings.source import SourceSettings
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Lag, Reading, Source, open_source

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_SILENT_SECONDS = 3
"""A source that is behind and gives nothing for this long is away."""


class Follower:
    """Runs on its own thread. While the source is away the model goes on answering, with older histories."""

    def __init__(
        self, url: str, settings: SourceSettings, model: Recommender, ledger: Ledger, workers: Workers
    ) -> None:
        self.settled = threading.Event()
        """It has caught up, or cannot."""
        self._url, self._settings, self._model, self._workers = url, settings, model, workers
        self._intake = Intake(ledger, settings.duplicate_window)
        self._source: Source | None = None
        self._stopped = threading.Event()
        self._thread = workers.start("follower", self._follow)

    def lag(self) -> list[Lag] | None:
        if (source := self._source) is not None:
            return source.lag()
        return None if self.settled.is_set() and not self._stopped.is_set() else []

    def stop(self) -> None:
        self._stopped.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _follow(self) -> None:
        trouble = RateLimitedLog(logger, "answers are only as fresh as the snapshot")
        while not self._stopped.is_set():
            self._workers.beat()
            try:
                self._read()
                self.stop()
            except StreamRecError as error:
                if isinstance(error, InputError) and not self._workers.ready.is_set():
                    raise  # a mistake in the command, not an outage
                trouble.report(error)
            finally:
                self._source = None
            self.settled.set()
            self._stopped.wait(_RETRY_SECONDS)

    def _read(self) -> None:
        expires = self._model.settings.user_days is not None or self._model.settings.item_days is not None
        reading = Reading(self._url, self._settings, self._intake.ledger.position, passive=True, broker_times=expires)
        with closing(open_source(reading)) as source:
            self._source, heard = source, time.monotonic()
            while not (source.finished or self._stopped.is_set()):
                self._workers.beat()
                if (delivery := source.poll(POLL_SECONDS)) is not None:
                    self._model.apply(self._intake.admit(delivery).events)
                    heard = time.monotonic()
                if (delivery is not None and delivery.caught_up) or time.monotonic() - heard > _SILENT_SECONDS:
                    self.settled.set()
