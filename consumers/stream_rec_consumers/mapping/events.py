"""Clicks, shown lists, erasures and merges from the messages of an event topic."""

from copy import copy
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_rec.events import MAX_WEIGHT, SAME_MESSAGE, EventBatch, EventType, Kind
from stream_rec.events.missing import NO_IDS
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import NOTHING, Found, as_mask, joined, starts_of
from stream_rec_consumers.fields.values import Hashes, Rows, Values
from stream_rec_consumers.mapping.event_types import EventTypes, Meaning, Meanings
from stream_rec_consumers.mapping.exponents import without_exponents
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.merges import are_changes, with_merges
from stream_rec_consumers.mapping.numbers import Floats, as_numbers
from stream_rec_consumers.mapping.orders import amounts, orders_of, revenue_of
from stream_rec_consumers.mapping.records import Records, costs_of, shared_lists
from stream_rec_consumers.mapping.reversals import VOID, Reversals
from stream_rec_consumers.mapping.shown import places_of, requests_of, shown_items, with_clicks
from stream_rec_consumers.outcomes import Decoded, Mask, Outcome, Outcomes, settle

_LEAST_WEIGHT = 1e-6
_MAY_IMPLY_A_MERGE = (Outcome.ACCEPTED, Outcome.EVENT_TYPE, Outcome.ZERO_WEIGHT, Outcome.NEGATIVE, Outcome.EMPTY_LIST)
_OF_EACH_EVENT = ("item", "user", "type", "time", "weight", "negative", "rating", "position", "clicked", "event_id")
_OF_EACH_LINE = (*_OF_EACH_EVENT, "price", "quantity", "revenue", "order", "request")


class EventMapper(Mapper):
    def __init__(
        self, settings: SourceSettings, mapping: MappingSettings, topic: str, one_of_many: bool, by_line: bool = False
    ) -> None:
        """With `by_line`, the lines of an order are read one by one, which is too slow for all messages."""
        super().__init__(settings, mapping, topic)
        if "shown" not in mapping.model_fields_set and any("[" in path for path in mapping.item):
            self.paths["shown"] = []  # the mapping's own list says better which field of an element is its id
        lines = shared_lists(self.paths, _OF_EACH_LINE)
        self.lists = lines if by_line else shared_lists(self.paths, _OF_EACH_EVENT)
        self._by_line = by_line
        self._of_orders = EventMapper(settings, mapping, topic, one_of_many, True) if lines != self.lists else None
        # Unless anonymous events are learnt under that id, there is nothing to merge.
        self._implies_merges = mapping.merge_on_any_event and bool({*mapping.anonymous} & {*mapping.user})
        self.types = EventTypes(mapping)
        # Two tables both count their ids from 1. Topics tell those apart by name, and files by the event's user.
        self._id_seed = 0 if one_of_many else xxh3_64_intdigest(topic.encode(errors="replace"))
        self._ids_are_per_user = one_of_many
        self._reversals = Reversals(self.paths["negative"], in_file=one_of_many)

    def map(
        self, messages: Values, outcomes: Outcomes, errors: dict[int, str], arrivals: ArrivalTimes | None = None
    ) -> Decoded:
        decoded = super().map(messages, outcomes, errors, arrivals)
        types = decoded.events.types
        if self._of_orders is None or types is None or not (sales := _are_sales(types)).any():
            return decoded
        rows = np.unique(decoded.origins[sales]).astype(np.intp)
        self._of_orders.time_formats = self.time_formats
        of_rows = arrivals and (lambda inner: arrivals(rows[inner]))
        return decoded.updated(rows, self._of_orders.map(messages.take(rows), outcomes[rows], {}, of_rows))

    def _events(self, records: Records, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        outcomes = records.outcomes
        if self.paths["operation"]:
            settle(outcomes, self._with_operation(records, "udtm"), Outcome.NOT_AN_INSERT)
        settle(outcomes, self._flagged_deleted(records), Outcome.NOT_AN_INSERT)
        (kinds, types, weights), untyped = self._meanings(records)
        clicks, shown = kinds == Kind.CLICK, kinds == Kind.SHOWN
        self._reverse(records, types, clicks, untyped)
        users = self._ids(records, "user", outcomes == 0, Outcome.NO_USER).first()
        items = self._items(records, kinds, types, users)
        if self.paths["weight"]:
            weights = self._weighted(records, weights, clicks & (types < EventType.CART_REMOVAL))
        times = self._times(records, arrivals)
        hashes = self._id_hashes(records, users, clicks | shown) if self.paths["event_id"] else None

        accepted = outcomes == 0
        items = items.where(accepted[items.rows])
        rows = items.rows
        weights = weights[rows]
        if shown.any():
            weights = np.where(shown[rows], places_of(records, shown, rows, self.mapping.first_position), weights)
        events = EventBatch(
            users.at(rows),
            items.values,
            times[rows],
            weights.astype(np.float32),
            kinds[rows],
            event_ids=None if hashes is None else _event_ids(records, hashes, items),
            requests=requests_of(records, accepted & (clicks | shown), rows),
            types=types[rows] if types.any() else None,
        )
        if self._of_orders is None and events.types is not None and (sales := accepted & _are_sales(types)).any():
            events = replace(events, orders=orders_of(records, sales, rows), revenue=revenue_of(records, sales, rows))
        if self.paths["clicked"]:
            events, rows = with_clicks(events, rows, np.isin(rows, self._flagged(records, "clicked")) & shown[rows])
        if not self._implies_merges:
            return events, rows
        merges, merge_rows = self._implied_merges(records, kinds, arrivals)
        outcomes[merge_rows] = Outcome.ACCEPTED
        return with_merges(events, rows, merges, merge_rows)

    def _implied_merges(
        self, records: Records, kinds: NDArray[np.uint8], arrivals: ArrivalTimes | None
    ) -> tuple[EventBatch, Rows]:
        """A merge for each event, learnt or ignored, that holds a user's id and a new anonymous one."""
        explicit = np.isin(kinds, (Kind.FORGET, Kind.MERGE)) & (records.outcomes == 0)
        trial = copy(records)
        wanted = np.isin(records.outcomes, _MAY_IMPLY_A_MERGE) & ~explicit
        trial.outcomes = np.where(wanted, Outcome.ACCEPTED, Outcome.NOTHING_TO_MERGE).astype(np.uint8)
        users = self._ids(trial, "user", wanted, Outcome.NO_USER).first()
        anonymous = self._anonymous_ids(trial, np.full_like(kinds, Kind.MERGE), users)
        times = self._times(trial, arrivals)
        anonymous = anonymous.where(trial.outcomes[anonymous.rows] == 0)
        periods = explicit.cumsum() + self._by_line * records.origins  # other messages came between those orders
        anonymous = anonymous.where(are_changes(anonymous.values, users.at(anonymous.rows), periods[anonymous.rows]))
        rows = anonymous.rows
        weights, merges = np.ones(len(rows), np.float32), np.full(len(rows), Kind.MERGE, np.uint8)
        return EventBatch(users.at(rows), anonymous.values, times[rows], weights, merges), rows

    def _meanings(self, records: Records) -> tuple[Meanings, Mask]:
        """Also marks the records that name no type."""
        untyped = records.outcomes == 0
        found = records.find("type", untyped).first().text()
        untyped[found.rows] = False
        if len(found) == len(records):
            meanings = self.types.read(found.values)
        else:
            meanings = self.types.defaults(len(records))
            if found:
                meanings.put(found.rows, self.types.read(found.values))
            if self.types.default == Meaning() and not self.mapping.default_type:
                self._infer_types(records, untyped, meanings)
        settle(records.outcomes, meanings.weights == 0, Outcome.EVENT_TYPE)
        return meanings, untyped

    def _infer_types(self, records: Records, untyped: Mask, meanings: Meanings) -> None:
        """An event with an order's id is a purchase, and one with a request id and a list of items was shown."""
        ordered = records.find("order", untyped, NO_IDS).rows
        meanings.types[ordered], untyped[ordered] = EventType.PURCHASE, False
        if requested := records.find("request", untyped, NO_IDS):
            wanted = np.bincount(requested.rows, minlength=len(records)) > 0
            meanings.put(records.list_sizes("shown", wanted) > 0, Meaning(Kind.SHOWN))

    def _reverse(self, records: Records, types: NDArray[np.uint8], clicks: Mask, untyped: Mask) -> None:
        """Changes the type of the events whose values take their interest back."""
        marks = self._reversals.marks(records)
        wanted = clicks & (types < EventType.CART_REMOVAL) & (records.outcomes == 0)
        if self.mapping.negative or "negative" not in self.mapping.model_fields_set:
            marks[amounts(records, "quantity", wanted & (untyped | (types != EventType.VIEW))) < 0] = EventType.RETURN
        if self.paths["rating"]:
            marks[amounts(records, "rating", wanted) < self.mapping.dislike_below] = EventType.DISLIKE
        if marks.any():
            marks[(marks == EventType.RETURN) & (types == EventType.CART)] = EventType.CART_REMOVAL
            settle(records.outcomes, wanted & (marks == VOID), Outcome.NEGATIVE)
            np.copyto(types, marks, where=wanted & (marks > VOID))

    def _items(self, records: Records, kinds: NDArray[np.uint8], types: NDArray[np.uint8], users: Found) -> Found:
        outcomes = records.outcomes
        wanted = (kinds == Kind.CLICK) & (outcomes == 0)
        items = self._ids(records, "item", wanted, Outcome.NO_ITEM)
        if types.any():  # a refund of a whole order often names only the order
            outcomes[wanted & (outcomes == Outcome.NO_ITEM) & (types == EventType.RETURN)] = Outcome.EMPTY_LIST
        if (shown := (kinds == Kind.SHOWN) & (outcomes == 0)).any():
            items = joined([items, shown_items(records, shown)])
        if not starts_of(items.rows).all():
            # Each event repeats the user's id, so a long one would multiply a message's size.
            records.refuse_over_limit(items.rows, users.spread(costs_of(users.values), len(records), 0)[items.rows])
        return joined([items, self._anonymous_ids(records, kinds, users), _no_items(kinds)]) if kinds.any() else items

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


def _are_sales(types: NDArray[np.uint8]) -> Mask:
    sales: Mask = (types == EventType.PURCHASE) | (types == EventType.RETURN)
    return sales


def _no_items(kinds: NDArray[np.uint8]) -> Found:
    rows = np.flatnonzero(kinds == Kind.FORGET)
    return Found(pa.repeat("", len(rows)), rows)
