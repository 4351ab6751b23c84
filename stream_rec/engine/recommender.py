"""The live model: it learns events and answers queries, from any threads."""

import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import ValidationError

from stream_rec.embeddings.workers import TrainingThreads
from stream_rec.engine import ingest
from stream_rec.engine.components import QUERY_SCRATCH, TRAINING_SCRATCH, build_model
from stream_rec.engine.content import tokenise_stored_listings
from stream_rec.engine.listing import CatalogueEvents, listing_of, read_listings
from stream_rec.engine.maintenance import Maintenance
from stream_rec.engine.queries import Queries
from stream_rec.engine.state import ModelState
from stream_rec.engine.stats import ModelStats, read_stats
from stream_rec.errors import InputError
from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.events.columns import (
    Column,
    Id,
    Ids,
    UserEvents,
    clicks_of,
    columns_of,
    ids_of,
    one_event,
    time_of,
    usable_ids,
)
from stream_rec.events.shown import shown_list
from stream_rec.kernels.bundle import Array
from stream_rec.process.limits import cpu_limit, model_memory
from stream_rec.ranking.ranker import Ranker
from stream_rec.retrieval.moves import NO_MOVES
from stream_rec.retrieval.vectors import index_inputs
from stream_rec.settings.model import ModelSettings
from stream_rec.signals import settling
from stream_rec.store import effort, persistence
from stream_rec.store.scratch import Scratch
from stream_rec.users import identity

if TYPE_CHECKING:
    from stream_rec.retrieval.index import ItemIndex

CLICKS_AT_ONCE = 1024
"""About a millisecond of training, which is then the longest that a query waits."""
COSTLY_FACTOR = 32
"""So many times fewer, with a sampler that is costly."""
UNCONTENDED, UNCONTENDED_FACTOR = 64, 16
"""After taking the lock so often in a row, learning holds it this much longer: each release waits for the GIL."""
LIMITS = ("user_days", "item_days", "max_users", "max_items", "memory_mb")
WORTH_SHARING = 512
"""Fewer clicks are learnt sooner than other threads wake."""
SCANS_AN_INDEX = 1000
"""Building an index costs about as much as this many exact searches."""

_ALONE = nullcontext()
_NO_ID = ids_of([""])

Timestamp = datetime | np.datetime64 | float | None


class Recommender(Queries):
    """The options are the fields of `ModelSettings`."""

    def __init__(self, **options: Any) -> None:
        try:
            settings = ModelSettings(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = (
                "no such option" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
            )
            raise InputError(": ".join([*map(str, fault["loc"]), reason])) from None
        self._start(settings, {}, True, None, None)

    def _start(
        self,
        settings: ModelSettings,
        stored: dict[str, Array],
        train: bool,
        index: "ItemIndex | None",
        name: str | None,
    ) -> None:
        self.settings = settings
        self._model = m = build_model(settings, model_memory(settings.memory_mb), stored, train)
        tokenise_stored_listings(m)
        self._maintenance = Maintenance(m)
        self._scratch = Scratch(TRAINING_SCRATCH, settings)
        self._scratch.batch.examples = m.training.examples
        self._scratch.fit(m)
        self._live = Ranker(m, QUERY_SCRATCH, index, name)
        self._lock = self._live.lock
        self._builds_index = index is None and settings.index != "exact"
        self._index_expires = 0
        self._clicks_at_once = CLICKS_AT_ONCE // (COSTLY_FACTOR if m.sampler.costly else 1)
        others = [
            Scratch(TRAINING_SCRATCH, settings) for _ in range(min(settings.threads, cpu_limit()) - 1 if train else 0)
        ]
        self._threads = TrainingThreads(m, self._scratch, others) if others else None

    def learn(
        self,
        users: Column,
        items: Column,
        timestamps: Column = None,
        weights: Column = None,
        types: Column = None,
        orders: Column = None,
        revenue: Column = None,
        requests: Column = None,
    ) -> None:
        """Learns events in the order given. If any is unusable, none is learnt.

        A type is `view` (the default), `cart`, `purchase`, `cart_removal`, `dislike` or `return`. `orders` has the id
        of each purchase's order, and `revenue` what was paid for its item. `requests` has the id of the answer that
        an event came from, or None.
        """
        for clicks in clicks_of(users, items, timestamps, weights, types, orders, revenue, requests):
            self._apply_user_events(clicks, 0, len(clicks[1]) - 1)

    def shown(self, user: Id, items: Iterable[Id], timestamp: Timestamp = None, request: str | None = None) -> None:
        """Learns that the user was shown one list, in this order. `request` is the id of the answer that it was."""
        self.apply(shown_list(user, items, time_of(timestamp), request))

    def apply(self, batch: EventBatch) -> None:
        """Applies events of every kind, in order. How they are split into batches changes nothing."""
        if not len(batch):
            return
        events = columns_of(batch)
        _, _, item_text, item_offsets, *_, kinds, _ = events
        is_listing = (kinds > ingest.MERGE) & (kinds != ingest.SHOWN)
        if not is_listing.any():
            self._apply_user_events(events, 0, len(batch))
            return
        listings = CatalogueEvents(kinds, Ids(item_text, item_offsets), np.array(batch.times), read_listings(batch))
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(is_listing)) + 1).tolist(), len(batch)]):
            if is_listing[start]:
                listings.apply(self._model, self._lock, self._maintenance, start, stop)
            else:
                self._apply_user_events(events, start, stop)

    def _apply_user_events(self, events: UserEvents, start: int, stop: int) -> None:
        m, s, lock = self._model, self._scratch, self._lock
        while start < stop:
            at_once = min(self._clicks_at_once, effort.clicks_a_millisecond(m) or CLICKS_AT_ONCE)
            end = min(stop, start + at_once * (1 if lock.in_a_row < UNCONTENDED else UNCONTENDED_FACTOR))
            with lock:
                s.fit(m)
                with self._threads.running() if self._threads and end - start >= WORTH_SHARING else _ALONE:
                    start = ingest.apply_user_events(m, s, *events, start, end, time.time())
                if start < end:
                    types, kinds = events[6], events[-2]
                    self._maintenance.run(changing=bool(kinds[start] != ingest.CLICK or types[start]))
                    if kinds[start] != ingest.CLICK:
                        m.forgotten.trim(ingest.most_forgotten(m))
                    elif types[start]:
                        m.orders.trim(m)

    def _list_one(self, kind: Kind, item: Id, timestamp: Timestamp, *listing: Listing) -> None:
        changes = CatalogueEvents(np.array([kind]), usable_ids([item], "item"), np.array([time_of(timestamp)]), listing)
        changes.apply(self._model, self._lock, self._maintenance, 0, 1)

    def forget(self, user: Id, timestamp: Timestamp = None) -> None:
        """Erases the user, and refuses their events dated up to `timestamp`: by default, the stream's latest."""
        self._apply_user_events(one_event(Kind.FORGET, usable_ids([user], "user"), _NO_ID, time_of(timestamp)), 0, 1)

    def merge(self, anonymous: Id, user: Id, timestamp: Timestamp = None) -> None:
        """Gives the anonymous id's clicks, past and future, to the user, as at a login."""
        pair = usable_ids([user], "user"), usable_ids([anonymous], "anonymous id")
        self._apply_user_events(one_event(Kind.MERGE, *pair, time_of(timestamp)), 0, 1)

    def describe(
        self,
        item: Id,
        title: str = "",
        categories: Iterable[Id] = (),
        available: bool = True,
        *,
        attributes: Mapping[str, Any] | None = None,
        description: str = "",
        vector: Iterable[float] = (),
        timestamp: Timestamp = None,
    ) -> None:
        """Replaces all that the catalogue says of the item. A new one is first seen at `timestamp`, or the stream's."""
        listing = listing_of(title, categories, bool(available), attributes, False, description, vector)
        self._list_one(Kind.DESCRIBE, item, timestamp, listing)

    def update(
        self,
        item: Id,
        title: str | None = None,
        categories: Iterable[Id] | None = None,
        available: bool | None = None,
        *,
        attributes: Mapping[str, Any] | None = None,
        description: str | None = None,
        vector: Iterable[float] | None = None,
        timestamp: Timestamp = None,
    ) -> None:
        """Changes only what is named. An attribute that is given as None is deleted."""
        listing = listing_of(title, categories, available, attributes, True, description, vector)
        self._list_one(Kind.DESCRIBE, item, timestamp, listing)

    def remove(self, item: Id) -> None:
        """Keeps the item off every list, whatever clicks follow, until it is described again."""
        self._list_one(Kind.REMOVE, item, None)

    def stats(self) -> ModelStats:
        return read_stats(self._model)

    def export(self, blank: dict[str, Array] | None = None) -> ModelState:
        """Copies the whole model. Learning and queries wait meanwhile, least if it goes into a `blank`."""
        return self._export(blank or {})

    def lend(self) -> ModelState:
        """Gives an `export` with no copy, whose arrays are read-only. It holds until the model is next changed."""
        return self._export(None)

    def _export(self, blank: dict[str, Array] | None) -> ModelState:
        with self._lock:
            self._model.moves.since_export = NO_MOVES
            return ModelState.of(self._model, blank)

    def blank_export(self) -> dict[str, Array]:
        """Gives memory for one `export`. Getting it takes longer than filling it, and holds nobody up."""
        with self._lock:
            sizes = persistence.sizes_of(self._model)
        return persistence.blank_copy(self._model, sizes)

    @classmethod
    def restore(
        cls,
        stored: ModelState,
        settings: ModelSettings | None = None,
        *,
        train: bool = True,
        index: "ItemIndex | None" = None,
        name: str | None = None,
    ) -> Self:
        """Takes over the state's arrays, which must be writable.

        With `train` false, events keep histories, counts and the catalogue fresh, and no weight changes.
        """
        settings = settings or stored.settings
        model = cls.__new__(cls)
        model._start(settings, stored.take(settings, train), train, index, name)
        if train and any(getattr(settings, key) != getattr(stored.settings, key) for key in LIMITS):
            model._maintenance.apply_new_limits()
        return model

    def tombstones(self) -> Array:
        """Gives the hashed ids of the forgotten users, each with the time up to which their events are refused."""
        with self._lock:
            entries: Array = self._model.forgotten.entries[: len(self._model.forgotten)]
            return entries.take(np.argsort(entries["hash"]))

    def bury(self, tombstones: Array) -> None:
        """Forgets whom a later model had forgotten."""
        if len(tombstones):
            with self._lock:
                identity.apply_tombstones(self._model, tombstones)

    def _skip_ahead(self, hours: float) -> None:
        """Makes the model rank for so many hours ahead. It is not fit to go on learning after."""
        with self._lock:
            settling.skip_ahead(self._model, hours)
            if self._live.index is not None and not self._live.index.exact:  # it holds the trends as they were
                self._live.scans, self._builds_index, self._index_expires = SCANS_AN_INDEX, True, 0

    def use_index(self, index: "ItemIndex | None") -> None:
        """Searches this index, built from the latest export, and builds none of its own. With None, search is exact."""
        with self._lock:
            self._model.moves.since_index = self._model.moves.since_export
            self._live.index, self._builds_index = index, False

    def _ranker(self) -> Ranker:
        if self._builds_index:
            self._renew_index()
        return self._live

    def _renew_index(self) -> None:
        """Drops an index that has aged, and builds one when exact searches have cost as much."""
        ranker, m = self._live, self._model
        changes = int(m.clock.state["events"]) + int(m.hot.state["listed"])
        if ranker.index is not None and changes < self._index_expires:
            return
        ranker.index = None
        if self.settings.index == "approximate" or ranker.scans >= SCANS_AN_INDEX:
            from stream_rec.retrieval.index import ItemIndex

            with self._lock:
                ranker.scans, (vectors, rows, queries) = 0, ranker.with_scratch(index_inputs)
                self._model.moves.since_index = NO_MOVES
                self._index_expires = changes + len(m.items)
            ranker.index = ItemIndex.build(vectors, rows, queries, self.settings.index)
