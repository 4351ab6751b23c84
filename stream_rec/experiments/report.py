"""Makes the report from a model's counts."""

import math
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from stream_rec.experiments import statistics, verdicts
from stream_rec.experiments.schema import Day, Lift, PlacementReport, Report, Split, VariantReport, VariantVerdict
from stream_rec.experiments.statistics import METRICS
from stream_rec.kernels.bundle import Array, Record
from stream_rec.outcomes.arms import TOTALS
from stream_rec.outcomes.request_ids import ALL_USERS, Label
from stream_rec.store.clock import DAY
from stream_rec.store.model import Model

MOST_DAYS = 90
_HOUR = DAY // 24
_COUNTS = ("lists", "impressions", "clicks", "purchases", "credited_purchases")


class Counts(NamedTuple):
    """A copy of what the report is made from, so that the model need not stay locked."""

    runs: Array
    hashes: Array
    run_of: Array
    labels: list[Label | None]
    totals: Array
    days: Array
    unreadable: int

    @classmethod
    def of(cls, m: Model) -> "Counts":
        arms, count = m.arms, len(m.arms)
        labels = [Label.parse(text.tobytes().rstrip(b"\0")) for text in arms.labels["text"][:count]]
        hashes, run_of, totals = (array[:count].copy() for array in (arms.hashes, arms.run_of, arms.totals))
        unreadable = int(arms.state["unreadable"])
        return cls(arms.held_runs.copy(), hashes, run_of, labels, totals, m.daily_totals.days, unreadable)


def make_report(counts: Counts, placement: str | None = None, days: int = MOST_DAYS) -> Report:
    """Gives each placement's latest experiment, then its earlier ones, then its lists outside any."""
    runs, reports = counts.runs, list[PlacementReport]()
    # By the hour, so that the last answers under old shares do not pass for the latest experiment.
    for run in np.lexsort((-runs["serial"], -(runs["until"] // _HOUR), ~runs["is_experiment"])):
        arms = np.flatnonzero(counts.run_of == run).tolist()
        labels = {arm: label for arm in arms if (label := counts.labels[arm])}
        if labels and placement in (None, name := next(iter(labels.values())).placement):
            is_latest = not (runs[run]["is_experiment"] and any(each.placement == name for each in reports))
            reports.append(_report_run(counts, runs[run], labels, is_latest, days))
    return Report(1 - statistics.ALPHA, counts.unreadable, sorted(reports, key=lambda each: each.placement))


def moment(time: Any) -> datetime:
    """Takes milliseconds since 1970."""
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(time))


def _report_run(counts: Counts, run: Record, labels: dict[int, Label], is_latest: bool, days: int) -> PlacementReport:
    arms = sorted(labels, key=lambda arm: (not labels[arm].control, labels[arm].variant))
    first, is_experiment = labels[arms[0]], bool(run["is_experiment"])
    dates, series = _series(counts, arms, int(run["until"]) // DAY, days)
    shares = [labels[arm].share / ALL_USERS for arm in arms]
    p_value = statistics.split_p_value(counts.totals["users"][arms].tolist(), shares)
    split, variants = Split(p_value > statistics.SPLIT_ALPHA, p_value), []
    is_measured = {metric: np.nansum(rate) > 0 for metric, rate in statistics.rates(series[:, -1]).items()}
    for arm, totals in zip(arms, series, strict=True):
        is_compared = first.control and arm != arms[0] and split.ok
        lifts = statistics.lifts(series[0], totals, len(arms) - 1) if is_compared else {}
        rates = {key: rate for key, rate in statistics.rates(totals).items() if is_measured[key] or key == METRICS[0]}
        history = [_day(day, at, totals, rates, lifts) for at, day in enumerate(dates)]
        now, verdict = history[-1], _standing_verdict(labels[arm], split)
        variants.append(
            VariantReport(
                variant=labels[arm].variant,
                share=labels[arm].share / ALL_USERS,
                **{name: int(totals[name][-1]) for name in ("users", "crossed_users", "buyers", *_COUNTS)},
                revenue=round(float(totals["revenue"][-1].sum()), 6),
                credited_revenue=round(float(totals["credited_revenue"][-1]), 6),
                rates=now.rates,
                lifts=now.lifts,
                verdict=verdict or verdicts.judge_variant(now.rates, now.lifts),
                days=history,
            )
        )
    outcome, winner, summary = verdicts.judge(variants, split) if is_experiment else verdicts.NO_EXPERIMENT
    return PlacementReport(
        placement=first.placement,
        run=first.run,
        experiment=is_experiment,
        latest=is_latest,
        closed=bool(run["closed"]),
        since=moment(run["since"]),
        until=moment(run["until"]),
        control=first.variant if first.control else None,
        verdict=outcome,
        winner=winner,
        summary=summary,
        split=split,
        variants=variants,
    )


def _standing_verdict(label: Label, split: Split) -> VariantVerdict | None:
    """Gives the verdict of a variant that is not compared."""
    if not label.variant:
        return "no experiment"
    return "control" if label.control else None if split.ok else "split mismatch"


def _series(counts: Counts, arms: list[int], last_shown: int, most: int) -> tuple[list[date], Array]:
    """Gives days, and each arm's totals on each. The last has the present totals."""
    hashes = counts.hashes[arms]
    records = counts.days[np.isin(counts.days["arm"], hashes)] if most > 1 else counts.days[:0]
    past = np.unique(records["day"])[1 - most :]
    records, series = records[np.isin(records["day"], past)], np.zeros((len(arms), len(past) + 1), counts.totals.dtype)
    places = np.argmax(records["arm"][:, None] == hashes, 1), np.searchsorted(past, records["day"])
    for name in TOTALS:
        series[name][places] = records[name]
    series[:, -1] = counts.totals[arms]
    today = max(last_shown, int(past.max(initial=-1)) + 1)
    return [moment(day * DAY).date() for day in (*past, today)], series


def _day(day: date, at: int, totals: Array, rates: dict[str, Array], lifts: dict[str, statistics.Interval]) -> Day:
    known_rates = {metric: float(rate[at]) for metric, rate in rates.items() if math.isfinite(rate[at])}
    known_lifts = {
        metric: Lift(*(float(bound[at]) for bound in lift))
        for metric, lift in lifts.items()
        if math.isfinite(lift.high[at])
    }
    unknown = dict.fromkeys(METRICS)
    return Day(day, int(totals["users"][at]), unknown | known_rates, unknown | known_lifts)
