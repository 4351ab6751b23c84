"""Holds decoded rows on disk and gives them back in time order, so that files may be larger than memory.

It is an external merge sort in one file that has no name, so not even a kill leaves users' events behind.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_rec.events import NO_TIME, EventBatch
from stream_rec.events.batch import COLUMNS
from stream_rec_consumers.fields.search import as_mask
from stream_rec_consumers.fields.values import Integers
from stream_rec_consumers.files.pieces import Pieces
from stream_rec_consumers.files.readers import Part
from stream_rec_consumers.outcomes import FIRST_REJECTION, Mapped, Mask

_RUN_BYTES = 16 << 20
"""Sorted in memory at once."""
_BLOCK_BYTES = 128 << 10
"""A run is read back in such blocks. The merge holds about two for each run."""
_DELIVERY_ROWS = 32_768
_DELIVERY_BYTES = 3 << 20
"""A dozen deliveries can be waiting for the trainer."""

_OF_EVENTS = {column.name: column.metadata for column in COLUMNS if column.name != "continued"}


def _arrow_type(column: Mapping[str, Any]) -> pa.DataType:
    return column["type"] if isinstance(column["type"], pa.DataType) else pa.from_numpy_dtype(column["type"])


# A record for each event, and one for each message that gave none.
# `last` ends a piece, and `counted` ends the last piece of a message.
_SCHEMA = pa.schema(
    {
        "order": pa.int64(),
        "file": pa.int32(),
        "row": pa.int64(),
        "last": pa.bool_(),
        "counted": pa.bool_(),
        "outcome": pa.uint8(),
        **{name: _arrow_type(column) for name, column in _OF_EVENTS.items()},
        "detail": pa.string(),
        "value": pa.binary(),
    }
)


@dataclass(frozen=True, slots=True)
class SortedRows(Mapped):
    """Whole pieces of messages, in time order. The columns here have one entry for each piece."""

    counted: Mask
    """Whether it is the last piece of its message."""
    files: NDArray[np.int32]
    rows: Integers
    orders: Integers
    details: pa.StringArray
    values: pa.BinaryArray


class _SpooledBlock(NamedTuple):
    """Sorted records on disk. Blocks compare as their first records do, since the earlier written wins a tie."""

    first_order: int
    offset: int
    size: int
    schema: pa.Schema


class Spool:
    """Messages of equal order come back as they were added."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._blocks: list[_SpooledBlock] = []
        self._unsorted: list[pa.RecordBatch] = []
        self._unsorted_bytes = 0
        self._latest = NO_TIME
        self._in_order = True
        self.messages = 0

    def add(self, part: Part, pieces: Pieces, file: int, rows: Integers, keep: Mask) -> None:
        if not keep.any():
            return
        records = _records(part, pieces, file, rows, keep)
        kept = records["order"].to_numpy()
        self._in_order &= bool(kept[0] >= self._latest and (kept[1:] >= kept[:-1]).all())
        self._latest = int(kept[-1])
        self.messages += records["counted"].true_count
        if self._in_order:
            self._write(records)
            return
        self._unsorted.append(records)
        self._unsorted_bytes += records.nbytes
        if self._unsorted_bytes >= _RUN_BYTES:
            self._write_run()

    def drain(self) -> Iterator[SortedRows]:
        self._write_run()
        pa.default_memory_pool().release_unused()  # for the model, which grows from here on
        unfinished = None
        for batch in map(self._read, self._blocks) if self._in_order else self._merged():
            batch = pa.concat_batches([unfinished, batch]) if unfinished else batch
            ends = np.flatnonzero(as_mask(batch["last"])) + 1
            step = min(_DELIVERY_ROWS, _rows_in(_DELIVERY_BYTES, batch))
            cuts = [0, *ends[:-1][step - 1 :: step].tolist(), *ends[-1:].tolist()]
            yield from (_sorted_rows(batch[start:end]) for start, end in pairwise(cuts))
            unfinished = batch[cuts[-1] :]

    def close(self) -> None:
        self._file.close()

    def _write_run(self) -> None:
        if self._unsorted:
            run = _sorted(self._unsorted)
            self._unsorted_bytes, step = 0, _rows_in(_BLOCK_BYTES, run)
            for start in range(0, len(run), step):
                self._write(run[start : start + step])

    def _write(self, records: pa.RecordBatch) -> None:
        """Leaves out the columns that are empty, and the times where they are the orders: half of a usual record."""
        unused = [name for name in _SCHEMA.names if records[name].null_count == len(records)]
        unused += ["times"] * records["times"].equals(records["order"])
        records, offset = records.drop_columns(unused), self._file.tell()
        size = self._file.write(records.serialize())
        self._blocks.append(_SpooledBlock(records["order"][0].as_py(), offset, size, records.schema))

    def _read(self, block: _SpooledBlock) -> pa.RecordBatch:
        self._file.seek(block.offset)
        self._file.readinto(buffer := pa.allocate_buffer(block.size))
        records = pa.ipc.read_record_batch(buffer, block.schema)
        return _filled({"times": records["order"]} | dict(zip(block.schema.names, records.columns, strict=True)))

    def _merged(self) -> Iterator[pa.RecordBatch]:
        """Reads blocks in the order of their first records. All that comes before the next unread one is final."""
        blocks, held, read, wanted = sorted(self._blocks), {}, 0, 2 * _DELIVERY_BYTES
        for block, unread in zip(blocks, [*blocks[1:], None], strict=True):
            held[block.offset] = self._read(block)
            read += block.size
            if unread and read < wanted:
                continue
            final = []
            for offset in sorted(held):
                records = held.pop(offset)
                count = len(records)
                if unread:
                    last_final = unread.first_order - (offset > unread.offset)
                    count = int(np.count_nonzero(records["order"].to_numpy() <= last_final))
                final.append(records[:count])
                if count < len(records):
                    held[offset] = records[count:]
            read, wanted = 0, max(wanted, len(held) * _BLOCK_BYTES)
            yield _sorted(final)


def _sorted(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Joins the batches, and empties their list to free them before the sorted copy is made."""
    records = pa.concat_batches(batches)
    batches.clear()
    return records.take(records["order"].to_numpy().argsort(kind="stable"))


def _rows_in(size: int, records: pa.RecordBatch) -> int:
    return int(size * len(records) // max(records.nbytes, 1)) + 1


def _records(part: Part, pieces: Pieces, file: int, rows: Integers, keep: Mask) -> pa.RecordBatch:
    events, outcomes = pieces.events, pieces.outcomes
    of_events = {name: getattr(events, name) for name in _OF_EVENTS}
    columns: dict[str, Any] = {
        "order": pieces.orders,
        "file": np.full(len(rows), file, np.int32),
        "row": rows,
        "outcome": outcomes,
    }
    columns |= {"last": np.ones(len(rows), np.bool_), "counted": np.append(rows[1:] != rows[:-1], True)}
    if len(events) == len(rows) and keep.all() and not outcomes.any():
        return _filled(columns | of_events)
    owners = np.repeat(np.arange(len(rows)), np.maximum(np.bincount(pieces.origins, minlength=len(rows)), 1))
    kept, last = keep[owners], np.append(owners[1:] != owners[:-1], True)
    columns = {name: column[owners[kept]] for name, column in columns.items()}
    columns |= {"last": last[kept], "counted": columns["counted"] & last[kept]}
    columns |= {name: _spread(column, outcomes[owners] == 0, kept) for name, column in of_events.items()}
    if rejections := part.decoded.rejections():
        details = pa.array([detail for _, _, detail in rejections], pa.string())
        values = pa.array(part.originals([index for index, _, _ in rejections]), pa.binary())
        rejected = outcomes[owners] >= FIRST_REJECTION
        columns |= {"detail": _spread(details, rejected, kept), "value": _spread(values, rejected, kept)}
    return _filled(columns)


def _filled(columns: dict[str, Any]) -> pa.RecordBatch:
    count = len(columns["order"])
    arrays = [_nulls(each.type, count) if columns.get(each.name) is None else columns[each.name] for each in _SCHEMA]
    return pa.record_batch(arrays, schema=_SCHEMA)


_nulls = lru_cache(16)(lambda kind, count: pa.nulls(count, kind))


def _spread(column: Any, has_value: Mask, kept: Mask) -> pa.Array | None:
    return (
        None if column is None else pc.take(column, pa.array((np.cumsum(has_value) - 1)[kept], mask=~has_value[kept]))
    )


def _sorted_rows(records: pa.RecordBatch) -> SortedRows:
    accepted, last = records["outcome"].to_numpy() == 0, as_mask(records["last"])
    events = records if accepted.all() else records.filter(accepted)
    messages = records if last.all() else records.filter(last)
    columns = {name: _event_column(events[name], column) for name, column in _OF_EVENTS.items()}
    continued = None if events["counted"].true_count == len(events) else ~as_mask(events["counted"])
    batch = EventBatch(**columns, continued=continued)
    files, rows, orders, outcomes = (messages[name].to_numpy() for name in ("file", "row", "order", "outcome"))
    origins = np.arange(len(last), dtype=np.int32) if last.all() else np.cumsum(last, dtype=np.int32) - last
    origins, counted = origins if accepted.all() else origins[accepted], as_mask(messages["counted"])
    return SortedRows(batch, origins, outcomes, counted, files, rows, orders, messages["detail"], messages["value"])


def _event_column(held: pa.Array, column: Mapping[str, Any]) -> Any:
    """Copies numbers, since kernels are compiled for arrays that can be written to."""
    if column["blank"] is not None:
        if held.null_count == len(held):
            return None
        held = held.fill_null(column["blank"])
    return held if isinstance(column["type"], pa.DataType) else held.to_numpy(zero_copy_only=False).copy()
