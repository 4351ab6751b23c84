"""Turns files into deliveries. All are decoded before the first delivery, so a file that fails teaches nothing."""

import logging
import lzma
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import duckdb
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from stream_rec.errors import InputError
from stream_rec.events import NO_TIME, EventBatch, Kind
from stream_rec.source import Delivery, Reading, Rejection, Tally
from stream_rec_consumers.files.inputs import Input, open_input
from stream_rec_consumers.files.ledger import FIRST_BROKEN, Entry, FileLedger
from stream_rec_consumers.files.readers import read_parts
from stream_rec_consumers.files.spool import Spool, Stretch, order_of
from stream_rec_consumers.outcomes import FIRST_REJECTION, Decoded, Outcome, tally_of

log = logging.getLogger(__name__)

_ROWS_LOOKED_AT = 10_000
_YEAR_1973 = 10**11
_LATE_SHARE = 0.1
"""Of a new file's clicks, so many may simply have come late."""


@dataclass(slots=True)
class _File:
    fingerprint: str
    entry: Entry
    unlearnt: int = 0


class History:
    def __init__(self, reading: Reading, database: duckdb.DuckDBPyConnection, scratch: Path, stop: Event) -> None:
        self._reading = reading
        self._database = database
        self._scratch = scratch
        self._stop = stop
        self._ledger = FileLedger(reading.position.get("files", {}))
        self._position = dict(reading.position)
        self._files: list[_File] = []
        self._accepted_any = False
        self._reasons: Counter[str] = Counter()
        self._first_rejection = ""
        self._only_looking = reading.passive and reading.settings.explain
        self._earlier_end = reading.position.get("history_end", NO_TIME)
        self._clicks = self._earlier_clicks = 0
        self.total: int | None = None

    def deliveries(self, paths: list[Path]) -> Iterator[Delivery]:
        with _blamed_on(f"the temporary folder {self._scratch.parent}"), closing(Spool(self._scratch)) as spool:
            for path in self._one_for_each_mapping(paths) if self._only_looking else paths:
                with _blamed_on(str(path)):
                    self._decode(open_input(path, self._scratch), spool)
                if self._stop.is_set():
                    return
            self._check_usable()
            if catalogues := {file.fingerprint for file in self._files if file.entry.catalogue}:
                self._ledger.supersede_catalogues(catalogues)
            self.total = left = spool.messages
            for stretch in spool.drain(self._database):
                left -= len(stretch.rows)
                yield self._deliver(stretch, caught_up=not left)
            if not self.total:
                yield Delivery(EventBatch.empty(), Tally(), self._position, caught_up=True)

    def _one_for_each_mapping(self, paths: list[Path]) -> list[Path]:
        firsts = {id(self._reading.settings.mapping_for(path.name)): path for path in reversed(paths)}
        return sorted(firsts.values())

    def _decode(self, source: Input, spool: Spool) -> None:
        """Spools the rows that have not been learnt before."""
        settings = self._reading.settings
        mapping = settings.mapping_for(source.name)
        mapping_hash = xxh3_64_hexdigest(mapping.model_dump_json().encode())
        fingerprint, learnt = self._ledger.look_up(source, mapping_hash)
        entry = Entry(source.name, source.path.stat().st_size, mapping.role == "catalogue", useless_under=mapping_hash)
        copy = any(file.fingerprint == fingerprint for file in self._files)
        self._files.append(file := _File(fingerprint, entry))
        self._accepted_any |= bool(learnt)
        if copy or any(known.size == entry.size and known.reached is None for known in learnt):
            log.info("%s has been learnt before, and is skipped", source.name)
            return
        previous, spooled = NO_TIME, spool.messages
        for part in read_parts(self._database, source, settings, self._scratch):
            count = len(part.decoded.outcomes)
            rows = np.arange(count) + (FIRST_BROKEN + entry.broken if part.broken else entry.rows)
            entry.broken, entry.rows = entry.broken + count * part.broken, entry.rows + count * (not part.broken)
            orders = order_of(part, NO_TIME if part.broken else previous)
            previous = int(orders[-1]) if count else previous
            keep = np.ones(count, np.bool_)
            for known in learnt:
                keep &= ~known.covers(orders, rows)
            spool.add(part, len(self._files) - 1, rows, orders, keep)
            self._note(part.decoded)
            entry.useless_under = None if len(part.decoded.events) else entry.useless_under
            if self._stop.is_set() or (self._only_looking and entry.rows >= _ROWS_LOOKED_AT):
                break
        file.unlearnt = spool.messages - spooled
        if source.path.is_relative_to(self._scratch):
            source.path.unlink()

    def _note(self, decoded: Decoded) -> None:
        self._accepted_any |= len(decoded.events) > 0
        if not self._accepted_any:
            tally = decoded.tally()
            self._reasons += tally.rejected + tally.ignored
            self._first_rejection = self._first_rejection or "".join(f": {why}" for *_, why in decoded.rejections()[:1])

    def _check_usable(self) -> None:
        """Otherwise a first try with the wrong mapping would mark the file as learnt."""
        url = self._reading.url
        if not self._accepted_any and not self._reasons:
            raise InputError(f"{url} has no rows")
        if not self._accepted_any and not self._only_looking:
            reasons = ", ".join(f"{count} {reason}" for reason, count in self._reasons.most_common())
            advice = "`stream-rec check` suggests a mapping"
            raise InputError(f"no row of {url} can be learnt ({reasons}){self._first_rejection}. {advice}")

    def _deliver(self, stretch: Stretch, caught_up: bool) -> Delivery:
        backwards = stretch.files[::-1]
        one_file = (backwards == backwards[0]).all()
        seen = ([backwards[0]], [0], [len(backwards)]) if one_file else np.unique(backwards, True, return_counts=True)
        for number, from_end, count in zip(*seen, strict=True):
            file, last = self._files[number], -1 - from_end
            file.unlearnt -= int(count)
            file.entry.reached = (int(stretch.orders[last]), int(stretch.rows[last])) if file.unlearnt else None
            self._ledger.record(file.fingerprint, file.entry)
        self._position = self._position | {"files": self._ledger.as_json()} | self._history_end(stretch.events)
        self._watch_times(stretch.events, caught_up)
        _date_erasures(stretch.events)
        rejections = self._rejections(stretch)
        return Delivery(stretch.events, tally_of(stretch.outcomes), self._position, rejections, caught_up)

    def _watch_times(self, events: EventBatch, caught_up: bool) -> None:
        """Warns where clicks may be learnt twice, since neither hashes nor times can rule that out."""
        if self._reading.passive and not self._only_looking:
            return
        url, times = self._reading.url, events.times[events.kinds == Kind.CLICK]
        self._clicks += len(times)
        self._earlier_clicks += int(np.count_nonzero((times > NO_TIME) & (times < self._earlier_end)))
        if not caught_up or not self._clicks:
            return
        if self._position.get("history_end", 0) < _YEAR_1973:
            found = (
                "times in the early 1970s, which give only an order" if "history_end" in self._position else "no times"
            )
            log.warning("%s has %s. If a topic with the same clicks follows, give it --start", url, found)
        if self._position.get("offsets"):
            log.warning("%s follows a topic in this state, so clicks that are in both are learnt twice", url)
        if self._earlier_clicks > self._clicks * _LATE_SHARE:
            log.warning(
                "%s: %d clicks are older than the end of the files learnt before. Any that those held too, as when "
                "a whole log is exported again, are learnt twice; for that, use a new state folder",
                url,
                self._earlier_clicks,
            )

    def _history_end(self, events: EventBatch) -> dict[str, int]:
        """A click dated in the future must not make the topic's start skip everything up to then."""
        real = (events.kinds == Kind.CLICK) & (events.times <= time.time() * 1000)
        end = int(events.times.max(initial=self._position.get("history_end") or 0, where=real))
        return {"history_end": end} if end else {}

    def _rejections(self, stretch: Stretch) -> list[Rejection]:
        """The offset of a row is its number from 0. A broken line has none; its detail names the line."""
        at = np.flatnonzero(stretch.outcomes >= FIRST_REJECTION)
        columns = [column[at].tolist() for column in (stretch.files, stretch.rows, stretch.outcomes)]
        columns += [column.take(at).to_pylist() for column in (stretch.details, stretch.values)]
        return [
            Rejection(self._files[file].entry.name, 0, max(row, -1), Outcome(outcome).name.lower(), detail, value)
            for file, row, outcome, detail, value in zip(*columns, strict=True)
        ]


def _date_erasures(events: EventBatch) -> None:
    """As Kafka's timestamp would. Undated, an erasure would not hold against the clicks that are sorted after it."""
    events.times[(events.kinds == Kind.FORGET) & (events.times <= 0)] = time.time_ns() // 1_000_000


@contextmanager
def _blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot use {what}: {reason}") from None
