"""Decodes files, and spools the rows that the ledger does not have as learnt."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from threading import Event

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from stream_rec.errors import InputError
from stream_rec.events import NO_TIME
from stream_rec.source import Reading
from stream_rec.source.inspection import InspectedSource
from stream_rec_consumers.files.checksums import added, hashes_of
from stream_rec_consumers.files.inputs import Input
from stream_rec_consumers.files.ledger import FIRST_BROKEN, NOT_BEGUN, Entry, FileLedger
from stream_rec_consumers.files.overlap import ClickSummariser, Learnt, LearntClicks, OverlapSearch
from stream_rec_consumers.files.pieces import Pieces
from stream_rec_consumers.files.readers import Part
from stream_rec_consumers.files.spool import SortedRows, Spool
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.outcomes import Decoded, without_clicks
from stream_rec_consumers.suggestions.suggest import given_settings

log = logging.getLogger(__name__)


@dataclass(slots=True)
class SpooledFile:
    fingerprint: str
    entry: Entry
    earlier: list[str]
    """Its fingerprints before it was appended to."""
    unlearnt: int = 0


class NewRows:
    def __init__(self, reading: Reading, stop: Event) -> None:
        self._settings, self._stop = reading.settings, stop
        self.ledger = FileLedger(reading.position.get("files", {}))
        self.files: list[SpooledFile] = []
        self.accepted_any = False
        self.skipped = 0
        """Bad elements in the lists of the rows that were read."""
        self._rows, self._broken = Spool(), Spool()
        self._learnt = LearntClicks(reading.position, self.ledger.entries)
        self._met: dict[str, bool] = {}
        """Whether each file of this run is a catalogue, by fingerprint."""
        self._reasons: Counter[str] = Counter()
        self._first_rejection = ""

    def __len__(self) -> int:
        return self._rows.messages + self._broken.messages

    def add(self, source: Input, mapper: Mapper, parts: Callable[[], Iterable[Part]]) -> None:
        """Decodes a file, unless it is learnt. Raises InputError if clicks could be learnt twice."""
        mapping = xxh3_64_hexdigest(msgspec.json.encode([given_settings(mapper.mapping), self._settings.encoding]))
        *earlier, fingerprint = fingerprints = self.ledger.fingerprints(source)
        learnt = self._entries_that_hold(fingerprints, mapping, parts)
        copy, resumed = fingerprint in self._met, learnt.get(fingerprint)
        self._met[fingerprint] = mapper.mapping.role == "catalogue"
        self.accepted_any |= bool(learnt)
        if copy or (resumed and resumed.reached is None):
            log.info("%s has been learnt before, and is skipped", source.name)
            return
        entry = Entry(source.name, source.path.stat().st_size, self._met[fingerprint], mapping=mapping)
        file = SpooledFile(fingerprint, entry, [each for each in earlier if each in learnt])
        self.files.append(file)
        settled = resumed or self._settings.overlap == "learn" or isinstance(self._settings, InspectedSource)
        search = OverlapSearch(source.name, fingerprints, LearntClicks({}, {}) if settled else self._learnt)
        self._spool(file, parts(), list(learnt.values()), search)
        if self._stop.is_set():
            return
        entry.reached = (resumed.reached if resumed else NOT_BEGUN) if file.unlearnt else None
        entry.skipped = resumed.skipped if resumed else search.spans_to_skip(self._settings.overlap)
        if entry.skipped:
            log.info("%s repeats clicks that are learnt already, and those are skipped", source.name)
        if entry.clicks:
            self._learnt.add([Learnt(source.name, entry.clicks, fingerprint, in_this_run=True)])

    def _entries_that_hold(
        self, fingerprints: list[str], mapping: str, parts: Callable[[], Iterable[Part]]
    ) -> dict[str, Entry]:
        """The ledger's entries for a file. Raises InputError if they were read otherwise than it would be now."""
        entries = {each: self.ledger.entries[each] for each in fingerprints if each in self.ledger.entries}
        entries = {
            fingerprint: entry
            for fingerprint, entry in entries.items()
            if entry.mapping == mapping
            or not (entry.useless_under or (entry.catalogue and entry.mapping) or entry.reached == NOT_BEGUN)
        }
        fingerprint = next(reversed(entries), "")
        if not fingerprint or (entry := entries[fingerprint]).mapping == mapping or entry.checksum is None:
            return entries
        checksum, left = 0, entry.rows
        for part in (part for part in parts() if not part.broken and left > 0):
            learnt = part.decoded.rows_of(0, min(left, len(part.decoded.outcomes)))
            checksum = added(checksum, hashes_of(part.decoded.events[learnt]))
            left -= len(part.decoded.outcomes)
        if checksum != entry.checksum and self._settings.overlap == "learn":
            return {}
        if checksum != entry.checksum and self._settings.overlap == "stop":
            raise InputError(
                f"{entry.name} was learnt with other settings, which made other events of it, and those cannot be "
                "unlearnt. Learn it in a new state folder, or set source.overlap=skip to keep what was learnt"
            )
        self.ledger.record(fingerprint, msgspec.structs.replace(entry, mapping=mapping, checksum=checksum))
        return entries

    def _spool(self, file: SpooledFile, parts: Iterable[Part], learnt: list[Entry], search: OverlapSearch) -> None:
        entry, previous, checksum, summary = file.entry, NO_TIME, 0, ClickSummariser()
        entry.useless_under = entry.mapping
        for part in parts:
            decoded, count = part.decoded, len(part.decoded.outcomes)
            pieces = Pieces.of(decoded, NO_TIME if part.broken else previous)
            rows = pieces.messages + (FIRST_BROKEN + entry.broken if part.broken else entry.rows)
            entry.broken, entry.rows = entry.broken + count * part.broken, entry.rows + count * (not part.broken)
            previous = int(pieces.orders[-1]) if count else previous
            keep = np.ones(len(rows), np.bool_)
            for known in learnt:
                if known.mapping is None and known.reached is not None and len(rows) > count:
                    raise InputError(  # that release gave all events of a list one time, so its place is none of ours
                        f"stream-rec 0.1.0 learnt only part of {entry.name}, and read its lists of events otherwise. "
                        "Learn it in a new state folder"
                    )
                keep &= ~known.covers(pieces.orders, rows)
            (self._broken if part.broken else self._rows).add(part, pieces, len(self.files) - 1, rows, keep)
            file.unlearnt += int(np.count_nonzero(keep))
            events, hashes = pieces.events, hashes_of(pieces.events)
            checksum = added(checksum, hashes)
            summary.add(events, hashes)
            if learnt:
                new = np.flatnonzero(keep[pieces.origins])
                events, hashes = events.take(new), hashes[new]
            search.add(events, hashes)
            self._note(decoded)
            entry.useless_under = None if len(decoded.events) else entry.useless_under
            if self._stop.is_set():
                break
        entry.checksum, entry.clicks = checksum, summary.clicks()

    def _note(self, decoded: Decoded) -> None:
        self.accepted_any |= len(decoded.events) > 0
        self.skipped += decoded.skipped_in(0, len(decoded.outcomes))
        if not self.accepted_any:
            tally = decoded.tally()
            self._reasons += tally.rejected + tally.ignored
            self._first_rejection = self._first_rejection or "".join(f": {why}" for *_, why in decoded.rejections()[:1])

    def check_usable(self, url: str) -> None:
        """Otherwise a first try with the wrong mapping would mark the file as learnt."""
        if not self.accepted_any and not self._reasons:
            raise InputError(f"{url} has no rows: it is empty, or was read as CSV with only a header")
        if not self.accepted_any and not isinstance(self._settings, InspectedSource):
            reasons = ", ".join(f"{count} {reason}" for reason, count in self._reasons.most_common())
            advice = "`stream-rec check` looks for a mapping, and --save writes it"
            raise InputError(f"no row of {url} can be learnt ({reasons}){self._first_rejection}. {advice}")

    def drain(self) -> Iterator[SortedRows]:
        """Gives the rows in the ledger's order, in which broken lines come first, and keeps the ledger up with them."""
        if catalogues := {fingerprint for fingerprint, catalogue in self._met.items() if catalogue}:
            self.ledger.supersede_catalogues(catalogues)
        for file in self.files:
            self._record(file)
        for rows in chain(self._broken.drain(), self._rows.drain()):
            numbers = rows.files[::-1]
            one_file = (numbers == numbers[0]).all()
            seen = ([numbers[0]], [0], [len(numbers)]) if one_file else np.unique(numbers, True, return_counts=True)
            for number, from_end, count in zip(*seen, strict=True):
                file, last = self.files[number], -1 - from_end
                file.unlearnt -= int(count)
                file.entry.reached = (int(rows.orders[last]), int(rows.rows[last])) if file.unlearnt else None
                self._record(file)
                rows = _without_skipped(rows, number, file.entry) if file.entry.skipped else rows
            yield rows

    def close(self) -> None:
        self._rows.close()
        self._broken.close()

    def _record(self, file: SpooledFile) -> None:
        self.ledger.record(file.fingerprint, file.entry)
        for fingerprint in () if file.unlearnt else file.earlier:  # or a log would add its probes at every run
            shorter = self.ledger.entries[fingerprint]
            mapping = shorter.mapping or file.entry.mapping
            self.ledger.record(fingerprint, msgspec.structs.replace(shorter, clicks=None, mapping=mapping))


def _without_skipped(rows: SortedRows, file: int, entry: Entry) -> SortedRows:
    events, origins = rows.events, rows.origins
    inside = np.logical_or.reduce([(first <= events.times) & (events.times <= last) for first, last in entry.skipped])
    return without_clicks(rows, inside & (rows.files[origins] == file))
