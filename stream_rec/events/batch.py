"""The columns of a batch of events, and the kinds of event."""

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events.attributes import Attribute

NO_TIME = np.iinfo(np.int64).min
"""The time of an event that has none; the same bits as numpy's NaT."""

MAX_ID_BYTES = 1024
MAX_WEIGHT = 1000.0
MAX_SHOWN = 1000
"""Items in one shown list."""

SAME_MESSAGE = 1
"""The event id of each row after the first that one message fans out into."""


class Kind(IntEnum):
    CLICK = 0
    """`user` acted on `item`."""
    FORGET = 1
    """Erase `user`, and refuse their events dated up to this one."""
    MERGE = 2
    """The anonymous id in `item` is `user`."""
    DESCRIBE = 3
    """`item` is as the `Listing` in `listings` says."""
    REMOVE = 4
    """`item` has left the catalogue."""
    SHOWN = 5
    """`user` was shown `item`, at the place that `weights` gives. A list's rows are in order, and begin at place 1."""


class EventType(IntEnum):
    """What the user did, in a CLICK row. Types from CART_REMOVAL on take interest back, and their weight is unused."""

    VIEW = 0
    """Any sign of interest that is neither of the next two: a click, a play, a like."""
    CART = 1
    PURCHASE = 2
    CART_REMOVAL = 3
    DISLIKE = 4
    RETURN = 5


TYPE_WEIGHTS = {EventType.VIEW: 1.0, EventType.CART: 2.0, EventType.PURCHASE: 3.0}
"""For events that bring no weight of their own."""


class Listing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the catalogue says of an item. Tags count as categories. None keeps what is known."""

    title: str | None = ""
    categories: tuple[str, ...] | None = ()
    available: bool | None = True
    attributes: dict[str, Attribute] = {}
    """A value of None deletes the attribute."""
    partial: bool = False
    """Whether the attributes that are not named stay as they are."""
    description: str | None = ""
    vector: tuple[float, ...] | None = ()
    """The shop's own embedding of the item."""

    @classmethod
    def update(cls, **named: Any) -> "Listing":
        """Gives a listing that changes only what is named."""
        kept: dict[str, Any] = dict.fromkeys(("title", "categories", "available", "description", "vector"))
        return cls(**kept | named, partial=True)


def _column(kind: pa.DataType | type[np.generic], blank: object = None) -> Any:
    """Declares a column by its Arrow or numpy type. One with a `blank` may be None, which stands for all blanks."""
    metadata = {"type": kind, "blank": blank}
    return field(metadata=metadata) if blank is None else field(default=None, metadata=metadata)


@dataclass(frozen=True, slots=True)
class EventBatch:
    """Rows in the order in which they are to be learnt. An id that a kind does not use is empty, never null.

    Slicing, `take`, `concat` and `empty` follow from the fields, so a new column is one more line here.
    """

    users: pa.StringArray = _column(pa.string())
    items: pa.StringArray = _column(pa.string())
    times: NDArray[np.int64] = _column(np.int64)
    """Milliseconds since 1970, or NO_TIME."""
    weights: NDArray[np.float32] = _column(np.float32)
    """Above 0, up to MAX_WEIGHT. In a SHOWN row, the place in the list."""
    kinds: NDArray[np.uint8] = _column(np.uint8)
    listings: pa.BinaryArray | None = _column(pa.binary(), b"")
    """A `Listing` as JSON in each DESCRIBE row; None if there is no such row."""
    event_ids: NDArray[np.uint64] | None = _column(np.uint64, 0)
    """A hash of the producer's id for the event, 0 where it gave none, or SAME_MESSAGE; None if no id is mapped."""
    received: NDArray[np.int64] | None = _column(np.int64, NO_TIME)
    """The broker's timestamp of the event's message, in milliseconds, or NO_TIME. Expiry never runs ahead of it."""
    continued: NDArray[np.bool_] | None = _column(np.bool_, False)
    """Whether its message has a later event. Needed only to count duplicates where those have ids of their own."""
    types: NDArray[np.uint8] | None = _column(np.uint8, 0)
    """The `EventType` of each CLICK row; None if all are views."""
    orders: NDArray[np.uint64] | None = _column(np.uint64, 0)
    """A hash of the id of a purchase's order, or 0."""
    revenue: NDArray[np.float64] | None = _column(np.float64, 0)
    """What was paid for the row's item, or in a return what was refunded; 0 if that is not known."""
    requests: pa.StringArray | None = _column(pa.string(), "")
    """The request id of the answer that was shown, or that a click came from; empty where there is none."""

    @property
    def is_activity(self) -> NDArray[np.bool_]:
        """Marks the clicks and impressions. Unlike other events, they may be left out, and must not come twice."""
        marks: NDArray[np.bool_] = (self.kinds == Kind.CLICK) | (self.kinds == Kind.SHOWN)
        return marks

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> "EventBatch":
        return self._map(lambda column: column[rows])

    def take(self, rows: NDArray[np.integer[Any]]) -> "EventBatch":
        indices = pa.array(rows)
        return self._map(lambda column: column[rows] if isinstance(column, np.ndarray) else column.take(indices))

    @staticmethod
    def concat(batches: Sequence["EventBatch"]) -> "EventBatch":
        if len(batches) <= 1:
            return batches[0] if batches else EventBatch.empty()
        return EventBatch(*[_joined(column, batches) for column in COLUMNS])

    @staticmethod
    def empty() -> "EventBatch":
        return EventBatch(*[_blanks(column, 0) for column in COLUMNS if column.metadata["blank"] is None])

    def _map(self, change: Callable[[Any], Any]) -> "EventBatch":
        columns: list[Any] = [None if (held := getattr(self, each.name)) is None else change(held) for each in COLUMNS]
        return EventBatch(*columns)


COLUMNS = fields(EventBatch)


def _blanks(column: Field[Any], count: int) -> Any:
    kind, blank = column.metadata["type"], column.metadata["blank"]
    if isinstance(kind, pa.DataType):
        return pa.repeat(pa.scalar(blank, kind), count)
    return np.full(count, blank or 0, kind)


def _joined(column: Field[Any], batches: Sequence[EventBatch]) -> Any:
    parts = [getattr(batch, column.name) for batch in batches]
    if all(part is None for part in parts):
        return None
    parts = [_blanks(column, len(batch)) if part is None else part for part, batch in zip(parts, batches, strict=True)]
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)
