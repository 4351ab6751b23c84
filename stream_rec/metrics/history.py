"""The last minutes of the main figures: what the built-in page plots."""

import time
from collections import deque

from msgspec import Struct

from stream_rec.metrics.recorder import Metrics

STEP_SECONDS = 2
KEPT_POINTS = 450


class Point(Struct, frozen=True, gc=False):
    """Counts are totals. None is a figure that this process does not have."""

    time: float
    accepted: float | None = None
    ignored: float | None = None
    rejected: float | None = None
    lag_messages: float | None = None
    lag_seconds: float | None = None
    scored: float | None = None
    hit_rate: float | None = None
    trending_hit_rate: float | None = None
    loss: float | None = None
    diverged: float | None = None
    requests: float | None = None
    failed_requests: float | None = None
    fallbacks: float | None = None
    snapshot_time: float | None = None
    snapshot_interval: float | None = None
    snapshot_failures: float | None = None
    unsaved_seconds: float | None = None
    users: float | None = None
    max_users: float | None = None
    items: float | None = None
    max_items: float | None = None
    memory: float | None = None
    max_memory: float | None = None
    missed: float | None = None


def measure(metrics: Metrics) -> Point:
    values = metrics.read()

    def total(name: str, *first_labels: str) -> float | None:
        found = [value for labels, value in values[name].items() if labels[: len(first_labels)] == first_labels]
        return sum(found) if found else None

    accepted = total("events_total", "accepted")
    return Point(
        time=time.time(),
        accepted=accepted,
        ignored=None if accepted is None else total("events_total", "ignored") or 0,
        rejected=None if accepted is None else total("events_total", "rejected") or 0,
        lag_messages=total("lag_messages"),
        lag_seconds=max(values["lag_seconds"].values(), default=None),
        scored=total("scored_total"),
        hit_rate=total("hit_ratio", "model"),
        trending_hit_rate=total("hit_ratio", "trending"),
        loss=total("loss"),
        diverged=total("diverged"),
        requests=total("requests_total") or 0,
        failed_requests=sum(count for (_, code), count in values["requests_total"].items() if code.startswith("5")),
        fallbacks=total("answers_total", "fallback"),
        snapshot_time=total("snapshot_timestamp_seconds"),
        snapshot_interval=total("snapshot_interval_seconds"),
        snapshot_failures=total("snapshot_failures_total"),
        unsaved_seconds=total("unsaved_seconds"),
        users=total("ids", "user"),
        max_users=total("ids_limit", "user"),
        items=total("ids", "item"),
        max_items=total("ids_limit", "item"),
        memory=total("memory_bytes"),
        max_memory=total("memory_limit_bytes"),
        missed=total("missed_offsets_total"),
    )


class MetricsHistory:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._points: deque[Point] = deque(maxlen=KEPT_POINTS)
        self.record()

    def record(self) -> None:
        self._points.append(measure(self._metrics))

    def points(self) -> list[Point]:
        """Oldest first; never empty."""
        return list(self._points)
