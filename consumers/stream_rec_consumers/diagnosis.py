"""Says loudly when next to nothing of a topic is learnt, with what was found and what was wanted."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from stream_rec.process.logs import printable
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.mapping.events import EventMapper
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.outcomes import Decoded, Outcome, Outcomes
from stream_rec_consumers.suggestions import Sample, overlooked, suggest

log = logging.getLogger(__name__)

SAMPLE_SIZE = 200
_LEAST_SHARE_ACCEPTED = 0.02
_FIRST_WINDOW, _WINDOW = 20, 1000
_SECONDS_BETWEEN_WARNINGS = 300
_MOST_SHOWN = 40
_DEEPEST_SHOWN = 6
_LONGEST_SHOWN = 80

_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", dict: "object", type(None): "null"}


class Watchman:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._counts = np.zeros(max(Outcome) + 1, np.int64)
        self._sample: Sample | None = None
        self._window = _FIRST_WINDOW
        self._quiet_until = 0.0
        self._explain = mapper.settings.explain
        self._left_to_look_at = SAMPLE_SIZE if isinstance(mapper, EventMapper) else 0

    def observe(self, decoded: Decoded, sample: Sample) -> None:
        if decoded.outcomes.any():
            self._counts += np.bincount(decoded.outcomes, minlength=len(self._counts))
            self._sample = sample
        else:
            self._counts[Outcome.ACCEPTED] += len(decoded.outcomes)
        if self._explain and len(decoded.outcomes):
            self._explain, self._quiet_until = False, time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            self._say(logging.INFO, sample)
        if self._left_to_look_at > 0 and len(decoded.events):
            self._left_to_look_at -= max(len(decoded.outcomes), _FIRST_WINDOW)
            self._name_overlooked_fields(sample)
        if self._counts.sum() >= self._window:
            self.conclude()

    def conclude(self) -> None:
        """Judges the messages since the last judgement."""
        counts, self._counts = self._counts, np.zeros_like(self._counts)
        sample, self._sample = self._sample, None
        if not sample or counts[Outcome.ACCEPTED] >= _LEAST_SHARE_ACCEPTED * counts.sum():
            self._window = _WINDOW
        elif time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            reasons = ", ".join(f"{counts[outcome]} {outcome.name.lower()}" for outcome in Outcome if counts[outcome])
            log.warning("%s: nearly all messages are rejected or ignored (%s)", self._mapper.topic, reasons)
            self._say(logging.WARNING, sample)

    def _name_overlooked_fields(self, sample: Sample) -> None:
        messages, outcomes = sample(self._mapper.mapping.format)
        for line in overlooked(self._mapper, messages, outcomes, _fields_of(messages)):
            self._left_to_look_at = 0
            log.warning("%s: %s", self._mapper.topic, line)

    def _say(self, level: int, sample: Sample) -> None:
        for line in describe(self._mapper, cache(sample)):
            log.log(level, "%s: %s", self._mapper.topic, line)


def describe(mapper: Mapper, sample: Sample) -> list[str]:
    """Names fields and event types, but shows no other value: this goes into logs."""
    mapping = mapper.mapping
    messages, outcomes = sample(mapping.format)
    fields = _fields_of(messages)
    found = [f"{_shown(path)} ({' or '.join(sorted(kinds))})" for path, kinds in fields.items()]
    names = [name for name in mapper.paths if name != "anonymous" and getattr(mapping, name)]
    wanted = [f"{name} at {' or '.join(getattr(mapping, name))}" for name in names]
    if mapping.root != ("$",):
        wanted.append(f"inside {' or '.join(mapping.root)}")
    lines = [f"fields found: {_some_of(found) or 'none that could be parsed'}", f"fields wanted: {'; '.join(wanted)}"]
    if isinstance(mapper, EventMapper):
        lines += _describe_types(mapper, messages, outcomes)
        lines += suggest(mapper, sample, fields)
    return lines


def _describe_types(mapper: EventMapper, messages: Values, outcomes: Outcomes) -> Iterator[str]:
    names = Counter(find(messages, mapper.paths["type"], outcomes == 0).first().text().values.to_pylist())
    learnt = {name: mapper.types.meaning(name)[1] > 0 for name, _ in names.most_common()}
    if used := [_shown(name) for name in learnt if learnt[name]]:
        yield f"types learnt: {_some_of(used)}"
    if ignored := [_shown(name) for name in learnt if not learnt[name]]:
        example = f"types = {{ {json.dumps(ignored[0])} = 1 }}"
        yield f"types ignored: {_some_of(ignored)}; to learn one, add it to the mapping, as in {example}"


def _fields_of(messages: Values) -> dict[str, set[str]]:
    fields: dict[str, set[str]] = defaultdict(set)
    for message in messages.objects():
        for path, value in _leaves(message, "", _DEEPEST_SHOWN):
            if path and value != "" and (path in fields or len(fields) < 10 * _MOST_SHOWN):
                fields[path].add(_TYPE_NAMES.get(type(value), type(value).__name__))
    return fields


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value and depth:
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}" if path else str(name), depth - 1)
    elif isinstance(value, list) and value and depth:
        for inner in value[:3]:
            yield from _leaves(inner, f"{path}[]", depth - 1)
    else:
        yield path, value


def _shown(text: str) -> str:
    return printable(text[:_LONGEST_SHOWN])


def _some_of(names: list[str]) -> str:
    return ", ".join(names[:_MOST_SHOWN]) + (f" and {len(names) - _MOST_SHOWN} more" if names[_MOST_SHOWN:] else "")
