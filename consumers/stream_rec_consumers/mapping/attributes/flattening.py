"""Flattens a catalogue's record into values by name: `{"size": {"eu": 42}}` gives `size.eu`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.decimals import decimal_of
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.mapping.placeholders import is_placeholder

Flat = dict[str, Any]

_DEEPEST = 6
_WRAPPER = "attributes."
_PAIRS = ({"name", "value"}, {"key", "value"})


@lru_cache(4096)
def column_name(column: str) -> str:
    """`Unit Price` gives `unit_price`, which a filter can spell. `unitPrice` stays as it is."""
    name = re.sub(r"[^\w.]+", "_", column).strip("_") if re.search(r"[^\w.]", column) else column
    return name if re.search("[a-z][A-Z]", name) else name.lower()


def dotted(path: Iterable[object]) -> str:
    return ".".join(step for step in path if isinstance(step, str))


class Flattener:
    """A field that one of the mapping's settings takes is no attribute. It gives only the key `@SETTING`."""

    def __init__(self, taken: Mapping[Path, str], is_table: bool) -> None:
        """`taken` gives the setting of each path. The names of a table's columns are read loosely."""
        self._is_table = is_table
        self._taken = {self._loosely(dotted(path)): f"@{setting}" for path, setting in taken.items()}
        self._name_of = lru_cache(4096)(self._name)

    def flatten(self, record: object, prefix: str = "") -> Flat:
        """`prefix` is the way to the record, which counts only in telling what is taken."""
        flat: Flat = {}
        if type(record) is dict:
            self._add(flat, record, prefix, len(prefix), _DEEPEST)
        return flat

    def _add(self, flat: Flat, record: dict[Any, Any], prefix: str, hidden: int, depth: int) -> None:
        for key, value in record.items():
            name = self._name_of(path := f"{prefix}{key}", hidden)
            if name[:1] in ("", "@"):
                flat[name] = None
                continue
            if type(value) is str and value[:1] in ("[", "{"):
                with suppress(ValueError, RecursionError):
                    value = msgspec.json.decode(value)
            if type(value) not in (dict, list, str, bytes):
                flat[name] = value
            elif type(value) is dict and len(value) == 2 and (number := _decimal(value)) is not None:
                flat[name] = number
            elif type(value) is dict or (type(value) is list and dict in map(type, value)):
                if depth:
                    self._add(flat, _as_one(value) if isinstance(value, list) else value, f"{path}.", hidden, depth - 1)
            elif not is_placeholder(value):
                flat[name] = value
        flat.pop("", None)

    def _name(self, path: str, hidden: int) -> str:
        """Empty for what a format adds, such as Debezium's `__op`, and for a column with no name."""
        if taken := self._taken.get(self._loosely(path)):
            return taken
        name = "" if (name := path[hidden:]).startswith(("__", "@", " (column ")) or name.isdecimal() else name
        return (column_name(name) if self._is_table else name).removeprefix(_WRAPPER)

    def _loosely(self, name: str) -> str:
        return plain_name(name) if self._is_table else name


def _decimal(value: dict[str, Any]) -> object:
    return decimal_of(value.get("value"), value.get("scale"))


def _as_one(elements: list[Any]) -> dict[str, Any]:
    """Turns a list of objects into an object of lists, and a list of names with values into an object of those."""
    objects = [element for element in elements if type(element) is dict]
    if all(element.keys() in _PAIRS for element in objects):
        return {str(element.get("name", element.get("key"))): element["value"] for element in objects}
    lists: dict[str, list[Any]] = {}
    for element in objects:
        for key, value in element.items():
            lists.setdefault(key, []).extend(value if type(value) is list else [value])
    return lists
