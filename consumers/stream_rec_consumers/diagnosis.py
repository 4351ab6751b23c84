"""Says what was found in a topic and what was wanted: on request, and unasked when next to nothing is learnt."""

import json
import logging
import time
from functools import cache

import numpy as np

from stream_rec.process.logs import printable
from stream_rec.source.inspection import Diagnosis
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.outcomes import Decoded, Outcome
from stream_rec_consumers.suggestions.guess import Guess
from stream_rec_consumers.suggestions.sample import Sample, fields_of
from stream_rec_consumers.suggestions.suggest import how_to_set, suggest, type_counts
from stream_rec_consumers.suggestions.unmapped import UnmappedFields

log = logging.getLogger(__name__)

SAMPLE_SIZE = 200
"""Messages that a running sidecar looks into."""
CHECK_SAMPLE_SIZE = 10_000
SAMPLE_BYTES = 8 << 20
"""A sample of large messages has fewer."""
_LEAST_SHARE_ACCEPTED = 0.02
_FIRST_WINDOW, _WINDOW = 20, 1000
_SECONDS_BETWEEN_WARNINGS = 300
_MOST_SHOWN = 40
_LONGEST_SHOWN = 80
_ALWAYS_SHOWN = ("user", "item", "time", "type", "title", "categories", "available")


class AcceptanceMonitor:
    """Warns when nearly all of a topic's recent messages, or of a whole file's, are rejected or ignored."""

    def __init__(self, mapper: Mapper, *, is_file: bool) -> None:
        self._mapper, self._is_file = mapper, is_file
        self._counts = np.zeros(max(Outcome) + 1, np.int64)
        self._sample: Sample | None = None
        self._window = _FIRST_WINDOW
        self._quiet_until = 0.0
        self._explain = mapper.settings.explain

    def observe(self, decoded: Decoded, sample: Sample) -> None:
        if decoded.outcomes.any():
            self._counts += np.bincount(decoded.outcomes, minlength=len(self._counts))
            self._sample = sample
        else:
            self._counts[Outcome.ACCEPTED] += len(decoded.outcomes)
        if self._explain and len(decoded.outcomes):
            self._explain = False
            self._log(logging.INFO, sample)
        if self._counts.sum() >= self._window and not self._is_file:
            self._judge()

    def conclude(self) -> None:
        """No message will follow. The few after a window that went well are not judged alone."""
        if self._window == _FIRST_WINDOW:
            self._judge()

    def _judge(self) -> None:
        counts, self._counts = self._counts, np.zeros_like(self._counts)
        sample, self._sample = self._sample, None
        if not sample or counts[Outcome.ACCEPTED] >= _LEAST_SHARE_ACCEPTED * counts.sum():
            self._window = _WINDOW
        elif time.monotonic() >= self._quiet_until:
            reasons = ", ".join(f"{counts[outcome]} {outcome.name.lower()}" for outcome in Outcome if counts[outcome])
            log.warning("%s: nearly all messages are rejected or ignored (%s)", self._mapper.topic, reasons)
            self._log(logging.WARNING, sample)

    def _log(self, level: int, sample: Sample) -> None:
        self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        diagnosis = diagnose(self._mapper, sample, is_file=self._is_file)
        lines, suggestion = diagnosis.notes, diagnosis.suggestion
        if suggestion and (suggestion.problem is None or suggestion.types):
            settings = how_to_set(self._mapper, suggestion.mapping)
            lines.append(f"try: {settings or 'no mapping at all, since the default one fits'}")
        for line in lines:
            log.log(level, "%s: %s", self._mapper.topic, printable(line))


def diagnose(mapper: Mapper, sample: Sample, *, is_file: bool, problem: str | None = None) -> Diagnosis:
    """`problem` is one that has already stopped the reading."""
    sample = cache(sample)
    messages, outcomes = sample(mapper.mapping.format)
    if not problem and len(mapper.map(messages, outcomes.copy(), {}).events):
        problem = UnmappedFields(mapper, sample).problem(is_file=is_file)
    return Diagnosis(_describe(mapper, sample), problem, suggest(mapper, sample, is_file=is_file))


def _describe(mapper: Mapper, sample: Sample) -> list[str]:
    """Names fields and event types, but shows no other value: this goes into logs."""
    mapping = mapper.mapping
    messages, outcomes = sample(mapping.format)
    fields = fields_of(messages, outcomes == 0)
    found = [f"{field.path[:_LONGEST_SHOWN]} ({' or '.join(sorted(field.kinds))})" for field in fields]
    names = [name for name in mapper.paths if getattr(mapping, name)]
    names = [
        name for name in names if name in _ALWAYS_SHOWN or (name in mapping.model_fields_set and name != "anonymous")
    ]
    wanted = [f"{name} at {' or '.join(getattr(mapping, name))}" for name in names]
    if mapping.root != ("$",):
        wanted.append(f"inside {' or '.join(mapping.root)}")
    lines = [f"fields found: {_some_of(found) or 'none that could be parsed'}", f"fields wanted: {'; '.join(wanted)}"]
    if mapping.role == "events":
        types = type_counts(Guess(messages, outcomes == 0, fields, mapping.model_dump()))
        if used := [name[:_LONGEST_SHOWN] for name, (_, weight, _) in types.items() if weight]:
            lines.append(f"types learnt: {_some_of(used)}")
        if ignored := [name[:_LONGEST_SHOWN] for name, (_, weight, _) in types.items() if not weight]:
            example = f"types = {{ {json.dumps(ignored[0])} = 1 }}"
            lines.append(f"types ignored: {_some_of(ignored)}; to learn one, add it to the mapping, as in {example}")
    return lines


def _some_of(names: list[str]) -> str:
    return ", ".join(names[:_MOST_SHOWN]) + (f" and {len(names) - _MOST_SHOWN} more" if names[_MOST_SHOWN:] else "")
