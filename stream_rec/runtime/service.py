"""What the sidecar and the replica share: ports, probes, metrics, and how they start and stop."""

import logging
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from stream_rec.engine.recommender import Recommender
from stream_rec.http import HttpServer, serve
from stream_rec.kernels.cached import NotCachedError, cached_only
from stream_rec.metrics import Metrics
from stream_rec.placements import Placements
from stream_rec.runtime.reloading import Reloader
from stream_rec.runtime.served import recording_served
from stream_rec.runtime.workers import Workers
from stream_rec.settings.root import Settings

logger = logging.getLogger(__name__)


class Service(ABC):
    servers: HttpServer
    """There once `ready` is set."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.placements = Placements(settings.placements)
        self.metrics = Metrics()
        self.metrics.watch_placements(lambda: self.placements.refused is not None)
        self.workers = Workers(settings.runtime.stuck_seconds)
        self.ready = self.workers.ready
        self.metrics.watch_model(lambda: None if (model := self._answering()) is None else model.stats())

    @abstractmethod
    def run(self) -> None:
        """Blocks until the work is done or `stop` is called."""

    def stop(self) -> None:
        """Only asks, so any thread or a signal handler may call it."""
        self.workers.stopping.set()

    @abstractmethod
    def _answering(self) -> Recommender | None:
        """The model for the next query, if there is one yet."""

    @contextmanager
    def _listen(self) -> Iterator[None]:
        with (
            recording_served(self.settings, self.metrics) as on_served,
            serve(
                self._answering, self.metrics, self.workers, self.settings.http, self.placements, on_served
            ) as self.servers,
        ):
            self._announce()
            yield

    def _announce(self) -> None:
        if (origin := self.settings.origin) is not None:
            reloader = Reloader(origin, self.placements, self._answering)
            self.workers.start("settings", lambda: reloader.run(self.workers))
        addresses = {"listen": self.servers.address, "metrics_listen": self.servers.metrics_address}
        logger.info("queries on http://%s, metrics on http://%s", *addresses.values(), extra=addresses)


def load_kernels(dim: int) -> None:
    """Loads the kernels that every run needs, so that no event or query waits.

    If one is not cached, a child process compiles all: the compiler takes about 1 GiB, and never gives it back.
    """
    try:
        with cached_only():
            _learn_and_answer(dim)
    except NotCachedError:
        logger.info("compiling for this machine, which takes about a minute the first time")
        # In its own session, since after Ctrl-C this process would start the work again. What it fails at is done here.
        for module in (["stream_rec.warmup", str(dim)], ["stream_rec_consumers.warmup"]):
            command = [sys.executable, "-P", "-m", *module]
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
        _learn_and_answer(dim)


def _learn_and_answer(dim: int) -> None:
    model = Recommender(dim=dim)
    model.learn(["user"], ["item"])
    model.recommend(k=1, cursor=model.trending(1).cursor, max_per={"item_id": 1}, explain=True)
