"""Finds a CSV file's header: the first line that names the mapped columns, whatever stands above it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stream_rec.errors import InputError
from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.files.inputs import Input

_SEPARATORS = (",", "\t", ";", "|", "::")
_LINES_SEARCHED = 100


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: list[str]
    lines: int
    """Before the first row."""


def is_mapped(column: str, paths: Sequence[Path]) -> bool:
    return any(plain_name(column) == plain_name(str(path[0])) or column.startswith(f"{path[0]}.") for path in paths)


def find_header(file: Input, item_paths: Sequence[Path]) -> Header:
    """A mapping that gives columns by number says that there is no header."""
    text = file.head.decode(errors="replace").removeprefix("\ufeff")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=_LINES_SEARCHED)[:_LINES_SEARCHED]
    headers = [
        Header(separator, _cells(line, separator), number + 1)
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    named = [header for header in headers if any(is_mapped(name, item_paths) for name in header.names)]
    if str(item_paths[0][0]).isdecimal():
        widest = max(
            headers, key=lambda header: (header.separator == "\t" and header.names[1:] > [], len(header.names))
        )
        return Header(widest.separator, [str(number) for number in range(len(widest.names))], 0)
    if not named and any(name.isdecimal() for header in headers[: len(_SEPARATORS)] for name in header.names[:2]):
        raise InputError(
            f"{file.name} seems to have no header; give its columns by number, from 0, "
            "as in --set source.mapping.user=0 --set source.mapping.item=1 --set source.mapping.time=3"
        )
    # Failing that, the likeliest header lets the diagnosis show what the file does have.
    header = named[0] if named else max(headers, key=lambda header: len(header.names))
    return Header(header.separator, _distinct(header.names), header.lines)


def _cells(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    cells = next(csv.reader([line], delimiter=separator), []) if len(separator) == 1 else line.split(separator)
    return [cell.strip() for cell in cells]


def _distinct(names: list[str]) -> list[str]:
    """DuckDB wants every column to have a name of its own."""
    first = {name.lower(): at for at, name in reversed(list(enumerate(names)))}
    return [name if name and first[name.lower()] == at else f"{name} (column {at})" for at, name in enumerate(names)]
