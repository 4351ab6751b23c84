"""Values that are Arrow columns: the rows of a Parquet or CSV file, or of tab-separated messages."""

import re
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.events.missing import CONTAINER
from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.objects import DictValues, StructValues
from stream_rec_consumers.fields.projection import parse_each, value_parser
from stream_rec_consumers.fields.values import Rows, Values


@lru_cache(4096)
def plain_name(name: str) -> str:
    """Under which `User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


class TableValues:
    def __init__(self, column: pa.Array, paths: tuple[Path, ...] = ()) -> None:
        """`paths` are those that will be followed, if known, so that JSON in a text column is read sparingly."""
        self._paths = paths
        self._column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        self._fields: dict[str, Values] = {}
        self._parsed: DictValues | None = None

    def __len__(self) -> int:
        return len(self._column)

    def field(self, name: str) -> Values:
        if name not in self._fields:
            self._fields[name] = self._get(name)
        return self._fields[name]

    def _get(self, name: str) -> Values:
        kind = self._column.type
        if pa.types.is_struct(kind):
            return TableValues(self._member(name), tuple(path[1:] for path in self._paths if path[:1] == (name,)))
        if pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
            return TableValues(pc.map_lookup(self._column, pa.scalar(name), "first"))
        if pa.types.is_string(kind):
            return self._as_json().field(name)
        return TableValues(pa.nulls(len(self)))

    def text_columns(self) -> list[tuple[str, pa.StringArray]]:
        kind = self._column.type
        columns = zip(kind.names, self._column.flatten(), strict=True) if pa.types.is_struct(kind) else ()
        return [(name, column) for name, column in columns if pa.types.is_string(column.type)]

    def _member(self, name: str) -> pa.Array:
        names = [field.name for field in self._column.type]
        same = [at for at, other in enumerate(names) if other == name]
        same += [at for at, other in enumerate(names) if plain_name(other) == plain_name(name)]
        if same:
            return pc.struct_field(self._column, same[:1])
        # Exports flatten an object into columns such as `properties.product_id`.
        inner = {other[len(name) + 1 :]: at for at, other in enumerate(names) if other.startswith(f"{name}.")}
        if inner:
            return pa.StructArray.from_arrays([pc.struct_field(self._column, [at]) for at in inner.values()], [*inner])
        return pa.nulls(len(self))

    def _as_json(self) -> DictValues:
        """A path that goes on past a column of text reads that text as JSON. Other text stays as it is."""
        if self._parsed is None:
            texts = self._column.to_numpy(zero_copy_only=False).tolist()
            rows = [row for row, text in enumerate(texts) if text and text[0] in "{["]
            parse = value_parser(self._paths) if self._paths else msgspec.json.decode
            parsed, _ = parse_each(parse, list(map(texts.__getitem__, rows)))
            for row, value in zip(rows, parsed, strict=True):
                texts[row] = texts[row] if value is None else value
            self._parsed = StructValues(texts) if self._paths else DictValues(texts)
        return self._parsed

    def elements(self) -> tuple[Values, Rows]:
        if pa.types.is_string(self._column.type):
            return self._as_json().elements()
        if not pa.types.is_list(self._column.type):
            return self.take(rows := np.flatnonzero(self._column.is_valid().to_numpy(False))), rows
        lengths = pc.list_value_length(self._column).fill_null(0).to_numpy()
        return TableValues(self._column.flatten()), np.repeat(np.arange(len(self)), lengths)

    def take(self, rows: Rows) -> Values:
        return TableValues(self._column.take(rows), self._paths)

    def scalars(self, as_ids: bool = False) -> pa.Array:
        column, kind = self._column, self._column.type
        if pa.types.is_nested(kind):
            return pc.if_else(column.is_valid(), CONTAINER, None)
        if pa.types.is_binary(kind):
            return DictValues(column.to_pylist()).scalars()
        if pa.types.is_date(kind):
            return column.cast(pa.timestamp("ms"))
        if pa.types.is_decimal(kind):  # databases export their integer ids as 42.0000
            return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
        if pa.types.is_boolean(kind) or pa.types.is_time(kind):
            return column.cast(pa.string())
        return column

    def objects(self) -> list[Any]:
        try:
            objects: list[Any] = self._column.to_pylist(maps_as_pydicts="lossy")
        except (ValueError, OverflowError):  # a datetime holds no nanoseconds, and no year past 9999
            objects = self._column.cast(_times_as_text(self._column.type)).to_pylist(maps_as_pydicts="lossy")
        return objects


def _times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind) else kind
