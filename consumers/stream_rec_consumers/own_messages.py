"""Reads the messages that `send` and the writer of served lists produce. No mapping applies to them."""

from collections.abc import Mapping
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.events import MAX_ID_BYTES, MAX_SHOWN, NO_TIME, SAME_MESSAGE, EventBatch, Kind
from stream_rec.source.own import MEANINGS, PREFIX, OwnMessage, encode
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.search import starts_of
from stream_rec_consumers.fields.values import Rows, map_surviving
from stream_rec_consumers.mapping.catalogue import is_within_limits
from stream_rec_consumers.mapping.mapper import ArrivalTimes
from stream_rec_consumers.outcomes import Decoded, Outcome

_PREFIX = np.frombuffer(PREFIX, np.uint8)
_TELLING = PREFIX.index(b"_")
_UNREADABLE = OwnMessage("view")
_BROKEN, _MISFIT = "it starts like one of stream-rec's own, but is not", "an id or its listing is missing or too long"
_decode = msgspec.json.Decoder(OwnMessage).decode


def own_rows(bodies: Packed) -> Rows:
    """Looks at one byte of most messages."""
    starts = bodies.offsets[:-1]
    rows = np.flatnonzero(bodies.text[starts + _TELLING] == _PREFIX[_TELLING])
    if len(rows):
        rows = rows[bodies.offsets[rows + 1] - starts[rows] > len(PREFIX)]
        rows = rows[(bodies.text[starts[rows, None] + np.arange(len(PREFIX))] == _PREFIX).all(axis=1)]
    return rows


def read_own(bodies: list[Any], arrivals: ArrivalTimes, explanations: Mapping[Outcome, str]) -> Decoded:
    parsed, failures = map_surviving(_decode, bodies, (ValueError, RecursionError))
    messages = [message or _UNREADABLE for message in parsed]

    def column(name: str, kind: type) -> Any:
        return np.fromiter(map(attrgetter(name), messages), kind, len(messages))

    def texts(name: str) -> pa.StringArray:
        return pa.array(list(map(attrgetter(name), messages)), pa.string())

    names, users, lists = texts("stream_rec").dictionary_encode(), texts("user"), [each.items for each in messages]
    meanings = np.array([MEANINGS[name] for name in names.dictionary.to_pylist()], np.uint8)
    kinds, types = meanings[names.indices.to_numpy()].T
    items = pa.array(list(chain.from_iterable(lists)), pa.string())
    origins = np.repeat(np.arange(len(lists), dtype=np.int32), list(map(len, lists)))
    firsts, listings = starts_of(origins), [each.listing for each in messages]

    bad = _misfits(users, (kinds == Kind.DESCRIBE) | (kinds == Kind.REMOVE))
    bad[origins[_misfits(items, kinds[origins] == Kind.FORGET) | (~firsts & (kinds[origins] != Kind.SHOWN))]] = True
    described = np.flatnonzero(kinds == Kind.DESCRIBE).tolist()
    bad[[row for row in described if (listing := listings[row]) is None or not is_within_limits(listing)]] = True
    times, ids = column("time", np.int64), column("id", np.int64).view(np.uint64)
    arrived = arrivals(timeless := np.flatnonzero(times == 0))
    times[timeless] = np.where(arrived > 0, arrived, NO_TIME)
    within = np.arange(len(origins)) - np.flatnonzero(firsts)[origins]
    requests, orders, revenue = texts("request"), column("order", np.int64).view(np.uint64), column("revenue", float)
    events = EventBatch(
        users.take(origins),
        items,
        times[origins],
        np.minimum(column("weight", float)[origins] + within, MAX_SHOWN).astype(np.float32),
        kinds[origins],
        pa.array([encode(each) if each else b"" for each in listings], pa.binary()).take(origins)
        if described
        else None,
        np.where(firsts, ids[origins], np.uint64(SAME_MESSAGE)) if ids.any() else None,
        types=types[origins] if types.any() else None,
        orders=orders[origins] if orders.any() else None,
        revenue=revenue[origins] if revenue.any() else None,
        requests=requests.take(origins) if pc.any(pc.not_equal(requests, "")).as_py() else None,
    )
    errors = {row: f"{_BROKEN}: {failures.get(row, _MISFIT)!s:.150}" for row in np.flatnonzero(bad).tolist()}
    if errors:
        kept = np.flatnonzero(~bad[origins])
        events, origins = events.take(kept), origins[kept]
    return Decoded(events, origins, bad * np.uint8(Outcome.MALFORMED), errors, explanations)


def _misfits(ids: pa.StringArray, unused: Any) -> Any:
    sizes = pc.binary_length(ids).to_numpy()
    return (sizes > MAX_ID_BYTES) | ((sizes == 0) & ~unused)
