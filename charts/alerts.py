"""The Prometheus alerts. They share their thresholds with the built-in page's verdicts."""

from typing import NamedTuple

from charts.promql import expand
from stream_rec.metrics import thresholds

_HEAD = """\
# Written by `python -m charts.generate` from charts/alerts.py.
# Plain Prometheus rules. The chart narrows the matcher on `job` to its own release.
groups:
  - name: stream-rec
    rules:
"""


class Alert(NamedTuple):
    name: str
    severity: str
    minutes: int
    """For how long the condition must hold."""
    summary: str
    condition: list[str]
    """Lines of PromQL, in which `@name` is one of our metrics."""


def _by_pod(expression: str) -> str:
    return f"sum by (job, instance) ({expression})"


def _increase(metric: str, seconds: int) -> str:
    return _by_pod(f"increase({metric}[{seconds}s])")


def _any_lately(counter: str) -> list[str]:
    """Also holds for what a process counted while catching up, before its first scrape."""
    return [
        f"increase({counter}[{thresholds.LOSS_SECONDS}s]) > 0",
        f"or {counter} > 0",
        f"  and on (job, instance) time() - @start_time_seconds < {thresholds.LOSS_SECONDS}",
    ]


_MESSAGES = _increase("@events_total", thresholds.COUNT_SECONDS)
_REJECTED = _increase('@events_total{outcome="rejected"}', thresholds.COUNT_SECONDS)
_DROPPED = _increase('@events_total{outcome!="accepted"}', thresholds.COUNT_SECONDS)
_LAG = _by_pod("@lag_messages")

ALERTS = [
    # A trainer's pod that cannot be scheduled or get its volume is no target, so it has no `up` at all.
    Alert(
        "Down",
        "critical",
        10,
        "stream-rec does not answer scrapes, or its trainer is gone.",
        [
            'up{job!=""} == 0 and on (job) count_over_time(@start_time_seconds[1d])',
            "or count by (job) (count_over_time(@snapshot_interval_seconds[1d]))",
            '  unless on (job) (@snapshot_interval_seconds or up{job!=""} == 0)',
        ],
    ),
    Alert(
        "SourceDown",
        "critical",
        5,
        "The brokers, a partition's leader or the topic are away.",
        ["@source_up == 0"],
    ),
    Alert(
        "LagGrowing",
        "warning",
        15,
        "stream-rec is behind, and is not catching up.",
        [
            f"{_LAG} >= {_by_pod('@lag_messages offset 10m')}",
            f"and max by (job, instance) (@lag_seconds) > {thresholds.LAG_SECONDS}",
        ],
    ),
    # A quiet topic is told from a stuck reader by a lag that is known, and is zero.
    Alert(
        "NothingConsumed",
        "critical",
        10,
        "stream-rec reads nothing, though its source is not known to be quiet.",
        [
            f"{_increase('@events_total', thresholds.SILENCE_SECONDS)} == 0",
            f"unless {_LAG} == 0",
            f"unless {_by_pod('@source_up')} == 0",
        ],
    ),
    Alert(
        "MessagesRejected",
        "warning",
        10,
        f"Over {thresholds.REJECTED_SHARE:.0%} of messages are rejected.",
        [
            f"{_REJECTED} > {thresholds.STRAY_REJECTED}",
            f"and {_REJECTED}",
            f"  / {_MESSAGES} > {thresholds.REJECTED_SHARE} <= {thresholds.MOST_REJECTED_SHARE}",
        ],
    ),
    Alert(
        "MostMessagesDropped",
        "critical",
        10,
        "Most messages are rejected or ignored.",
        [
            f"{_REJECTED} > {thresholds.STRAY_REJECTED}",
            f"  > {_MESSAGES} * {thresholds.MOST_REJECTED_SHARE}",
            f"or {_DROPPED} > {thresholds.STRAY_DROPPED}",
            f"  > {_MESSAGES} * {thresholds.MOST_DROPPED_SHARE}",
        ],
    ),
    Alert(
        "QueriesFailing",
        "warning",
        10,
        f"Over {thresholds.FAILED_QUERY_SHARE:.0%} of queries fail or are turned away.",
        [
            _increase('@requests_total{code=~"5.."}', 300),
            f"  > {_increase('@requests_total', 300)} * {thresholds.FAILED_QUERY_SHARE}",
        ],
    ),
    # Not the snapshot's age: none is written while the topic is quiet.
    Alert(
        "SnapshotStale",
        "warning",
        5,
        "What stream-rec has learnt is in no snapshot yet.",
        [
            "@unsaved_seconds",
            f"  > {thresholds.UNSAVED_INTERVALS} * @snapshot_interval_seconds + {thresholds.UNSAVED_GRACE_SECONDS}",
        ],
    ),
    Alert(
        "ReplicaStale",
        "warning",
        15,
        "A replica answers from a much older snapshot than the trainer's.",
        [
            "@snapshot_timestamp_seconds < on (job) group_left () max by (job) (",
            f"  @snapshot_timestamp_seconds - {thresholds.UNSAVED_INTERVALS} * @snapshot_interval_seconds",
            ")",
            "unless @snapshot_interval_seconds",
        ],
    ),
    Alert(
        "SnapshotFailing",
        "warning",
        20,
        "Snapshots keep failing.",
        [f"increase(@snapshot_failures_total[{thresholds.SNAPSHOT_FAILURE_SECONDS}s]) > 0"],
    ),
    Alert(
        "WorseThanTrending",
        "warning",
        30,
        "The model predicts clicks worse than a list of what is trending.",
        [
            'avg_over_time(@hit_ratio{ranker="model"}[30m])',
            '  < ignoring (ranker) avg_over_time(@hit_ratio{ranker="trending"}[30m])',
            f"  - {thresholds.HIT_RATE_MARGIN}",
            f"and @scored_total >= {thresholds.SCORED_CLICKS}",
        ],
    ),
    Alert("Diverged", "critical", 0, "The model's weights are not finite.", ["@diverged == 1"]),
    Alert(
        "DataMissed",
        "warning",
        0,
        "Retention removed messages before stream-rec read them.",
        _any_lately("@missed_offsets_total"),
    ),
    Alert(
        "Evicting",
        "warning",
        0,
        "The model is full, and evicts users or items.",
        _any_lately('@evictions_total{reason="limit"}'),
    ),
    Alert(
        "MemoryNearLimit",
        "warning",
        10,
        f"stream-rec uses over {thresholds.MEMORY_SHARE:.0%} of its memory limit.",
        [f"@memory_bytes / @memory_limit_bytes > {thresholds.MEMORY_SHARE}"],
    ),
]


def _rule(alert: Alert) -> str:
    lines = [
        f"- alert: StreamRec{alert.name}",
        "  expr: |",
        *("    " + expand(line, 'job!=""') for line in alert.condition),
        *([f"  for: {alert.minutes}m"] if alert.minutes else []),
        f"  labels: {{severity: {alert.severity}}}",
        "  annotations:",
        f"    summary: {alert.summary}",
        f"    runbook: docs/runbook.md#streamrec{alert.name.lower()}",
    ]
    return "".join(f"      {line}\n" for line in lines)


def rules() -> str:
    """Gives the text of a Prometheus rule file."""
    return _HEAD + "\n".join(map(_rule, ALERTS))
