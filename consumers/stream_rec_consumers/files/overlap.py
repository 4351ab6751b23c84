"""Finds the clicks of a new file that have been learnt already, from another file or from a topic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from stream_rec.errors import InputError
from stream_rec.events import NO_TIME, EventBatch, Kind
from stream_rec.source import Position
from stream_rec_consumers.click_span import stored_span
from stream_rec_consumers.files.ledger import NOT_BEGUN, Clicks, Entry, Span

_PROBES = 16
_SECOND, _MINUTE = 1000, 60_000
_LATE_SHARE = 0.1
"""Of a new file's clicks, so many may simply have come late."""


@dataclass(slots=True)
class Learnt:
    """Clicks that are in the model, or will be once this run ends."""

    name: str
    clicks: Clicks
    """Those of a topic, or of a file that release 0.1.0 learnt, have a span but no count and no probes."""
    fingerprint: str = ""
    in_this_run: bool = False
    inside: int = 0
    """How many of the new file's clicks are in the span."""
    matched: set[int] = field(default_factory=set)
    """The probes that the new file holds too."""


def learnt_before(position: Position, entries: Mapping[str, Entry]) -> Iterator[Learnt]:
    if span := stored_span(position):
        yield Learnt("a topic", Clicks(0, (span[0], span[1]), []))
    for fingerprint, entry in entries.items():
        clicks = entry.clicks
        if not (entry.mapping or entry.catalogue or entry.useless_under):
            clicks = Clicks(0, (0, end) if (end := position.get("history_end")) else (NO_TIME, NO_TIME), [])
        if clicks and entry.reached != NOT_BEGUN:
            if entry.reached:
                clicks = Clicks(-1, (clicks.span[0], min(clicks.span[1], entry.reached[0])), clicks.probes)
            yield Learnt(entry.name, clicks, fingerprint)


class ClickSummary:
    """Makes a `Clicks` of events that come a batch at a time."""

    def __init__(self) -> None:
        self.count = 0
        self._probes: list[tuple[int, int]] = []

    def add(self, events: EventBatch) -> None:
        rows = _click_rows(events)
        if len(rows):
            times = events.times[rows]
            rows = rows[np.unique([times.argmin(), times.argmax(), *range(0, len(rows), 1 + len(rows) // _PROBES)])]
            self._probes += zip(events.times[rows].tolist(), _hashes(events, rows), strict=True)
            self.count += len(times)

    def clicks(self) -> Clicks | None:
        probes = sorted(probe for probe in self._probes if probe[0] != NO_TIME) or self._probes
        places = np.unique(np.linspace(0, len(probes) - 1, _PROBES).round().astype(int)).tolist()
        return Clicks(self.count, (probes[0][0], probes[-1][0]), [probes[at] for at in places]) if probes else None


class OverlapSearch:
    """Compares the clicks of one new file with those that are learnt. Only those at a probe's time are hashed."""

    def __init__(self, name: str, learnt: list[Learnt]) -> None:
        self._name, self._learnt, self._new = name, learnt, ClickSummary()
        self._probes: dict[int, list[tuple[Learnt, int, int]]] = defaultdict(list)
        for each in learnt:
            each.inside, each.matched = 0, set()
            for number, (time, hash) in enumerate(each.clicks.probes):
                self._probes[hash].append((each, number, time))
        times = np.array([time for probes in self._probes.values() for *_, time in probes], np.int64)
        self._times = np.unique(_rounded(times[times != NO_TIME]))
        self._spans = np.array([each.clicks.span for each in learnt], np.int64).reshape(-1, 2)
        self._any_earlier = any(each.clicks.probes and not each.in_this_run for each in learnt)
        self._any_timeless = any(each.clicks.span[1] == NO_TIME and not each.in_this_run for each in learnt)

    def add(self, events: EventBatch) -> None:
        if not self._learnt or not len(rows := _click_rows(events)):
            return
        self._new.add(events)
        times = np.sort(events.times[rows])
        inside = times.searchsorted(self._spans[:, 1], "right") - times.searchsorted(self._spans[:, 0])
        for at in np.flatnonzero(inside).tolist():
            self._learnt[at].inside += int(inside[at])
        if not (self._any_timeless or (self._any_earlier and times[0] == NO_TIME)):
            held = self._times[times.searchsorted(self._times) < times.searchsorted(self._times, "right")]
            rows = rows[np.isin(events.times[rows], held)]
        for time, hash in zip(events.times[rows].tolist(), _hashes(events, rows), strict=True):
            for each, number, learnt_time in self._probes.get(hash, ()):
                timeless = NO_TIME in (time, learnt_time)
                if not each.in_this_run if timeless else time in _rounded(np.array([learnt_time])):
                    each.matched.add(number)

    def spans_to_skip(self, policy: str) -> list[Span]:
        """Raises InputError where some clicks may be repeats, unless `policy` (`source.overlap`) settles it."""
        spans, new = [], self._new.clicks()
        if new is None:
            return []
        for each in self._learnt:
            if not self._may_repeat(each, new):
                continue
            old, timed = each.clicks, NO_TIME not in (each.clicks.span[0], new.span[0])
            whole = len(each.matched) == len(old.probes) > 0 and each.inside == old.count
            if not (timed and (whole or policy == "skip")):
                raise InputError(self._explain(each, timed))
            was_rounded = new.span[0] in _rounded(np.array(old.span[:1])) and not whole
            spans.append((new.span[0] if was_rounded else old.span[0], old.span[1]))
        return spans

    def _may_repeat(self, each: Learnt, new: Clicks) -> bool:
        timeless = NO_TIME in (each.clicks.span[1], new.span[1])
        same_name = each.name == self._name
        if not each.fingerprint:
            return timeless or each.inside > 0
        if not each.clicks.probes:
            return same_name if timeless else each.inside > (0 if same_name else _LATE_SHARE * new.count)
        expected = sum(timeless or new.span[0] <= time <= new.span[1] for time, _ in each.clicks.probes)
        if each.matched and 2 * len(each.matched) >= expected:
            return True
        # Between two probes, nothing tells an excerpt from other clicks. A file's ids or time zone may be edited.
        unclear = (each.inside and not expected) or (same_name and 2 * each.inside > min(new.count, each.clicks.count))
        return bool(unclear) and not timeless and not each.in_this_run

    def _explain(self, each: Learnt, timed: bool) -> str:
        found = f"{self._name} may repeat clicks that are learnt from {each.name}"
        if each.name == self._name and not each.in_this_run:
            found = f"{self._name} has changed since it was learnt, and may repeat its clicks"
        ways = "source.overlap=learn if they are other clicks. A new state folder learns the file afresh"
        if not timed:
            return f"{found}. Set {ways}"
        first, last = (np.datetime64(time, "ms").astype("datetime64[s]") for time in each.clicks.span)
        return f"{found}. Set source.overlap=skip to leave out all clicks from {first}Z to {last}Z, or {ways}"


def _click_rows(events: EventBatch) -> NDArray[np.intp]:
    return np.flatnonzero(events.kinds == Kind.CLICK)


def _hashes(events: EventBatch, rows: NDArray[np.intp]) -> Iterator[int]:
    pairs = zip(events.users.take(rows).to_pylist(), events.items.take(rows).to_pylist(), strict=True)
    return (xxh32_intdigest(f"{user}\0{item}".encode()) for user, item in pairs)


def _rounded(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """The times as they are, and as a spreadsheet or another export would cut them."""
    return np.concatenate([times // unit * unit for unit in (1, _SECOND, _MINUTE)])
