"""The fields of a sample of messages, and what their values look like."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_rec.events.missing import CONTAINER
from stream_rec.settings.paths import HEADER, KEY, RECORD_NAME, parse_path
from stream_rec_consumers.fields.messages import MessageValues
from stream_rec_consumers.fields.search import Found, find
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.mapping.numbers import Floats, as_numbers
from stream_rec_consumers.mapping.reversals import marks_of
from stream_rec_consumers.mapping.time_formats import NEEDS_A_FORMAT
from stream_rec_consumers.mapping.times import as_milliseconds
from stream_rec_consumers.outcomes import Mask, Outcomes

Sample = Callable[[str], tuple[Values, Outcomes]]
"""A few messages with all their fields, parsed in the named format."""

NEARLY_ALL = 0.9
_MOST_FIELDS = 400
_DEEPEST = 6
_ELEMENTS_SEEN = 3
_VALUES_TESTED = 100
_YEAR_1990 = 631_152_000_000
_YEAR_MS = 365 * 86_400_000
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", dict: "object", type(None): "null"}


@dataclass(eq=False)
class SampledField:
    path: str
    kinds: set[str]
    found: Found
    """Its values as text, just as a mapping with this path would find them."""
    messages: int
    """How many were searched."""

    @cached_property
    def holders(self) -> set[int]:
        return set(self.found.rows.tolist())

    @property
    def coverage(self) -> float:
        return len(self.holders) / self.messages

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.found.values.to_pylist())

    @property
    def distinct_share(self) -> float:
        return len(self.counts) / len(self.found)

    @cached_property
    def numbers(self) -> Floats:
        return as_numbers(self.found.values)

    @cached_property
    def negatives(self) -> int:
        """How many of its values would mark a return or a vote against."""
        return int(np.count_nonzero(marks_of(self.found.values, parse_path(self.path))))

    @property
    def list_path(self) -> str:
        """The list that it is in, if any."""
        return "".join(self.path.rpartition("[]")[:2])

    def share(self, pattern: str) -> float:
        """Of its values, those that match from their start."""
        return sum(bool(re.match(pattern, text)) for text in self._tested) / len(self._tested)

    @cached_property
    def could_be_id(self) -> bool:
        """It holds no fractions, booleans, JSON or long text."""
        return self.share(r"(?is)(-?\d+[.,]0*[1-9]\d*|true|false)$|[\[{]|.{300}") < 1 - NEARLY_ALL

    @cached_property
    def holds_times(self) -> bool:
        if self.share(NEEDS_A_FORMAT) >= NEARLY_ALL:
            return True
        times = as_milliseconds(self.found.values[:: 1 + len(self.found) // _VALUES_TESTED], ["auto"])
        return bool(np.mean((times > _YEAR_1990) & (times < time.time() * 1000 + _YEAR_MS)) > 0.5)

    @cached_property
    def _tested(self) -> list[str]:
        texts: list[str] = self.found.values[:: 1 + len(self.found) // _VALUES_TESTED].to_pylist()
        return texts


def fields_of(messages: Values, wanted: Mask) -> list[SampledField]:
    """Lists the fields that hold a value in any of the wanted messages, in the order in which they first come."""
    parts = {"": messages}
    if isinstance(messages, MessageValues):
        parts |= {name: messages.field(name) for name in (KEY, HEADER)}
    kinds: dict[str, set[str]] = defaultdict(set)
    for start, values in parts.items():
        for message in values.objects():
            for path, value in _leaves(message, start, _DEEPEST):
                if path and (path in kinds or len(kinds) < _MOST_FIELDS):
                    kinds[path].add(_TYPE_NAMES.get(type(value), type(value).__name__))
    if len(find(messages, [(RECORD_NAME,)], wanted).values.unique()) > 1:
        kinds[RECORD_NAME].add("text")
    fields = []
    for path in kinds:
        with suppress(ValueError):  # a name that no path can spell
            found = find(messages, [parse_path(path)], wanted).text()
            if len(found) and found.values[0].as_py() != CONTAINER:
                fields.append(SampledField(path, kinds[path], found, int(wanted.sum())))
    return fields


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(value)
    if isinstance(value, dict) and depth:
        for name, inner in value.items():
            step = f'"{name}"' if re.search(r"[.\[\]]", str(name)) else str(name)
            yield from _leaves(inner, f"{path}.{step}" if path else step, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value[:_ELEMENTS_SEEN]:
            yield from _leaves(inner, f"{path}[]", depth - 1)
    elif value is not None and value != "":
        yield path, value
