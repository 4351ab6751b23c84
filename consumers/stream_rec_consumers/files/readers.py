"""Reads and decodes one file, a part at a time."""

import glob
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from stream_rec.events import EventBatch
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder, PlainMessage
from stream_rec_consumers.diagnosis import SAMPLE_SIZE, Watchman
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.files.cells import Cells, stray_quote
from stream_rec_consumers.files.header import find_header, is_mapped
from stream_rec_consumers.files.inputs import Input, as_plain_text
from stream_rec_consumers.files.spellings import time_formats
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.outcomes import Decoded, Outcome, Outcomes

_TABLE_ROWS = 65_536
_FEW_ROWS = 8192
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
class Part:
    decoded: Decoded
    values: Callable[[list[int]], list[bytes]]
    """What these rows held, for the record of rejections."""
    broken: bool = False
    """Lines that are not rows at all. They come after the others."""


class _Unended(list[bytes]):
    """A file's last line, when no line end follows it."""


def read_parts(database: DuckDBPyConnection, file: Input, settings: SourceSettings, scratch: Path) -> Iterator[Part]:
    start = file.head.removeprefix(BOM_UTF8).lstrip()
    if start.startswith(b"{") or re.match(_JSON_ARRAY, start) or re.search(r"\.(jsonl|ndjson)(\.|$)", file.name):
        layout = next((name for pattern, name in _JSON_LAYOUTS.items() if re.match(pattern, start)), None)
        batches = _objects(database, file, layout) if layout else _lines(file)
        yield from _decode_json(batches, Decoder(settings, file.name, one_of_many=True))
    elif file.head.startswith(_PARQUET):
        yield from _Table(database, file, settings).parts()
    elif start:
        with as_plain_text(file, settings.encoding, scratch) as text:
            yield from _Table(database, text, settings).parts()


def _decode_json(batches: Iterator[list[bytes]], decoder: Decoder) -> Iterator[Part]:
    """As messages, so that a line means exactly what it would on a topic."""
    for lines in batches:
        decoded = decoder.decode(list(map(PlainMessage, lines)))
        # Half a line is not numbered as a row, so that it is learnt once its writer has finished it.
        half = isinstance(lines, _Unended) and decoded.outcomes[0] == Outcome.MALFORMED
        yield Part(decoded, partial(_pick, lines), broken=bool(half))
    decoder.conclude()


def _lines(file: Input) -> Iterator[list[bytes]]:
    with BufferedReader(pa.input_stream(file.path, file.compression), _JSON_BYTES) as stream:
        stream.read(len(BOM_UTF8) if file.head.startswith(BOM_UTF8) else 0)
        while lines := stream.readlines(_JSON_BYTES):
            unended = b"" if lines[-1].endswith(b"\n") else lines.pop().strip()
            yield list(filter(None, map(bytes.strip, lines)))
            if unended:
                yield _Unended([unended])


def _objects(database: DuckDBPyConnection, file: Input, layout: str) -> Iterator[list[bytes]]:
    options = {"format": layout, "compression": file.compression or "uncompressed", "hive_partitioning": False}
    for batch in database.sql(f"FROM {_call('read_json_objects', file, options)}").to_arrow_reader(_FEW_ROWS):
        yield batch.column(0).cast(pa.binary()).fill_null(b"null").to_pylist()


class _Table:
    """Parquet, or delimited text."""

    def __init__(self, database: DuckDBPyConnection, file: Input, settings: SourceSettings) -> None:
        self._database = database
        self._file = file
        self._mapper = mapper_for(settings, settings.mapping_for(file.name), file.name, one_of_many=True)
        self._cells: Cells | None = None
        self._table = _call("read_parquet", file, {}) if file.head.startswith(_PARQUET) else self._csv(settings)
        names = database.sql(f"FROM {self._table}").columns
        self._paths = tuple(chain.from_iterable(self._mapper.paths.values()))
        self._mapped = [name for name in names if is_mapped(name, self._paths)] or names[:1]

    def _csv(self, settings: SourceSettings) -> str:
        header = find_header(self._file, self._mapper.paths["item"])
        ids = [
            path for name in ("user", "item", "anonymous") for path in self._mapper.paths.get(name, ()) if not path[1:]
        ]
        self._cells = Cells(self._file.name, [name for name in header.names if is_mapped(name, ids)], header.lines > 0)
        quote = "" if self._mapper.mapping.format == "tsv" else '"'
        options: dict[str, Any] = {"auto_detect": False, "header": False, "hive_partitioning": False}
        options |= {"columns": dict.fromkeys(header.names, "VARCHAR"), "skip": header.lines, "delim": header.separator}
        options |= {"quote": quote, "escape": quote, "store_rejects": True}
        options |= {
            "compression": self._file.compression or "uncompressed",
            "max_line_size": settings.max_message_bytes,
        }
        folders = [(name, value) for name, value in self._file.folders.items() if name not in header.names]
        constants = "".join(f", {_literal(value)} AS {_quoted(name)}" for name, value in folders)
        return f"(SELECT *{constants} FROM {_call('read_csv', self._file, options)})"

    def parts(self) -> Iterator[Part]:
        if self._mapper.time_formats == ["auto"]:
            self._mapper.time_formats = time_formats(self._file.name, self._times())
        watchman = Watchman(self._mapper)
        with self._database.cursor() as cursor:
            for rows in self._rows(cursor, self._mapped, _TABLE_ROWS):
                decoded = self._mapper.map(TableValues(rows, self._paths), np.zeros(len(rows), np.uint8), {})
                watchman.observe(decoded, self._sample)
                yield Part(decoded, partial(_as_json, rows))
            if self._cells:
                for part in self._broken_lines(cursor):
                    watchman.observe(part.decoded, self._sample)
                    yield part
        watchman.conclude()

    def _rows(self, cursor: DuckDBPyConnection, names: Sequence[str] | None, size: int) -> Iterator[pa.StructArray]:
        columns = "*" if names is None else ", ".join(map(_quoted, names))
        for batch in cursor.sql(f"SELECT {columns} FROM {self._table}").to_arrow_reader(size):
            yield self._cells.tidied(batch) if self._cells else batch.to_struct_array()

    def _times(self) -> Iterator[pa.Array]:
        names = [name for name in self._mapped if is_mapped(name, self._mapper.paths["time"])]
        with self._database.cursor() as cursor:
            for rows in self._rows(cursor, names, _FEW_ROWS) if names else ():
                yield find(TableValues(rows), self._mapper.paths["time"], np.ones(len(rows), np.bool_)).values

    def _sample(self, _format: str) -> tuple[Values, Outcomes]:
        with self._database.cursor() as cursor:
            rows = next(self._rows(cursor, None, SAMPLE_SIZE), pa.nulls(0))
        return TableValues(rows), np.zeros(len(rows), np.uint8)

    def _broken_lines(self, cursor: DuckDBPyConnection) -> Iterator[Part]:
        query = r"""SELECT line, first(csv_line), first(lower(error_type::VARCHAR)) FROM reject_errors
            WHERE regexp_matches(csv_line, '[^\s,;|"]') GROUP BY line ORDER BY line"""
        for batch in cursor.sql(query).to_arrow_reader(_FEW_ROWS):
            numbers, lines, problems = (column.to_pylist() for column in batch.columns)
            for number, line, problem in zip(numbers, lines, problems, strict=True):
                if "\n" in line.strip() and not re.search("columns|encoding", problem):
                    raise stray_quote(f"line {number} of {self._file.name}")
            errors = dict(enumerate(map(_explain_line, numbers, problems)))
            outcomes = np.full(len(lines), Outcome.MALFORMED, np.uint8)
            decoded = Decoded(EventBatch.empty(), np.empty(0, np.int32), outcomes, errors, {})
            yield Part(decoded, partial(_pick, [line.encode() for line in lines]), broken=True)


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
