"""Finds the clicks of a new file that have been learnt already, from another file or from a topic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from stream_rec.errors import InputError
from stream_rec.events import NO_TIME, EventBatch
from stream_rec.source import Position
from stream_rec_consumers.click_span import stored_span
from stream_rec_consumers.fields.values import Hashes
from stream_rec_consumers.files.checksums import added
from stream_rec_consumers.files.ledger import NOT_BEGUN, ClickSummary, Entry, Span

_PROBES = 16
_UNITS = (1, 1000, 60_000)
"""A spreadsheet or another export may cut times to seconds or minutes."""
_LATE_SHARE = 0.1
"""Of a new file's clicks, so many may simply have come late."""


@dataclass(frozen=True, slots=True, eq=False)
class Learnt:
    """Clicks that are in the model, or will be once this run ends."""

    name: str
    clicks: ClickSummary
    """Those of a topic, or of a file that release 0.1.0 learnt, have a span but no count and no probes."""
    fingerprint: str = ""
    in_this_run: bool = False


class LearntClicks:
    """The spans and probes of all that is learnt, indexed so that thousands of files can be compared with them."""

    def __init__(self, position: Position, entries: Mapping[str, Entry]) -> None:
        self.sources: list[Learnt] = []
        self.spans = np.empty((0, 2), np.int64)
        self.probes: dict[int, list[tuple[Learnt, int, int]]] = defaultdict(list)
        """By hash: the source, the probe's number in it, and its time."""
        self.probe_times = np.empty(0, np.int64)
        self.add(earlier := list(_learnt_before(position, entries)))
        self.any_earlier = any(each.clicks.probes for each in earlier)
        self.any_timeless = any(each.clicks.probes and each.clicks.span[1] == NO_TIME for each in earlier)
        self.unprobed = [each for each in earlier if not each.clicks.probes]

    def add(self, sources: list[Learnt]) -> None:
        self.sources += sources
        self.spans = np.append(self.spans, np.array([each.clicks.span for each in sources], np.int64).reshape(-1, 2), 0)
        for each in sources:
            for number, (time, hash) in enumerate(each.clicks.probes):
                self.probes[hash].append((each, number, time))
        times = np.array([time for each in sources for time, _ in each.clicks.probes if time != NO_TIME], np.int64)
        times = np.unique(_rounded(times))
        self.probe_times = np.insert(self.probe_times, self.probe_times.searchsorted(times), times)


def _learnt_before(position: Position, entries: Mapping[str, Entry]) -> Iterator[Learnt]:
    if span := stored_span(position):
        yield Learnt("a topic", ClickSummary(0, (span[0], span[1]), []))
    for fingerprint, entry in entries.items():
        clicks = entry.clicks
        if not (entry.mapping or entry.catalogue or entry.useless_under):
            clicks = ClickSummary(0, (0, end) if (end := position.get("history_end")) else (NO_TIME, NO_TIME), [])
        if clicks and entry.reached != NOT_BEGUN:
            if entry.reached:
                clicks = ClickSummary(-1, (clicks.span[0], min(clicks.span[1], entry.reached[0])), clicks.probes)
            yield Learnt(entry.name, clicks, fingerprint)


class ClickSummariser:
    """Makes a `ClickSummary` of events that come a batch at a time."""

    def __init__(self) -> None:
        self.count = self._checksum = 0
        self._probes: list[tuple[int, int]] = []

    def add(self, events: EventBatch, hashes: Hashes) -> None:
        if len(rows := _click_rows(events)):
            clicks = slice(None) if len(rows) == len(events) else rows
            times, self._checksum = events.times[clicks], added(self._checksum, hashes[clicks])
            rows = rows[np.unique([times.argmin(), times.argmax(), *range(0, len(rows), 1 + len(rows) // _PROBES)])]
            self._probes += zip(events.times[rows].tolist(), _hashes(events, rows), strict=True)
            self.count += len(times)

    def clicks(self) -> ClickSummary | None:
        probes = sorted(probe for probe in self._probes if probe[0] != NO_TIME) or self._probes
        places = np.unique(np.linspace(0, len(probes) - 1, _PROBES).round().astype(int)).tolist()
        if not probes:
            return None
        return ClickSummary(self.count, (probes[0][0], probes[-1][0]), [probes[at] for at in places], self._checksum)


class OverlapSearch:
    """Compares the clicks of one new file with those that are learnt. Only those at a probe's time are hashed."""

    def __init__(self, name: str, fingerprints: list[str], learnt: LearntClicks) -> None:
        """`fingerprints` are the file's own, now and before it was appended to."""
        self._name, self._own, self._learnt, self._new = name, fingerprints, learnt, ClickSummariser()
        self._inside = np.zeros(len(learnt.sources), np.int64)
        """How many of the new clicks are in each span."""
        self._sums = np.zeros(len(learnt.sources), np.uint64)
        """The sum of their hashes."""
        self._matched: dict[Learnt, set[int]] = defaultdict(set)

    def add(self, events: EventBatch, hashes: Hashes) -> None:
        learnt = self._learnt
        if not learnt.sources or not len(rows := _click_rows(events)):
            return
        self._new.add(events, hashes)
        by_time = rows[events.times[rows].argsort(kind="stable")]
        times, sums = events.times[by_time], np.append(np.uint64(0), hashes[by_time].cumsum())
        starts, ends = times.searchsorted(learnt.spans[:, 0]), times.searchsorted(learnt.spans[:, 1], "right")
        self._inside += ends - starts
        self._sums += sums[ends] - sums[starts]
        if not (learnt.any_timeless or (learnt.any_earlier and times[0] == NO_TIME)):
            near = learnt.probe_times[slice(*learnt.probe_times.searchsorted([times[0], times[-1] + 1]))]
            rows = rows[np.isin(events.times[rows], near[times[times.searchsorted(near)] == near])]
        for time, hash in zip(events.times[rows].tolist(), _hashes(events, rows), strict=True):
            for each, number, learnt_time in learnt.probes.get(hash, ()):
                timeless = NO_TIME in (time, learnt_time)
                if not each.in_this_run if timeless else time in (learnt_time // unit * unit for unit in _UNITS):
                    self._matched[each].add(number)

    def spans_to_skip(self, policy: str) -> list[Span]:
        """Raises InputError where some clicks may be repeats, unless `policy` (`source.overlap`) settles it."""
        if (new := self._new.clicks()) is None:
            return []
        spans = []
        inside = {self._learnt.sources[at]: int(self._inside[at]) for at in np.flatnonzero(self._inside).tolist()}
        for each in dict.fromkeys([*self._matched, *inside, *self._learnt.unprobed]):
            if each.fingerprint in self._own or not self._may_repeat(each, inside.get(each, 0), new):
                continue
            old, timed = each.clicks, NO_TIME not in (each.clicks.span[0], new.span[0])
            whole = (
                inside.get(each) == old.count and added(0, self._sums[self._learnt.sources.index(each)]) == old.checksum
            )
            if not (timed and (whole or policy == "skip")):
                raise InputError(self._explain(each, timed))
            was_rounded = new.span[0] in _rounded(np.array(old.span[:1])) and not whole
            spans.append((new.span[0] if was_rounded else old.span[0], old.span[1]))
        return spans

    def _may_repeat(self, each: Learnt, inside: int, new: ClickSummary) -> bool:
        timeless = NO_TIME in (each.clicks.span[1], new.span[1])
        same_name, matched = each.name == self._name, len(self._matched.get(each, ()))
        if each.in_this_run and not matched:
            return False
        if not each.fingerprint:
            return timeless or inside > 0
        if not each.clicks.probes:
            return same_name if timeless else inside > (0 if same_name else _LATE_SHARE * new.count)
        expected = sum(timeless or new.span[0] <= time <= new.span[1] for time, _ in each.clicks.probes)
        if matched and 2 * matched >= expected:
            return True
        # Between two probes, nothing tells an excerpt from other clicks. A file's ids or time zone may be edited.
        unclear = not expected or (same_name and 2 * inside > min(new.count, each.clicks.count))
        return unclear and not timeless and not each.in_this_run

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
    return np.flatnonzero(events.is_activity)


def _hashes(events: EventBatch, rows: NDArray[np.intp]) -> Iterator[int]:
    pairs = zip(events.users.take(rows).to_pylist(), events.items.take(rows).to_pylist(), strict=True)
    return (xxh32_intdigest(f"{user}\0{item}".encode()) for user, item in pairs)


def _rounded(times: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([times // unit * unit for unit in _UNITS])
