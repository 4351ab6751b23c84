"""The rows of one file, a batch at a time: lines of JSON, Parquet, or delimited text."""

import glob
import logging
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, TextIOWrapper
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from stream_rec.errors import InputError
from stream_rec.settings.paths import Path
from stream_rec.source.inspection import InspectedSource
from stream_rec_consumers.decoder import MessageParser, PlainMessage
from stream_rec_consumers.diagnosis import SAMPLE_BYTES
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.files.cells import Cells, stray_quote
from stream_rec_consumers.files.header import find_header, is_by_number, is_mapped
from stream_rec_consumers.files.inputs import Input, as_plain_text
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.outcomes import Outcome, Outcomes
from stream_rec_consumers.suggestions.names import name_score
from stream_rec_consumers.suggestions.sample import Sample

log = logging.getLogger(__name__)

_MOST_BROKEN_LINES = 100_000
"""DuckDB holds 1 to 2 KB for each until the whole file is read."""
_BATCH_ROWS, _BATCH_BYTES = 65_536, 4 << 20
_FEW_ROWS = 2048
"""DuckDB's own batch."""
_LONGEST_STEP = 16_384
_JSON_BYTES = 1 << 20
_PARQUET = b"PAR1"
_JSON_ARRAY = rb"\[\s*[{\]]"
_JSON_LAYOUTS = {_JSON_ARRAY: "array", rb'{\r?\n\s*"': "unstructured"}
"""DuckDB's names for one array of objects, and for indented objects in a row."""
_ADVICE = {
    "invalid encoding": "; see source.encoding",
    "unquoted value": "; if quotes are ordinary characters here, set source.mapping.format=tsv",
}


@dataclass(frozen=True, slots=True)
class RowBatch:
    values: Values
    outcomes: Outcomes
    errors: dict[int, str]
    originals: Callable[[list[int]], list[bytes]]
    """What these rows held, for the record of rejections."""
    broken: bool = False
    """Lines that are not rows at all. They come after the others."""


class FileRows(Protocol):
    lacks_header: bool
    """The mapping names columns, and the file does not."""
    is_table: bool

    def batches(self, paths: Sequence[Path] | None) -> Iterator[RowBatch]:
        """Only the values at `paths` are sure to be built. None is all."""

    def text_columns(self) -> Iterator[tuple[str, pa.StringArray]]:
        """A table's cells of text, by column and in several parts."""

    def sample(self, size: int, reach: int) -> Sample:
        """Takes at most `size` rows, evenly from the first `reach` bytes."""


@contextmanager
def open_rows(database: DuckDBPyConnection, file: Input, mapper: Mapper) -> Iterator[FileRows]:
    start = file.head().removeprefix(BOM_UTF8).lstrip()
    if start.startswith(_PARQUET):
        yield _TableRows(database, file, mapper)
    elif re.match(rb"{|$|" + _JSON_ARRAY, start) or re.search(r"\.(jsonl|ndjson)(\.|$)", file.name):
        layout = next((name for pattern, name in _JSON_LAYOUTS.items() if re.match(pattern, start)), None)
        yield _JsonRows(partial(_objects, database, file, layout) if layout else partial(_lines, file), mapper)
    else:
        with as_plain_text(file, mapper.settings.encoding) as (text, lines):
            yield _TableRows(database, text, mapper, lines)


class _Unended(list[bytes]):
    """A file's last line, when no line end follows it."""


class _JsonRows:
    """Read as messages, so that a line means exactly what it would on a topic."""

    lacks_header = is_table = False

    def __init__(self, lines: Callable[[], Iterator[list[bytes]]], mapper: Mapper) -> None:
        self._lines, self._parser_for = lines, partial(MessageParser, mapper)

    def batches(self, paths: Sequence[Path] | None) -> Iterator[RowBatch]:
        parser = self._parser_for(paths)
        for lines in self._lines():
            batch, values = parser.parse(list(map(PlainMessage, lines)))
            # Half a line is not numbered as a row, so that it is learnt once its writer has finished it.
            half = isinstance(lines, _Unended) and batch.outcomes[0] == Outcome.MALFORMED
            yield RowBatch(values, batch.outcomes, batch.errors, partial(_pick, lines), broken=bool(half))

    def text_columns(self) -> Iterator[tuple[str, pa.StringArray]]:
        return iter(())

    def sample(self, size: int, reach: int) -> Sample:
        parts = _thinned(self._lines(), lambda lines: sum(map(len, lines)), size, reach)
        return partial(self._parser_for(()).sample, [PlainMessage(line) for lines in parts for line in lines])


def _lines(file: Input) -> Iterator[list[bytes]]:
    with BufferedReader(file.unpacked(), _JSON_BYTES) as stream:
        stream.read(len(BOM_UTF8) if stream.peek().startswith(BOM_UTF8) else 0)
        while lines := stream.readlines(_JSON_BYTES):
            unended = b"" if lines[-1].endswith(b"\n") else lines.pop().strip()
            yield list(filter(None, map(bytes.strip, lines)))
            if unended:
                yield _Unended([unended])


def _objects(database: DuckDBPyConnection, file: Input, layout: str) -> Iterator[list[bytes]]:
    options = {"format": layout, "compression": file.compression or "uncompressed", "hive_partitioning": False}
    with database.cursor() as cursor:
        for batch in _batches(cursor, f"FROM {_call('read_json_objects', file, options)}"):
            yield batch.column(0).cast(pa.binary()).fill_null(b"null").to_pylist()


class _TableRows:
    """Parquet, or delimited text."""

    is_table = True

    def __init__(self, database: DuckDBPyConnection, file: Input, mapper: Mapper, lines: int = 0) -> None:
        self._database, self._file, self._lines = database, file, lines
        self._rows_read = 0
        self._cells: Cells | None = None
        self._step = _FEW_ROWS
        self.lacks_header = False
        is_parquet = file.magic.startswith(_PARQUET)
        self._table: Callable[..., str] = partial(_call, "read_parquet", file, {}) if is_parquet else self._csv(mapper)
        self._names = database.sql(f"FROM {self._table()}").columns

    def _csv(self, mapper: Mapper) -> Callable[..., str]:
        quote = "" if mapper.mapping.format == "tsv" else '"'
        header = find_header(self._file.head(), mapper.paths["item"], bool(quote))
        self._lines -= header.rows
        self.lacks_header = not header.rows and not is_by_number(mapper.paths["item"])
        if isinstance(mapper.settings, InspectedSource) and "\ufffd" in self._file.head().decode(errors="replace")[:-1]:
            log.warning("%s is not all UTF-8, and such rows are rejected; set source.encoding", self._file.name)
        ids = [
            path
            for name in ("user", "item", "anonymous", "order")
            for path in mapper.paths.get(name, ())
            if not path[1:]
        ]
        self._cells = Cells(self._file.name, [name for name in header.names if is_mapped(name, ids)], header.rows > 0)
        options: dict[str, Any] = {"auto_detect": False, "header": False, "hive_partitioning": False}
        options |= {"columns": dict.fromkeys(header.names, "VARCHAR"), "skip": header.rows, "delim": header.separator}
        options |= {"quote": quote, "escape": quote, "ignore_errors": True}
        options |= {
            "compression": self._file.compression or "uncompressed",
            "max_line_size": mapper.settings.max_message_bytes,
        }
        folders = [(name, value) for name, value in self._file.folders.items() if name not in header.names]
        constants = "".join(f", {_literal(value)} AS {_quoted(name)}" for name, value in folders)
        return lambda **more: f"(SELECT *{constants} FROM {_call('read_csv', self._file, options | more)})"

    def batches(self, paths: Sequence[Path] | None) -> Iterator[RowBatch]:
        names = [name for name in self._names if paths is None or is_mapped(name, paths)] or self._names[:1]
        with self._database.cursor() as cursor:
            for rows in self._rows(cursor, names, _BATCH_ROWS):
                yield RowBatch(
                    TableValues(rows, tuple(paths or ())), np.zeros(len(rows), np.uint8), {}, partial(_as_json, rows)
                )
            if self._cells and self._rows_read != self._lines:
                yield from self._broken_lines(cursor, names)

    def text_columns(self) -> Iterator[tuple[str, pa.StringArray]]:
        with self._database.cursor() as cursor:
            for rows in self._rows(cursor, self._names, _BATCH_ROWS):
                yield from TableValues(rows).text_columns()

    def sample(self, size: int, reach: int) -> Sample:
        ids = [name for name in self._names if name_score(name, "user") or name_score(name, "item")]
        with self._database.cursor() as cursor:
            parts = _thinned(
                self._rows(cursor, self._names, max(size, _FEW_ROWS), ids), lambda rows: rows.nbytes, size, reach
            )
        rows = pa.concat_arrays(parts) if parts else pa.nulls(0)
        # Short rows are read faster in longer steps. Should later ones be long, a step still holds only tens of MiB.
        self._step = min(max(_BATCH_BYTES * len(rows) // max(rows.nbytes, 1), _FEW_ROWS), _LONGEST_STEP)
        return lambda _format: (TableValues(rows), np.zeros(len(rows), np.uint8))

    def _rows(
        self, cursor: DuckDBPyConnection, names: Sequence[str], size: int, likely_ids: Sequence[str] = ()
    ) -> Iterator[pa.StructArray]:
        self._rows_read = 0
        for batch in _batches(
            cursor, f"SELECT {', '.join(map(_quoted, names))} FROM {self._table()}", size, self._step
        ):
            self._rows_read += len(batch)
            yield self._cells.tidied(batch, likely_ids) if self._cells else batch.to_struct_array()

    def _count_broken(self, cursor: DuckDBPyConnection) -> int:
        """The lines that are not blank, and no part of a row."""
        query = f"SELECT sum(len(string_split(concat(*COLUMNS(*)), chr(10)))) FROM {self._table()}"
        with TextIOWrapper(self._file.unpacked(), "latin-1") as text:
            return self._lines - sum(map(str.isspace, text)) - int(cursor.sql(query).fetchall()[0][0] or 0)

    def _broken_lines(self, cursor: DuckDBPyConnection, names: Sequence[str]) -> Iterator[RowBatch]:
        """Reads the file again, this time keeping the lines that DuckDB refuses."""
        if self._lines - self._rows_read > _MOST_BROKEN_LINES and self._count_broken(cursor) > _MOST_BROKEN_LINES:
            raise InputError(
                f"over {_MOST_BROKEN_LINES:,} lines of {self._file.name} have the wrong number of cells, a stray quote "
                "or bytes that are not UTF-8; mend the file, or see source.encoding and source.mapping.format=tsv"
            )
        counts = ", ".join(f"count({_quoted(name)})" for name in names)
        cursor.execute(f"SELECT {counts} FROM {self._table(store_rejects=True)}").fetchall()
        query = r"""SELECT line, first(csv_line), first(lower(error_type::VARCHAR)) FROM reject_errors
            WHERE regexp_matches(csv_line, '[^\s,;|"]') GROUP BY line ORDER BY line"""
        for batch in _batches(cursor, query):
            numbers, lines, problems = (column.to_pylist() for column in batch.columns)
            for number, line, problem in zip(numbers, lines, problems, strict=True):
                if "\n" in line.strip() and not re.search("columns|encoding", problem):
                    raise stray_quote(f"line {number} of {self._file.name}")
            errors = dict(enumerate(map(_explain_line, numbers, problems)))
            outcomes = np.full(len(lines), Outcome.MALFORMED, np.uint8)
            originals = partial(_pick, [line.encode() for line in lines])
            yield RowBatch(TableValues(pa.nulls(len(lines))), outcomes, errors, originals, broken=True)


def _batches(
    cursor: DuckDBPyConnection, query: str, size: int = _FEW_ROWS, step: int = _FEW_ROWS
) -> Iterator[pa.RecordBatch]:
    """Gives about `size` rows at a time, and fewer where they are long. They are fetched `step` at a time."""
    held, rows, held_bytes = [], 0, 0
    for batch in cursor.sql(query).to_arrow_reader(step):
        held.append(batch)
        rows, held_bytes = rows + len(batch), held_bytes + batch.get_total_buffer_size()
        if rows >= size or held_bytes >= _BATCH_BYTES:
            yield pa.concat_batches(held)
            held, rows, held_bytes = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def _thinned(parts: Iterable[Any], size_of: Callable[[Any], int], size: int, reach: int) -> list[Any]:
    """Keeps every row, then every second, and so on, since exports are often sorted by type or by user."""
    kept, step, read = [], 1, 0
    for part in parts:
        kept.append(part[::step])
        while sum(map(len, kept)) > size + len(kept) or sum(map(size_of, kept)) > SAMPLE_BYTES:
            if all(len(rows) <= 1 for rows in kept):
                return kept
            kept, step = [rows[::2] for rows in kept], 2 * step
        if (read := read + size_of(part)) > reach:
            break
    return kept


def _explain_line(number: int, problem: str) -> str:
    return f"line {number}: {problem}{_ADVICE.get(problem, '')}"


def _pick(lines: list[bytes], picked: list[int]) -> list[bytes]:
    return [lines[row] for row in picked]


def _as_json(rows: pa.StructArray, picked: list[int]) -> list[bytes]:
    return [msgspec.json.encode(row, enc_hook=str) for row in TableValues(rows.take(picked)).objects()]


def _call(function: str, file: Input, options: dict[str, Any]) -> str:
    """As text, because a query with parameters is run to its end before its first row is given."""
    arguments = [_literal(glob.escape(str(file.path.absolute())))]
    return f"{function}({', '.join(arguments + [f'{name}={_literal(value)}' for name, value in options.items()])})"


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(inner)}" for key, inner in value.items()) + "}"
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)
