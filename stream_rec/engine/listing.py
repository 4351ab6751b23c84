"""The loop over the events that are about the catalogue: listings and removals."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_rec.catalogue.attributes import (
    NAME,
    PackedValues,
    count_kept,
    fits_schema,
    has_much_garbage,
    write_attributes,
)
from stream_rec.catalogue.fields import CATEGORIES, fields_of
from stream_rec.catalogue.items import AVAILABLE, REMOVED, UNAVAILABLE, set_status
from stream_rec.catalogue.listings import MAX_CATEGORIES, MAX_TITLE, needs_compaction, write_listing
from stream_rec.catalogue.schema import conform, pack_values
from stream_rec.content import tokens
from stream_rec.content.keys import PackedKeys
from stream_rec.embeddings import tokens as token_vectors
from stream_rec.engine import maintenance
from stream_rec.engine.ingest import DESCRIBE, item_row
from stream_rec.engine.maintenance import Maintenance
from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, NO_TIME, EventBatch, Kind, Listing
from stream_rec.events.attributes import attributes_of
from stream_rec.events.columns import Id, Ids, ids_of, text_of
from stream_rec.filters import sketches
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel, routine
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking.answering import look_up_rows
from stream_rec.retrieval import codes
from stream_rec.signals.coverage import note_first_listing
from stream_rec.signals.hot import note_listed
from stream_rec.signals.trend import is_clicked
from stream_rec.store import ids
from stream_rec.store.capacity import fits
from stream_rec.store.clock import NEVER
from stream_rec.store.component import NONE
from stream_rec.store.ids import Text
from stream_rec.store.model import Model

_read_listing = msgspec.json.Decoder(Listing).decode
_STATUS, _KEEPS_TITLE, _KEEPS_CATEGORIES, _PARTIAL = _FLAGS = range(4)
_AT_ONCE = 256
"""Listings. Queries wait for the lock, or for the GIL while their values are packed."""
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
        names, counts, flags = [""], [0, 1], [REMOVED, False, False, False]
        for listing in listings:
            names.append(listing.title or "")
            names += listing.categories or ()
            counts.append(1 + len(listing.categories or ()))
            flags += _STATUSES[listing.available], listing.title is None, listing.categories is None
            flags.append(listing.partial)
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
def _list_item(m: Model, name: Text, listings: PackedListings, number: int) -> int:
    row, flags = item_row(m, name), listings.flags[number]
    was_listed = m.items.rows[row].listed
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
        codes.renew(m, row)
    if not was_listed:
        note_first_listing(m, row)
    if not flags[_KEEPS_CATEGORIES]:
        sketches.update(m, CATEGORIES, row)
    return row  # type: ignore[no-any-return]


@routine
def _set_attributes(m: Model, row: int, values: Array, texts: Ids, partial: bool) -> None:
    write_attributes(m, row, values, texts, partial)
    for at in range(len(values) if partial else 0):
        if values[at, NAME] != NONE and (at == 0 or values[at, NAME] != values[at - 1, NAME]):
            sketches.update(m, values[at, NAME], row)
    for number in range(m.attributes.state.count if m.sketches.state.words and not partial else 0):
        sketches.update(m, number, row)


@lean_kernel
def _is_maintenance_due(m: Model) -> bool:
    has_garbage = needs_compaction(m) or has_much_garbage(m) or tokens.needs_compaction(m)
    return has_garbage or maintenance.is_due(m) or not fits(m.capacity, 1, True)


@lean_kernel
def _apply(
    m: Model,
    items: Ids,
    times: Array,
    listings: PackedListings,
    packed: PackedValues,
    first: int,
    start: int,
    stop: int,
) -> int:
    """Applies listings and removals. `packed` has their values from row `first` on.

    Gives the first row not applied: it stops early when maintenance is due, and at values that do not fit the schema.
    """
    for at in range(start, stop):
        name, number = (items.text, items.offsets[at], items.offsets[at + 1]), listings.numbers[at]
        values, partial = (
            packed.values[packed.firsts[at - first] : packed.firsts[at - first + 1]],
            listings.flags[number, _PARTIAL],
        )
        if _is_maintenance_due(m):
            return at
        if not fits_schema(m, values, count_kept(m, ids.look_up(m.items, name), values) if partial else 0):
            return at
        row, clock = _list_item(m, name, listings, number), m.clock.state
        _set_attributes(m, row, values, packed.texts, partial)
        is_dated = 0 <= times[at] < NEVER
        if is_dated or m.listings.rows[row].first_seen == NEVER:
            sketches.note_seen(m, row, times[at] if is_dated else max(clock.now, clock.last_times[1]))
    return stop


class CatalogueEvents:
    """The listings and removals of a batch. There is a listing for each DESCRIBE row."""

    def __init__(self, kinds: Array, items: Ids, times: Array, listings: Sequence[Listing]) -> None:
        packed = PackedListings.of(kinds, listings)
        times = np.where(kinds == Kind.REMOVE, NO_TIME, times)  # a removal's time says nothing of when its item came
        self._columns, self._listings, self._numbers = (items, times, packed), [_REMOVAL, *listings], packed.numbers

    def apply(self, m: Model, lock: FairLock, upkeep: Maintenance, start: int, stop: int) -> None:
        """Applies some rows. Their values are packed without the lock, and again whenever the schema has changed."""
        while start < stop:
            first, end = start, min(stop, start + _AT_ONCE)
            with lock:
                fields = fields_of(m)
            listings = [self._listings[number] for number in self._numbers[first:end].tolist()]
            packed = pack_values(fields, [listing.attributes for listing in listings])
            while start < end:
                with lock:
                    if (start := _apply(m, *self._columns, packed, first, start, end)) == end:
                        break
                    if _is_maintenance_due(m):
                        _maintain(m, upkeep)
                        continue
                    start = self._settle(m, start, listings[start - first])
                    if fields_of(m) is not fields:
                        break

    def _settle(self, m: Model, at: int, listing: Listing) -> int:
        """Applies a listing whose values do not fit the schema as they are, and gives the next row."""
        text, offsets = self._columns[0]
        item, row = text[offsets[at] : offsets[at + 1]].tobytes().decode(errors="replace"), np.empty(1, np.int64)
        look_up_rows(m.items, *ids_of([item]), row)
        fitting = conform(m, item, int(row[0]) if listing.partial else NONE, listing.attributes)
        after = _apply(m, *self._columns, pack_values(fields_of(m), [fitting]), at, at, at + 1)
        assert after > at, "the values were made to fit"
        return after


def _maintain(m: Model, upkeep: Maintenance) -> None:
    upkeep.run(changing=True)
    if needs_compaction(m):
        m.listings.compact(m)
    if has_much_garbage(m):
        m.attributes.compact(m)
    if tokens.needs_compaction(m):
        m.content.compact(m)
