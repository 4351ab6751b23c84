"""Listings and removals from the messages of a catalogue topic."""

import math
from collections import defaultdict

import msgspec
import numpy as np
import pyarrow as pa

from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.events.missing import CONTAINER, NO_IDS
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import KEY, Each, Path
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import joined
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.fields.values import Rows
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.numbers import number_or_nan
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
        # A tombstone has only a key: the id itself, or an object that holds it under the value's name for it.
        names = list(dict.fromkeys(path[-1] for path in self.paths["item"] if isinstance(path[-1], str)))
        in_key: list[Path] = [(KEY, *envelope, name) for envelope in ((), ("payload",)) for name in names]
        self.paths["item"] += [*in_key, (KEY,)]
        self.paths["categories"] = [
            path if isinstance(path[-1], Each) else (*path, Each()) for path in self.paths["categories"]
        ]

    def _events(self, records: Records, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        outcomes = records.outcomes
        settle(outcomes, self._with_operation(records, "tm"), Outcome.NOT_AN_INSERT)
        removed = outcomes == Outcome.TOMBSTONE
        removed[self._with_operation(records, "d")] = True
        outcomes[removed] = Outcome.ACCEPTED
        items = self._ids(records, "item", outcomes == 0, Outcome.NO_ITEM).first()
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
        titles = self._texts(records, "title", wanted)
        availability = {row: _available(text) for row, text in self._texts(records, "available", wanted).items()}
        categories = self._categories(records, wanted)
        listings = {}
        for row in np.flatnonzero(wanted).tolist():
            available, names = availability.get(row, True), categories.get(row, ())
            if available is None or len(names) > MAX_CATEGORIES:
                records.outcomes[row] = Outcome.BAD_LISTING
                continue
            title = titles.get(row, "").replace(CONTAINER, "")[:MAX_TITLE_CHARACTERS]
            listings[row] = msgspec.json.encode(Listing(title, tuple(names), available))
        return listings

    def _texts(self, records: Records, name: str, wanted: Mask) -> dict[int, str]:
        found = records.find(name, wanted).first().text()
        return dict(zip(found.rows.tolist(), found.values.to_pylist(), strict=True))

    def _categories(self, records: Records, wanted: Mask) -> dict[int, dict[str, None]]:
        found = joined(records.find_at([path], wanted, NO_IDS).text() for path in self.paths["categories"])
        categories: dict[int, dict[str, None]] = defaultdict(dict)
        for row, text in zip(found.rows.tolist(), found.values.to_pylist(), strict=True):
            for part in text.split("|"):
                if name := part.strip()[:MAX_CATEGORY_CHARACTERS]:
                    categories[row][name] = None
        return categories


def _available(text: str) -> bool | None:
    """A word for yes or no, or a count of stock."""
    if text in _AVAILABILITY:
        return _AVAILABILITY[text]
    count = number_or_nan(text)
    return _AVAILABILITY.get(plain_name(text)) if math.isnan(count) else count > 0
