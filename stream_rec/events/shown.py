"""A list that a user was shown, as a batch of events."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, MAX_SHOWN, EventBatch, Kind
from stream_rec.events.columns import Id, Ids, refuse_single_value, usable_ids


def shown_list(user: Id, items: Iterable[Id], time: int, request: str | None = None) -> EventBatch:
    """Gives a SHOWN row for each item, all checked."""
    refuse_single_value(items, "items")
    items = items.to_pylist() if hasattr(items, "to_pylist") else list(items)
    if (count := len(items)) > MAX_SHOWN:
        raise InputError(f"a shown list has {count} items, and may have {MAX_SHOWN} at most")
    if request is not None and not (isinstance(request, str) and request.isascii() and len(request) <= MAX_ID_BYTES):
        raise InputError(f"a request id must be the text that came with the answer, not {repr(request)[:40]}")
    return EventBatch(
        pa.repeat(_texts(usable_ids([user], "user"))[0], count),
        _texts(usable_ids(items, "item")),
        np.full(count, time, np.int64),
        np.arange(1, count + 1, dtype=np.float32),
        np.full(count, Kind.SHOWN, np.uint8),
        requests=pa.repeat(pa.scalar(request, pa.string()), count) if request else None,
    )


def _texts(ids: Ids) -> pa.StringArray:
    return pa.StringArray.from_buffers(len(ids.offsets) - 1, pa.py_buffer(ids.offsets), pa.py_buffer(ids.text))
