"""Sorts a batch by the schema that each message names, and has each group parsed in its own way."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.messages import Message, PlainMessage, headers_of
from stream_rec_consumers.fields.mixed import MixedValues
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.formats.format import Batch, Format
from stream_rec_consumers.formats.json import JsonFormat
from stream_rec_consumers.formats.registry.avro import AvroFormat
from stream_rec_consumers.formats.registry.protobuf import ProtobufFormat
from stream_rec_consumers.formats.registry.schemas import Described, Schemas
from stream_rec_consumers.outcomes import Outcome

_FRAME_BYTES = {0: 5, 1: 17}
"""By first byte: an id follows 0, and a GUID follows 1."""
_LARGEST_ID = b"\0\x7f\xff\xff\xff"


class RegistryFormat(Format):
    def __init__(self, schemas: Schemas, paths: list[Path] | None, plain: Format) -> None:
        """Messages that name no schema go to `plain`."""
        self._schemas = schemas
        self._paths = paths
        self._plain = plain
        self._format_of = lru_cache(1024)(self._build)

    def parse(self, batch: Batch) -> Values:
        _move_ids_from_headers(batch)
        parts = []
        for frame, rows in _groups(batch.bodies).items():
            whole = len(rows) == len(batch.bodies)
            bodies = batch.bodies if whole else list(map(batch.bodies.__getitem__, rows.tolist()))
            if frame:
                bodies = [body and body[len(frame) :] for body in bodies]
            group = Batch((), bodies, batch.outcomes[rows])
            if (values := self._parse_group(group, frame)) is not None:
                parts.append((rows, values))
            batch.outcomes[rows] = group.outcomes
            batch.errors |= {int(rows[row]): error for row, error in group.errors.items()}
        if len(parts) == 1 and len(parts[0][1]) == len(batch.bodies):
            return parts[0][1]
        return MixedValues(parts, len(batch.bodies))

    def _parse_group(self, group: Batch, frame: bytes) -> Values | None:
        if not frame:
            return self._plain.parse(group)
        if len(frame) < _FRAME_BYTES[frame[0]] or (not frame[0] and frame > _LARGEST_ID):
            outcome, detail = Outcome.MALFORMED, "it starts like a Schema Registry message, but names no schema"
        elif self._schemas.get(frame) is None:
            outcome, detail = Outcome.UNKNOWN_SCHEMA, f"the registry has no schema {_name_of(frame)}"
        elif isinstance(format := self._format_of(frame, self._paths is None), str):
            outcome, detail = Outcome.UNKNOWN_SCHEMA, format
        else:
            return format.parse(group)
        for row in range(len(group.bodies)):
            group.refuse(row, outcome, detail)
        return None

    def _build(self, frame: bytes, every_field: bool) -> Format | str:
        """The format, or why there is none."""
        schema = self._schemas.get(frame)
        assert schema
        try:
            return _format_for(schema, None if every_field else self._paths)
        except Exception as error:  # each schema language's library has errors of its own
            return f"schema {_name_of(frame)} cannot be used: {error}"

    def read_key(self, message: Message) -> object:
        key = (headers_of(message).get("__key_schema_id") or b"") + (message.key() or b"")
        frame = _frame_of(key)
        # An integer from Java's LongSerializer starts with 0 too, and reads as the id 0, which no schema has.
        if frame and len(key) > len(frame) and any(frame) and self._schemas.get(frame):
            format = self._format_of(frame, True)
            if isinstance(format, Format):
                body = PlainMessage(key[len(frame) :])
                parsed: list[Any] = format.parse(Batch.of([body], len(key))).objects()
                return parsed[0] if parsed[0] is not None else super().read_key(PlainMessage(None, body.body))
        return super().read_key(message)


def _format_for(schema: Described, paths: list[Path] | None) -> Format:
    if schema.kind == "JSON":
        return JsonFormat(paths)
    return ProtobufFormat(schema) if schema.kind == "PROTOBUF" else AvroFormat(schema, paths)


def _move_ids_from_headers(batch: Batch) -> None:
    """The header holds the very bytes that older producers put in front of the value."""
    for row, message in enumerate(batch.messages):
        try:
            headers = message.headers()
        except (UnicodeDecodeError, SystemError):
            continue
        if headers and (body := batch.bodies[row]) is not None:
            batch.bodies[row] = (dict(headers).get("__value_schema_id") or b"") + body


def _groups(bodies: list[bytes | None]) -> dict[bytes, Rows]:
    """Rows by the bytes that name their schema, which are empty for those that name none."""
    frames = [body[:5] if body and body[0] == 0 else _frame_of(body) for body in bodies]
    if not frames or frames.count(frames[0]) == len(frames):
        return {frame: np.arange(len(frames)) for frame in frames[:1]}
    encoded = pa.array(frames, pa.binary()).dictionary_encode()
    indices = encoded.indices.to_numpy()
    groups = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices))[:-1])
    return dict(zip(encoded.dictionary.to_pylist(), groups, strict=True))


def _frame_of(body: bytes | None) -> bytes:
    return body[: _FRAME_BYTES.get(body[0], 0)] if body else b""


def _name_of(frame: bytes) -> str:
    return frame[1:].hex() if frame[0] else str(int.from_bytes(frame[1:]))
