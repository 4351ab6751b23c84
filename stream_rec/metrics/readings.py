"""Each part's own figures as samples of the catalogue's metrics."""

from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING

import psutil

from stream_rec.metrics.traffic import QueryTraffic
from stream_rec.process.limits import memory_limit

if TYPE_CHECKING:
    from stream_rec.engine.stats import ModelStats
    from stream_rec.evaluation.live import LiveSummary
    from stream_rec.experiments.schema import Report
    from stream_rec.source import Lag

Sample = tuple[str, tuple[str, ...], float]
"""A metric's name, its labels' values, and its value."""


def of_lag(lags: list["Lag"] | None) -> Iterator[Sample]:
    """A source with no partitions to report, such as a file, says nothing of whether it is up."""
    if lags is None or lags:
        yield "source_up", (), int(lags is not None)
    for lag in lags or ():
        yield "lag_messages", (lag.topic, str(lag.partition)), lag.messages
        yield "lag_seconds", (lag.topic, str(lag.partition)), lag.seconds


def of_quality(quality: "LiveSummary") -> Iterator[Sample]:
    yield "scored_total", (), quality.scored
    yield "hit_ratio", ("model",), quality.hit_rate
    yield "hit_ratio", ("trending",), quality.trending_hit_rate
    yield "mean_reciprocal_rank", ("model",), quality.mrr
    yield "mean_reciprocal_rank", ("trending",), quality.trending_mrr
    yield "coverage_ratio", (), quality.coverage


def of_size(stats: "ModelStats") -> Iterator[Sample]:
    yield "model_bytes", (), stats.memory_bytes
    yield from _by_kind("ids", stats.users, stats.items)
    yield from _by_kind("ids_limit", stats.max_users, stats.max_items)


def of_training(stats: "ModelStats") -> Iterator[Sample]:
    yield "clicks_total", (), stats.events
    yield "impressions_total", (), stats.impressions
    yield "trained_total", (), stats.trained
    yield "loss", (), stats.loss
    yield "effective_sample_size", (), stats.effective_sample_size
    for negative, size in stats.gradient.items():
        yield "gradient_size", (negative,), size
    yield "embedding_norm", ("item",), stats.item_norm
    yield "embedding_norm", ("context",), stats.context_norm
    yield "diverged", (), int(stats.diverged)
    yield "forgotten_users_total", (), stats.forgotten
    yield "refused_values_total", (), sum(stats.refused_values.values())
    yield "hidden_items", (), stats.hidden_items
    yield "refused_clicks_total", (), stats.refused
    yield from _by_kind("new_ids_total", stats.new_users, stats.new_items)


def of_evictions(stats: "ModelStats") -> Iterator[Sample]:
    yield from _by_kind("evictions_total", stats.evicted_users, stats.evicted_items, "limit")
    yield from _by_kind("evictions_total", stats.expired_users, stats.expired_items, "age")


def _by_kind(name: str, users: int, items: int, *labels: str) -> Iterator[Sample]:
    yield name, ("user", *labels), users
    yield name, ("item", *labels), items


def of_traffic(by_query: Mapping[str, QueryTraffic]) -> Iterator[Sample]:
    by_query = dict(by_query)
    for query, traffic in by_query.items():
        for status, requests in dict(traffic.statuses).items():
            yield "requests_total", (query, str(status)), requests
    yield "answers_total", ("personal",), sum(traffic.personal for traffic in by_query.values())
    yield "answers_total", ("fallback",), sum(traffic.fallback for traffic in by_query.values())


def of_report(report: "Report", in_force: Container[tuple[str, str, str]]) -> Iterator[Sample]:
    yield "unreadable_request_ids_total", (), report.unreadable_request_ids
    for run in report.placements:
        for variant in (each for each in run.variants if (run.placement, each.variant, run.run) in in_force):
            labels = run.placement, variant.variant
            for count in ("users", "impressions", "clicks", "revenue"):
                yield f"placement_{count}", labels, getattr(variant, count)
            for metric, rate in variant.rates.items():
                if rate is not None:
                    yield "placement_rate", (*labels, metric), rate
                if lift := variant.lifts[metric]:
                    for bound in ("estimate", "low", "high"):
                        yield "experiment_lift_ratio", (*labels, metric, bound), getattr(lift, bound)
            if run.experiment:
                yield "experiment_verdict", (*labels, variant.verdict), 1
                yield "experiment_split_mismatch", (run.placement,), int(not run.split.ok)


def of_process() -> Iterator[Sample]:
    memory = psutil.Process().memory_info()
    yield "memory_bytes", (), memory.rss - (memory.shared if psutil.LINUX else 0)
    yield "memory_limit_bytes", (), memory_limit()
