"""The last hour of the main figures, which the built-in page judges and plots."""

import time
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from stream_rec.metrics.recorder import Metrics, Values
from stream_rec.metrics.thresholds import LOSS_SECONDS

STEP_SECONDS = 2
PLOTTED_SECONDS = 900
_KEPT_POINTS = LOSS_SECONDS // STEP_SECONDS + 1


class Point(Struct, frozen=True, gc=False):
    """Counts are totals. None is a figure that this process does not have."""

    time: float
    accepted: float | None = None
    ignored: float | None = None
    rejected: float | None = None
    source_up: float | None = None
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
    evicted_users: float | None = None
    evicted_items: float | None = None
    expired_users: float | None = None
    expired_items: float | None = None

    @property
    def is_trainer(self) -> bool:
        return self.snapshot_interval is not None

    @property
    def dropped(self) -> float:
        return (self.ignored or 0) + (self.rejected or 0)

    @property
    def messages(self) -> float:
        return (self.accepted or 0) + self.dropped


class Window:
    """Consecutive points up to the present, oldest first."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points, self.now = points, points[-1]
        self.seconds = self.now.time - points[0].time

    def last(self, seconds: float) -> "Window":
        """Gives the fewest points that cover so many seconds, or all of them."""
        after_start = bisect_right(self.points, self.now.time - seconds, key=lambda point: point.time)
        return Window(self.points[max(after_start - 1, 0) :])

    def rise(self, total: str) -> float:
        """Gives by how much a total has grown. One that appears or falls has counted from zero, as in Prometheus."""
        counts: list[float] = [getattr(point, total) or 0 for point in self.points]
        return sum(later - earlier if later >= earlier else later for earlier, later in pairwise(counts))


def measure(values: Values, now: float) -> Point:
    def total(name: str, *first_labels: str) -> float | None:
        found = [value for labels, value in values[name].items() if labels[: len(first_labels)] == first_labels]
        return sum(found) if found else None

    accepted = total("events_total", "accepted")
    return Point(
        time=now,
        accepted=accepted,
        ignored=None if accepted is None else total("events_total", "ignored") or 0,
        rejected=None if accepted is None else total("events_total", "rejected") or 0,
        source_up=total("source_up"),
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
        evicted_users=total("evictions_total", "user", "limit"),
        evicted_items=total("evictions_total", "item", "limit"),
        expired_users=total("evictions_total", "user", "age"),
        expired_items=total("evictions_total", "item", "age"),
    )


class MetricsHistory:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._points: deque[Point] = deque(maxlen=_KEPT_POINTS)
        self.record()

    def record(self) -> None:
        self._points.append(measure(self._metrics.read(), time.time()))

    def points(self) -> list[Point]:
        """Oldest first; never empty."""
        return list(self._points)
