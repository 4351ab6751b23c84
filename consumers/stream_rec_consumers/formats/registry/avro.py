"""Avro, read with the schema that wrote it."""

import json
from io import BytesIO
from typing import Any, cast

import fastavro

from stream_rec.settings.paths import RECORD_NAME, Path
from stream_rec_consumers.fields.decimals import MOST_DIGITS
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.values import Values, map_surviving
from stream_rec_consumers.formats import connect
from stream_rec_consumers.formats.format import Format, MessageBatch
from stream_rec_consumers.formats.registry.avro_columns import ColumnReader, NeedsObjects
from stream_rec_consumers.formats.registry.schemas import RegisteredSchema
from stream_rec_consumers.outcomes import Outcome

_INVALID = "it does not fit its Avro schema"
_CONNECT_DATES = ("io.debezium.time.Date", "org.apache.kafka.connect.data.Date")


class AvroFormat(Format):
    def __init__(self, schema: RegisteredSchema, paths: list[Path] | None) -> None:
        named: dict[str, Any] = {}
        for text in schema.references.values():
            fastavro.parse_schema(json.loads(text, object_hook=_for_reading), named)
        # fastavro keeps referenced types only with a record. One with a single field adds no bytes.
        field = {"name": "value", "type": json.loads(schema.text, object_hook=_for_reading)}
        self._wrapper = fastavro.parse_schema(
            {"type": "record", "name": "stream_rec_message", "fields": [field]}, named
        )
        top = cast(Any, self._wrapper)["fields"][0]["type"]
        self._names = [_short_name(branch) for branch in (top if isinstance(top, list) else [top])]
        self._is_union = isinstance(top, list)
        name_is_mapped = (RECORD_NAME,) in (paths or ())
        self._adds_name = name_is_mapped or paths is None
        try:
            self._columns = None if paths is None or name_is_mapped else ColumnReader(top, named, paths)
        except NeedsObjects:
            self._columns = None

    def parse(self, batch: MessageBatch) -> Values:
        if self._columns:
            values, invalid = self._columns.read(batch.packed)
        else:
            # What bytes that are not Avro make fastavro raise is not a closed list.
            objects, failures = map_surviving(self._read, batch.bodies, (Exception,))
            values, invalid = (DictValues if self._is_union else _RecordsOfOneType)(objects), list(failures)
        for row in invalid:
            batch.refuse(row, Outcome.MALFORMED, _INVALID)
        return values

    def _read(self, body: bytes) -> object:
        stream = BytesIO(body)
        wrapper: Any = fastavro.schemaless_reader(stream, self._wrapper)
        if stream.tell() != len(body):
            raise ValueError(_INVALID)
        if self._adds_name and isinstance(wrapper["value"], dict):
            branch: Any = fastavro.schemaless_reader(BytesIO(body), "long") if self._is_union else 0
            wrapper["value"][RECORD_NAME] = self._names[branch]
        return wrapper["value"]


class _RecordsOfOneType(DictValues):
    """Their name can be asked for, but is not shown as a field: only a union's is sure to tell events apart."""

    def objects(self) -> list[Any]:
        return [
            {name: inner for name, inner in value.items() if name != RECORD_NAME} if isinstance(value, dict) else value
            for value in super().objects()
        ]


def _for_reading(part: dict[str, Any]) -> dict[str, Any]:
    """Adapts one object of a schema. No default is needed, and fastavro refuses a mistyped one that Java takes."""
    part.pop("default", None)
    if part.get("logicalType") == "uuid" and part.get("type") == "string":
        del part["logicalType"]  # an id keeps its letter case, as in every other format
    elif part.get("connect.name") in _CONNECT_DATES:
        part["logicalType"] = "date"
    elif part.get("connect.name") == connect.DECIMAL and "logicalType" not in part:
        part |= {"logicalType": "decimal", "precision": MOST_DIGITS, "scale": int(part["connect.parameters"]["scale"])}
    return part


def _short_name(schema: Any) -> str:
    return str(schema.get("name", "") if isinstance(schema, dict) else schema).rpartition(".")[2]
