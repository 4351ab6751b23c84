"""The loop over the events that are about the catalogue: listings and removals."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from stream_rec.catalogue.items import AVAILABLE, REMOVED, UNAVAILABLE, set_status
from stream_rec.catalogue.listings import MAX_CATEGORIES, MAX_TITLE, needs_compaction, write_listing
from stream_rec.embeddings import categories
from stream_rec.engine import maintenance
from stream_rec.engine.ingest import DESCRIBE, item_row
from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, EventBatch, Listing
from stream_rec.events.columns import Ids, ids_of
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel, routine
from stream_rec.signals.hot import note_listed
from stream_rec.signals.trend import is_clicked
from stream_rec.store.capacity import fits
from stream_rec.store.ids import Text
from stream_rec.store.model import Model

_read_listing = msgspec.json.Decoder(Listing).decode
_STATUS, _KEEPS_TITLE, _KEEPS_CATEGORIES = _FLAGS = range(3)


class PackedListings(NamedTuple):
    """Listing i is the texts from `firsts[i]` up to `firsts[i + 1]`: its title, then its categories."""

    texts: Ids
    firsts: Array
    flags: Array
    numbers: Array
    """Each row's listing. Listing 0 is a removal's."""

    @staticmethod
    def of(kinds: Array, listings: Sequence[Listing]) -> "PackedListings":
        """Packs the listings of a batch for a kernel. There is one for each DESCRIBE row."""
        names, counts, flags = [""], [0, 1], [REMOVED, False, False]
        for listing in listings:
            names.append(listing.title or "")
            names += listing.categories or ()
            counts.append(1 + len(listing.categories or ()))
            flags += AVAILABLE if listing.available else UNAVAILABLE, listing.title is None, listing.categories is None
        if max(counts) > 1 + MAX_CATEGORIES:
            raise InputError(f"an item may have {MAX_CATEGORIES} categories at most")
        texts, firsts = ids_of(names), np.array([*accumulate(counts)], np.int64)
        if texts.offsets[-1] > MAX_ID_BYTES:
            limits = np.full(len(names), MAX_ID_BYTES)
            limits[firsts[:-1]] = MAX_TITLE
            if (np.diff(texts.offsets) > limits).any():
                raise InputError(f"a title may have {MAX_TITLE} bytes at most, and a category {MAX_ID_BYTES}")
        described, flag_rows = kinds == DESCRIBE, np.array(flags, np.uint8).reshape(-1, len(_FLAGS))
        return PackedListings(texts, firsts, flag_rows, described.cumsum() * described)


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
    if status == AVAILABLE and (item.status != AVAILABLE or not is_clicked(item)):
        note_listed(m.hot.state, row)
    had_categories = item.has_categories
    bounds = listings.texts.offsets[listings.firsts[number] : listings.firsts[number + 1] + 1]
    write_listing(m, row, listings.texts.text, bounds, flags[_KEEPS_TITLE], flags[_KEEPS_CATEGORIES])
    set_status(m, row, status)
    if not is_clicked(item):
        item.tick = m.trend.state.ticks
        categories.stand_in(m, row)
    elif m.config.values.train and item.has_categories and not had_categories:
        categories.catch_up(m, row)


@lean_kernel
def apply_listings(m: Model, items: Ids, listings: PackedListings, start: int, stop: int) -> int:
    """Applies listings and removals. Gives the first row not applied: it stops early when maintenance is due."""
    for row in range(start, stop):
        if needs_compaction(m) or maintenance.is_due(m) or not fits(m.capacity, 1, True):
            return row
        _list_item(m, (items.text, items.offsets[row], items.offsets[row + 1]), listings, listings.numbers[row])
    return stop
