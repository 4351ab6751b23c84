"""The loop over the events that are not clicks: forgets, merges, listings and removals."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from stream_rec.catalogue.items import AVAILABLE, REMOVED, UNAVAILABLE, set_status
from stream_rec.catalogue.listings import MAX_CATEGORIES, MAX_TITLE, needs_compaction, write_listing
from stream_rec.embeddings import categories
from stream_rec.engine import maintenance
from stream_rec.engine.ingest import item_row
from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, MAX_WEIGHT, EventBatch, Kind, Listing
from stream_rec.events.columns import Ids, ids_of
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel, routine
from stream_rec.signals.hot import note_listed
from stream_rec.signals.trend import is_clicked
from stream_rec.store import tombstones
from stream_rec.store.capacity import fits
from stream_rec.store.component import USERS
from stream_rec.store.ids import Text
from stream_rec.store.model import Model
from stream_rec.users import identity

_CLICK, _FORGET, _MERGE, _DESCRIBE, _REMOVE = map(int, Kind)
"""A new kind fails here, until `_apply` and `_first_misfit` know it."""
_USERS_A_TOMBSTONE = 4
_read_listing = msgspec.json.Decoder(Listing).decode


class PackedListings(NamedTuple):
    """Listing i is the texts from `firsts[i]` up to `firsts[i + 1]`: its title, then its categories."""

    texts: Ids
    firsts: Array
    statuses: Array


def listings_of(listings: Sequence[Listing]) -> PackedListings:
    """Packs listings for a kernel. Listing 0 of the result is a removal's, and the given ones follow it."""
    names, counts = [""], [0, 1]
    for listing in listings:
        names.append(listing.title)
        names += listing.categories
        counts.append(1 + len(listing.categories))
    if max(counts) > 1 + MAX_CATEGORIES:
        raise InputError(f"an item may have {MAX_CATEGORIES} categories at most")
    texts, firsts = ids_of(names), np.array([*accumulate(counts)], np.int64)
    if texts.offsets[-1] > MAX_ID_BYTES:
        limits = np.full(len(names), MAX_ID_BYTES)
        limits[firsts[:-1]] = MAX_TITLE
        if (np.diff(texts.offsets) > limits).any():
            raise InputError(f"a title may have {MAX_TITLE} bytes at most, and a category {MAX_ID_BYTES}")
    statuses = [REMOVED, *(AVAILABLE if listing.available else UNAVAILABLE for listing in listings)]
    return PackedListings(texts, firsts, np.array(statuses, np.uint8))


class Changes(NamedTuple):
    """The columns of an `EventBatch`. Rows that are clicks are never read."""

    kinds: Array
    users: Ids
    items: Ids
    times: Array
    listing_numbers: Array
    listings: PackedListings

    @staticmethod
    def of(kinds: Array, users: Ids, items: Ids, times: Array, listings: Sequence[Listing]) -> "Changes":
        """Packs the columns. There is a listing for each DESCRIBE row."""
        described = kinds == int(Kind.DESCRIBE)
        return Changes(kinds, users, items, times, described.cumsum() * described, listings_of(listings))


def read_listings(batch: EventBatch) -> list[Listing]:
    described = batch.kinds == int(Kind.DESCRIBE)
    if not described.any():
        return []
    try:
        texts = [None] if batch.listings is None else batch.listings.filter(described).to_pylist()
        return list(map(_read_listing, texts))  # type: ignore[arg-type]
    except (TypeError, msgspec.DecodeError) as error:
        raise InputError(f"a row that describes an item holds no listing: {error}") from None


@lean_kernel
def _first_misfit(kinds: Array, user_offsets: Array, item_offsets: Array, weights: Array) -> int:
    for row in range(len(kinds)):
        user, item = user_offsets[row + 1] - user_offsets[row], item_offsets[row + 1] - item_offsets[row]
        missing = (user == 0 and kinds[row] <= _MERGE) or (item == 0 and kinds[row] != _FORGET)
        if missing or max(user, item) > MAX_ID_BYTES or (kinds[row] == _CLICK and not 0 < weights[row] <= MAX_WEIGHT):
            return row
    return -1


def check_rows(kinds: Array, user_offsets: Array, item_offsets: Array, times: Array, weights: Array) -> None:
    """Refuses a batch that breaks the rules. It may come from anybody's source, and kernels check no bounds."""
    if not len(kinds) == len(user_offsets) - 1 == len(item_offsets) - 1 == len(times) == len(weights):
        raise InputError("the columns of a batch differ in length")
    if len(unknown := np.flatnonzero(kinds > _REMOVE)):
        raise InputError(f"row {unknown[0]} of a batch is of the unknown kind {kinds[unknown[0]]}")
    if (row := _first_misfit(kinds, user_offsets, item_offsets, weights)) >= 0:
        raise InputError(
            f"row {row} of a batch needs ids of 1 to {MAX_ID_BYTES} bytes and a weight in (0, {MAX_WEIGHT:g}]"
        )


@routine
def _list_item(m: Model, name: Text, listings: PackedListings, number: int) -> None:
    row, status = item_row(m, name), listings.statuses[number]
    item = m.items.rows[row]
    if status == AVAILABLE and (item.status != AVAILABLE or not is_clicked(item)):
        note_listed(m.hot.state, row)
    had_categories = item.has_categories
    bounds = listings.texts.offsets[listings.firsts[number] : listings.firsts[number + 1] + 1]
    write_listing(m, row, listings.texts.text, bounds)
    set_status(m, row, status)
    if not is_clicked(item):
        item.tick = m.trend.state.ticks
        categories.stand_in(m, row)
    elif m.config.values.train and item.has_categories and not had_categories:
        categories.catch_up(m, row)


@lean_kernel
def _apply(m: Model, changes: Changes, most_forgotten: int, start: int, stop: int) -> int:
    (user_text, user_offsets), (item_text, item_offsets) = changes.users, changes.items
    for row in range(start, stop):
        kind, time = changes.kinds[row], changes.times[row]
        user = user_text, user_offsets[row], user_offsets[row + 1]
        item = item_text, item_offsets[row], item_offsets[row + 1]
        untidy = m.forgotten.state.count > most_forgotten if kind <= _MERGE else needs_compaction(m)
        if untidy or maintenance.is_due(m) or not fits(m.capacity, 1, True):
            return row
        if kind == _FORGET:
            identity.forget(m, user, time)
        elif kind == _MERGE:
            identity.merge(m, item, user, time)
        elif kind in (_DESCRIBE, _REMOVE):
            _list_item(m, item, changes.listings, changes.listing_numbers[row])
    return stop


def apply_some(m: Model, changes: Changes, start: int, stop: int) -> int:
    """Applies changes, and gives the first row not applied. If that is before `stop`, room has been made for it."""
    most_forgotten = max(tombstones.LEAST_KEPT, m.capacity.max_rows(USERS) // _USERS_A_TOMBSTONE)
    row = _apply(m, changes, most_forgotten, start, stop)
    if row < stop:
        maintenance.maintain(m, changing=True)
        if changes.kinds[row] <= _MERGE:
            m.forgotten.trim(most_forgotten)
        elif needs_compaction(m):
            m.listings.compact(m)
    return row
