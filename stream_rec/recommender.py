"""The live model: it learns events and answers queries, from any threads."""

from collections.abc import Iterable
from contextlib import nullcontext
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import ValidationError

from stream_rec.errors import InputError
from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.events.columns import Clicks, Column, Id, Ids, clicks_of, ids_of, text_of, time_of, usable_ids
from stream_rec.model import ingest, moves, people, state, upkeep
from stream_rec.model.changes import Changes, apply_some, check_rows, read_listings
from stream_rec.model.crew import Crew
from stream_rec.model.state import ModelState
from stream_rec.model.stats import ModelStats, read_stats
from stream_rec.model.tables import Array, Tables
from stream_rec.process.limits import cpu_limit
from stream_rec.ranking.queries import Queries
from stream_rec.ranking.ranker import Ranker
from stream_rec.ranking.vectors import index_inputs
from stream_rec.settings.model import ModelSettings

if TYPE_CHECKING:
    from stream_rec.ranking.index import ItemIndex

CLICKS_A_TURN = 1024
"""About a millisecond of training, which is then the longest that a query waits."""
UNDISTURBED, LONG_TURN = 64, 16
"""When no other thread has taken a turn for so many, turns get this much longer: each ends in a wait for the GIL."""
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
        self._start(settings, upkeep.build_tables(settings, None, train=True), None, None)

    def _start(self, settings: ModelSettings, tables: Tables, index: "ItemIndex | None", name: str | None) -> None:
        self.settings, self._tables = settings, tables
        self._live = Ranker(tables, settings, index, name)
        self._turns = self._live.turns
        self._builds_index = index is None and settings.index != "exact"
        self._index_expires = 0
        costly = settings.loss in ("full-softmax", "gramian") or settings.sampler == "kernel"
        self._clicks_a_turn = CLICKS_A_TURN // (32 if costly else 1)
        others = min(settings.threads, cpu_limit()) - 1 if tables.rules["train"] else 0
        members = [upkeep.build_tables(settings, None, train=True) for _ in range(others)]
        self._crew = Crew(tables, members) if members else None

    def learn(self, users: Column, items: Column, timestamps: Column = None, weights: Column = None) -> None:
        """Learns clicks in the order given. If any is unusable, none is learnt."""
        for clicks in clicks_of(users, items, timestamps, weights):
            self._learn(clicks, 0, len(clicks[1]) - 1)

    def apply(self, batch: EventBatch) -> None:
        """Events of every kind, in order. How they are split into batches changes nothing."""
        if not len(batch):
            return
        users, items, kinds = ids_of(batch.users), ids_of(batch.items), np.array(batch.kinds, np.uint8)
        times, weights = np.array(batch.times, np.int64), np.array(batch.weights, np.float32)
        clicks, is_click = (*users, *items, times, weights), kinds == int(Kind.CLICK)
        check_rows(kinds, users.offsets, items.offsets, times, weights)
        if is_click.all():
            self._learn(clicks, 0, len(batch))
            return
        changes = Changes.of(kinds, users, items, times, read_listings(batch))
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(is_click)) + 1).tolist(), len(batch)]):
            if is_click[start]:
                self._learn(clicks, start, stop)
            else:
                self._change(changes, start, stop)

    def _learn(self, clicks: Clicks, start: int, stop: int) -> None:
        m, turns = self._tables, self._turns
        while start < stop:
            end = min(stop, start + self._clicks_a_turn * (1 if turns.in_a_row < UNDISTURBED else LONG_TURN))
            with turns:
                with self._crew.at_work() if self._crew and end - start >= WORTH_SHARING else _ALONE:
                    start = ingest.learn_clicks(m, *clicks, start, end)
                if start < end:
                    upkeep.attend(m, self.settings)

    def _change(self, changes: Changes, start: int, stop: int) -> None:
        while start < stop:
            with self._turns:
                start = apply_some(self._tables, self.settings, changes, start, min(stop, start + CLICKS_A_TURN))

    def _change_one(self, kind: Kind, user: Ids, item: Ids, timestamp: Timestamp, *listing: Listing) -> None:
        self._change(Changes.of(np.array([kind], np.uint8), user, item, np.array([time_of(timestamp)]), listing), 0, 1)

    def forget(self, user: Id, timestamp: Timestamp = None) -> None:
        """Erases the user, and refuses their events dated up to `timestamp`: by default, the stream's latest."""
        self._change_one(Kind.FORGET, usable_ids([user], "user"), _NO_ID, timestamp)

    def merge(self, anonymous: Id, user: Id, timestamp: Timestamp = None) -> None:
        """At a login: the anonymous id's clicks, past and future, are the user's."""
        self._change_one(Kind.MERGE, usable_ids([user], "user"), usable_ids([anonymous], "anonymous id"), timestamp)

    def describe(self, item: Id, title: str = "", categories: Iterable[Id] = (), available: bool = True) -> None:
        """Replaces all that the catalogue says of the item."""
        if not isinstance(title, str):
            raise InputError(f"a title must be text, not {type(title).__name__}")
        names = categories if isinstance(categories, Iterable) and not isinstance(categories, str) else [categories]
        listing = Listing(title, tuple(map(text_of, names)), bool(available))
        self._change_one(Kind.DESCRIBE, _NO_ID, usable_ids([item], "item"), None, listing)

    def remove(self, item: Id) -> None:
        """The item is recommended no more, whatever clicks follow, until it is described again."""
        self._change_one(Kind.REMOVE, _NO_ID, usable_ids([item], "item"), None)

    def stats(self) -> ModelStats:
        return read_stats(self._tables)

    def export(self, blank: dict[str, Array] | None = None) -> ModelState:
        """A copy of the whole model. Learning and queries wait while it is made, least if it goes into a `blank`."""
        return self._export(blank or {})

    def lend(self) -> ModelState:
        """An `export` with no copy, to be read only. It holds until the model is next changed."""
        return self._export(None)

    def _export(self, blank: dict[str, Array] | None) -> ModelState:
        with self._turns:
            self._tables.moved_since_export = moves.NO_MOVES
            return state.export(self._tables, self.settings, blank)

    def blank_export(self) -> dict[str, Array]:
        """Memory for one `export`. Getting it takes longer than filling it, and holds nobody up."""
        with self._turns:
            sizes = state.export_sizes(self._tables, self.settings.dim)
        return state.blank_export(self._tables, sizes)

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
        model._start(settings, upkeep.build_tables(settings, stored.take(settings, train), train), index, name)
        return model

    def tombstones(self) -> Array:
        """The hashed ids of the forgotten users, each with the time up to which their events are refused."""
        with self._turns:
            graves: Array = self._tables.forgotten[self._tables.forgotten["hash"] != 0]
        return graves.take(np.argsort(graves["hash"]))

    def bury(self, tombstones: Array) -> None:
        """Forgets whom a later model had forgotten."""
        if len(tombstones):
            with self._turns:
                people.bury(self._tables, tombstones)

    def use_index(self, index: "ItemIndex | None") -> None:
        """From now on the caller builds the indexes, each from the latest export. With None, the search is exact."""
        with self._turns:
            self._tables.moved_since_index = self._tables.moved_since_export
            self._live.index, self._builds_index = index, False

    def _ranker(self) -> Ranker:
        if self._builds_index:
            self._renew_index()
        return self._live

    def _renew_index(self) -> None:
        """A model on its own drops an index that has aged, and builds one when exact searches have cost as much."""
        ranker, core = self._live, self._tables.core
        if ranker.index is not None and core["events"] + core["listed"] < self._index_expires:
            return
        ranker.index = None
        if self.settings.index == "approximate" or ranker.scans >= SCANS_AN_INDEX:
            from stream_rec.ranking.index import ItemIndex

            with self._turns:
                ranker.scans, inputs = 0, index_inputs(self._tables)
                self._tables.moved_since_index = moves.NO_MOVES
                self._index_expires = core["events"] + core["listed"] + core["items"]
            ranker.index = ItemIndex.build(*inputs, self.settings.index)
