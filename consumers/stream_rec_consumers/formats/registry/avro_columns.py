"""Picks the mapped fields of Avro records straight into columns, without building an object for each record.

A schema is compiled to a list of steps, each (operation, argument, column), which one kernel runs on every message.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.kernels.jit import kernel
from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.fields.values import Integers, Values

_LONG, _SYMBOL, _BYTES, _FIXED, _BRANCH, _JUMP, _BLOCK = range(7)
_SKIPPED = -1
_MOST_STEPS = 10_000
_WIDTHS = {"boolean": 1, "float": 4, "double": 8}
_OPERATIONS = {"int": _LONG, "long": _LONG, "enum": _SYMBOL, "string": _BYTES, "bytes": _BYTES}
_TIME_UNITS = {"timestamp-millis": "ms", "timestamp-micros": "us", "timestamp-nanos": "ns"}


class NeedsObjects(Exception):
    """The schema is recursive, or a mapped field is in a list or a map, or has no one plain type."""


class ColumnReader:
    def __init__(self, schema: Any, named: dict[str, Any], paths: list[Path]) -> None:
        self._named = named
        self._paths = paths
        self._steps: list[list[int]] = []
        self._columns: dict[Path, dict[str, Any]] = {}
        self._compile(schema, (), frozenset())
        self._program = np.array(self._steps, np.int64).reshape(-1, 3)

    def _compile(self, schema: Any, path: Path | None, inside: frozenset[str]) -> None:
        """`path` is None below a field that is not mapped."""
        if path is not None and not any(mapped[: len(path)] == path for mapped in self._paths):
            path = None
        if isinstance(schema, list):
            self._compile_union(schema, path, inside)
            return
        schema = self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        kind = schema["type"]
        if schema.get("name") in inside or len(self._steps) > _MOST_STEPS:
            raise NeedsObjects
        if kind in ("record", "error"):
            if path in self._paths and any(field["name"] == "scale" for field in schema["fields"]):
                raise NeedsObjects  # Debezium's decimal of any scale
            for field in schema["fields"]:
                self._compile(
                    field["type"], None if path is None else (*path, field["name"]), inside | {schema["name"]}
                )
        elif kind in ("array", "map"):
            self._compile_blocks(schema, path, inside)
        elif kind != "null":
            argument = len(schema["symbols"]) if kind == "enum" else _WIDTHS.get(kind) or schema.get("size", 0)
            self._steps.append([_OPERATIONS.get(kind, _FIXED), argument, self._column_for(schema, path)])

    def _compile_union(self, branches: list[Any], path: Path | None, inside: frozenset[str]) -> None:
        entries, exits = ([[_JUMP, 0, _SKIPPED] for _ in branches] for _ in range(2))
        self._steps += [[_BRANCH, len(branches), _SKIPPED], *entries]
        for branch, entry, leave in zip(branches, entries, exits, strict=True):
            entry[1] = len(self._steps)
            self._compile(branch, path, inside)
            self._steps.append(leave)
        for leave in exits:
            leave[1] = len(self._steps)

    def _compile_blocks(self, schema: dict[str, Any], path: Path | None, inside: frozenset[str]) -> None:
        start, block = len(self._steps), [_BLOCK, 0, _SKIPPED]
        self._steps.append(block)
        if schema["type"] == "map":
            self._steps.append([_BYTES, 0, _SKIPPED])
        self._compile(schema["values" if schema["type"] == "map" else "items"], None, inside)
        if path is not None or len(self._steps) == start + 1:
            raise NeedsObjects
        self._steps.append([_JUMP, start, _SKIPPED])
        block[1] = len(self._steps)

    def _column_for(self, schema: dict[str, Any], path: Path | None) -> int:
        if path is None:
            return _SKIPPED
        if not path or self._columns.setdefault(path, schema) != schema or schema["type"] == "fixed":
            raise NeedsObjects
        if schema.get("logicalType") in ("decimal", "date"):
            raise NeedsObjects
        return list(self._columns).index(path)  # the records of a union may share a field

    def read(self, bodies: Packed) -> tuple[Values, list[int]]:
        """The values, and the rows that do not fit the schema."""
        data, ends = bodies.text, bodies.offsets[1:]
        cells = np.zeros((len(self._columns), len(ends), 2), np.int64)
        present = np.zeros((len(self._columns), len(ends)), np.bool_)
        fits = _run(self._program, data, ends, cells, present)
        columns = [
            _column(schema, data, cells[at], ~(present[at] & fits)) for at, schema in enumerate(self._columns.values())
        ]
        names = [".".join(map(str, path)) for path in self._columns]
        table = pa.StructArray.from_arrays(columns, names) if columns else pa.nulls(len(ends))
        return TableValues(table), np.flatnonzero(~fits).tolist()


def _column(schema: dict[str, Any], data: NDArray[np.uint8], cells: Integers, absent: NDArray[np.bool_]) -> pa.Array:
    kind = schema["type"]
    if _OPERATIONS.get(kind) == _BYTES:
        return _spans(data, cells, absent)
    numbers = np.ascontiguousarray(cells[:, 0])
    if kind == "float":
        return pa.array(numbers.astype(np.uint32).view(np.float32), mask=absent).cast(pa.float64())
    if kind in _WIDTHS:
        return pa.array(numbers.view(np.float64) if kind == "double" else numbers != 0, mask=absent)
    column = pa.array(numbers, mask=absent)
    if unit := _TIME_UNITS.get(schema.get("logicalType", "")):
        return column.view(pa.timestamp(unit))
    return pa.array(schema["symbols"], pa.string()).take(column) if kind == "enum" else column


def _spans(data: NDArray[np.uint8], cells: Integers, absent: NDArray[np.bool_]) -> pa.Array:
    """Views `data` as the wanted spans with the gaps between them, and keeps every other one."""
    offsets = np.maximum.accumulate(cells.ravel())
    both = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    spans = both.take(pa.array(np.arange(0, len(offsets), 2), mask=absent))
    try:
        return spans.cast(pa.string())
    except pa.ArrowInvalid:
        return spans.cast(pa.binary())


@kernel
def _run(
    program: Integers, data: NDArray[np.uint8], ends: Integers, cells: Integers, present: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """A cell gets a number, or the start and end of some bytes. Nothing is read past a message's own end."""
    fits = np.zeros(len(ends), np.bool_)
    left_in_block = np.zeros(len(program), np.int64)
    for row in range(len(ends)):
        at, end, step = ends[row - 1] if row else 0, ends[row], 0
        while step < len(program) and at <= end:
            operation, argument, column = program[step, 0], program[step, 1], program[step, 2]
            number, following = 0, step + 1
            if operation == _JUMP:
                following = argument
            elif operation == _FIXED:
                for byte in range(min(argument, 8, end - at)):
                    number |= int(np.int64(data[at + byte])) << (8 * byte)
                at += argument
            elif operation == _BLOCK:
                if left_in_block[step] == 0:
                    left_in_block[step], at = _read_block_count(data, at, end)
                if left_in_block[step] == 0:
                    following = argument
                else:
                    left_in_block[step] -= 1
            else:
                number, at = _read_long(data, at, end)
                if operation != _LONG and not 0 <= number < (end - at + 1 if operation == _BYTES else argument):
                    at = end + 1
                elif operation == _BYTES:
                    number, at = at, at + number
                elif operation == _BRANCH:
                    following += number
            if column != _SKIPPED and at <= end:
                cells[column, row, 0], cells[column, row, 1], present[column, row] = number, at, True
            step = following
        fits[row] = at == end
        if at > end:
            left_in_block[:] = 0
    return fits


@kernel
def _read_long(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the place after it, which is past `end` if there is none."""
    bits = 0
    for place in range(at, min(at + 10, end)):
        bits |= int(np.int64(data[place] & 0x7F)) << (7 * (place - at))
        if data[place] < 0x80:
            return ((bits >> 1) & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1), place + 1
    return 0, end + 1


@kernel
def _read_block_count(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    count, at = _read_long(data, at, end)
    if count < 0:  # the block's size in bytes follows
        count, at = -count, _read_long(data, at, end)[1]
    return (count, at) if 0 <= count <= end - at else (0, end + 1)
