"""Item metadata and removals from the messages of a catalogue topic."""

import math
from collections import defaultdict
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa

from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.events.missing import CONTAINER, NO_IDS
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import KEY, Each
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import Found, joined
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.fields.values import Rows
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.numbers import number_or_nan
from stream_rec_consumers.mapping.paths import readings_of, roots_of
from stream_rec_consumers.mapping.placeholders import with_placeholder
from stream_rec_consumers.mapping.records import Records, passes_through, shared_lists
from stream_rec_consumers.outcomes import Mask, Outcome, settle

MAX_TITLE_CHARACTERS = 512
MAX_CATEGORIES = 256
MAX_CATEGORY_CHARACTERS = 256

_AVAILABILITY = dict.fromkeys(["true", "t", "yes", "y", "instock", "available", "active", "preorder"], True)
_AVAILABILITY |= dict.fromkeys(["false", "f", "no", "n", "outofstock", "soldout", "unavailable", "inactive"], False)


class CatalogueMapper(Mapper):
    def __init__(self, settings: SourceSettings, mapping: MappingSettings, topic: str) -> None:
        super().__init__(settings, mapping, topic)
        self.lists = [
            through
            for through in shared_lists(self.paths, list(self.paths))
            if any(passes_through(path, through) for path in self.paths["item"])
        ]
        # A change log's delete has the row as it was before.
        before = [
            (*path[:at], "before", *path[at + 1 :])
            for path in self.paths["item"]
            for at in (0, 1)
            if path[at : at + 1] == ("after",)
        ]
        # A tombstone has only a key: the id itself, or an object that holds it under the value's name for it.
        keys = dict.fromkeys([*((KEY, path[-1]) for path in self.paths["item"] if isinstance(path[-1], str)), (KEY,)])
        self.paths["item"] += [*before, *chain(*map(readings_of, keys))]
        roots = {root[:at] for root in roots_of(mapping) for at in range(len(root) + 1)}
        self._json_columns = {
            name: {path[:at] for path in self.paths[name] for at in range(1, len(path))} - roots
            for name in ("title", "categories", "available")
        }
        """The values that each field's paths go into, which Debezium may leave out as a whole."""
        self.paths["categories"] = [
            path if isinstance(path[-1], Each) else (*path, Each()) for path in self.paths["categories"]
        ]

    def _events(self, records: Records, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        outcomes = records.outcomes
        settle(outcomes, self._with_operation(records, "tm"), Outcome.NOT_AN_INSERT)
        removed = outcomes == Outcome.TOMBSTONE
        removed[self._with_operation(records, "d")] = removed[self._flagged_deleted(records)] = True
        outcomes[removed] = Outcome.ACCEPTED
        items = self._ids(records, "item", outcomes == 0, Outcome.NO_ITEM).first()
        settle(outcomes, with_placeholder(items), Outcome.UNAVAILABLE_VALUE)
        listings = self._listings(records, ~removed & (outcomes == 0))
        times = self._times(records, arrivals)

        items = items.where(outcomes[items.rows] == 0)
        rows = items.rows
        events = EventBatch(
            users=pa.repeat("", len(rows)),
            items=items.values,
            times=times[rows],
            weights=np.ones(len(rows), np.float32),
            kinds=np.where(removed[rows], Kind.REMOVE, Kind.DESCRIBE).astype(np.uint8),
            listings=pa.array([listings.get(row, b"") for row in rows.tolist()], pa.binary()),
        )
        return events, rows

    def _listings(self, records: Records, wanted: Mask) -> dict[int, bytes]:
        titles, availability = (records.find(name, wanted).first().text() for name in ("title", "available"))
        categories = joined(records.find_at([path], wanted, NO_IDS).text() for path in self.paths["categories"])

        def left_out(name: str, found: Found) -> Rows:
            columns = (records.find_at([path], wanted, NO_IDS).text() for path in self._json_columns[name])
            return np.concatenate([with_placeholder(each) for each in (found, *columns)])

        # A change log leaves out a long value that has not changed. The model then keeps the one that it has.
        same_title, same_categories = set(left_out("title", titles)), set(left_out("categories", categories))
        settle(records.outcomes, left_out("available", availability), Outcome.UNAVAILABLE_VALUE)

        title_of, availability_of = _by_row(titles), _by_row(availability)
        categories_of = _split(categories, self.mapping.category_separator)
        listings = {}
        for row in np.flatnonzero(wanted & (records.outcomes == 0)).tolist():
            available, names = _available(availability_of.get(row, "true")), categories_of.get(row, ())
            if available is None or len(names) > MAX_CATEGORIES:
                records.outcomes[row] = Outcome.BAD_LISTING
                continue
            title = title_of.get(row, "").replace(CONTAINER, "")[:MAX_TITLE_CHARACTERS]
            listings[row] = msgspec.json.encode(
                Listing(
                    None if row in same_title else title, None if row in same_categories else tuple(names), available
                )
            )
        return listings


def _by_row(found: Found) -> dict[int, str]:
    return dict(zip(found.rows.tolist(), found.values.to_pylist(), strict=True))


def _split(found: Found, separator: str) -> dict[int, dict[str, None]]:
    """Each record's distinct categories, in order. One value may hold several."""
    categories: dict[int, dict[str, None]] = defaultdict(dict)
    for row, text in zip(found.rows.tolist(), found.values.to_pylist(), strict=True):
        for part in text.split(separator):
            if name := part.strip()[:MAX_CATEGORY_CHARACTERS]:
                categories[row][name] = None
    return categories


def _available(text: str) -> bool | None:
    """A word for yes or no, or a count of stock."""
    if text in _AVAILABILITY:
        return _AVAILABILITY[text]
    count = number_or_nan(text)
    return _AVAILABILITY.get(plain_name(text)) if math.isnan(count) else count > 0
