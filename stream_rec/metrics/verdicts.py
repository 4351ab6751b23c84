"""The four questions, answered in plain words. A verdict is bad while the condition of an alert holds."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from stream_rec.metrics import thresholds
from stream_rec.metrics.history import Point, Window

RECENT_SECONDS = 60
"""Rates are judged over less time than the alerts take, since someone is watching."""
_MESSAGES_FOR_A_SHARE = 1000
"""On a slow topic, shares reach back past `RECENT_SECONDS` for this many messages."""

_Fault = tuple[str, str]
"""The name of an alert, without `StreamRec`, and what to tell the reader."""


class Verdict(Struct, frozen=True):
    state: Literal["good", "waiting", "bad"]
    text: str
    alerts: tuple[str, ...] = ()
    """Those that fire if this lasts. Each has a section in the runbook."""


def judge(points: Sequence[Point]) -> dict[str, Verdict]:
    """Gives a verdict for each question, and an `overall` one. `points` are oldest first."""
    history = Window(points)
    verdicts = {
        "keeping_up": _bad(*_reading_faults(history), *_message_faults(history)) or _keeping_up(history),
        "learning": _bad(*_learning_faults(history.now)) or _learning(history.now),
        "serving": _bad(*_serving_faults(history)) or _serving(history.now),
        "safe": _bad(*_safety_faults(history)) or _safe(history),
    }
    return verdicts | {"overall": _overall(list(verdicts.values()), history.now)}


def _bad(*faults: _Fault) -> Verdict | None:
    if not faults:
        return None
    return Verdict("bad", " ".join(text for _, text in faults), tuple(f"StreamRec{alert}" for alert, _ in faults))


def _overall(verdicts: list[Verdict], now: Point) -> Verdict:
    if bad := [verdict for verdict in verdicts if verdict.state == "bad"]:
        alerts = tuple(alert for verdict in bad for alert in verdict.alerts)
        return Verdict("bad", " ".join(verdict.text for verdict in bad), alerts)
    well = "it keeps up, beats trending and serves" if now.is_trainer else "this replica serves"
    return next((each for each in verdicts if each.state == "waiting"), Verdict("good", f"All is well: {well}."))


def _reading_faults(history: Window) -> Iterator[_Fault]:
    now, recent = history.now, history.last(RECENT_SECONDS)
    if now.source_up == 0:
        yield "SourceDown", "The source cannot be read: the brokers, a partition's leader or the topic are away."
    elif now.lag_messages is None:
        quiet = history.last(thresholds.SILENCE_SECONDS)
        if now.is_trainer and quiet.seconds >= thresholds.SILENCE_SECONDS and not quiet.rise("messages"):
            yield "NothingConsumed", f"Nothing has been read for {_duration(quiet.seconds)}."
    elif recent.seconds >= RECENT_SECONDS and all(point.lag_messages for point in recent.points):
        if now.is_trainer and not recent.rise("messages"):
            yield "NothingConsumed", f"Nothing is being read, though {now.lag_messages:,.0f} messages are waiting."
        if _is_behind(now) and now.lag_messages >= (recent.points[0].lag_messages or 0):
            yield "LagGrowing", f"Reading is {_duration(now.lag_seconds or 0)} behind, and is not catching up."


def _is_behind(now: Point) -> bool:
    return (now.lag_seconds or 0) > thresholds.LAG_SECONDS


def _message_faults(history: Window) -> Iterator[_Fault]:
    counted = history.last(thresholds.COUNT_SECONDS)
    rejected, dropped = _shares(history)
    advice = "`stream-rec check` shows why."
    if counted.rise("rejected") > thresholds.STRAY_REJECTED and rejected > thresholds.REJECTED_SHARE:
        alert = "MostMessagesDropped" if rejected > thresholds.MOST_REJECTED_SHARE else "MessagesRejected"
        yield alert, f"{rejected:.0%} of messages are rejected. {advice}"
    elif counted.rise("dropped") > thresholds.STRAY_DROPPED and dropped > thresholds.MOST_DROPPED_SHARE:
        yield "MostMessagesDropped", f"Nearly all messages are ignored. {advice}"


def _shares(history: Window) -> tuple[float, float]:
    """Gives the share of the latest messages that was rejected, and the share that was rejected or ignored."""
    for seconds in range(RECENT_SECONDS, thresholds.COUNT_SECONDS + 1, RECENT_SECONDS):
        latest = history.last(seconds)
        if (messages := latest.rise("messages")) >= _MESSAGES_FOR_A_SHARE:
            break
    return latest.rise("rejected") / max(messages, 1), latest.rise("dropped") / max(messages, 1)


def _keeping_up(history: Window) -> Verdict:
    now, reading = history.now, history.last(RECENT_SECONDS).rise("messages")
    rejected, dropped = _shares(history)
    if _is_behind(now):
        return Verdict("waiting", f"Catching up: {now.lag_messages:,.0f} messages to go.")
    if not now.is_trainer:
        if now.lag_messages is None:
            return Verdict("good", "This replica follows snapshots, and reads no topic.")
        return Verdict("good", "Yes. This replica's histories follow the topic.")
    if rejected > thresholds.REJECTED_SHARE:
        return Verdict("waiting", f"{rejected:.0%} of the few recent messages were rejected.")
    if dropped > thresholds.MOST_DROPPED_SHARE:
        return Verdict("waiting", "The few recent messages were ignored.")
    if reading:
        return Verdict("good", "Yes. Messages are read as they arrive.")
    if now.lag_messages == 0:
        return Verdict("good", "Yes. The topic is quiet.")
    return Verdict("waiting", "Nothing is being read at the moment.")


def _lead(now: Point) -> float | None:
    """Gives the model's hit rate less trending's, once enough clicks have been scored."""
    if now.hit_rate is None or now.trending_hit_rate is None or (now.scored or 0) < thresholds.SCORED_CLICKS:
        return None
    return now.hit_rate - now.trending_hit_rate


def _hit_rates(now: Point) -> str:
    return f"{now.hit_rate:.0%} of next clicks are in its top 20; trending gets {now.trending_hit_rate:.0%}."


def _learning_faults(now: Point) -> Iterator[_Fault]:
    if now.diverged:
        yield "Diverged", "The weights have diverged. Restart to go on from the last good snapshot."
    if (_lead(now) or 0) < -thresholds.HIT_RATE_MARGIN:
        yield "WorseThanTrending", f"Worse than trending. {_hit_rates(now)}"


def _learning(now: Point) -> Verdict:
    if not now.is_trainer:
        if now.snapshot_time is None:
            return Verdict("waiting", "This replica has no snapshot yet.")
        return Verdict("good", "The trainer learns for this replica. Its own page says how well.")
    if (lead := _lead(now)) is None:
        return Verdict("waiting", "Too few clicks have been scored to tell.")
    if lead < thresholds.HIT_RATE_MARGIN:
        return Verdict("waiting", f"Level with trending so far. {_hit_rates(now)}")
    return Verdict("good", f"Yes. {_hit_rates(now)}")


def _serving_faults(history: Window) -> Iterator[_Fault]:
    now, recent = history.now, history.last(RECENT_SECONDS)
    if failures := history.last(thresholds.SNAPSHOT_FAILURE_SECONDS).rise("snapshot_failures"):
        period = _duration(thresholds.SNAPSHOT_FAILURE_SECONDS)
        yield "SnapshotFailing", f"Snapshot failures in the last {period}: {failures:,.0f}. The log says why."
    allowed = thresholds.UNSAVED_INTERVALS * (now.snapshot_interval or 0) + thresholds.UNSAVED_GRACE_SECONDS
    if (unsaved := now.unsaved_seconds or 0) > allowed:
        yield "SnapshotStale", f"A snapshot is overdue: messages have waited {_duration(unsaved)} for one."
    if (failed := recent.rise("failed_requests")) > thresholds.FAILED_QUERY_SHARE * recent.rise("requests"):
        yield "QueriesFailing", f"{failed:,.0f} queries failed or were turned away in the last minute."


def _serving(now: Point) -> Verdict:
    if not now.items:
        return Verdict("waiting", "There is no item to recommend yet.")
    if now.snapshot_time is None:
        return Verdict("good", "Yes, from the live model. The first snapshot is still to come.")
    return Verdict("good", f"Yes. The last snapshot is {_duration(max(now.time - now.snapshot_time, 0))} old.")


def _safety_faults(history: Window) -> Iterator[_Fault]:
    hour, period = history.last(thresholds.LOSS_SECONDS), _duration(thresholds.LOSS_SECONDS)
    if (memory := _memory_share(history.now)) > thresholds.MEMORY_SHARE:
        yield "MemoryNearLimit", f"Memory is at {memory:.0%} of its limit."
    if missed := hour.rise("missed"):
        yield "DataMissed", f"Retention removed {missed:,.0f} offsets before they were read."
    if evicted := _users_and_items(hour.rise("evicted_users"), hour.rise("evicted_items")):
        yield "Evicting", f"The model is full: it evicted {evicted} in the last {period}."


def _safe(history: Window) -> Verdict:
    now, hour = history.now, history.last(thresholds.LOSS_SECONDS)
    if now.users is None:
        return Verdict("waiting", "No model is loaded yet.")
    text = f"Yes. {now.users:,.0f} users and {now.items:,.0f} items in {_memory_share(now):.0%} of memory."
    if expired := _users_and_items(hour.rise("expired_users"), hour.rise("expired_items")):
        text += f" {expired} expired by age in the last {_duration(thresholds.LOSS_SECONDS)}."
    return Verdict("good", text)


def _memory_share(now: Point) -> float:
    return (now.memory or 0) / (now.max_memory or 1)


def _users_and_items(users: float, items: float) -> str:
    return " and ".join(f"{count:,.0f} {kind}" for kind, count in (("users", users), ("items", items)) if count)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"
