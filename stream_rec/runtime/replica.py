"""A read-only query service that follows snapshots and, if it is given one, the source."""

import logging
import time

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.runtime.follower import Follower
from stream_rec.runtime.served import with_served_topic
from stream_rec.runtime.service import Service, load_kernels
from stream_rec.settings.loading import overlaid
from stream_rec.settings.root import Settings
from stream_rec.snapshot.errors import NoSnapshotError, StoreError
from stream_rec.snapshot.locations import open_store
from stream_rec.snapshot.watcher import Watcher

logger = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 30
"""A new snapshot takes over once its histories are fresh, or after this long."""
_LONGEST_PAUSE_SECONDS = 60
"""Between failed tries, each of which may have downloaded a whole snapshot."""


class Replica(Service):
    def __init__(self, location: str, settings: Settings, source_url: str | None = None) -> None:
        super().__init__(settings)
        self._source_url = source_url and with_served_topic(source_url, settings.http.served_to)
        self._snapshots = Watcher(open_store(location, settings.snapshot.s3))
        self._follower: Follower | None = None
        self.model: Recommender | None = None
        self.metrics.watch_lag(lambda: [] if (follower := self._follower) is None else follower.lag())

    def run(self) -> None:
        trouble = RateLimitedLog(logger, "no new snapshot can be opened")
        pause = usual = self.settings.snapshot.follow_seconds
        with self.workers.watching("snapshot"), self._listen():
            while not self.workers.stopping.is_set():
                self.workers.beat()
                try:
                    self._refresh()
                    pause = usual
                except StreamRecError as error:
                    if self.model is None and not isinstance(error, NoSnapshotError | StoreError):
                        raise  # waiting would not help
                    if not isinstance(error, NoSnapshotError):
                        self.metrics.snapshot_failed("open")
                    trouble.report(error)
                    if self.model is not None:
                        pause = max(usual, min(2 * pause, _LONGEST_PAUSE_SECONDS))
                self.workers.stopping.wait(pause)
        if self._follower is not None:
            self._follower.stop()
            self._follower.join(5)
        self.workers.raise_failure()

    def _refresh(self) -> None:
        damaged_before = self._snapshots.damaged
        opened = self._snapshots.open_newer(lambda stored: overlaid(stored, self.settings.model))
        if self._snapshots.damaged - damaged_before:
            self.metrics.snapshot_failed("open")
        if opened is None:
            return
        manifest, model = opened
        if self.model is None or self.model.settings.dim != model.settings.dim:
            load_kernels(model.settings.dim)
        follower = None
        if self._source_url is not None:
            follower = Follower(self._source_url, self.settings.source, model, manifest.ledger, self.workers)
            self._await(follower)
            self.workers.raise_failure()
            if self.model is not None:
                model.bury(self.model.tombstones())  # the old model may have read further
        self.model, self._follower, retired = model, follower, self._follower
        if retired is not None:
            retired.stop()
        self.metrics.snapshot_ready(manifest.created, manifest.size, manifest.recall)
        logger.info("answering from snapshot %s", manifest.name)
        self.ready.set()

    def _await(self, follower: Follower) -> None:
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while not (follower.settled.wait(0.2) or self.workers.stopping.is_set() or time.monotonic() > deadline):
            self.workers.beat()

    def _answering(self) -> Recommender | None:
        return self.model
