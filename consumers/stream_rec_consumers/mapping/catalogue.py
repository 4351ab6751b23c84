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
from stream_rec_consumers.fields.search import find, joined
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.numbers import number_or_nan
from stream_rec_consumers.outcomes import Mask, Outcome, Outcomes, settle

MAX_TITLE_CHARACTERS = 512
MAX_CATEGORIES = 256
MAX_CATEGORY_CHARACTERS = 256

_AVAILABILITY = dict.fromkeys(["true", "t", "yes", "y", "instock", "available", "active", "preorder"], True)
_AVAILABILITY |= dict.fromkeys(["false", "f", "no", "n", "outofstock", "soldout", "unavailable", "inactive"], False)


class CatalogueMapper(Mapper):
    def __init__(self, settings: SourceSettings, mapping: MappingSettings, topic: str) -> None:
        super().__init__(settings, mapping, topic)
        # A tombstone has only a key: the id itself, or an object that holds it under the value's name for it.
        names = list(dict.fromkeys(path[-1] for path in self.paths["item"] if isinstance(path[-1], str)))
        in_key: list[Path] = [(KEY, *envelope, name) for envelope in ((), ("payload",)) for name in names]
        self.paths["item"] += [*in_key, (KEY,)]
        self.paths["categories"] = [
            path if any(isinstance(step, Each) for step in path) else (*path, Each())
            for path in self.paths["categories"]
        ]

    def _events(self, messages: Values, outcomes: Outcomes, arrivals: ArrivalTimes | None) -> tuple[EventBatch, Rows]:
        settle(outcomes, self._with_operation(messages, outcomes, "tm"), Outcome.NOT_AN_INSERT)
        removed = outcomes == Outcome.TOMBSTONE
        removed[self._with_operation(messages, outcomes, "d")] = True
        outcomes[removed] = Outcome.ACCEPTED
        items = self._ids(messages, "item", outcomes == 0, outcomes, Outcome.NO_ITEM).first()
        listings = self._listings(messages, ~removed & (outcomes == 0), outcomes)
        times = self._times(messages, outcomes, arrivals)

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

    def _listings(self, messages: Values, wanted: Mask, outcomes: Outcomes) -> dict[int, bytes]:
        titles = self._texts(messages, "title", wanted)
        availability = {row: _available(text) for row, text in self._texts(messages, "available", wanted).items()}
        categories = self._categories(messages, wanted)
        listings = {}
        for row in np.flatnonzero(wanted).tolist():
            available, names = availability.get(row, True), categories.get(row, ())
            if available is None or len(names) > MAX_CATEGORIES:
                outcomes[row] = Outcome.BAD_LISTING
                continue
            title = titles.get(row, "").replace(CONTAINER, "")[:MAX_TITLE_CHARACTERS]
            listings[row] = msgspec.json.encode(Listing(title, tuple(names), available))
        return listings

    def _texts(self, messages: Values, name: str, wanted: Mask) -> dict[int, str]:
        found = find(messages, self.paths[name], wanted).first().text()
        return dict(zip(found.rows.tolist(), found.values.to_pylist(), strict=True))

    def _categories(self, messages: Values, wanted: Mask) -> dict[int, dict[str, None]]:
        found = joined(find(messages, [path], wanted, NO_IDS).text() for path in self.paths["categories"])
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
