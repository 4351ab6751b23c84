"""What became of each message of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_rec.events import EventBatch
from stream_rec.source import Tally

Outcomes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Messages = TypeVar("Messages", bound="Mapped")


class Outcome(IntEnum):
    """The name in lower case is the reason that counts and logs give."""

    ACCEPTED = 0

    EVENT_TYPE = 1
    TOMBSTONE = 2
    NOT_AN_INSERT = 3
    NOTHING_TO_MERGE = 4
    ZERO_WEIGHT = 5
    IN_HISTORY = 6
    NEGATIVE = 7
    EMPTY_LIST = 8

    MALFORMED = 32
    TOO_LARGE = 33
    TOO_DEEP = 34
    UNKNOWN_SCHEMA = 35
    NO_USER = 36
    NO_ITEM = 37
    ID_TOO_LONG = 38
    TOO_MANY_ITEMS = 39
    BAD_TIME = 40
    BAD_WEIGHT = 41
    BAD_LISTING = 42
    ROUNDED_ID = 43
    UNAVAILABLE_VALUE = 44
    UNMAPPED_FIELD = 45


FIRST_REJECTION = Outcome.MALFORMED
"""Outcomes between ACCEPTED and this are ignored messages: well formed, but nothing to learn from."""


def settle(outcomes: Outcomes, messages: Mask | NDArray[np.intp], outcome: Outcome) -> None:
    """Gives `messages` the outcome, unless they have one already."""
    before = outcomes[messages]
    if len(before):
        outcomes[messages] = np.where(before, before, outcome)


def tally_of(outcomes: Outcomes, skipped: int = 0) -> Tally:
    tally = Tally(accepted=len(outcomes) - int(np.count_nonzero(outcomes)), skipped=skipped)
    if tally.accepted < len(outcomes):
        for code, count in zip(*np.unique(outcomes[outcomes > 0], return_counts=True), strict=True):
            counts = tally.rejected if code >= FIRST_REJECTION else tally.ignored
            counts[Outcome(code).name.lower()] = int(count)
    return tally


def without_clicks(messages: Messages, learnt: Mask) -> Messages:
    """Drops the events that were learnt elsewhere, if they are activity: an erasure or a merge still has to happen."""
    events, origins, outcomes = messages.events, messages.origins, messages.outcomes.copy()
    kept = np.flatnonzero(~learnt | ~events.is_activity)
    outcomes[origins], outcomes[origins[kept]] = Outcome.IN_HISTORY, Outcome.ACCEPTED
    return replace(messages, events=events.take(kept), origins=origins[kept], outcomes=outcomes)


@dataclass(frozen=True, slots=True)
class Mapped:
    """Some messages, and the events that they gave."""

    events: EventBatch
    origins: NDArray[np.int32]
    """The message that each event came from, ascending."""
    outcomes: Outcomes
    """One for each message."""


@dataclass(frozen=True, slots=True)
class Decoded(Mapped):
    errors: Mapping[int, str]
    """What the parser said of the messages that it refused."""
    explanations: Mapping[Outcome, str]
    skipped: NDArray[np.intp] | None = None
    """How many bad elements each accepted message has in its lists; None if none has any."""

    @staticmethod
    def blank(count: int, explanations: Mapping[Outcome, str]) -> "Decoded":
        """Messages that gave nothing, to be `updated`."""
        return Decoded(EventBatch.empty(), np.empty(0, np.int32), np.zeros(count, np.uint8), {}, explanations)

    def updated(self, messages: NDArray[np.intp], other: "Decoded") -> "Decoded":
        """The same, but for these messages, ascending, which become what `other` made of them."""
        outcomes, replaced = self.outcomes.copy(), np.zeros(len(self.outcomes), np.bool_)
        outcomes[messages], replaced[messages] = other.outcomes, True
        origins = np.concatenate([self.origins, messages[other.origins]], dtype=np.int32)
        kept = np.flatnonzero(np.append(~replaced[self.origins], np.ones(len(other.origins), np.bool_)))
        kept = kept[origins[kept].argsort(kind="stable")]
        skipped = np.zeros(len(outcomes), np.intp) if self.skipped is None else self.skipped.copy()
        skipped[messages] = 0 if other.skipped is None else other.skipped
        errors = {**self.errors, **{int(messages[at]): error for at, error in other.errors.items()}}
        events = EventBatch.concat([self.events, other.events]).take(kept)
        return Decoded(events, origins[kept], outcomes, errors, self.explanations, skipped if skipped.any() else None)

    def skipped_in(self, start: int, stop: int) -> int:
        return 0 if self.skipped is None else int(self.skipped[start:stop].sum())

    def rows_of(self, start: int, stop: int) -> slice:
        """The events of these messages."""
        return slice(*self.origins.searchsorted(np.array([start, stop], self.origins.dtype)).tolist())

    def part(self, start: int, stop: int) -> "Decoded":
        """These messages alone. It keeps none of the others' memory alive."""
        if stop - start == len(self.outcomes):
            return self
        rows = self.rows_of(start, stop)
        events = EventBatch.concat([self.events[rows], EventBatch.empty()])  # joining copies; a slice would not
        outcomes = self.outcomes[start:stop].copy()
        rejected = np.flatnonzero(outcomes >= FIRST_REJECTION).tolist()
        errors = {at: self.errors.get(start + at, "") for at in rejected}
        skipped = None if self.skipped is None else self.skipped[start:stop].copy()
        return Decoded(events, self.origins[rows] - start, outcomes, errors, self.explanations, skipped)

    def tally(self) -> Tally:
        return tally_of(self.outcomes, self.skipped_in(0, len(self.outcomes)))

    def rejections(self) -> list[tuple[int, str, str]]:
        """The index, reason and detail of each rejected message."""
        indexes = np.flatnonzero(self.outcomes >= FIRST_REJECTION)
        outcomes = map(Outcome, self.outcomes[indexes].tolist())
        return [
            (index, outcome.name.lower(), self.errors.get(index) or self.explanations[outcome])
            for index, outcome in zip(indexes.tolist(), outcomes, strict=True)
        ]
