"""Protobuf, read with the descriptors that the registry holds, so that no generated code is needed."""

from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from operator import attrgetter
from typing import Any

import pyarrow as pa
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from stream_rec.events.attributes import EPOCH, MILLISECOND
from stream_rec.settings.paths import RECORD_NAME
from stream_rec_consumers.fields.decimals import decimal_of
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.values import Values, map_surviving
from stream_rec_consumers.formats.format import Format, MessageBatch
from stream_rec_consumers.formats.registry import descriptors
from stream_rec_consumers.formats.registry.schemas import RegisteredSchema
from stream_rec_consumers.outcomes import Outcome

_FIRST_MESSAGE = b"\0"
_DEEPEST_SHOWN = 8
_TIMESTAMP = "google.protobuf.Timestamp"
_YEARS_1_TO_9999 = range(-62_135_596_800_000, 253_402_300_800_000)
_UNSET = object()
"""A number that is 0 or was never set: without `optional`, proto3 sends the two alike."""


class ProtobufFormat(Format):
    def __init__(self, schema: RegisteredSchema) -> None:
        self._pool, self._file = descriptors.load(schema)
        self._classes: dict[tuple[int, ...], Any] = {}

    def parse(self, batch: MessageBatch) -> Values:
        # What bytes that are not Protobuf make these libraries raise is not a closed list.
        objects, failures = map_surviving(self._read, batch.bodies, (Exception,))
        for row in failures:
            batch.refuse(row, Outcome.MALFORMED, "it does not fit its Protobuf schema")
        return _ProtobufValues(objects)

    def _read(self, body: bytes) -> object:
        indexes, payload = _split(body)
        if indexes not in self._classes:
            self._classes[indexes] = self._class_at(indexes)
        return self._classes[indexes].FromString(payload)

    def _class_at(self, indexes: tuple[int, ...]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))


def _split(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """Which message of the file this is, and its bytes."""
    if body.startswith(_FIRST_MESSAGE):
        return (0,), body[1:]
    schema_id = SchemaId("PROTOBUF")
    payload = schema_id.from_bytes(BytesIO(bytes(5) + body)).read()
    return tuple(schema_id.message_indexes or ()), payload


class _ProtobufValues(DictValues):
    """Converts only the fields that are asked for."""

    def _get(self, name: str) -> list[Any]:
        getters = {kind: _getter(kind, name) for kind in set(map(type, self._values))}
        return [getters[type(value)](value) for value in self._values]

    def scalars(self, as_ids: bool = False) -> pa.Array:
        default = None if as_ids else 0
        return DictValues([default if value is _UNSET else value for value in self._values]).scalars()

    def objects(self) -> list[Any]:
        return [_shown(value, _DEEPEST_SHOWN) for value in self._values]


@lru_cache(4096)
def _getter(kind: Any, name: str) -> Callable[[Any], Any]:
    if kind is dict:
        return lambda entries: entries.get(name)
    if name == RECORD_NAME and issubclass(kind, Message):
        return lambda _: kind.DESCRIPTOR.name
    field = kind.DESCRIPTOR.fields_by_name.get(name) if issubclass(kind, Message) else None
    if field is None:
        return lambda _: None
    get = attrgetter(name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _converter(field.message_type.fields_by_name["value"])
        return lambda message: {str(key): convert(value) for key, value in get(message).items()}
    convert = _converter(field)
    if field.is_repeated:
        return lambda message: list(map(convert, get(message)))
    if field.has_presence:
        return lambda message: convert(get(message)) if message.HasField(name) else None
    # Defaults are not sent, yet mean something: an enum's first value may be IMPRESSION, and `false` sold out.
    if field.enum_type:
        return lambda message: convert(get(message))
    # A wrapper such as Int64Value is there only if it was set.
    is_number = type(field.default_value) in (int, float) and not _is_well_known(kind)
    return (lambda message: get(message) or _UNSET) if is_number else get


def _is_well_known(message: Any) -> bool:
    return bool(message.DESCRIPTOR.full_name.startswith("google.protobuf."))


def _field_of(message: Any, name: str) -> Any:
    return _getter(message.__class__, name)(message)


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    return _unwrapped if field.message_type else lambda value: value


def _unwrapped(message: Any) -> Any:
    """The well-known types, and Confluent's and Debezium's decimals, stand for plain values."""
    name = message.DESCRIPTOR.full_name
    if name.endswith(("confluent.type.Decimal", ".VariableScaleDecimal")):
        return decimal_of(getattr(message, "value", None), getattr(message, "scale", None))
    if name == "google.type.Date":
        return f"{message.year:04}-{message.month:02}-{message.day:02}"
    if name == "google.type.Decimal":
        return message.value
    if not _is_well_known(message):
        return message
    if name == _TIMESTAMP:
        return message.seconds * 1000 + message.nanos // 10**6
    if name == "google.protobuf.Value":
        kind = message.WhichOneof("kind")
        return None if kind in (None, "null_value") else _field_of(message, kind)
    inner = {"google.protobuf.Struct": "fields", "google.protobuf.ListValue": "values"}.get(name, "value")
    return _field_of(message, inner) if inner != "value" or name.endswith("Value") else message


def _typed(value: Any, field: Any) -> Any:
    """A timestamp as a time, which is too slow for the columns of events."""
    is_time = type(value) is int and field.message_type and field.message_type.full_name == _TIMESTAMP
    return EPOCH + value * MILLISECOND if is_time and value in _YEARS_1_TO_9999 else value


def _shown(value: Any, depth: int) -> Any:
    if value is _UNSET:
        return 0
    if isinstance(value, Message):
        value = {field.name: _typed(_field_of(value, field.name), field) for field in value.DESCRIPTOR.fields}
    if isinstance(value, dict):
        return {name: _shown(inner, depth - 1) for name, inner in value.items() if depth}
    return [_shown(inner, depth - 1) for inner in value if depth] if isinstance(value, list) else value
