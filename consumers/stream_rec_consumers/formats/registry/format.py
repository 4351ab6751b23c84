"""Sorts a batch by the schema that each message names, and has each group parsed in its own way."""

from functools import lru_cache

import msgspec
import numpy as np
import pyarrow as pa

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.messages import Message, PlainMessage, headers_of
from stream_rec_consumers.fields.mixed import MixedValues
from stream_rec_consumers.fields.projection import parse_each
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.formats.format import LONG_BYTES, DecoderPaused, Format, MessageBatch
from stream_rec_consumers.formats.json import JsonFormat
from stream_rec_consumers.formats.registry.avro import AvroFormat
from stream_rec_consumers.formats.registry.protobuf import ProtobufFormat
from stream_rec_consumers.formats.registry.schemas import LARGEST_ID, RegisteredSchema, Schemas, name_of
from stream_rec_consumers.outcomes import Outcome

_FRAME_BYTES = {0: 5, 1: 17}
"""By first byte: an id follows 0, and a GUID follows 1."""


class RegistryFormat(Format):
    def __init__(self, schemas: Schemas, paths: list[Path] | None, plain: Format) -> None:
        """Messages that name no schema go to `plain`."""
        self._schemas = schemas
        self._paths = paths
        self._plain = plain
        self._format_of = lru_cache(1024)(self._build)

    def parse(self, batch: MessageBatch) -> Values:
        _move_ids_from_headers(batch)
        parts = []
        for frame, rows in _groups(batch.bodies).items():
            whole = len(rows) == len(batch.bodies)
            bodies = batch.bodies if whole else list(map(batch.bodies.__getitem__, rows.tolist()))
            if start := len(frame):
                bodies = [body and body[start:] for body in bodies]
            group = MessageBatch((), bodies, batch.outcomes[rows])
            if (values := self._parse_group(group, frame)) is not None:
                parts.append((rows, values))
            batch.outcomes[rows] = group.outcomes
            batch.errors |= {int(rows[row]): error for row, error in group.errors.items()}
        if len(parts) == 1 and len(parts[0][1]) == len(batch.bodies):
            return parts[0][1]
        return MixedValues(parts, len(batch.bodies))

    def _parse_group(self, group: MessageBatch, frame: bytes) -> Values | None:
        if not frame:
            return self._plain.parse(group)
        if not _names_a_schema(frame):
            outcome, detail = Outcome.MALFORMED, "it starts like a Schema Registry message, but names no schema"
        elif isinstance(schema := self._schemas.get(frame), str):
            outcome, detail = Outcome.UNKNOWN_SCHEMA, schema
        elif isinstance(format := self._format_of(frame, "value"), str):
            outcome, detail = Outcome.UNKNOWN_SCHEMA, format
        else:
            return format.parse(group)
        for row in range(len(group.bodies)):
            group.refuse(row, outcome, detail)
        return None

    def _build(self, frame: bytes, part: str) -> Format | str:
        """The format of a schema that has been fetched, or why there is none."""
        schema = self._schemas.get(frame, part)
        assert isinstance(schema, RegisteredSchema)
        try:
            return _format_for(schema, self._paths if part == "value" else None)
        except DecoderPaused:
            raise
        except Exception as error:  # each schema language's library has errors of its own
            return f"schema {name_of(frame)} cannot be used: {error}"

    def read_key(self, message: Message) -> object:
        header = headers_of(message).get("__key_schema_id") or b""
        key = header + (message.key() or b"")
        frame = _frame_of(key)
        body = key[len(frame) :]
        # Schemas count from 1. The id 0 is the start of a small integer from Java's LongSerializer.
        framed = body and any(frame) and _names_a_schema(frame)
        if framed and isinstance(schema := self._schemas.get(frame, "key"), RegisteredSchema):
            is_long = not header and len(key) == LONG_BYTES and not self._is_of_keys(schema, frame, message)
            if not is_long and (parsed := self._parse_key(schema, frame, body)) is not None:
                return parsed
        return super().read_key(message)

    def _is_of_keys(self, schema: RegisteredSchema, frame: bytes, message: Message) -> bool:
        """Whether this topic's keys may have the schema. A Java Long from 2^24 up starts like a schema's id."""
        if not schema.subjects:
            return frame != _frame_of(message.value())
        # A mirrored topic has a prefix that its subject lacks, and a subject may be named after a record.
        own = f".{self._schemas.topic}-key"
        return any(own.endswith(f".{name}") or not name.endswith(("-key", "-value")) for name in schema.subjects)

    def _parse_key(self, schema: RegisteredSchema, frame: bytes, body: bytes) -> object:
        """None if it does not fit the schema."""
        if schema.kind == "JSON":  # a key, unlike a value, need not be an object
            return parse_each(msgspec.json.decode, [body])[0][0]
        format = self._format_of(frame, "key")
        return (
            None
            if isinstance(format, str)
            else format.parse(MessageBatch.of([PlainMessage(body)], len(body))).objects()[0]
        )


def _names_a_schema(frame: bytes) -> bool:
    return len(frame) == _FRAME_BYTES[frame[0]] and (frame[0] == 1 or frame <= LARGEST_ID)


def _format_for(schema: RegisteredSchema, paths: list[Path] | None) -> Format:
    if schema.kind == "JSON":
        return JsonFormat(paths)
    return ProtobufFormat(schema) if schema.kind == "PROTOBUF" else AvroFormat(schema, paths)


def _move_ids_from_headers(batch: MessageBatch) -> None:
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
