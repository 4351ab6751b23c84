"""Clicks, erasures and merges from the messages of an event topic."""

from copy import copy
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
from stream_rec_consumers.fields.search import NOTHING, Found, as_mask, joined, starts_of
from stream_rec_consumers.fields.values import Hashes, Rows
from stream_rec_consumers.mapping.event_types import EventTypes
from stream_rec_consumers.mapping.exponents import without_exponents
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.merges import are_changes, with_merges
from stream_rec_consumers.mapping.negatives import Negatives
from stream_rec_consumers.mapping.numbers import Floats, as_numbers
from stream_rec_consumers.mapping.records import Records, costs_of, shared_lists
from stream_rec_consumers.outcomes import Mask, Outcome, settle

_LEAST_WEIGHT = 1e-6
_MAY_IMPLY_A_MERGE = (Outcome.ACCEPTED, Outcome.EVENT_TYPE, Outcome.ZERO_WEIGHT, Outcome.NEGATIVE)
_OF_EACH_EVENT = ("item", "user", "type", "time", "weight", "negative", "event_id")


class EventMapper(Mapper):
    def __init__(self, settings: SourceSettings, mapping: MappingSettings, topic: str, one_of_many: bool) -> None:
        super().__init__(settings, mapping, topic)
        self.lists = shared_lists(self.paths, _OF_EACH_EVENT)
        # Unless anonymous events are learnt under that id, there is nothing to merge.
        self._implies_merges = mapping.merge_on_any_event and bool({*mapping.anonymous} & {*mapping.user})
        self.types = EventTypes(mapping)
        # Two tables both count their ids from 1. Topics tell those apart by name, and files by the event's user.
        self._id_seed = 0 if one_of_many else xxh3_64_intdigest(topic.encode(errors="replace"))
        self._ids_are_per_user = one_of_many
        self._negatives = Negatives(self.paths["negative"], in_file=one_of_many)

    def _events(self, records: Records, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        outcomes = records.outcomes
        if self.paths["operation"]:
            settle(outcomes, self._with_operation(records, "udtm"), Outcome.NOT_AN_INSERT)
        settle(outcomes, self._flagged_deleted(records), Outcome.NOT_AN_INSERT)
        kinds, weights = self._kinds(records)
        clicks = kinds == Kind.CLICK
        if self.paths["negative"]:
            settle(outcomes, self._negatives.among(records) & clicks, Outcome.NEGATIVE)
        users = self._ids(records, "user", outcomes == 0, Outcome.NO_USER).first()
        items = self._clicked_items(records, clicks, users)
        if not clicks.all():
            items = joined([items, self._anonymous_ids(records, kinds, users), _no_items(kinds)])
        if self.paths["weight"]:
            weights = self._weighted(records, weights, clicks)
        times = self._times(records, arrivals)
        hashes = self._id_hashes(records, users, clicks) if self.paths["event_id"] else None

        items = items.where(outcomes[items.rows] == 0)
        rows = items.rows
        event_ids = None if hashes is None else _event_ids(records, hashes, items)
        weights32 = weights[rows].astype(np.float32)
        events = EventBatch(users.at(rows), items.values, times[rows], weights32, kinds[rows], None, event_ids)
        if not self._implies_merges:
            return events, rows
        merges, merge_rows = self._implied_merges(records, kinds, arrivals)
        outcomes[merge_rows] = Outcome.ACCEPTED
        return with_merges(events, rows, merges, merge_rows)

    def _implied_merges(
        self, records: Records, kinds: NDArray[np.uint8], arrivals: ArrivalTimes | None
    ) -> tuple[EventBatch, Rows]:
        """A merge for each event, learnt or ignored, that holds a user's id and a new anonymous one."""
        explicit = (kinds != Kind.CLICK) & (records.outcomes == 0)
        trial = copy(records)
        wanted = np.isin(records.outcomes, _MAY_IMPLY_A_MERGE) & ~explicit
        trial.outcomes = np.where(wanted, Outcome.ACCEPTED, Outcome.NOTHING_TO_MERGE).astype(np.uint8)
        users = self._ids(trial, "user", wanted, Outcome.NO_USER).first()
        anonymous = self._anonymous_ids(trial, np.full_like(kinds, Kind.MERGE), users)
        times = self._times(trial, arrivals)
        anonymous = anonymous.where(trial.outcomes[anonymous.rows] == 0)
        anonymous = anonymous.where(
            are_changes(anonymous.values, users.at(anonymous.rows), explicit.cumsum()[anonymous.rows])
        )
        rows = anonymous.rows
        weights, merges = np.ones(len(rows), np.float32), np.full(len(rows), Kind.MERGE, np.uint8)
        return EventBatch(users.at(rows), anonymous.values, times[rows], weights, merges), rows

    def _kinds(self, records: Records) -> tuple[NDArray[np.uint8], Floats]:
        count = len(records)
        found = records.find("type", records.outcomes == 0).first().text()
        if not found:
            return np.zeros(count, np.uint8), np.ones(count)
        kinds, weights = self.types.read(found.values)
        settle(records.outcomes, found.rows[weights == 0], Outcome.EVENT_TYPE)
        return found.spread(kinds, count, Kind.CLICK), found.spread(weights, count, 1.0)

    def _clicked_items(self, records: Records, clicks: Mask, users: Found) -> Found:
        items = self._ids(records, "item", clicks & (records.outcomes == 0), Outcome.NO_ITEM)
        if not starts_of(items.rows).all():
            # Each event repeats the user's id, so a long one would multiply a message's size.
            records.refuse_over_limit(items.rows, users.spread(costs_of(users.values), len(records), 0)[items.rows])
        return items

    def _anonymous_ids(self, records: Records, kinds: NDArray[np.uint8], users: Found) -> Found:
        merges = (kinds == Kind.MERGE) & (records.outcomes == 0)
        anonymous = self._ids(records, "anonymous", merges, Outcome.NOTHING_TO_MERGE).first()
        if not anonymous:
            return NOTHING
        same = as_mask(pc.equal(anonymous.values, users.at(anonymous.rows)))
        settle(records.outcomes, anonymous.rows[same], Outcome.NOTHING_TO_MERGE)
        return anonymous

    def _weighted(self, records: Records, weights: Floats, clicks: Mask) -> Floats:
        found = records.find("weight", clicks & (records.outcomes == 0)).first()
        factors = found.spread(as_numbers(found.values), len(records), 1.0)
        settle(records.outcomes, ~np.isfinite(factors), Outcome.BAD_WEIGHT)
        settle(records.outcomes, factors <= 0, Outcome.ZERO_WEIGHT)
        return np.clip(weights * np.clip(factors, 0, MAX_WEIGHT / _LEAST_WEIGHT), _LEAST_WEIGHT, MAX_WEIGHT)

    def _id_hashes(self, records: Records, users: Found, clicks: Mask) -> Hashes:
        """The hash of each record's event id, or 0. A merge or an erasure has one only if it shares a click's."""
        accepted = records.outcomes == 0
        wanted = clicks & accepted
        if records.are_split:
            sources = records.sources("event_id")
            wanted = accepted & (np.bincount(sources, wanted)[sources] > 0)
        found = records.find("event_id", wanted, NO_IDS).first().text()
        if len(rounded := without_exponents(found)[1]):  # many events share a rounded id
            found = found.where(~np.isin(np.arange(len(found)), rounded))
        ids = found.values
        if self.paths["event_source"] and (producers := records.find("event_source", wanted, NO_IDS).first().text()):
            of_ids = producers.values.take(pc.index_in(pa.array(found.rows), pa.array(producers.rows)))
            ids = pc.coalesce(pc.binary_join_element_wise(ids, of_ids, "\0"), ids)
        if self._ids_are_per_user:
            ids = pc.binary_join_element_wise(ids, users.at(found.rows), "\0")
        texts = ids.view(pa.binary()).to_numpy(zero_copy_only=False)
        hashes = np.fromiter(map(xxh3_64_intdigest, texts, repeat(self._id_seed)), np.uint64, len(texts))
        return found.spread(np.maximum(hashes, SAME_MESSAGE + 1), len(records), 0)


def _event_ids(records: Records, hashes: Hashes, items: Found) -> Hashes:
    """Each event's hash, or SAME_MESSAGE where it shares its id with the event before it."""
    rows = items.rows
    if not records.are_split:
        return np.where(starts_of(rows), hashes[rows], SAME_MESSAGE)
    starts = starts_of(records.sources("event_id")[rows])
    # Lines that each repeat their order's id are one event. Only the same id with the same item is a duplicate.
    firsts = np.flatnonzero(starts)
    ids, first_items = hashes[rows[firsts]], items.values.take(firsts)
    same_id = (ids[1:] == ids[:-1]) & (ids[1:] > 0) & ~starts_of(records.origins[rows[firsts]])[1:]
    starts[firsts[1:][same_id & as_mask(pc.not_equal(first_items[1:], first_items[:-1]))]] = False
    return np.where(starts, hashes[rows], SAME_MESSAGE)


def _no_items(kinds: NDArray[np.uint8]) -> Found:
    rows = np.flatnonzero(kinds == Kind.FORGET)
    return Found(pa.repeat("", len(rows)), rows)
