"""A caller's ids, times and weights as the arrays that kernels read."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, MAX_WEIGHT, NO_TIME, EventBatch, EventType, Kind
from stream_rec.events.batch import TYPE_WEIGHTS
from stream_rec.events.epoch import whole_milliseconds
from stream_rec.events.missing import NO_IDS
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel

Id = str | int
Column = Any
"""A list, or a numpy, pandas or Arrow array."""
UserEvents = tuple[Array, Array, Array, Array, Array, Array, Array, Array, Array, Array, Array, Array, Array]
"""The users' text and offsets, the items', times, weights, types, orders, revenue, the request ids' text and offsets,
kinds, and the broker's times."""

PADDING = 8
"""Readable bytes after any text, since kernels read a word at a time."""
_FEW = 24
"""Up to here, plain Python is quicker than a call to Arrow."""
_PART = 16_384
_NO_TIMES, _ONES = np.full(_PART, NO_TIME), np.ones(_PART, np.float32)
_MILLISECONDS = np.dtype("datetime64[ms]")
_SEQUENCES = (list, tuple)
_PADDING = bytes(PADDING)
_CLICKS = np.zeros(_PART, np.uint8)
_PLAIN_VIEWS = np.zeros(_PART, np.uint8), np.zeros(_PART, np.uint64), np.zeros(_PART)
"""Types, orders and revenue."""
_BLANKS = _NO_TIMES, _ONES, *_PLAIN_VIEWS
_NO_REQUESTS = np.frombuffer(_PADDING, np.uint8), np.zeros(_PART + 1, np.int32)
_PLAIN_DETAILS = *_PLAIN_VIEWS, *_NO_REQUESTS
_TYPE_NAMES = [each.name.lower() for each in EventType]
_TYPE_CODES = {key: int(each) for each in EventType for key in (_TYPE_NAMES[each], int(each))}
_TYPE_WEIGHTS = np.array([TYPE_WEIGHTS.get(each, 1) for each in EventType], np.float32)
_CLICK, _FORGET, _MERGE, _LAST_KIND = int(Kind.CLICK), int(Kind.FORGET), int(Kind.MERGE), int(max(Kind))
_SHOWN = int(Kind.SHOWN)


class Ids(NamedTuple):
    """Id i is `text[offsets[i] : offsets[i + 1]]`."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int32]


def text_of(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return str(value)
    raise InputError(f"an id must be text or an integer, not {type(value).__name__} ({repr(value)[:40]})")


def ids_from_list(values: Iterable[object]) -> Ids:
    try:
        encoded = [(value if type(value) is str else text_of(value)).encode() for value in values]
    except UnicodeEncodeError as error:
        raise InputError(f"the id {error.object[:40]!r} is not valid Unicode") from None
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    # Past the named tuple's Python-level constructor, which shows in a call with one click.
    return tuple.__new__(Ids, (np.frombuffer(b"".join(encoded) + _PADDING, np.uint8), offsets))


def ids_from_arrow(array: pa.StringArray) -> Ids:
    """Packs an array that holds no nulls."""
    _, offset_buffer, text = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[array.offset : array.offset + len(array) + 1]
    used = memoryview(text or b"")[offsets[0] : offsets[-1]]
    return Ids(np.frombuffer(b"".join((used, _PADDING)), np.uint8), offsets - offsets[0])


def ids_of(values: Column) -> Ids:
    """Packs ids for a kernel. A missing one becomes an empty one."""
    if len(values) == 0 or (len(values) <= _FEW and isinstance(values, _SEQUENCES)):
        return ids_from_list(values)
    try:
        array = _arrow(values, pa.string() if isinstance(values, _SEQUENCES) and type(values[0]) is str else None)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return ids_from_list(values)  # text mixed with integers, or integers too large for Arrow
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if not (pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())):
        raise InputError(f"ids must be text or integers, not {kind}")
    array = array if array.type == pa.string() else array.cast(pa.string())
    return ids_from_arrow(array.fill_null("") if array.null_count else array)


def _arrow(values: Column, kind: pa.DataType | None = None) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values = values.tolist()  # Arrow would cut each at its first NUL
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, kind)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _table_of(words: Sequence[str]) -> tuple[Array, Array, Array]:
    """Packs words for a kernel, with a table of the lengths and first bytes that they have."""
    text, offsets = ids_from_list(words)
    outlines = np.zeros((max(map(len, words)) + 1, 256), np.bool_)
    outlines[np.diff(offsets), text[offsets[:-1]]] = True
    return text, offsets, outlines


_NO_ID_TEXT, _NO_ID_OFFSETS, _NO_ID_OUTLINES = _table_of(NO_IDS)


@inline
def _is_no_id(text: Array, start: int, size: int) -> bool:
    if size < len(_NO_ID_OUTLINES) and _NO_ID_OUTLINES[size, text[start]]:
        for word in range(len(_NO_ID_OFFSETS) - 1):
            at, same = _NO_ID_OFFSETS[word], 0
            if _NO_ID_OFFSETS[word + 1] - at == size:
                while same < size and text[start + same] == _NO_ID_TEXT[at + same]:
                    same += 1
                if same == size:
                    return True
    return size == 0


@lean_kernel
def _first_unusable(text: Array, offsets: Array) -> int:
    for at in range(len(offsets) - 1):
        size = offsets[at + 1] - offsets[at]
        if size > MAX_ID_BYTES or _is_no_id(text, offsets[at], size):
            return at
    return -1


def usable_ids(values: Column, what: str, first: int = 0) -> Ids:
    """Gives ids that may be stored. An error counts positions from `first`."""
    text, offsets = ids = ids_of(values)
    if (at := _first_unusable(text, offsets)) >= 0:
        found = bytes(text[offsets[at] : offsets[at + 1]])
        fault = f"longer than {MAX_ID_BYTES} bytes" if len(found) > MAX_ID_BYTES else f"missing ({found.decode()!r})"
        raise InputError(f"the {what} at position {first + at} is {fault}")
    return ids


def times_of(values: Column) -> NDArray[np.int64]:
    """Gives milliseconds since 1970. Times with no zone are UTC."""
    if type(values) is np.ndarray and values.dtype == _MILLISECONDS and values.flags.carray:
        return values.view(np.int64)
    try:
        if type(values) is list and len(values) <= _FEW and all(type(value) is np.datetime64 for value in values):
            values = np.array(values, _MILLISECONDS)
        if not isinstance(values, np.ndarray) or values.dtype == object:
            values = _arrow(values).to_numpy(zero_copy_only=False)
        if values.dtype.kind in "iuf":
            milliseconds = whole_milliseconds(values.astype(np.float64))
            return np.where(np.abs(milliseconds) < 2.0**62, milliseconds, NO_TIME).astype(np.int64)
        if values.dtype.kind == "M" or not values.any():
            times: NDArray[np.int64] = values.astype("datetime64[ms]").view(np.int64)
            return times
    except (pa.ArrowException, TypeError, ValueError):
        pass
    raise InputError("timestamps must be a list of datetime64 values, datetimes, or numbers counted from 1970")


def time_of(value: datetime | np.datetime64 | float | None) -> int:
    return NO_TIME if value is None else int(times_of(np.array([value]))[0])


def weights_of(values: Column) -> NDArray[np.float32]:
    try:
        weights = np.array(values, np.float32)
    except (TypeError, ValueError):
        raise InputError("weights must be numbers") from None
    if len(bad := np.flatnonzero(~((weights > 0) & (weights <= MAX_WEIGHT)))):
        raise InputError(f"the weight at position {bad[0]} is {weights.flat[bad[0]]}: not in (0, {MAX_WEIGHT:g}]")
    return weights


def _distinct(values: Column) -> tuple[list[Any], Array]:
    """Gives the distinct values, with None for a missing one, and the place of each value among them."""
    try:
        array = _arrow(values)
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        encoded = array.dictionary_encode(null_encoding="encode")
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    except (pa.ArrowException, OverflowError, UnicodeError):  # text mixed with numbers
        return list(values), np.arange(len(values))


def types_of(values: Column) -> NDArray[np.uint8]:
    """Gives the codes of event types, which may be given by name or as `EventType`."""
    names, places = _distinct(values)
    for at, name in enumerate(names):
        if not isinstance(name, str | int) or name not in _TYPE_CODES:
            raise InputError(
                f"the type at position {np.argmax(places == at)} is {repr(name)[:40]}; "
                f"it must be one of {', '.join(_TYPE_NAMES)}"
            )
    return np.array([_TYPE_CODES[name] for name in names], np.uint8).take(places)


def _order_hash(order: object) -> int:
    if isinstance(order, float):  # as pandas holds integers, once one is missing
        order = None if order != order else int(order) if order.is_integer() else order
    name = "" if order is None else text_of(order)
    return xxh3_64_intdigest(name.encode(errors="replace")) | 1 if name and name not in NO_IDS else 0


def order_hashes(values: Column) -> NDArray[np.uint64]:
    """Gives a hash of each order's id, or 0 where it is missing."""
    orders, places = _distinct(values)
    return np.fromiter(map(_order_hash, orders), np.uint64, len(orders)).take(places)


def revenue_of(values: Column) -> NDArray[np.float64]:
    """Gives amounts of money, with 0 for a missing one."""
    try:
        revenue = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("revenue must be numbers") from None
    if len(bad := np.flatnonzero(np.isinf(revenue) | (revenue < 0))):
        raise InputError(f"the revenue at position {bad[0]} is {revenue.flat[bad[0]]}: it must be finite and 0 or more")
    revenue[np.isnan(revenue)] = 0
    return revenue


def requests_of(values: Column) -> Ids:
    """Packs request ids, with an empty one where it is missing."""
    return ids_of([value or "" for value in values] if isinstance(values, _SEQUENCES) else values)


def refuse_single_value(values: object, what: str) -> None:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not the single value {repr(values)[:40]}")


def _sized(values: Column, what: str) -> Column:
    if type(values) is list:
        return values
    refuse_single_value(values, what)
    return values if hasattr(values, "__array__") or isinstance(values, tuple) else list(values)


def _check_length(column: Column, what: str, count: int) -> None:
    if len(column) != count or getattr(column, "ndim", 1) != 1:
        raise InputError(f"there are {count} users but {np.size(column)} {what}; each click needs one of each")


def _optional(values: Column | None, what: str, count: int, read: Callable[[Column], Array]) -> Array | None:
    if values is None:
        return None
    _check_length(column := read(_sized(values, what)), what, count)
    return column


def clicks_of(
    users: Column,
    items: Column,
    timestamps: Column,
    weights: Column,
    types: Column,
    orders: Column,
    revenue: Column,
    requests: Column,
) -> list[UserEvents]:
    """Gives the clicks, all checked, in parts small enough for their copies to stay in the processor's cache."""
    users, items = _sized(users, "users"), _sized(items, "items")
    count, times = len(users), None
    _check_length(items, "items", count)
    if timestamps is not None:
        _check_length(times := times_of(timestamps), "timestamps", count)
    if weights is not None:
        _check_length(weights := weights_of(_sized(weights, "weights")), "weights", count)
    if requests is not None:
        _check_length(requests := _sized(requests, "requests"), "request ids", count)
    if types is not None:
        types = _optional(types, "types", count, types_of)
        orders = _optional(orders, "orders", count, order_hashes)
        revenue = _optional(revenue, "amounts of revenue", count, revenue_of)
        weights = _TYPE_WEIGHTS[types] if weights is None else weights
    elif orders is not None or revenue is not None:
        raise InputError('orders and revenue need types, such as types=["purchase", ...]')
    elif count <= _FEW and requests is None and type(users) is type(items) is list:
        text, offsets = ids_from_list(users + items)
        if _first_unusable(text, offsets) < 0:
            times, weights = _NO_TIMES if times is None else times, _ONES if weights is None else weights
            return [
                (text, offsets[: count + 1], text, offsets[count:], times, weights, *_PLAIN_DETAILS, _CLICKS, _NO_TIMES)
            ]
    columns: list[tuple[Any, Any]] = list(zip((times, weights, types, orders, revenue), _BLANKS, strict=True))
    parts: list[Any] = [
        (
            *usable_ids(users[start : start + _PART], "user", start),
            *usable_ids(items[start : start + _PART], "item", start),
            *[blank if column is None else column[start : start + _PART] for column, blank in columns],
            *(_NO_REQUESTS if requests is None else requests_of(requests[start : start + _PART])),
            _CLICKS,
            _NO_TIMES,
        )
        for start in range(0, count, _PART)
    ]
    return parts


@lean_kernel
def _first_misfit(kinds: Array, user_offsets: Array, item_offsets: Array, weights: Array) -> int:
    for row in range(len(kinds)):
        user, item = user_offsets[row + 1] - user_offsets[row], item_offsets[row + 1] - item_offsets[row]
        is_activity = kinds[row] == _CLICK or kinds[row] == _SHOWN
        missing = (user == 0 and (is_activity or kinds[row] <= _MERGE)) or (item == 0 and kinds[row] != _FORGET)
        if missing or max(user, item) > MAX_ID_BYTES or (is_activity and not 0 < weights[row] <= MAX_WEIGHT):
            return row
    return -1


def columns_of(batch: EventBatch) -> UserEvents:
    """Gives a batch's columns, and refuses one that breaks the rules: any source may have made it."""
    users, items, kinds = ids_of(batch.users), ids_of(batch.items), np.asarray(batch.kinds)
    times, weights = np.array(batch.times, np.int64), np.array(batch.weights, np.float32)
    received = np.full(len(times), NO_TIME) if batch.received is None else np.array(batch.received, np.int64)
    details = (
        np.zeros(len(times), np.uint8) if batch.types is None else types_of(batch.types),
        np.zeros(len(times), np.uint64) if batch.orders is None else np.array(batch.orders, np.uint64),
        np.zeros(len(times)) if batch.revenue is None else revenue_of(batch.revenue),
    )
    requests = (
        Ids(_NO_REQUESTS[0], np.zeros(len(times) + 1, np.int32)) if batch.requests is None else ids_of(batch.requests)
    )
    lengths = {
        *(len(each.offsets) - 1 for each in (users, items, requests)),
        *map(len, (kinds, weights, received, *details)),
    }
    if lengths != {len(times)}:
        raise InputError("the columns of a batch differ in length")
    if len(unknown := np.flatnonzero(((known := kinds.astype(np.uint8)) != kinds) | (known > _LAST_KIND))):
        raise InputError(f"row {unknown[0]} of a batch is of the unknown kind {kinds[unknown[0]]}")
    if (row := _first_misfit(known, users.offsets, items.offsets, weights)) >= 0:
        raise InputError(
            f"row {row} of a batch needs ids of 1 to {MAX_ID_BYTES} bytes and a weight in (0, {MAX_WEIGHT:g}]"
        )
    return *users, *items, times, weights, *details, *requests, known, received


def one_event(kind: Kind, user: Ids, item: Ids, time: int) -> UserEvents:
    return *user, *item, np.array([time], np.int64), _ONES, *_PLAIN_DETAILS, np.array([kind], np.uint8), _NO_TIMES
