"""Avro, read with the schema that wrote it."""

import json
from io import BytesIO
from typing import Any

import fastavro

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.values import Values, map_surviving
from stream_rec_consumers.formats.format import Batch, Format
from stream_rec_consumers.formats.registry.avro_columns import ColumnReader, NeedsObjects
from stream_rec_consumers.formats.registry.schemas import Described
from stream_rec_consumers.outcomes import Outcome

_MISFIT = "it does not fit its Avro schema"


class AvroFormat(Format):
    def __init__(self, schema: Described, paths: list[Path] | None) -> None:
        named: dict[str, Any] = {}
        for text in schema.references.values():
            fastavro.parse_schema(json.loads(text), named)
        self._schema = fastavro.parse_schema(json.loads(schema.text), named)
        try:
            self._columns = None if paths is None else ColumnReader(self._schema, named, paths)
        except NeedsObjects:
            self._columns = None

    def parse(self, batch: Batch) -> Values:
        if self._columns:
            values, misfits = self._columns.read(batch.packed)
        else:
            # What bytes that are not Avro make fastavro raise is not a closed list.
            objects, failures = map_surviving(self._read, batch.bodies, (Exception,))
            values, misfits = DictValues(objects), list(failures)
        for row in misfits:
            batch.refuse(row, Outcome.MALFORMED, _MISFIT)
        return values

    def _read(self, body: bytes) -> object:
        stream = BytesIO(body)
        record = fastavro.schemaless_reader(stream, self._schema)
        if stream.tell() != len(body):
            raise ValueError(_MISFIT)
        return record
