"""What the process tells its metrics, and what they ask of it when they are read."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, get_args

from stream_rec.metrics import readings
from stream_rec.metrics.readings import Sample
from stream_rec.metrics.traffic import QueryTraffic

if TYPE_CHECKING:
    from stream_rec.engine.stats import ModelStats
    from stream_rec.evaluation.live import LiveSummary
    from stream_rec.experiments.schema import Report
    from stream_rec.source import Lag, Tally

log = logging.getLogger(__name__)

SnapshotStep = Literal["write", "index", "publish", "prune", "open"]
Values = defaultdict[str, dict[tuple[str, ...], float]]
"""By a metric's name in the catalogue, then by its labels' values."""


class Metrics:
    """Thread-safe. A `watch_*` callable runs on each reading, on an HTTP thread, and must not block."""

    def __init__(self) -> None:
        self.traffic: defaultdict[str, QueryTraffic] = defaultdict(QueryTraffic)
        self._lock = threading.Lock()
        self._values: Values = defaultdict(dict)
        self._watched: dict[str, Callable[[], Iterator[Sample]]] = {
            "process": readings.of_process,
            "traffic": lambda: readings.of_traffic(self.traffic),
        }
        self._first_unsaved: float | None = None
        self._last_message = 0.0
        self._training = False
        self._evicted_before: dict[tuple[str, ...], float] = {}
        self._set("start_time_seconds", time.time())
        # A counter that first appears at 1 shows no increase, so those that alerts watch start at 0.
        self._add("missed_offsets_total", 0)
        self._add("served_lists_total", 0, "dropped")
        for step in get_args(SnapshotStep):
            self._add("snapshot_failures_total", 0, step)

    def watch_model(self, stats: Callable[[], "ModelStats | None"]) -> None:
        self._watched["model"] = lambda: self._of_model(stats())

    def model_loaded(self, stats: "ModelStats") -> None:
        """Starts the count of evictions at zero. A model's own totals do not tell this run's from an earlier run's."""
        self._evicted_before = {labels: count for _, labels, count in readings.of_evictions(stats)}

    def watch_lag(self, lag: Callable[[], list["Lag"] | None]) -> None:
        self._watched["lag"] = lambda: readings.of_lag(lag())

    def watch_served(self, samples: Callable[[], Iterator[Sample]]) -> None:
        self._watched["served"] = samples

    def watch_placements(self, refused: Callable[[], bool]) -> None:
        self._watched["placements"] = lambda: iter([("placements_refused", (), int(refused()))])

    def watch_quality(self, summary: Callable[[], "LiveSummary"]) -> None:
        self._watched["quality"] = lambda: readings.of_quality(summary())

    def report_ready(self, report: "Report", in_force: Container[tuple[str, str, str]]) -> None:
        """Takes the variants that the settings name, so that no request id can make a label."""
        samples = list(readings.of_report(report, in_force))
        self._watched["report"] = lambda: iter(samples)

    def expect_snapshots(self, every_seconds: float) -> None:
        """Marks this process as the trainer: it reads messages and owes a snapshot of them."""
        self._training = True
        self._set("snapshot_interval_seconds", every_seconds)
        self._add("events_total", 0, "accepted", "")
        self._watched["unsaved"] = self._unsaved

    def count(self, tally: "Tally") -> None:
        """Adds one delivery. For the trainer only, or a sum over pods would count each message many times."""
        self._add("events_total", tally.accepted, "accepted", "")
        for outcome, reasons in (("ignored", tally.ignored), ("rejected", tally.rejected)):
            for reason, messages in reasons.items():
                self._add("events_total", messages, outcome, reason)
        self._add("missed_offsets_total", tally.missed)
        self._add("skipped_values_total", tally.skipped)
        if tally.accepted or tally.ignored or tally.rejected:
            with self._lock:
                self._last_message = time.time()
                self._first_unsaved = self._first_unsaved or self._last_message

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._add("stage_seconds_total", time.perf_counter() - started, name)

    def snapshot_ready(self, created: float, size_bytes: int, recall: float, seconds: float | None = None) -> None:
        """A snapshot was written, in `seconds`, or opened. `created` is the `time.time()` of its export."""
        self._set("snapshot_timestamp_seconds", created)
        self._set("snapshot_size_bytes", size_bytes)
        self._set("index_recall_ratio", recall)
        if seconds is not None:
            self._set("snapshot_duration_seconds", seconds)
            self.saved_up_to(created)

    def saved_up_to(self, moment: float) -> None:
        """Every message counted by this `time.time()` is in a snapshot."""
        with self._lock:
            self._first_unsaved = moment if self._last_message > moment else None

    def snapshot_failed(self, step: SnapshotStep) -> None:
        self._add("snapshot_failures_total", 1, step)

    def read(self) -> Values:
        """Every counter and gauge, now. What is not known yet is left out."""
        with self._lock:
            values: Values = defaultdict(dict, {name: dict(series) for name, series in self._values.items()})
        for subject, samples in list(self._watched.items()):
            try:
                for name, labels, value in samples():
                    if not math.isnan(value):
                        values[name][labels] = value
            except Exception:
                # The other metrics matter most when one part is broken.
                log.exception("could not read the %s metrics", subject)
        return values

    def _of_model(self, stats: "ModelStats | None") -> Iterator[Sample]:
        """A replica's training figures would be those of its snapshot, and would count each click once more."""
        if stats is None:
            return
        yield from readings.of_size(stats)
        if self._training:
            yield from readings.of_training(stats)
            for name, labels, count in readings.of_evictions(stats):
                yield name, labels, count - self._evicted_before.get(labels, 0)

    def _unsaved(self) -> Iterator[Sample]:
        since = self._first_unsaved
        yield "unsaved_seconds", (), 0.0 if since is None else time.time() - since

    def _add(self, name: str, amount: float, *labels: str) -> None:
        with self._lock:
            series = self._values[name]
            series[labels] = series.get(labels, 0) + amount

    def _set(self, name: str, value: float) -> None:
        with self._lock:
            self._values[name][()] = value
