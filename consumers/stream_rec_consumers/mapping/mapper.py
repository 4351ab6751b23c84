"""What reading events and reading a catalogue share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, NO_TIME, EventBatch
from stream_rec.events.missing import NO_IDS
from stream_rec.process.logs import RateLimitedLog
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import Path
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import Found, as_mask
from stream_rec_consumers.fields.values import Integers, Rows, Values
from stream_rec_consumers.mapping.exponents import without_exponents
from stream_rec_consumers.mapping.paths import paths_of
from stream_rec_consumers.mapping.records import USUAL_VALUE_BYTES, Records
from stream_rec_consumers.mapping.times import as_milliseconds
from stream_rec_consumers.outcomes import FIRST_REJECTION, Decoded, Mask, Outcome, Outcomes, settle

log = logging.getLogger(__name__)

_SECONDS_A_DAY = 86_400

ArrivalTimes = Callable[[Rows], Integers]


class Mapper(ABC):
    value_bytes = USUAL_VALUE_BYTES
    """A list's elements may each inherit about so much from around it."""

    def __init__(self, settings: SourceSettings, mapping: MappingSettings, topic: str) -> None:
        self.settings = settings
        self.mapping = mapping
        self.topic = topic
        self.paths = paths_of(mapping)
        self.lists: list[Path] = []
        """Those whose elements are each read as a message would be."""
        self.time_formats: Sequence[str] = [mapping.time_format]
        self.explanations = _explanations(settings, mapping)
        self._skipped = RateLimitedLog(log, f"{topic}: part of a message is skipped")

    def paths_read(self) -> list[Path] | None:
        """What a parser has to build. None is all."""
        return list(chain(*self.paths.values()))

    def map(
        self, messages: Values, outcomes: Outcomes, errors: dict[int, str], arrivals: ArrivalTimes | None = None
    ) -> Decoded:
        """`outcomes` and `errors` come from the parser. `arrivals` gives the time of messages that hold none."""
        limits = self.settings.max_items_per_message, self.value_bytes
        records = Records(messages, outcomes, self.paths, self.lists, *limits)
        events, rows = self._events(records, arrivals)
        outcomes[:] = records.of_messages()
        origins = records.origins[rows].astype(np.int32)
        if len(records) > len(outcomes):
            events = replace(events, continued=np.diff(origins, append=-1) == 0)
            self._report_skipped(records.outcomes[outcomes[records.origins] == 0])
        return Decoded(events, origins, outcomes, errors, self.explanations, records.skipped_of_messages(outcomes))

    def _report_skipped(self, outcomes: Outcomes) -> None:
        """Logs the bad elements of accepted messages. One with no item, such as a delivery charge, is usual."""
        if len(bad := outcomes[(outcomes >= FIRST_REJECTION) & (outcomes != Outcome.NO_ITEM)]):
            self._skipped.report(InputError(f"{len(bad)} of a list's elements: {self.explanations[Outcome(bad[0])]}"))

    @abstractmethod
    def _events(self, records: Records, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        """The events and the record of each. Settles the outcome of each record that gives none."""

    def _ids(self, records: Records, name: str, wanted: Mask, missing: Outcome) -> Found:
        outcomes = records.outcomes
        ids, rounded = without_exponents(records.find(name, wanted, NO_IDS).text())
        settle(outcomes, ids.rows[rounded], Outcome.ROUNDED_ID)
        absent = wanted.copy()
        absent[ids.rows] = False
        settle(outcomes, absent, missing)
        if len(ids):
            settle(outcomes, ids.rows[pc.binary_length(ids.values).to_numpy() > MAX_ID_BYTES], Outcome.ID_TOO_LONG)
        return ids

    def _with_operation(self, records: Records, operations: str) -> Rows:
        """The records of a change log whose operation is one of these letters."""
        return _matching(records, "operation", f"[{operations}]")

    def _flagged_deleted(self, records: Records) -> Rows:
        return self._flagged(records, "deleted")

    def _flagged(self, records: Records, name: str) -> Rows:
        return _matching(records, name, r"(?i)true|t|yes|1(\.0)?")

    def _times(self, records: Records, arrivals: ArrivalTimes | None) -> Integers:
        outcomes = records.outcomes
        found = records.find("time", outcomes == 0).first()
        read = as_milliseconds(found.values, self.time_formats)
        if self.paths["operation"] and self.mapping.time_format == "auto":
            # Connect sends a date as a number of days, which has been read as seconds on the first day of 1970.
            read = np.where((read > 0) & (read < _SECONDS_A_DAY * 1000), read * _SECONDS_A_DAY, read)
        unreadable = np.isnan(read)
        settle(outcomes, found.rows[unreadable], Outcome.BAD_TIME)
        times = found.spread(np.where(unreadable, 0, read).astype(np.int64), len(outcomes), NO_TIME)
        # Producers that have no time often send their language's zero: 0, or the year 1.
        if arrivals and len(timeless := np.flatnonzero((times <= 0) & (outcomes == 0))):
            arrived = arrivals(records.origins[timeless])
            times[timeless] = np.where(arrived > 0, arrived, times[timeless])
        return times


def _matching(records: Records, name: str, pattern: str) -> Rows:
    found = records.find(name, records.outcomes == 0).first().text()
    return found.rows[as_mask(pc.match_substring_regex(found.values, f"^({pattern})$"))] if found else found.rows


def _explanations(settings: SourceSettings, mapping: MappingSettings) -> dict[Outcome, str]:
    def at(paths: Sequence[str]) -> str:
        return f"at {' or '.join(paths)}" + ("" if mapping.root == ("$",) else f" in {' or '.join(mapping.root)}")

    return {
        Outcome.MALFORMED: "it cannot be parsed",
        Outcome.TOO_LARGE: f"it is over source.max_message_bytes ({settings.max_message_bytes})",
        Outcome.TOO_DEEP: "it is nested too deeply",
        Outcome.UNKNOWN_SCHEMA: "the registry does not have its schema",
        Outcome.NO_USER: f"no id {at(mapping.user)}",
        Outcome.NO_ITEM: f"no id {at(mapping.item)}",
        Outcome.ID_TOO_LONG: f"an id is over {MAX_ID_BYTES} bytes",
        Outcome.TOO_MANY_ITEMS: f"it has over source.max_items_per_message ({settings.max_items_per_message}) items",
        Outcome.ROUNDED_ID: "an id has lost digits, as 1.23457E+11 has in a spreadsheet; export ids as text",
        Outcome.UNAVAILABLE_VALUE: "Debezium left out a long value; give the table REPLICA IDENTITY FULL",
        Outcome.BAD_TIME: f"the value {at(mapping.time)} is not a time; time_format reads other spellings",
        Outcome.BAD_WEIGHT: f"the value {at(mapping.weight)} is not a number, or has two readings, like 1,234",
        Outcome.BAD_LISTING: f"the value {at(mapping.available)} is neither yes nor no, it has too many categories, "
        "or its vector is no list of numbers",
    }
