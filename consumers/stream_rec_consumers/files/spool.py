"""Holds decoded rows on disk and gives them back in time order, so that files may be larger than memory.

It is an external merge sort in one file that has no name, so not even a kill leaves users' events behind.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events import NO_TIME, EventBatch
from stream_rec_consumers.files.readers import Part
from stream_rec_consumers.outcomes import FIRST_REJECTION, Mask, Outcomes

Integers = NDArray[np.int64]

_RUN_BYTES = 16 << 20
"""Sorted in memory at once."""
_BLOCK_BYTES = 128 << 10
"""A run is read back in such blocks. The merge holds about two for each run."""
_DELIVERY_ROWS = 32_768
_DELIVERY_BYTES = 3 << 20
"""A dozen deliveries can be waiting for the trainer."""

# A record for each event, and one for each message that gave none. `rest` counts its message's records that follow.
_SCHEMA = pa.schema(
    {
        "order": pa.int64(),
        "file": pa.int32(),
        "row": pa.int64(),
        "rest": pa.int32(),
        "outcome": pa.uint8(),
        "user": pa.string(),
        "item": pa.string(),
        "time": pa.int64(),
        "weight": pa.float32(),
        "kind": pa.uint8(),
        "event_id": pa.uint64(),
        "listing": pa.binary(),
        "detail": pa.string(),
        "value": pa.binary(),
    }
)


@dataclass(frozen=True, slots=True)
class SortedRows:
    """Whole messages in time order. All but `events` and `origins` have one entry for each message."""

    events: EventBatch
    origins: Integers
    """The message that each event came from."""
    files: NDArray[np.int32]
    rows: Integers
    orders: Integers
    outcomes: Outcomes
    details: pa.StringArray
    values: pa.BinaryArray


class _Block(NamedTuple):
    """Sorted records on disk. Blocks compare as their first records do, since the earlier written wins a tie."""

    first_order: int
    offset: int
    size: int


def order_of(part: Part, previous: int) -> Integers:
    """The time that each message is sorted by. One with no time stays behind the one before it."""
    decoded = part.decoded
    times = np.full(len(decoded.outcomes) + 1, NO_TIME)
    times[0], times[1:][decoded.origins] = previous, decoded.events.times
    if (timeless := times[1:] == NO_TIME).any():
        return times[np.maximum.accumulate(np.where(timeless, 0, np.arange(1, len(times))))]
    return times[1:]


class Spool:
    """Messages of equal order come back as they were added."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._blocks: list[_Block] = []
        self._unsorted: list[pa.RecordBatch] = []
        self._unsorted_bytes = 0
        self._latest = NO_TIME
        self._in_order = True
        self.messages = 0

    def add(self, part: Part, file: int, rows: Integers, orders: Integers, keep: Mask) -> None:
        if not keep.any():
            return
        kept, records = orders[keep], _records(part, file, rows, orders, keep)
        self._in_order &= bool(kept[0] >= self._latest and (kept[1:] >= kept[:-1]).all())
        self._latest = int(kept[-1])
        self.messages += len(kept)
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
            ends = np.flatnonzero(batch["rest"].to_numpy() == 0) + 1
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
        offset = self._file.tell()
        self._blocks.append(_Block(records["order"][0].as_py(), offset, self._file.write(records.serialize())))

    def _read(self, block: _Block) -> pa.RecordBatch:
        self._file.seek(block.offset)
        self._file.readinto(buffer := pa.allocate_buffer(block.size))
        return pa.ipc.read_record_batch(buffer, _SCHEMA)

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


def _records(part: Part, file: int, rows: Integers, orders: Integers, keep: Mask) -> pa.RecordBatch:
    decoded, events = part.decoded, part.decoded.events
    ids = None if events.event_ids is None else pa.array(events.event_ids)
    of_events = [events.users, events.items, *map(pa.array, (events.times, events.weights, events.kinds))]
    of_events += [ids, events.listings]
    outcomes, rest, of_rejections = decoded.outcomes, np.zeros(len(rows), np.int32), [None, None]
    if len(events) != len(rows) or outcomes.any() or not keep.all():
        counts = np.maximum(np.bincount(decoded.origins, minlength=len(rows)), 1)
        messages = np.repeat(np.arange(len(rows)), counts)
        rest = (np.cumsum(counts)[messages] - 1 - np.arange(len(messages))).astype(np.int32)
        outcomes, rows, orders, kept = outcomes[messages], rows[messages], orders[messages], keep[messages]
        of_events = [_spread(column, outcomes == 0, kept) for column in of_events]
        if rejections := decoded.rejections():
            details = pa.array([detail for _, _, detail in rejections], pa.string())
            values = pa.array(part.originals([index for index, _, _ in rejections]), pa.binary())
            of_rejections = [_spread(column, outcomes >= FIRST_REJECTION, kept) for column in (details, values)]
        outcomes, rows, orders, rest = outcomes[kept], rows[kept], orders[kept], rest[kept]
    columns = [orders, np.full(len(rows), file, np.int32), rows, rest, outcomes, *of_events, *of_rejections]
    filled = [
        pa.nulls(len(rows), kind) if got is None else got for got, kind in zip(columns, _SCHEMA.types, strict=True)
    ]
    return pa.record_batch(filled, schema=_SCHEMA)


def _spread(column: pa.Array | None, has_value: Mask, kept: Mask) -> pa.Array | None:
    return None if column is None else column.take(pa.array((np.cumsum(has_value) - 1)[kept], mask=~has_value[kept]))


def _sorted_rows(records: pa.RecordBatch) -> SortedRows:
    accepted, last = records["outcome"].to_numpy() == 0, records["rest"].to_numpy() == 0
    events = records if accepted.all() else records.filter(accepted)
    messages = records if last.all() else records.filter(last)
    listings, ids = events["listing"], events["event_id"]
    # Copies, since kernels are compiled for arrays that can be written to.
    times, weights, kinds = (events[name].to_numpy().copy() for name in ("time", "weight", "kind"))
    batch = EventBatch(
        events["user"],
        events["item"],
        times,
        weights,
        kinds,
        listings.fill_null(b"") if listings.null_count < len(listings) else None,
        ids.fill_null(0).to_numpy().copy() if ids.null_count < len(ids) else None,
    )
    files, rows, orders, outcomes = (messages[name].to_numpy() for name in ("file", "row", "order", "outcome"))
    origins = (np.cumsum(last) - last)[accepted]
    return SortedRows(batch, origins, files, rows, orders, outcomes, messages["detail"], messages["value"])
