"""Finds how a CSV file is laid out: its separator, and its header, if it has one, whatever stands above it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import islice

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.tables import plain_name

_SEPARATORS = (",", "\t", ";", "|", "::")
_ROWS_SEARCHED = 100
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ eE+-]*")

_Row = list[str]


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: list[str]
    rows: int
    """Before the first row of data. With 0, the names are the columns' numbers."""


def is_mapped(column: str, paths: Sequence[Path]) -> bool:
    return any(plain_name(column) == plain_name(str(path[0])) or column.startswith(f"{path[0]}.") for path in paths)


def is_by_number(paths: Sequence[Path]) -> bool:
    """A mapping that gives columns by number says that there is no header."""
    return str(paths[0][0]).isdecimal()


def find_header(head: bytes, item_paths: Sequence[Path], quoted: bool) -> Header:
    """The header is the first row that names the item column, else the first of the usual width unless it is data."""
    # The names go into SQL text, which a NUL ends.
    text = head.decode(errors="replace").removeprefix("\ufeff").replace("\0", "")

    def naming_item(rows: list[_Row]) -> int | None:
        named = (at for at, row in enumerate(rows) if row[1:] and any(is_mapped(cell, item_paths) for cell in row))
        return None if is_by_number(item_paths) else next(named, None)

    def fit(separator: str) -> tuple[bool, int, bool, int]:
        width, count = _usual_width(tables[separator])
        return naming_item(tables[separator]) is not None, count, separator == "\t" and count > 0, width

    tables = {separator: _rows(text, separator, quoted) for separator in (*_SEPARATORS, " ")}
    separator = max(_SEPARATORS, key=fit)
    # Spaces are in titles and times too, so they separate only where nothing else does.
    if not fit(separator)[0] and fit(" ")[1] > 2 * fit(separator)[1]:
        separator = " "
    rows = tables[separator]
    if (at := naming_item(rows)) is None:
        width = _usual_width(rows)[0]
        at = next((at for at, row in enumerate(rows) if len(row) == width and all(row[1:3])), 0)
        if is_by_number(item_paths) or not rows or _is_data(rows[at], rows[at + 1 :]):
            return Header(separator, [str(number) for number in range(width)], 0)
    return Header(separator, _distinct(rows[at] or [""]), at + 1)


def _rows(text: str, separator: str, quoted: bool) -> list[_Row]:
    if len(separator) > 1:  # the csv module takes one character
        text, separator = text.replace(separator, "\x1f"), "\x1f"
    reader, rows = (
        csv.reader(StringIO(text, newline=""), delimiter=separator, quotechar='"' if quoted else None),
        list[_Row](),
    )
    with suppress(csv.Error):  # a huge cell; the rows above it will do
        rows.extend([cell.strip() for cell in row] for row in islice(reader, _ROWS_SEARCHED))
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _is_data(row: _Row, below: list[_Row]) -> bool:
    """Whether a cell is a number, or has digits and is shaped like the others in its column, as `u1` is like `u27`."""

    def shape(cell: str) -> str:
        return re.sub(r"[\da-f]*\d[\da-f]*", "0", cell.lower())

    def like_others(at: int) -> bool:
        return 2 * sum(shape(other[at]) == shape(row[at]) for other in below if other[at:]) > len(below)

    return any(
        _NUMBER.fullmatch(cell) or (re.search(r"[\d@]", cell) and like_others(at)) for at, cell in enumerate(row)
    )


def _distinct(names: list[str]) -> list[str]:
    """DuckDB wants every column to have a name of its own."""
    first = {name.lower(): at for at, name in reversed(list(enumerate(names)))}
    return [name if name and first[name.lower()] == at else f"{name} (column {at})" for at, name in enumerate(names)]
