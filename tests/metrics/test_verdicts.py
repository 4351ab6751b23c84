import pytest
from msgspec.structs import replace

from stream_rec.metrics.history import Point
from stream_rec.metrics.verdicts import judge

THEN = Point(
    time=0, accepted=1000, ignored=0, rejected=0, lag_messages=5, lag_seconds=0.1, scored=1000, hit_rate=0.4,
    trending_hit_rate=0.2, requests=0, failed_requests=0, snapshot_time=0, snapshot_interval=300, snapshot_failures=0,
    unsaved_seconds=0, users=10, items=10, memory=1, max_memory=4, missed=0, evicted_users=0, expired_users=0,
)  # fmt: skip
NOW = replace(THEN, time=60, accepted=2000, requests=1000)


@pytest.mark.parametrize(
    ("change", "state", "words"),
    [
        ({}, "good", "All is well"),
        ({"accepted": 1000, "lag_messages": 0, "requests": 0}, "good", "All is well"),
        ({"ignored": 9000}, "good", "All is well"),
        ({"ignored": 9000, "accepted": 1001}, "bad", "Nearly all messages are ignored"),
        ({"accepted": 1550, "rejected": 450}, "bad", "45% of messages are rejected"),
        ({"accepted": 1000, "rejected": 3}, "waiting", "100% of the few recent messages were rejected"),
        ({"lag_messages": 900, "lag_seconds": 600}, "bad", "10 min behind"),
        ({"lag_messages": 3, "lag_seconds": 600}, "waiting", "Catching up"),
        ({"source_up": 0, "lag_messages": None, "lag_seconds": None}, "bad", "cannot be read"),
        ({"accepted": 1000, "lag_messages": None, "lag_seconds": None}, "waiting", "Nothing is being read"),
        ({"scored": 20, "hit_rate": 0.0}, "waiting", "Too few"),
        ({"hit_rate": 0.1}, "bad", "Worse than trending"),
        ({"diverged": 1}, "bad", "diverged"),
        ({"snapshot_failures": 1}, "bad", "Snapshot failures in the last 15 min: 1"),
        ({"unsaved_seconds": 2000}, "bad", "overdue"),
        ({"failed_requests": 50}, "bad", "50 queries"),
        ({"memory": 3.8}, "bad", "95%"),
        ({"missed": 7}, "bad", "7 offsets"),
        ({"evicted_users": 1200}, "bad", "evicted 1,200 users in"),
        ({"evicted_users": 3, "diverged": 1}, "bad", "last good snapshot. The model is full"),
    ],
)
def test_the_overall_verdict_names_what_is_wrong(change, state, words):
    overall = judge([THEN, replace(NOW, **change)])["overall"]
    assert overall.state == state and words in overall.text


def test_expiry_by_age_is_shown_and_is_no_fault():
    safe = judge([THEN, replace(NOW, expired_users=40)])["safe"]
    assert safe.state == "good" and "40 users expired by age" in safe.text


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({}, "good"),
        ({"source_up": 1, "lag_messages": 2, "lag_seconds": 0.1}, "good"),
        ({"source_up": 1, "lag_messages": 2, "lag_seconds": 600}, "bad"),
        ({"source_up": 0}, "bad"),
        ({"snapshot_time": None, "users": None, "items": None}, "waiting"),
    ],
)
def test_a_replica_is_judged_by_what_a_replica_does(change, state):
    first = replace(Point(time=0, snapshot_time=0, users=10, items=10, memory=1, max_memory=4), **change)
    assert judge([first, replace(first, time=900)])["overall"].state == state
