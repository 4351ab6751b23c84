"""Holds decoded rows on disk and gives them back in time order, so that files may be larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from stream_rec.events import NO_TIME, EventBatch
from stream_rec_consumers.files.readers import Part
from stream_rec_consumers.outcomes import FIRST_REJECTION, Mask, Outcomes

Integers = NDArray[np.int64]

_DELIVERY_ROWS = 32_768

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
class Stretch:
    """Whole messages in time order. All but `events` have one entry for each message."""

    events: EventBatch
    files: NDArray[np.int32]
    rows: Integers
    orders: Integers
    outcomes: Outcomes
    details: pa.StringArray
    values: pa.BinaryArray


def order_of(part: Part, previous: int) -> Integers:
    """The time that each message is sorted by. One with no time stays behind the one before it."""
    decoded = part.decoded
    times = np.full(len(decoded.outcomes) + 1, NO_TIME)
    times[0], times[1:][decoded.origins] = previous, decoded.events.times
    if (timeless := times[1:] == NO_TIME).any():
        return times[np.maximum.accumulate(np.where(timeless, 0, np.arange(1, len(times))))]
    return times[1:]


class Spool:
    def __init__(self, scratch: Path) -> None:
        path = scratch / "spool"
        self._sink, self._source = pa.OSFile(str(path), "w"), pa.OSFile(str(path))
        path.unlink()  # so that not even a kill leaves users' events behind
        self._writer = pa.ipc.new_stream(self._sink, _SCHEMA)
        self._latest = NO_TIME
        self._in_order = True
        self.messages = 0

    def add(self, part: Part, file: int, rows: Integers, orders: Integers, keep: Mask) -> None:
        if not keep.any():
            return
        kept = orders[keep]
        self._in_order &= bool(kept[0] >= self._latest and (kept[1:] >= kept[:-1]).all()) and not part.broken
        self._latest = int(kept[-1])
        self.messages += len(kept)
        self._writer.write_batch(_records(part, file, rows, orders, keep))

    def drain(self, database: DuckDBPyConnection) -> Iterator[Stretch]:
        self._writer.close()
        batches = pa.ipc.open_stream(self._source)
        if not self._in_order:
            in_order = database.from_arrow(batches).order('"order", file, "row", rest DESC')
            batches = in_order.to_arrow_reader(_DELIVERY_ROWS)
        unfinished = None
        for batch in batches:
            batch = pa.concat_batches([unfinished, batch]) if unfinished else batch
            ends = np.flatnonzero(batch["rest"].to_numpy() == 0) + 1
            start = 0
            for end in np.append(ends[:-1][_DELIVERY_ROWS - 1 :: _DELIVERY_ROWS], ends[-1:]).tolist():
                yield _stretch(batch[start:end])
                start = end
            unfinished = batch[start:]

    def close(self) -> None:
        self._sink.close()
        self._source.close()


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
            values = pa.array(part.values([index for index, _, _ in rejections]), pa.binary())
            of_rejections = [_spread(column, outcomes >= FIRST_REJECTION, kept) for column in (details, values)]
        outcomes, rows, orders, rest = outcomes[kept], rows[kept], orders[kept], rest[kept]
    columns = [orders, np.full(len(rows), file, np.int32), rows, rest, outcomes, *of_events, *of_rejections]
    filled = [
        pa.nulls(len(rows), kind) if got is None else got for got, kind in zip(columns, _SCHEMA.types, strict=True)
    ]
    return pa.record_batch(filled, schema=_SCHEMA)


def _spread(column: pa.Array | None, has_value: Mask, kept: Mask) -> pa.Array | None:
    return None if column is None else column.take(pa.array((np.cumsum(has_value) - 1)[kept], mask=~has_value[kept]))


def _stretch(records: pa.RecordBatch) -> Stretch:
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
    return Stretch(batch, files, rows, orders, outcomes, messages["detail"], messages["value"])
