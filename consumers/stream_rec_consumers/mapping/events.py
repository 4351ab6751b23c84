"""Clicks, erasures and merges from the messages of an event topic."""

from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_rec.events import MAX_WEIGHT, SAME_MESSAGE, EventBatch, Kind
from stream_rec.events.missing import NO_IDS
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import NOTHING, Found, as_mask, find, joined, starts_of
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.mapping.event_types import EventTypes
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.numbers import Floats, as_numbers
from stream_rec_consumers.outcomes import Mask, Outcome, Outcomes, settle

_LEAST_WEIGHT = 1e-6
_USUAL_ID_BYTES = 128


class EventMapper(Mapper):
    def __init__(self, settings: SourceSettings, mapping: MappingSettings, topic: str, one_of_many: bool) -> None:
        super().__init__(settings, mapping, topic)
        self.types = EventTypes(mapping)
        # Two tables both count their ids from 1. Topics tell those apart by name, and files by the event's user.
        self._id_seed = 0 if one_of_many else xxh3_64_intdigest(topic.encode(errors="replace"))
        self._ids_are_per_user = one_of_many

    def _events(self, messages: Values, outcomes: Outcomes, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        if self.paths["operation"]:
            settle(outcomes, self._with_operation(messages, outcomes, "udtm"), Outcome.NOT_AN_INSERT)
        kinds, weights = self._kinds(messages, outcomes)
        users = self._ids(messages, "user", outcomes == 0, outcomes, Outcome.NO_USER).first()
        clicks = kinds == Kind.CLICK
        items = self._clicked_items(messages, clicks, users, outcomes)
        if not clicks.all():
            items = joined([items, self._anonymous_ids(messages, kinds, users, outcomes), _no_items(kinds)])
        if self.paths["weight"]:
            weights = self._weighted(messages, weights, clicks, outcomes)
        times = self._times(messages, outcomes, arrivals)

        items = items.where(outcomes[items.rows] == 0)
        rows = items.rows
        wanted = clicks & (outcomes == 0) if self.paths["event_id"] else None
        event_ids = None if wanted is None else self._event_ids(messages, users, wanted, rows)
        weights32 = weights[rows].astype(np.float32)
        return EventBatch(users.at(rows), items.values, times[rows], weights32, kinds[rows], None, event_ids), rows

    def _kinds(self, messages: Values, outcomes: Outcomes) -> tuple[NDArray[np.uint8], Floats]:
        count = len(outcomes)
        found = find(messages, self.paths["type"], outcomes == 0).first().text()
        if not found:
            return np.zeros(count, np.uint8), np.ones(count)
        kinds, weights = self.types.read(found.values)
        settle(outcomes, found.rows[weights == 0], Outcome.EVENT_TYPE)
        return found.spread(kinds, count, Kind.CLICK), found.spread(weights, count, 1.0)

    def _clicked_items(self, messages: Values, clicks: Mask, users: Found, outcomes: Outcomes) -> Found:
        items = self._ids(messages, "item", clicks & (outcomes == 0), outcomes, Outcome.NO_ITEM)
        if not starts_of(items.rows).all():
            # Each event repeats the user's id, so a long one would multiply a message's size.
            sizes = users.spread(pc.binary_length(users.values).to_numpy(), len(outcomes), 0)
            counts = np.bincount(items.rows, minlength=len(outcomes))
            load = counts * np.maximum(sizes / _USUAL_ID_BYTES, 1)
            settle(outcomes, (counts > 1) & (load > self.settings.max_items_per_message), Outcome.TOO_MANY_ITEMS)
        return items

    def _anonymous_ids(self, messages: Values, kinds: NDArray[np.uint8], users: Found, outcomes: Outcomes) -> Found:
        merges = (kinds == Kind.MERGE) & (outcomes == 0)
        anonymous = self._ids(messages, "anonymous", merges, outcomes, Outcome.NOTHING_TO_MERGE).first()
        if not anonymous:
            return NOTHING
        same = as_mask(pc.equal(anonymous.values, users.at(anonymous.rows)))
        settle(outcomes, anonymous.rows[same], Outcome.NOTHING_TO_MERGE)
        return anonymous

    def _weighted(self, messages: Values, weights: Floats, clicks: Mask, outcomes: Outcomes) -> Floats:
        found = find(messages, self.paths["weight"], clicks & (outcomes == 0)).first()
        factors = found.spread(as_numbers(found.values), len(outcomes), 1.0)
        settle(outcomes, ~np.isfinite(factors), Outcome.BAD_WEIGHT)
        settle(outcomes, factors <= 0, Outcome.ZERO_WEIGHT)
        return np.clip(weights * np.clip(factors, 0, MAX_WEIGHT / _LEAST_WEIGHT), _LEAST_WEIGHT, MAX_WEIGHT)

    def _event_ids(self, messages: Values, users: Found, wanted: Mask, rows: Rows) -> NDArray[np.uint64]:
        found = find(messages, self.paths["event_id"], wanted, NO_IDS).first().text()
        ids = found.values
        if self._ids_are_per_user:
            ids = pc.binary_join_element_wise(ids, users.at(found.rows), "\0")
        texts = ids.view(pa.binary()).to_numpy(zero_copy_only=False).tolist()
        hashes = np.fromiter(map(xxh3_64_intdigest, texts, repeat(self._id_seed)), np.uint64, len(texts))
        of_messages = found.spread(np.maximum(hashes, SAME_MESSAGE + 1), len(wanted), 0)
        return np.where(starts_of(rows), of_messages[rows], SAME_MESSAGE)


def _no_items(kinds: NDArray[np.uint8]) -> Found:
    rows = np.flatnonzero(kinds == Kind.FORGET)
    return Found(pa.repeat("", len(rows)), rows)
