"""Finds the type of a table's column of text, as all are in a CSV file, from all of its values."""

import logging
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec.settings.mapping import MappingSettings
from stream_rec_consumers.mapping.attributes.readers import BOOLEANS, NO_VALUES, AttributeReader, named_as
from stream_rec_consumers.mapping.numbers import CURRENCY
from stream_rec_consumers.mapping.time_formats import SPREADSHEET_DAYS, time_formats
from stream_rec_consumers.mapping.times import as_milliseconds

log = logging.getLogger(__name__)


def _amount(digits: str) -> str:
    return rf"[-+−(]?({CURRENCY}\pZ?)?-?({digits})(\pZ?{CURRENCY})?[-)]?"  # noqa: RUF001


_GROUPS = r"[1-9]\d{0,2}(['’\pZ]\d{3})+"  # noqa: RUF001
_SHAPES = {
    "whole": _amount(rf"\d{{1,15}}|{_GROUPS}"),
    "padded": r"0\d+|\+\d+",
    "point": _amount(rf"(\d*|{_GROUPS})\.\d+([eE][-+]?\d+)?|[1-9]\d{{0,2}}((,\d{{3}})+\.\d+|(,\d{{3}}){{2,}})"),
    "comma": _amount(rf"(\d+|{_GROUPS}),\d+|[1-9]\d{{0,2}}((\.\d{{3}})+,\d+|(\.\d{{3}}){{2,}})"),
    "unclear point": _amount(r"[1-9]\d{0,2}\.\d{3}"),
    "unclear comma": _amount(r"[1-9]\d{0,2},\d{3}"),
    "since 1970": r"(\d{10}|[6-9]\d{8})(\d{3}){0,3}",
    "days": SPREADSHEET_DAYS,
    "boolean": f"(?i:{'|'.join(BOOLEANS)})",
    "date": r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d\d?,? \d{4})([T ,].{0,30})?",
    "bracketed": r"\[[^{}]*\]|\{[^:]*\}",
    "piped": r"[^|]{1,40}(\|[^|]{0,40})+",
    "listed": r"[^,;|]{1,20}([,;][^,;|]{1,20})+",
    "short": r"[^|]{1,40}",
}
_NUMBERS = "whole", "point", "comma"
_NEARLY_ALL, _MOST = 0.99, 0.5
_DATES_KEPT = 20_000
_PLURAL = re.compile(r"(?!.*(note|comment|detail|remark|instruction)s$).*[^su]s")


class Column:
    """Counts the cells of each shape."""

    def __init__(self) -> None:
        self.cells, self.counts = 0, Counter[str]()
        self.dates: dict[str, None] = {}

    def add(self, cells: pa.StringArray) -> None:
        counted = cells.filter(pc.invert(pc.is_in(cells, pa.array(NO_VALUES)))).drop_null().value_counts()
        texts, counts = counted.field("values"), counted.field("counts").to_numpy()
        self.cells += int(counts.sum())
        for shape, pattern in _SHAPES.items():
            fits = pc.match_substring_regex(texts, f"^({pattern})$").to_numpy(zero_copy_only=False)
            self.counts[shape] += int(counts[fits].sum())
            if shape == "date" and len(self.dates) < _DATES_KEPT:
                self.dates |= dict.fromkeys(texts.filter(fits).to_pylist())

    def shown_mark(self) -> str | None:
        """The decimal mark that the cells with only one reading have, if the column is mostly numbers."""
        points, commas = (self.counts[mark] - self.counts[f"unclear {mark}"] for mark in ("point", "comma"))
        is_numeric = sum(self.counts[shape] for shape in _NUMBERS) >= _MOST * self.cells
        return None if points == commas or not is_numeric else "." if points > commas else ","

    def reader(self, file: str, name: str, mapping: MappingSettings, files_mark: str | None) -> AttributeReader:
        """A few cells that do not fit are left out. Only a name that says its type lets those be many."""
        counts, named, given = self.counts, named_as(name), mapping.attributes.get(name)

        def is_all(kind: str, *shapes: str) -> bool:
            share = _MOST if named == {"number": "amount"}.get(kind, kind) else _NEARLY_ALL
            return given == kind if given else sum(counts[shape] for shape in shapes) >= share * self.cells

        if not (self.cells or given):
            return AttributeReader()
        if named == "code" and not given:
            return AttributeReader("text")
        if named == "time" and not given and counts["days"] == self.cells:
            return AttributeReader("time", time_formats=["spreadsheet"])
        if named == "time" and not given and counts["since 1970"] == self.cells:
            return AttributeReader("time")
        if is_all("number", *_NUMBERS) and (given or named == "amount" or not counts["padded"]):
            if (mark := self.shown_mark() or mapping.decimal_mark or files_mark) or not counts["comma"]:
                return AttributeReader("number", mark)
            log.warning(
                "%s: %s has numbers with two readings, like 1,234, and stays text; set decimal_mark", file, name
            )
        elif is_all("boolean", "boolean"):
            return AttributeReader("boolean")
        elif is_all("time", "date") and (formats := self._time_formats(file, name, mapping)):
            return AttributeReader("time", time_formats=formats)
        elif given == "list" or (not given and self._is_list(name)):
            return AttributeReader("list", separators="|" if counts["piped"] else "|,;")
        return AttributeReader("skip" if given == "skip" else "text")

    def _is_list(self, name: str) -> bool:
        """Commas are in all kinds of text, so they part a list only under a name in the plural."""
        counts = self.counts
        if counts["piped"]:
            return counts["piped"] + counts["short"] == self.cells
        return counts["bracketed"] == self.cells or bool(counts["listed"] and _PLURAL.fullmatch(name))

    def _time_formats(self, file: str, name: str, mapping: MappingSettings) -> list[str] | None:
        dates = pa.array(self.dates, pa.string())
        try:
            given = "%" in mapping.time_format
            formats = [mapping.time_format, "auto"] if given else time_formats(file, iter([dates]))
        except InputError as error:
            log.warning("%s stays text: %s", name, error)
            return None
        return formats if not len(dates) or np.isnan(as_milliseconds(dates, formats)).mean() < _MOST else None
