"""The items of shown lists, their places, and the request ids that lists and clicks carry."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.events import MAX_ID_BYTES, MAX_SHOWN, SAME_MESSAGE, EventBatch, Kind
from stream_rec.events.missing import NO_IDS
from stream_rec_consumers.fields.search import Found, joined, starts_of
from stream_rec_consumers.fields.values import Rows
from stream_rec_consumers.mapping.exponents import without_exponents
from stream_rec_consumers.mapping.numbers import Floats
from stream_rec_consumers.mapping.orders import amounts
from stream_rec_consumers.mapping.records import Records
from stream_rec_consumers.outcomes import Mask, Outcome, settle

_LONGEST_REQUEST_ID = 128
"""Ours are shorter, and every item of a list repeats its id."""


def shown_items(records: Records, wanted: Mask) -> Found:
    """The usable ids at `shown` or else at `item`. The others are counted in `records.skipped`."""
    listed, unlisted = records.find("shown", wanted, NO_IDS), wanted.copy()
    unlisted[listed.rows] = False
    ids, rounded = without_exponents(joined([listed, records.find("item", unlisted, NO_IDS)]).text())
    usable = pc.binary_length(ids.values).to_numpy() <= MAX_ID_BYTES
    usable[rounded] = False
    sizes = np.maximum(records.list_sizes("shown", wanted), records.list_sizes("item", unlisted))
    sizes = np.maximum(sizes, np.bincount(ids.rows, minlength=len(records)))
    ids = ids.where(usable)
    kept = np.bincount(ids.rows, minlength=len(records))
    records.skipped += (sizes - kept) * (kept > 0)
    lists = records.sources("type")
    empty = (sizes == 0) & (np.bincount(lists)[lists] == 1)
    settle(records.outcomes, wanted & empty, Outcome.EMPTY_LIST)
    settle(records.outcomes, wanted & (kept == 0), Outcome.NO_ITEM)
    return ids


def places_of(records: Records, shown: Mask, rows: Rows, first_position: int) -> Floats:
    """Each event's place in its list, from 1. `rows` gives each event's record."""
    positions = (np.floor(amounts(records, "position", shown)) - first_position)[rows]
    stated = ~np.isnan(positions)
    starts = starts_of(records.sources("type")[rows]) | (stated & starts_of(rows))
    numbers = np.arange(len(rows))
    within = numbers - np.maximum.accumulate(numbers * starts)
    places: Floats = np.clip(np.where(stated, positions, 0) + within + 1, 1, MAX_SHOWN)
    return places


def requests_of(records: Records, wanted: Mask, rows: Rows) -> pa.StringArray | None:
    """Each event's request id, or the empty text. None if no event has one."""
    if not (found := records.find("request", wanted, NO_IDS).first().text()):
        return None
    found = found.where(pc.binary_length(found.values).to_numpy() <= _LONGEST_REQUEST_ID)
    places = found.spread(np.arange(len(found)), len(records), len(found))
    return pa.concat_arrays([found.values, pa.array([""])]).take(places[rows])


def with_clicks(events: EventBatch, rows: Rows, clicked: Mask) -> tuple[EventBatch, Rows]:
    """Puts a click after each impression that `clicked` marks."""
    copies = np.repeat(np.arange(len(rows)), 1 + clicked)
    events, added = events.take(copies), ~starts_of(copies)
    events.kinds[added], events.weights[added] = Kind.CLICK, 1
    if events.event_ids is not None:
        events = replace(events, event_ids=np.where(added, np.uint64(SAME_MESSAGE), events.event_ids))
    return events, rows[copies]
