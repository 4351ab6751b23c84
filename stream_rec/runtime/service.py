"""What the sidecar and the replica share: ports, probes, metrics, and how they start and stop."""

import logging
import threading
from abc import ABC, abstractmethod

from stream_rec.engine.recommender import Recommender
from stream_rec.http import HttpServer, serve
from stream_rec.metrics import Metrics
from stream_rec.runtime.workers import Workers
from stream_rec.settings.root import Settings
from stream_rec.warmup import warm_up

logger = logging.getLogger(__name__)

_CACHED_SECONDS = 3
"""Loading that takes longer than this is compiling."""


class Service(ABC):
    servers: HttpServer
    """There once `ready` is set."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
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

    def _listen(self) -> HttpServer:
        self.servers = serve(self._answering, self.metrics, self.workers, self.settings.http)
        addresses = {"listen": self.servers.address, "metrics_listen": self.servers.metrics_address}
        logger.info("queries on http://%s, metrics on http://%s", *addresses.values(), extra=addresses)
        return self.servers


def load_kernels(dim: int) -> None:
    """Loads the kernels that every run needs, so that no event or query waits. If none is cached, it compiles all."""
    compiling = threading.Event()

    def announce() -> None:
        compiling.set()
        logger.info("compiling for this machine, which takes about half a minute the first time")

    timer = threading.Timer(_CACHED_SECONDS, announce)
    timer.start()
    try:
        model = Recommender(dim=dim)
        model.learn(["user"], ["item"])
        model.recommend("user")
    finally:
        timer.cancel()
    if compiling.is_set():
        warm_up(dim)
