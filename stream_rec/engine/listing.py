"""The loop over the events that are about the catalogue: listings and removals."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_rec.catalogue.items import AVAILABLE, REMOVED, UNAVAILABLE, set_status
from stream_rec.catalogue.listings import MAX_CATEGORIES, MAX_TITLE, needs_compaction, write_listing
from stream_rec.content import tokens
from stream_rec.content.keys import PackedKeys
from stream_rec.embeddings import tokens as token_vectors
from stream_rec.engine import maintenance
from stream_rec.engine.ingest import DESCRIBE, item_row
from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, EventBatch, Listing
from stream_rec.events.attributes import attributes_of
from stream_rec.events.columns import Id, Ids, ids_of, text_of
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel, routine
from stream_rec.signals.hot import note_listed
from stream_rec.signals.trend import is_clicked
from stream_rec.store.capacity import fits
from stream_rec.store.ids import Text
from stream_rec.store.model import Model

_read_listing = msgspec.json.Decoder(Listing).decode
_STATUS, _KEEPS_TITLE, _KEEPS_CATEGORIES = _FLAGS = range(3)
_REMOVAL = Listing()
_SAME_STATUS = 255
_STATUSES = {True: AVAILABLE, False: UNAVAILABLE, None: _SAME_STATUS}


class PackedListings(NamedTuple):
    """Listing i is the texts from `firsts[i]` up to `firsts[i + 1]`: its title, then its categories."""

    texts: Ids
    firsts: Array
    flags: Array
    numbers: Array
    """Each row's listing. Listing 0 is a removal's."""
    keys: PackedKeys

    @staticmethod
    def of(kinds: Array, listings: Sequence[Listing]) -> "PackedListings":
        """Packs the listings of a batch for a kernel. There is one for each DESCRIBE row."""
        names, counts, flags = [""], [0, 1], [REMOVED, False, False]
        for listing in listings:
            names.append(listing.title or "")
            names += listing.categories or ()
            counts.append(1 + len(listing.categories or ()))
            flags += _STATUSES[listing.available], listing.title is None, listing.categories is None
        if max(counts) > 1 + MAX_CATEGORIES:
            raise InputError(f"an item may have {MAX_CATEGORIES} categories at most")
        texts, firsts = ids_of(names), np.array([*accumulate(counts)], np.int64)
        if texts.offsets[-1] > MAX_ID_BYTES:
            limits = np.full(len(names), MAX_ID_BYTES)
            limits[firsts[:-1]] = MAX_TITLE
            if (np.diff(texts.offsets) > limits).any():
                raise InputError(f"a title may have {MAX_TITLE} bytes at most, and a category {MAX_ID_BYTES}")
        described, flag_rows = kinds == DESCRIBE, np.array(flags, np.uint8).reshape(-1, len(_FLAGS))
        return PackedListings(
            texts, firsts, flag_rows, described.cumsum() * described, PackedKeys.of([_REMOVAL, *listings])
        )


def listing_of(
    title: str | None,
    categories: Iterable[Id] | None,
    available: bool | None,
    attributes: Mapping[str, Any] | None,
    partial: bool,
    description: str | None,
    vector: Iterable[float] | None,
) -> Listing:
    """Checks and converts the arguments of `describe` or `update`."""
    for name, text in (("title", title), ("description", description)):
        if not (isinstance(text, str) or (partial and text is None)):
            raise InputError(f"a {name} must be text, not {type(text).__name__}")
    names = categories if isinstance(categories, Iterable) and not isinstance(categories, str) else [categories]
    try:
        numbers = None if vector is None else tuple(map(float, vector))
    except (TypeError, ValueError):
        raise InputError("a vector must be a list of numbers") from None
    if numbers and not np.isfinite(numbers).all():
        raise InputError("a vector's numbers must be finite")
    return Listing(
        title,
        None if partial and categories is None else tuple(map(text_of, names)),
        None if available is None else bool(available),
        attributes_of(attributes),
        partial,
        description,
        numbers,
    )


def read_listings(batch: EventBatch) -> list[Listing]:
    described = batch.kinds == DESCRIBE
    if not described.any():
        return []
    try:
        texts = [None] if batch.listings is None else batch.listings.filter(described).to_pylist()
        return list(map(_read_listing, texts))  # type: ignore[arg-type]
    except (TypeError, msgspec.DecodeError) as error:
        raise InputError(f"a row that describes an item holds no listing: {error}") from None


@routine
def _list_item(m: Model, name: Text, listings: PackedListings, number: int) -> None:
    row, flags = item_row(m, name), listings.flags[number]
    item, status = m.items.rows[row], flags[_STATUS]
    if status == _SAME_STATUS:  # a title or categories list a removed item again, and a new price does not
        relisted = item.status == REMOVED and not (flags[_KEEPS_TITLE] and flags[_KEEPS_CATEGORIES])
        status = AVAILABLE if relisted else item.status
    if status == AVAILABLE and (item.status != AVAILABLE or not is_clicked(item)):
        note_listed(m.hot.state, row)
    bounds = listings.texts.offsets[listings.firsts[number] : listings.firsts[number + 1] + 1]
    write_listing(m, row, listings.texts.text, bounds, flags[_KEEPS_TITLE], flags[_KEEPS_CATEGORIES])
    set_status(m, row, status)
    if not is_clicked(item):
        item.tick = m.trend.state.ticks
    if tokens.write_tokens(m, row, listings.keys, number):
        token_vectors.on_new_tokens(m, row)


@lean_kernel
def apply_listings(m: Model, items: Ids, listings: PackedListings, start: int, stop: int) -> int:
    """Applies listings and removals. Gives the first row not applied: it stops early when maintenance is due."""
    for row in range(start, stop):
        if needs_compaction(m) or tokens.needs_compaction(m) or maintenance.is_due(m) or not fits(m.capacity, 1, True):
            return row
        _list_item(m, (items.text, items.offsets[row], items.offsets[row + 1]), listings, listings.numbers[row])
    return stop
