"""Item metadata and removals from the messages of a catalogue topic."""

import math
from collections import defaultdict
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.events.missing import CONTAINER, NO_IDS
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import KEY, Each, Path
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.fields.search import Found, joined
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.fields.values import Rows
from stream_rec_consumers.mapping.attributes.extraction import Attributes
from stream_rec_consumers.mapping.mapper import ArrivalTimes, Mapper
from stream_rec_consumers.mapping.numbers import as_numbers, number_or_nan
from stream_rec_consumers.mapping.paths import readings_of, roots_of
from stream_rec_consumers.mapping.placeholders import with_placeholder
from stream_rec_consumers.mapping.records import Records, passes_through, shared_lists
from stream_rec_consumers.outcomes import Mask, Outcome, settle

MAX_TITLE_CHARACTERS = 512
MAX_CATEGORIES = 256
MAX_CATEGORY_CHARACTERS = 256
MAX_DESCRIPTION_CHARACTERS = 4096
MAX_VECTOR = 4096

_EMPTIED = ("categories", "description", "vector")
_AVAILABILITY = dict.fromkeys(["true", "t", "yes", "y", "instock", "available", "active", "preorder"], True)
_AVAILABILITY |= dict.fromkeys(["false", "f", "no", "n", "outofstock", "soldout", "unavailable", "inactive"], False)


class CatalogueMapper(Mapper):
    value_bytes = 16 << 10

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
            for name in ("title", "categories", "available", "description", "vector")
        }
        """The values that each field's paths go into, which Debezium may leave out as a whole."""
        for name in ("categories", "vector"):
            self.paths[name] = [path if isinstance(path[-1], Each) else (*path, Each()) for path in self.paths[name]]
        self.attributes = Attributes(mapping, topic)

    def paths_read(self) -> list[Path] | None:
        return None if self.attributes.have_names else super().paths_read()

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
        texts = {name: records.find(name, wanted).first().text() for name in ("title", "available", "description")}
        texts["categories"] = joined(
            records.find_at([path], wanted, NO_IDS).text() for path in self.paths["categories"]
        )

        def left_out(name: str) -> Rows:
            columns = (records.find_at([path], wanted, NO_IDS).text() for path in self._json_columns[name])
            return np.concatenate([with_placeholder(each) for each in (texts[name], *columns)])

        # A change log leaves out a long value that has not changed. The model then keeps the one that it has.
        same = {name: set(left_out(name).tolist()) for name in ("title", "description", "categories")}
        settle(records.outcomes, left_out("available"), Outcome.UNAVAILABLE_VALUE)

        title_of, availability_of, description_of = (
            _by_row(texts[name]) for name in ("title", "available", "description")
        )
        categories_of = _split(texts["categories"], self.mapping.category_separator)
        vector_of, partial = _vectors(records, wanted), self.mapping.partial
        listings = {}
        for row, attributes in self.attributes.of(records, wanted & (records.outcomes == 0)).items():
            # In an update, an empty title or availability says nothing. The other fields are emptied if they are named.
            named = {name for name in _EMPTIED if attributes.pop(f"@{name}", not partial) is not False}
            title, stock = title_of.get(row, None if partial else ""), availability_of.get(row)
            available = (None if partial else True) if stock is None else _available(stock)
            description = description_of.get(row, "" if "description" in named else None)
            categories = categories_of.get(row, () if "categories" in named else None)
            listing = Listing(
                None if row in same["title"] else _cut(title, MAX_TITLE_CHARACTERS),
                None if categories is None or row in same["categories"] else tuple(categories),
                available,
                attributes,
                partial,
                None if row in same["description"] else _cut(description, MAX_DESCRIPTION_CHARACTERS),
                vector_of.get(row, () if "vector" in named else None),
            )
            if (stock is not None and available is None) or not is_within_limits(listing):
                records.outcomes[row] = Outcome.BAD_LISTING
            else:
                listings[row] = msgspec.json.encode(listing)
        return listings


def is_within_limits(listing: Listing) -> bool:
    categories, vector = listing.categories or ("",), listing.vector or ()
    return (
        len(listing.title or "") <= MAX_TITLE_CHARACTERS
        and len(categories) <= MAX_CATEGORIES
        and max(map(len, categories)) <= MAX_CATEGORY_CHARACTERS
        and len(vector) <= MAX_VECTOR
        and math.isfinite(sum(vector))
    )


def _cut(text: str | None, characters: int) -> str | None:
    return text and text.replace(CONTAINER, "")[:characters]


def _vectors(records: Records, wanted: Mask) -> dict[int, tuple[float, ...] | None]:
    """Reads lists of numbers, and texts that hold several. None keeps one that a change log left out."""
    if not (found := records.find("vector", wanted)):
        return {}
    same = with_placeholder(found.text()).tolist() if not pa.types.is_floating(found.values.type) else []
    if pa.types.is_string(found.values.type):
        parts = pc.split_pattern_regex(pc.utf8_trim(found.values, "[]{}() \n"), r"[\s,;|]+")
        found = Found(parts.flatten(), found.rows[parts.value_parent_indices().to_numpy()])
    rows, starts = np.unique(found.rows, return_index=True)
    vectors = (tuple(part.tolist()) for part in np.split(as_numbers(found.values), starts[1:]))
    return dict(zip(rows.tolist(), vectors, strict=True)) | dict.fromkeys(same)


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
