"""Each story is a few hours of metrics, a minute apart. Prometheus and the built-in page must judge it alike."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from stream_rec.metrics.catalogue import METRICS
from stream_rec.metrics.history import measure
from stream_rec.metrics.verdicts import judge
from tests.support.programs import program

ROOT = Path(__file__).resolve().parents[2]
RULES = ROOT / "charts/stream-rec/files/alerts.yaml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]

ACCEPTED, IGNORED, REJECTED = (f'events_total,outcome="{each}"' for each in ("accepted", "ignored", "rejected"))
OURS, TRENDING = 'hit_ratio,ranker="model"', 'hit_ratio,ranker="trending"'
REPLICA_SNAPSHOT = 'snapshot_timestamp_seconds,instance="replica"'
ANSWERED, REFUSED = 'requests_total,code="200"', 'requests_total,code="503"'
EVICTED_USERS, EVICTED_ITEMS = (f'evictions_total,kind="{kind}",reason="limit"' for kind in ("user", "item"))
HEALTHY = {
    "up": "1x180",
    "start_time_seconds": "0x180",
    ACCEPTED: "0+6000x180",
    IGNORED: "0+60x180",
    REJECTED: "0+6x180",
    "source_up": "1x180",
    "lag_messages": "10+1x180",
    "lag_seconds": "0.1x180",
    "unsaved_seconds": "200x180",
    "snapshot_interval_seconds": "300x180",
    "snapshot_timestamp_seconds": "0+60x180",
    REPLICA_SNAPSHOT: "-300+60x180",
    'snapshot_failures_total,step="write"': "0x180",
    OURS: "0.4x180",
    TRENDING: "0.2x180",
    "scored_total": "0+600x180",
    "diverged": "0x180",
    "missed_offsets_total": "0x180",
    ANSWERED: "0+6000x180",
    REFUSED: "0+6x180",
    'ids,kind="user"': "900x180",
    'ids,kind="item"': "90x180",
    EVICTED_USERS: "0x180",
    EVICTED_ITEMS: "0x180",
    "memory_bytes": "50x180",
    "memory_limit_bytes": "100x180",
}
NIGHT = {
    ACCEPTED: "9000x180",
    IGNORED: "0x180",
    REJECTED: "0x180",
    "lag_messages": "0x180",
    "lag_seconds": "0x180",
    "unsaved_seconds": "0x180",
    "snapshot_timestamp_seconds": "0x180",
    REPLICA_SNAPSHOT: "0x180",
    "scored_total": "900x180",
}
NO_LAG = {"lag_messages": "0x10 stale", "lag_seconds": "0x10 stale"}
WELL = {
    "a healthy day": {},
    "a silent night": NIGHT,
    "a topic of mostly page views": {IGNORED: "0+90000x180"},
    "a file, which has no lag": NO_LAG | {"source_up": "_"},
    "users who expire by age": {'evictions_total,kind="user",reason="age"': "0+50x180"},
}
PASSING = {
    "one failed snapshot": {'snapshot_failures_total,step="write"': "0x50 1x130"},
    "a snapshot's peak of memory": {"memory_bytes": "50x50 95 95 50x128"},
    "a restart of the brokers": {"source_up": "1x50 0 0 1x128"},
    "a burst of queries": {REFUSED: "0x50 900x130"},
}
"""The page shows these at once, but they are over before anyone should be woken."""
HARMLESS = WELL | {
    "a night of stray bad messages and page views": NIGHT | {REJECTED: "0+2x180", IGNORED: "0+30x180"},
    "a night with a few unlucky clicks": NIGHT | {OURS: "0.1x180", "scored_total": "0+1x180"},
    "the first click of the morning": NIGHT
    | {
        "lag_messages": "0x99 1 0x80",
        ACCEPTED: "9000x100 9001x80",
        "snapshot_timestamp_seconds": "0x104 6300x75",
        REPLICA_SNAPSHOT: "0x106 6300x73",
    },
    "a first catch-up": {"lag_messages": "9000000-40000x180", "lag_seconds": "600000-3000x180"},
    "a trainer's pod that is replaced": {
        "up": "1x50 stale _x3 1x125",
        "snapshot_interval_seconds": "300x50 stale _x3 300x125",
    },
}
SILENT = HARMLESS | PASSING
SEEN_FROM_OUTSIDE = {"Down", "ReplicaStale"}
"""No process can tell these of itself."""
FIRING = [
    ("Down", {"up": "1x30 0x150"}),
    ("Down", dict.fromkeys(HEALTHY, "0x30 stale") | {'up,instance="replica"': "1x180"}),
    ("LagGrowing", {"lag_messages": "0+1000x180", "lag_seconds": "0+10x180"}),
    ("NothingConsumed", NIGHT | {"lag_messages": "500x180"}),
    ("NothingConsumed", NIGHT | NO_LAG | {"source_up": "_"}),
    ("SourceDown", NIGHT | NO_LAG | {"source_up": "1x10 0x170"}),
    ("LagGrowing", {"lag_messages": "5000x180", "lag_seconds": "600x180"}),
    ("MessagesRejected", {ACCEPTED: "0+5500x180", REJECTED: "0+4500x180"}),
    ("MessagesRejected", {REJECTED: "0+120x180"}),
    ("MessagesRejected", {ACCEPTED: "0+11x180", IGNORED: "0x180", REJECTED: "0+9x180"}),
    ("QueriesFailing", {REFUSED: "0+300x180"}),
    ("SnapshotFailing", {'snapshot_failures_total,step="write"': "0x60 1x11 2x11 3x11 4x80"}),
    ("WorseThanTrending", {OURS: "0.1x180", "scored_total": "900+5x180"}),
    ("Evicting", {EVICTED_USERS: "0+100x180"}),
    ("Evicting", {EVICTED_USERS: "_x70 40x110", "start_time_seconds": "_x70 4200x110"}),
    ("Evicting", {EVICTED_USERS: "0x70 40x9 0x100"}),
    ("Evicting", {EVICTED_ITEMS: "0x50 64x130"}),
    ("MostMessagesDropped", {REJECTED: "0+9000x180"}),
    ("MostMessagesDropped", {ACCEPTED: "9000x180", IGNORED: "0+6000x180"}),
    ("SnapshotStale", {"unsaved_seconds": "0+60x180"}),
    ("ReplicaStale", {REPLICA_SNAPSHOT: "0x180"}),
    ("SnapshotFailing", {'snapshot_failures_total,step="write"': "0+1x180"}),
    ("WorseThanTrending", {OURS: "0.1x180"}),
    ("Diverged", {"diverged": "0x30 1x150"}),
    ("DataMissed", {"missed_offsets_total": "0x70 40x110"}),
    ("DataMissed", {"missed_offsets_total": "_x70 40x110", "start_time_seconds": "_x70 4200x110"}),
    ("MemoryNearLimit", {"memory_bytes": "95x180"}),
]


def series(key, values):
    name, *labels = key.split(",")
    labels += ['job="shop"'] + ([] if "instance" in key else ['instance="trainer"'])
    return {"series": f"{name if name == 'up' else 'stream_rec_' + name}{{{','.join(labels)}}}", "values": values}


def values_of(text):
    """Reads promtool's notation for a series, with None for a gap."""
    for word in text.split():
        if run := re.fullmatch(r"(-?[\d.]+)([+-][\d.]+)?x(\d+)", word):
            yield from (float(run[1]) + float(run[2] or 0) * step for step in range(int(run[3]) + 1))
        elif word.startswith("_") or word == "stale":
            yield from [None] * int(word.partition("x")[2] or 1)
        else:
            yield float(word)


def page_verdicts(story):
    """The overall verdict on the trainer's page, at each minute."""
    readings = [defaultdict(dict) for _ in range(181)]
    for key, text in (HEALTHY | story).items():
        name, labels = key.partition(",")[0], dict(re.findall(r'(\w+)="(\w+)"', key))
        if name in METRICS and "instance" not in labels:
            for reading, value in zip(readings, values_of(text), strict=False):
                if value is not None:
                    reading[name][tuple(labels.get(label, "") for label in METRICS[name].labels)] = value
    points = [measure(reading, 60 * minute) for minute, reading in enumerate(readings)]
    return [judge(points[: minute + 1])["overall"] for minute in range(len(points))]


def promtool_test(folder, story, expression, minute, expected):
    case = {
        "interval": "1m",
        "input_series": [series(*each) for each in (HEALTHY | story).items()],
        "promql_expr_test": [{"expr": expression, "eval_time": f"{minute}m", "exp_samples": expected}],
    }
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
    result = subprocess.run(
        [program("promtool"), "test", "rules", folder / "test.yaml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("story", SILENT)
def test_a_harmless_story_never_fires_an_alert(tmp_path, story):
    promtool_test(tmp_path, SILENT[story], 'max_over_time(ALERTS{alertstate="firing"}[3h])', 180, [])


@pytest.mark.parametrize(("alert", "story"), FIRING, ids=[alert for alert, _ in FIRING])
def test_a_fault_fires_its_alert_and_no_other(tmp_path, alert, story):
    expected = [{"labels": f'{{alertname="StreamRec{alert}"}}', "value": 1}]
    promtool_test(tmp_path, story, 'count by (alertname) (ALERTS{alertstate="firing"})', 100, expected)


@pytest.mark.parametrize(("alert", "story"), [each for each in FIRING if each[0] not in SEEN_FROM_OUTSIDE])
def test_the_page_names_the_alert_that_fires_and_no_other(alert, story):
    verdict = page_verdicts(story)[100]
    assert (verdict.state, verdict.alerts) == ("bad", (f"StreamRec{alert}",))


@pytest.mark.parametrize("story", HARMLESS)
def test_the_page_never_calls_a_harmless_story_bad(story):
    verdicts = page_verdicts(HARMLESS[story])
    assert [verdict for verdict in verdicts if verdict.state == "bad"] == []
    assert story not in WELL or verdicts[100].text.startswith("All is well")


@pytest.mark.parametrize("story", PASSING)
def test_the_page_shows_a_passing_fault_at_once_and_recovers(story):
    verdicts = page_verdicts(PASSING[story])
    assert [verdicts[minute].state for minute in (50, 51, 70)] == ["good", "bad", "good"]


def test_every_alert_has_a_story_and_a_runbook_section():
    assert {f"StreamRec{alert}" for alert, _ in FIRING} == set(ALERTS)
    runbook = (ROOT / "docs/runbook.md").read_text().splitlines()
    assert [line.removeprefix("## ") for line in runbook if line.startswith("## ")] == ALERTS
    assert all(f"docs/runbook.md#{alert.lower()}\n" in RULES.read_text() for alert in ALERTS)
