"""The loop over the events that are not clicks: forgets, merges, listings and removals."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, MAX_WEIGHT, EventBatch, Kind, Listing
from stream_rec.events.columns import Ids, ids_of
from stream_rec.kernels.jit import lean_kernel
from stream_rec.model import catalogue, expiry, people, room, upkeep
from stream_rec.model.layout import AVAILABLE, REMOVED, UNAVAILABLE
from stream_rec.model.tables import Array, Tables
from stream_rec.settings.model import ModelSettings

_CLICK, _FORGET, _MERGE = int(Kind.CLICK), int(Kind.FORGET), int(Kind.MERGE)
_read_listing = msgspec.json.Decoder(Listing).decode


class Listings(NamedTuple):
    """Listing i is the texts from `firsts[i]` up to `firsts[i + 1]`: its title, then its categories."""

    texts: Ids
    firsts: Array
    statuses: Array


def listings_of(listings: Sequence[Listing]) -> Listings:
    """Listing 0 of the result is a removal's, and the given ones follow it."""
    names, counts = [""], [0, 1]
    for listing in listings:
        names.append(listing.title)
        names += listing.categories
        counts.append(1 + len(listing.categories))
    if max(counts) > 1 + catalogue.MAX_CATEGORIES:
        raise InputError(f"an item may have {catalogue.MAX_CATEGORIES} categories at most")
    texts, firsts = ids_of(names), np.array([*accumulate(counts)], np.int64)
    if texts.offsets[-1] > MAX_ID_BYTES:
        limits = np.full(len(names), MAX_ID_BYTES)
        limits[firsts[:-1]] = catalogue.MAX_TITLE
        if (np.diff(texts.offsets) > limits).any():
            raise InputError(f"a title may have {catalogue.MAX_TITLE} bytes at most, and a category {MAX_ID_BYTES}")
    statuses = [REMOVED, *(AVAILABLE if listing.available else UNAVAILABLE for listing in listings)]
    return Listings(texts, firsts, np.array(statuses, np.uint8))


class Changes(NamedTuple):
    """The columns of an `EventBatch`. Rows that are clicks are never read."""

    kinds: Array
    users: Ids
    items: Ids
    times: Array
    listing_numbers: Array
    listings: Listings

    @staticmethod
    def of(kinds: Array, users: Ids, items: Ids, times: Array, listings: Sequence[Listing]) -> "Changes":
        """There is a listing for each DESCRIBE row."""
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
    """A batch may come from anybody's source, and kernels check no bounds."""
    if not len(kinds) == len(user_offsets) - 1 == len(item_offsets) - 1 == len(times) == len(weights):
        raise InputError("the columns of a batch differ in length")
    if (row := _first_misfit(kinds, user_offsets, item_offsets, weights)) >= 0:
        raise InputError(
            f"row {row} of a batch needs ids of 1 to {MAX_ID_BYTES} bytes and a weight in (0, {MAX_WEIGHT:g}]"
        )


@lean_kernel
def _apply(m: Tables, changes: Changes, start: int, stop: int) -> int:
    (user_text, user_offsets), (item_text, item_offsets), listings = changes.users, changes.items, changes.listings
    for row in range(start, stop):
        kind, time = changes.kinds[row], changes.times[row]
        user = user_text, user_offsets[row], user_offsets[row + 1]
        item = item_text, item_offsets[row], item_offsets[row + 1]
        if room.needs_attention(m) or (people.needs_room(m) if kind <= _MERGE else catalogue.needs_room(m)):
            return row
        if kind == _FORGET:
            people.forget(m, user, time)
        elif kind == _MERGE:
            people.merge(m, item, user, time)
        else:
            number = changes.listing_numbers[row]
            bounds = listings.texts.offsets[listings.firsts[number] : listings.firsts[number + 1] + 1]
            catalogue.shelve(m, item, listings.texts.text, bounds, listings.statuses[number])
    return stop


def apply_some(m: Tables, settings: ModelSettings, changes: Changes, start: int, stop: int) -> int:
    """Gives the first row not applied. If that is before `stop`, room has been made for it."""
    row = _apply(m, changes, start, stop)
    if row < stop:
        upkeep.attend(m, settings)
        if changes.kinds[row] <= _MERGE:
            expiry.trim_tombstones(m, "forgotten", people.most_tombstones(m))
            room.reserve_slots(m, "forgotten", int(m.core["forgotten"]) + people.MAX_IDS)
        else:
            catalogue.make_room(m)
    return row
