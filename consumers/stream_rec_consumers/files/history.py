"""Turns files into deliveries. All are decoded before the first delivery, so after a failure nothing is learnt."""

import logging
import lzma
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import duckdb
import numpy as np
import pyarrow as pa

from stream_rec.errors import InputError
from stream_rec.events import EventBatch, Kind
from stream_rec.process.limits import cpu_limit, memory_limit
from stream_rec.source import Delivery, Position, Reading, Rejection, Tally
from stream_rec.source.inspection import InspectedSource
from stream_rec_consumers.diagnosis import CHECK_SAMPLE_SIZE
from stream_rec_consumers.files.inputs import Input, name_pattern, open_input
from stream_rec_consumers.files.new_rows import NewRows
from stream_rec_consumers.files.readers import Part, diagnose_file, read_parts
from stream_rec_consumers.files.rows import open_rows
from stream_rec_consumers.files.spool import SortedRows
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.outcomes import FIRST_REJECTION, Outcome, tally_of

log = logging.getLogger(__name__)

_YEAR_1973 = 10**11
_THREAD_MEMORY = 256 << 20
_MOST_THREADS = 4
_MOST_SERIES_CHECKED = 30


class History:
    def __init__(self, reading: Reading, stop: Event) -> None:
        self._reading, self._settings, self._stop = reading, reading.settings, stop
        self._history_end: int = reading.position.get("history_end") or 0
        self._clicked_any = False
        self.total: int | None = None

    def deliveries(self, paths: list[Path]) -> Iterator[Delivery]:
        with _blamed_on("the temporary folder (TMPDIR)"), closing(NewRows(self._reading, self._stop)) as new:
            with _connect() as database:
                for name, path in self._to_read(paths):
                    with _blamed_on(str(path)), open_input(path) as file:
                        self._read(database, file, name or file.name, new)
                    if self._stop.is_set():
                        return
            new.check_usable(self._reading.url)
            self.total = left = len(new)
            for rows in new.drain():
                left -= int(np.count_nonzero(rows.counted))
                yield self._deliver(rows, new, caught_up=not left)
            if not self.total:
                yield Delivery(EventBatch.empty(), Tally(), self._position(new), caught_up=True)

    def _to_read(self, paths: list[Path]) -> list[tuple[str | None, Path]]:
        """`check` reads the first file of each series, and gives it the name that matches them all."""
        if not isinstance(self._settings, InspectedSource):
            return [(None, path) for path in paths]
        series = defaultdict(list)
        for path in paths:
            series[name_pattern(path), id(self._settings.mapping_for(path.name))].append(path)
        firsts = [(pattern if files[1:] else None, files[0]) for (pattern, _), files in series.items()]
        return firsts[:_MOST_SERIES_CHECKED]

    def _read(self, database: duckdb.DuckDBPyConnection, file: Input, name: str, new: NewRows) -> None:
        settings = self._settings
        mapper = mapper_for(settings, settings.mapping_for(file.name), file.name, one_of_many=True)
        if not isinstance(settings, InspectedSource):
            return new.add(file, mapper, partial(_parts, database, file, mapper))
        with open_rows(database, file, mapper) as rows:
            problem = None
            try:
                new.add(file, mapper, lambda: _first_parts(read_parts(rows, mapper)))
            except InputError as error:
                problem, new.accepted_any = str(error), True
            diagnosis = diagnose_file(rows, mapper, problem)
            return settings.offer(name, lambda: diagnosis)

    def _deliver(self, rows: SortedRows, new: NewRows, caught_up: bool) -> Delivery:
        events = rows.events
        # A click dated in the future must not make the topic's start skip everything up to then.
        real = (events.kinds == Kind.CLICK) & (events.times <= time.time() * 1000)
        end = self._history_end = int(events.times.max(initial=self._history_end, where=real))
        self._clicked_any |= bool(real.any())
        evaluated = self._reading.passive and not isinstance(self._settings, InspectedSource)
        if caught_up and self._clicked_any and end < _YEAR_1973 and not evaluated:
            found = "times in the early 1970s, which give only an order" if end else "no times"
            log.warning("%s has %s. If a topic with the same clicks follows, give it --start", self._reading.url, found)
        _date_erasures(events)
        tally = tally_of(rows.outcomes[rows.counted], new.skipped * caught_up)
        return Delivery(events, tally, self._position(new), _rejections(rows, new), caught_up)

    def _position(self, new: NewRows) -> Position:
        end = {"history_end": self._history_end} if self._history_end else {}
        return self._reading.position | end | {"files": new.ledger.as_json()}


def _rejections(rows: SortedRows, new: NewRows) -> list[Rejection]:
    """The offset of a row is its number from 0. A broken line has none; its detail names the line."""
    at = np.flatnonzero(rows.outcomes >= FIRST_REJECTION)
    columns = [column[at].tolist() for column in (rows.files, rows.rows, rows.outcomes)]
    columns += [column.take(at).to_pylist() for column in (rows.details, rows.values)]
    return [
        Rejection(new.files[file].entry.name, 0, max(row, -1), Outcome(outcome).name.lower(), detail, value)
        for file, row, outcome, detail, value in zip(*columns, strict=True)
    ]


def _parts(database: duckdb.DuckDBPyConnection, file: Input, mapper: Mapper) -> Iterator[Part]:
    with open_rows(database, file, mapper) as rows:
        yield from read_parts(rows, mapper)


def _first_parts(parts: Iterable[Part]) -> Iterator[Part]:
    left = CHECK_SAMPLE_SIZE
    for part in parts:
        yield part
        if (left := left - len(part.decoded.outcomes)) <= 0:
            return


def _date_erasures(events: EventBatch) -> None:
    """As Kafka's timestamp would. Undated, an erasure would not hold against the clicks that are sorted after it."""
    events.times[(events.kinds == Kind.FORGET) & (events.times <= 0)] = time.time_ns() // 1_000_000


def _connect() -> duckdb.DuckDBPyConnection:
    """Opens DuckDB with no temporary folder, where a kill would leave users' rows, and with no cache of files."""
    memory = max(memory_limit() // 3, _THREAD_MEMORY)  # it takes this much only for a Parquet page that is as large
    return duckdb.connect(
        config={
            "memory_limit": f"{memory}B",
            "threads": min(cpu_limit(), _MOST_THREADS, memory // _THREAD_MEMORY),
            "temp_directory": "",
            "enable_external_file_cache": False,
            "autoinstall_known_extensions": False,
        }
    )


@contextmanager
def _blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError) as error:
        reason = str(error).partition("\n")[0]
        if "Out of Memory" in reason:  # Arrow passes it on as another kind of error
            reason = "its Parquet pages need over a third of the memory limit; split the file"
        raise InputError(f"cannot use {what}: {reason}") from None
