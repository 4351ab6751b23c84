"""The Grafana dashboard: a row for each question of the metrics' catalogue."""

from itertools import count
from typing import Any, NamedTuple

from charts.promql import expand
from stream_rec.metrics.catalogue import PREFIX, QUESTIONS

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH, PANELS_A_LINE, PANEL_HEIGHT = 24, 4, 7


class Panel(NamedTuple):
    title: str
    unit: str
    good: str
    """What good looks like."""
    queries: dict[str, str]
    """By legend. `@name` is a metric of the chosen job, and `@name{...}` narrows it further."""
    least: int | None = 0
    """Where its axis starts; None to fit the values."""


def rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('@request_duration_seconds_bucket', 'le')})"


KEEPING_UP = [
    Panel(
        "Messages a second",
        "short",
        "Accepted follows your traffic and rejected stays near zero. Ignored is for types such as page views.",
        {"{{outcome}} {{reason}}": rate("@events_total", "outcome, reason")},
    ),
    Panel(
        "Lag in messages",
        "short",
        "Near zero, or falling during a first catch-up. A gap means that the source could not be read.",
        {"{{topic}}/{{partition}}": "max by (topic, partition) (@lag_messages)"},
    ),
    Panel(
        "Lag in time",
        "s",
        "Under a second or two. Answers miss the clicks of this last stretch.",
        {"{{topic}}/{{partition}}": "max by (topic, partition) (@lag_seconds)"},
    ),
    Panel(
        "Time in each stage",
        "percentunit",
        "Training well under 100%: the rest is headroom. Reading includes waiting for messages.",
        {"{{stage}}": rate("@stage_seconds_total", "stage")},
    ),
]
LEARNING = [
    Panel(
        "Next click in the top 20",
        "percentunit",
        "The model above trending. Clicks are scored before they are learnt.",
        {"{{ranker}}": "avg by (ranker) (@hit_ratio)"},
    ),
    Panel(
        "Mean reciprocal rank",
        "short",
        "The model above trending.",
        {"{{ranker}}": "avg by (ranker) (@mean_reciprocal_rank)"},
    ),
    Panel("Loss", "short", "Level over days. A jump means that the traffic changed.", {"loss": "avg(@loss)"}),
    Panel(
        "Gradient by kind of negative",
        "short",
        "Level and above zero. Negatives whose gradient has vanished train nothing.",
        {"{{negative}}": "avg by (negative) (@gradient_size)"},
    ),
    Panel(
        "Effective sample size",
        "short",
        "Well above 1. Near 1, a single negative carries each click's gradient.",
        {"negatives": "avg(@effective_sample_size)"},
    ),
    Panel(
        "Embedding norms",
        "short",
        "They rise at first and then level off, and diverged stays at 0.",
        {"{{of}}": "avg by (of) (@embedding_norm)", "diverged": "max(@diverged)"},
    ),
    Panel(
        "Catalogue coverage",
        "percentunit",
        "Level. A fall means that a few popular items fill every list.",
        {"coverage": "avg(@coverage_ratio)"},
    ),
    Panel(
        "Clicks that bring a new user or item",
        "percentunit",
        "Level and well under 100%. Near 100% the id changes with every event, so the wrong field is mapped.",
        {"{{kind}}": f"{rate('@new_ids_total', 'kind')} / on () group_left () {rate('@clicks_total')}"},
    ),
]
SERVING = [
    Panel(
        "Snapshot age",
        "s",
        "A saw-tooth about as high as the interval. Age may grow on a quiet topic, but unsaved may not.",
        {
            "age {{instance}}": "time() - @snapshot_timestamp_seconds",
            "unsaved": "max(@unsaved_seconds)",
            "interval": "max(@snapshot_interval_seconds)",
        },
    ),
    Panel(
        "Snapshot size",
        "bytes",
        "It levels off, with room on the volume for every retained snapshot and one more.",
        {"size": "max(@snapshot_size_bytes)"},
    ),
    Panel(
        "Snapshot duration",
        "s",
        "Well under the interval, and under 25 s so that the last one fits a pod's grace period.",
        {"duration": "max(@snapshot_duration_seconds)"},
    ),
    Panel(
        "Snapshot failures an hour",
        "short",
        "Zero.",
        {"{{step}}": "sum by (step) (increase(@snapshot_failures_total[1h]))"},
    ),
    Panel("Index recall", "percentunit", "At least 95%.", {"recall at 20": "min(@index_recall_ratio)"}),
    Panel(
        "Requests a second",
        "reqps",
        "Nearly all 200. 503 means overload: add replicas.",
        {"{{code}}": rate("@requests_total", "code")},
    ),
    Panel(
        "Latency",
        "s",
        "p99 of a few milliseconds at most. Time spent waiting to be read is not included.",
        {"p50": latency(0.5), "p99": latency(0.99)},
    ),
    Panel(
        "Fallback answers",
        "percentunit",
        "About your share of first-time visitors. Near 100%, queries use other ids than the topic does.",
        {"fallbacks": rate('@answers_total{kind="fallback"}') + " / " + rate("@answers_total")},
    ),
]
_VARIANT = "{{placement}} {{variant}}"


def _rate_panel(title: str, metric: str, unit: str) -> Panel:
    query = f'max by (placement, variant) (@placement_rate{{metric="{metric}"}})'
    return Panel(
        title, unit, "Higher. It is over the whole experiment; only the lift tells it from chance.", {_VARIANT: query}
    )


def _lift_panel(title: str, metric: str) -> Panel:
    query = f'max by (placement, variant, bound) (@experiment_lift_ratio{{metric="{metric}"}})'
    good = "Low is above zero. The interval holds however often you look."
    return Panel(f"Lift in {title}", "percentunit", good, {_VARIANT + " {{bound}}": query}, least=None)


PAYING_OFF = [
    Panel(
        "Users by variant",
        "short",
        "In proportion to the shares, with no mismatch. After a mismatch no result can be trusted.",
        {
            _VARIANT: "max by (placement, variant) (@placement_users)",
            "{{placement}} split mismatch": "max by (placement) (@experiment_split_mismatch)",
        },
    ),
    _rate_panel("Click-through", "click_through", "percentunit"),
    _rate_panel("Conversion", "conversion", "percentunit"),
    _rate_panel("Revenue per user", "revenue_per_user", "short"),
    Panel(
        "Verdicts",
        "short",
        "Better. Too early means that it needs more users.",
        {_VARIANT + ": {{verdict}}": "max by (placement, variant, verdict) (@experiment_verdict)"},
    ),
    _lift_panel("click-through", "click_through"),
    _lift_panel("conversion", "conversion"),
    _lift_panel("revenue per user", "revenue_per_user"),
    Panel(
        "Impressions by variant",
        "short",
        "Rising, and no unreadable request ids. Those were changed on their way back, or are not stream-rec's.",
        {
            _VARIANT: "max by (placement, variant) (@placement_impressions)",
            "unreadable request ids": "max(@unreadable_request_ids_total)",
        },
    ),
]
SAFE = [
    Panel(
        "Users and items against their limits",
        "percentunit",
        "Under 100%. At the limit the longest idle are evicted.",
        {"{{kind}}": "max by (kind) (@ids / @ids_limit)"},
    ),
    Panel(
        "Memory",
        "bytes",
        "Under 90% of the limit, at a snapshot's peak too.",
        {"{{instance}}": "@memory_bytes", "model": "max(@model_bytes)", "limit": "max(@memory_limit_bytes)"},
    ),
    Panel(
        "Evictions a second",
        "short",
        "Zero at the limit. Evictions there mean a flood of new ids or too little memory.",
        {
            "{{kind}} {{reason}}": rate("@evictions_total", "kind, reason"),
            "forgotten on request": rate("@forgotten_users_total"),
        },
    ),
    Panel(
        "Missed offsets",
        "short",
        "Zero. Otherwise retention removed messages before they were read.",
        {"since the start": "sum(@missed_offsets_total)"},
    ),
]


def _time_series(panel: Panel) -> dict[str, Any]:
    return {
        "type": "timeseries",
        "title": panel.title,
        "description": f"Good: {panel.good}",
        "datasource": DATASOURCE,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": panel.least}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + number), "expr": expand(query, 'job="$job"'), "legendFormat": legend}
            for number, (legend, query) in enumerate(panel.queries.items())
        ],
    }


def dashboard() -> dict[str, Any]:
    panels, ids, top, width = [], count(1), 0, GRID_WIDTH // PANELS_A_LINE
    for question, row in zip(QUESTIONS, (KEEPING_UP, LEARNING, SERVING, PAYING_OFF, SAFE), strict=True):
        place = {"x": 0, "y": top, "w": GRID_WIDTH, "h": 1}
        panels.append({"id": next(ids), "type": "row", "title": question, "collapsed": False, "gridPos": place})
        for number, panel in enumerate(row):
            line, column = divmod(number, PANELS_A_LINE)
            place = {"x": column * width, "y": top + 1 + line * PANEL_HEIGHT, "w": width, "h": PANEL_HEIGHT}
            panels.append({"id": next(ids), **_time_series(panel), "gridPos": place})
        top = place["y"] + PANEL_HEIGHT
    jobs = f"label_values({PREFIX}start_time_seconds, job)"
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        {"name": "job", "type": "query", "datasource": DATASOURCE, "query": jobs, "refresh": 2},
    ]
    return {
        "uid": "stream-rec",
        "title": "stream-rec",
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": variables},
        "panels": panels,
    }
