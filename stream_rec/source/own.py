"""The messages that stream-rec itself writes to a topic. They are known by their first bytes, under any mapping."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from stream_rec.events import MAX_SHOWN, MAX_WEIGHT, EventBatch, EventType, Kind, Listing
from stream_rec.settings.mapping import TypeName

PREFIX = b'{"stream_rec":"'

Hash = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
"""64 bits, read as signed."""
_YEAR_10000 = 253_402_300_800_000


class OwnMessage(msgspec.Struct, omit_defaults=True, gc=False):
    """One row of an `EventBatch`, or the rows of one shown list."""

    stream_rec: TypeName | Literal["forget", "merge", "describe", "remove"]
    """The `EventType` of a click, else the `Kind`."""
    user: str = ""
    items: Annotated[list[str], Meta(min_length=1, max_length=MAX_SHOWN)] = msgspec.field(default_factory=lambda: [""])
    time: Annotated[int, Meta(ge=0, lt=_YEAR_10000)] = 0
    """Milliseconds since 1970. With 0, the message's own timestamp counts."""
    weight: Annotated[float, Meta(ge=1e-9, le=MAX_WEIGHT)] = 1.0
    """Of a shown list, its first item's place."""
    request: Annotated[str, Meta(max_length=128)] = ""
    id: Hash = 0
    order: Hash = 0
    revenue: Annotated[float, Meta(ge=0)] = 0.0
    listing: Listing | None = None


MEANINGS: dict[str, tuple[Kind, EventType]] = {
    each.name.lower(): (each, EventType.VIEW) for each in Kind if each != Kind.CLICK
}
MEANINGS |= {each.name.lower(): (Kind.CLICK, each) for each in EventType}
_NAMES = {meaning: name for name, meaning in MEANINGS.items()}

encode = msgspec.json.Encoder().encode
read_listing = msgspec.json.Decoder(Listing).decode


def message_starts(events: EventBatch) -> NDArray[np.intp]:
    """The first row of each message. An impression joins the one before it if it is that list's next place."""
    shown = events.kinds == Kind.SHOWN
    joins = shown[1:] & shown[:-1] & (np.diff(events.weights) == 1) & (events.times[1:] == events.times[:-1])
    for texts in (events.users, events.requests) if joins.any() else ():
        if texts is not None:
            joins &= np.diff(texts.dictionary_encode().indices.to_numpy()) == 0
    return np.flatnonzero(np.append(True, ~joins)[: len(events)])


def own_messages(events: EventBatch) -> Iterator[OwnMessage]:
    starts = message_starts(events)
    firsts, items, zeros = events.take(starts), events.items.to_pylist(), [0] * len(starts)
    types = zeros if firsts.types is None else (firsts.types * (firsts.kinds == Kind.CLICK)).tolist()
    listings = zeros if firsts.listings is None else firsts.listings.to_pylist()
    return map(
        OwnMessage,
        map(_NAMES.__getitem__, zip(firsts.kinds.tolist(), types, strict=True)),  # type: ignore[arg-type]
        firsts.users.to_pylist(),
        (items[start:stop] for start, stop in pairwise([*starts.tolist(), len(items)])),
        np.maximum(firsts.times, 0).tolist(),
        firsts.weights.tolist(),
        [""] * len(starts) if firsts.requests is None else firsts.requests.to_pylist(),
        *(zeros if each is None else each.view(np.int64).tolist() for each in (firsts.event_ids, firsts.orders)),
        [0.0] * len(starts) if firsts.revenue is None else firsts.revenue.tolist(),
        (read_listing(listing) if listing else None for listing in listings),  # type: ignore[arg-type]
    )
