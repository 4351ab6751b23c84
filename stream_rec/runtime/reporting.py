"""Keeps the report's metrics up to date. A scrape cannot make the report itself, since it must never wait."""

import logging
import threading
from collections.abc import Callable

from stream_rec.engine.queries import Queries
from stream_rec.metrics import Metrics
from stream_rec.placements import Placements
from stream_rec.process.logs import RateLimitedLog

logger = logging.getLogger(__name__)

REPORT_SECONDS = 1.0


def start_reporting(
    model: Callable[[], Queries | None], placements: Placements, metrics: Metrics, stopping: threading.Event
) -> None:
    """Starts a thread that is not watched: it waits whenever the model is busy, and nothing depends on it."""

    def run() -> None:
        trouble = RateLimitedLog(logger, "could not make the report")
        while not stopping.wait(REPORT_SECONDS):
            try:
                _publish(model(), placements, metrics)
            except Exception as error:
                trouble.report(error)

    threading.Thread(target=run, name="report", daemon=True).start()


def _publish(model: Queries | None, placements: Placements, metrics: Metrics) -> None:
    if model is not None:
        metrics.report_ready(model.report(days=1), placements.variants())
