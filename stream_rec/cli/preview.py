"""Reads the first messages of a source without leaving a trace."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_rec.cli.attribute_survey import ShownAttribute, survey
from stream_rec.events import NO_TIME, EventBatch, EventType, Kind
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Delivery, Reading, open_source
from stream_rec.source.dedupe import Deduplicator
from stream_rec.source.inspection import InspectedSource, Suggestion

_EVENTS_SHOWN = 10
_EVENTS_OF_A_ROLE = 3
_MOST_ROLES = 8
_VALUE_BYTES_SHOWN = 300


@dataclass(frozen=True)
class ShownEvent:
    kind: str
    user: str
    item: str
    time: str | None
    weight: float
    listing: str
    type: str
    """What the user did, in a click."""
    revenue: float
    request: str


@dataclass(frozen=True)
class ShownRejection:
    topic: str
    partition: int
    offset: int
    reason: str
    detail: str
    value: str


@dataclass(frozen=True)
class ShownSuggestion:
    """A `Suggestion`, with a few events of each kind and weight."""

    mapping: dict[str, Any]
    accepted: int
    ignored: dict[str, int]
    rejected: dict[str, int]
    events: list[ShownEvent]
    types: dict[str, tuple[int, float, str]]
    alternatives: list[str]
    problem: str | None
    attributes: dict[str, ShownAttribute]


@dataclass
class Preview:
    accepted: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    events: list[ShownEvent] = field(default_factory=list)
    skipped: int = 0
    """Bad elements and attributes of accepted messages."""
    attributes: dict[str, ShownAttribute] = field(default_factory=dict)
    rejections: list[ShownRejection] = field(default_factory=list)
    """The first for each reason."""
    notes: list[str] = field(default_factory=list)
    """The fields and types that were found and wanted, and what the source logged."""
    problems: list[str] = field(default_factory=list)
    """Why `run` would stop."""
    suggestions: dict[str, ShownSuggestion | None] = field(default_factory=dict)
    """By topic or file name. None where no mapping was found."""

    def add(self, delivery: Delivery) -> None:
        self.accepted += delivery.tally.accepted
        self.ignored += delivery.tally.ignored
        self.rejected += delivery.tally.rejected
        self.skipped += delivery.tally.skipped
        survey(delivery.events, self.attributes)
        self.events += _shown(delivery.events[: _EVENTS_SHOWN - len(self.events)])
        for found in delivery.rejections:
            if all(found.reason != shown.reason for shown in self.rejections):
                value = found.value[:_VALUE_BYTES_SHOWN].decode(errors="backslashreplace")
                shown = ShownRejection(found.topic, found.partition, found.offset, found.reason, found.detail, value)
                self.rejections.append(shown)


def preview(url: str, settings: SourceSettings, messages: int, seconds: float) -> Preview:
    seen, duplicates = Preview(), Deduplicator(settings.duplicate_window)
    inspected = InspectedSource.of(settings)
    reading = Reading(url, inspected, until_end=True, passive=True)
    with _logging_into(seen.notes), closing(open_source(reading)) as source:
        deadline = time.monotonic() + seconds
        while not source.finished and source.progress()[0] < messages and time.monotonic() < deadline:
            if delivery := source.poll(0.1):
                seen.add(duplicates.filter(delivery))
    for name, diagnosis in inspected.diagnoses().items():
        seen.notes += [f"{name}: {note}" for note in diagnosis.notes]
        seen.problems += [diagnosis.problem] if diagnosis.problem else []
        seen.suggestions[name] = _shown_suggestion(diagnosis.suggestion) if diagnosis.suggestion else None
    return seen


def _shown_suggestion(found: Suggestion) -> ShownSuggestion:
    """Where a weight is mapped, every event may have its own, so only the commonest roles are shown."""
    kinds, types = found.events.kinds, found.events.types
    weights = np.where(kinds == Kind.SHOWN, 1, found.events.weights)
    roles = np.stack([kinds, weights, np.zeros_like(kinds) if types is None else types], axis=1)
    common = sorted(role for role, _ in Counter(map(tuple, roles.tolist())).most_common(_MOST_ROLES))
    rows = [row for role in common for row in np.flatnonzero((roles == role).all(axis=1))[:_EVENTS_OF_A_ROLE]]
    events = list(_shown(found.events.take(np.array(rows, np.intp))))
    counts = found.tally.accepted, dict(found.tally.ignored), dict(found.tally.rejected)
    attributes = survey(found.events, {})
    return ShownSuggestion(found.mapping, *counts, events, found.types, found.alternatives, found.problem, attributes)


def _shown(events: EventBatch) -> Iterator[ShownEvent]:
    for row in range(len(events)):
        when = None if events.times[row] == NO_TIME else f"{np.datetime64(int(events.times[row]), 'ms')}Z"
        listing = "" if events.listings is None else events.listings[row].as_py().decode()
        kind, weight = Kind(events.kinds[row]).name.lower(), float(events.weights[row])
        type = EventType(0 if events.types is None else events.types[row]).name.lower() if kind == "click" else ""
        revenue = 0.0 if events.revenue is None else float(events.revenue[row])
        request = "" if events.requests is None else events.requests[row].as_py()
        ids = events.users[row].as_py(), events.items[row].as_py()
        yield ShownEvent(kind, *ids, when, weight, listing, type, revenue, request)


class _Notes(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage())


@contextmanager
def _logging_into(notes: list[str]) -> Iterator[None]:
    logger, handler = logging.getLogger("stream_rec_consumers"), _Notes(notes)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
