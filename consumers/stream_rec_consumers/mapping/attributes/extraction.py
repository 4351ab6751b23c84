"""Takes from a catalogue's records all the fields that no setting of the mapping names."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog, printable
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import Each, Path, parse_path
from stream_rec_consumers.mapping.attributes.columns import Column
from stream_rec_consumers.mapping.attributes.flattening import Flat, Flattener, dotted
from stream_rec_consumers.mapping.attributes.readers import UNFIT, AttributeReader
from stream_rec_consumers.mapping.paths import FIELDS_OF_ROLE, roots_of
from stream_rec_consumers.mapping.records import Records, passes_through
from stream_rec_consumers.outcomes import Mask

log = logging.getLogger(__name__)

_MOST_FIELDS = 1000
_MOST_INHERITED_BYTES = 16 << 10
_KEPT = ("@categories", "@description", "@vector")


class Attributes:
    def __init__(self, mapping: MappingSettings, topic: str) -> None:
        self._mapping, self._topic, self._roots = mapping, topic, roots_of(mapping)
        self._taken = {
            parse_path(path): name for name in FIELDS_OF_ROLE["catalogue"] for path in getattr(mapping, name)
        }
        # A count of stock that gives the availability is worth a filter too.
        self._taken = {path: name for path, name in self._taken.items() if name != "available" or path == (name,)}
        self._flattener = Flattener(self._taken, is_table=False)
        formats = [mapping.time_format, "auto"] if "%" in mapping.time_format else ["auto"]
        usual = AttributeReader(None, mapping.decimal_mark, formats, days=bool(mapping.operation))
        self._readers = {name: replace(usual, type=type) for name, type in mapping.attributes.items()}
        self._other_reader = self._readers.pop("*", usual)
        self.have_names = mapping.format != "tsv"
        self._unfit = RateLimitedLog(log, f"{topic}: a value is skipped")

    def expect(self, is_table: bool, text_columns: Iterable[tuple[str, pa.StringArray]]) -> None:
        """Prepares for a file. `text_columns` gives all its cells of text, if it is a table."""
        self._flattener, columns = Flattener(self._taken, is_table), defaultdict[str, Column](Column)
        self.have_names |= is_table
        for heading, cells in text_columns:
            for name in self._flattener.flatten({heading: None}):
                if name[0] != "@" and (name in self._readers or self._other_reader.type is None):
                    columns[name].add(cells)
        marks = {column.shown_mark() for column in columns.values()} - {None}
        mark = marks.pop() if len(marks) == 1 else None
        for name, column in columns.items():
            self._readers[name] = column.reader(self._topic, name, self._mapping, mark)

    def of(self, records: Records, wanted: Mask) -> dict[int, Flat]:
        """Each wanted record's attributes. Keys such as `@categories` say that it names that field."""
        flats = self._flattened(records, wanted)
        holders: dict[str, list[int]] = defaultdict(list)
        for row, flat in flats.items():
            for name in flat:
                holders[name].append(row)
        for name, rows in holders.items():
            if name not in _KEPT:
                self._convert(name, [flats[row] for row in rows], rows, records)
        return flats

    def _convert(self, name: str, flats: list[Flat], rows: list[int], records: Records) -> None:
        """Works in place, since the order of a record's names must not depend on the other records."""
        reader = self._readers.get(name, self._other_reader)
        if name[0] == "@" or reader.type == "skip":
            for flat in flats:
                del flat[name]
            return
        for row, flat, value in zip(rows, flats, reader.read(name, [flat[name] for flat in flats]), strict=True):
            if value is UNFIT:
                records.skipped[row] += 1
                problem = f"{name:.80} is a {reader.type}, and {flat.pop(name)!r:.40} is not"
                self._unfit.report(InputError(printable(problem)))
            else:
                flat[name] = value

    def _flattened(self, records: Records, wanted: Mask) -> dict[int, Flat]:
        """A record's fields are those of the first root that it has, and those of its element of a list there."""
        flats: dict[int, Flat] = {row: {} for row in np.flatnonzero(wanted).tolist()}
        left = wanted.copy()
        for root in self._roots if self.have_names else ():
            if not left.any():
                break
            inner = [through for through in records.lists if len(through) > len(root) and passes_through(through, root)]
            found = self._add(records, root, len(root), inner, left, flats)
            for through in inner:
                self._add(records, through, len(root), inner, found, flats)
            left &= ~found
        return flats

    def _add(
        self, records: Records, path: Path, root: int, lists: list[Path], wanted: Mask, flats: dict[int, Flat]
    ) -> Mask:
        """Adds the fields at `path`, of which `root` steps are the root, but for those in `lists`. Says who had any."""
        objects, places = records.objects_at(path)
        found: Mask = wanted & np.array([*(type(each) is dict for each in objects), False])[places]
        prefix = f"{dotted(path[root:])}." if path[root:] else ""
        split = {step for each in lists for step in each[len(path) : len(path) + 1] if not isinstance(step, Each)}
        rows, last, flat = np.flatnonzero(found), -1, Flat()
        for row, place in zip(rows.tolist(), places[rows].tolist(), strict=True):
            if place != last:
                record = objects[place]
                record = {key: value for key, value in record.items() if key not in split} if split else record
                last, flat = place, self._flattener.flatten(record, prefix)
                if len(flat) > _MOST_FIELDS or split:
                    count, flat = len(flat), _bounded(flat, bool(split))
                    records.skipped[row] += count - len(flat)
            flats[row] |= flat
        return found


def _bounded(flat: Flat, is_inherited: bool) -> Flat:
    """The first fields, and few enough bytes of them that a list's elements cannot multiply a message without end."""
    kept: dict[str, Any] = {}
    room = _MOST_INHERITED_BYTES
    for name, value in islice(flat.items(), _MOST_FIELDS):
        size = len(msgspec.json.encode([name, value], enc_hook=str)) if is_inherited else 0
        if size <= room:
            kept[name], room = value, room - size
    return kept
