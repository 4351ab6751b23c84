"""What Kafka Connect's converters write: JSON beside its schema, and structs as text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.decimals import decimal_of

PAYLOAD = "payload"
DECIMAL = "org.apache.kafka.connect.data.Decimal"

_STRUCT = re.compile(r"Struct\{(.*)\}", re.DOTALL)
_NEXT_FIELD = re.compile(r",(?=[^,=]+=)")

_Decimals = list[tuple[tuple[str, ...], int]]
"""The names that lead to each decimal, and its scale."""


class _ConnectEnvelope(msgspec.Struct, gc=False):
    schema: msgspec.Raw


_read_envelope = msgspec.json.Decoder(_ConnectEnvelope).decode


def struct_fields(text: str) -> dict[str, str] | None:
    """The fields of `Struct{id=7,shop=a}`, as the string converter writes a key. None for other text."""
    if not (struct := _STRUCT.fullmatch(text)):
        return None
    return dict(field.partition("=")[::2] for field in _NEXT_FIELD.split(struct[1]))


def with_decimals(body: bytes, paths: frozenset[Path] | None = None) -> dict[str, Any] | None:
    """An envelope whose base64 decimals are numbers. None if it is no envelope, or has no decimal on the `paths`.

    The `paths` hold only names, and no steps into lists.
    """
    if DECIMAL.encode() not in body:
        return None
    try:
        if not (decimals := _mapped_decimals(bytes(_read_envelope(body).schema), paths)):
            return None
        envelope: dict[str, Any] = msgspec.json.decode(body)
        for names, scale in decimals:
            _convert(envelope, names, scale)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):  # it only looked like Connect's
        return None
    return envelope


@lru_cache(16)
def _mapped_decimals(schema: bytes, paths: frozenset[Path] | None) -> _Decimals:
    decimals = _decimals_in(msgspec.json.decode(schema), (PAYLOAD,))
    return [(names, scale) for names, scale in decimals if paths is None or names in paths]


def _decimals_in(schema: dict[str, Any], names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int]]:
    if schema.get("name") == DECIMAL:
        yield names, int(schema["parameters"]["scale"])
    if "items" in schema:
        yield from _decimals_in(schema["items"], names)
    for field in schema.get("fields", ()):
        yield from _decimals_in(field, (*names, field["field"]))


def _convert(value: Any, names: tuple[str, ...], scale: int) -> Any:
    if isinstance(value, list):
        return [_convert(element, names, scale) for element in value]
    if names and isinstance(value, dict) and names[0] in value:
        value[names[0]] = _convert(value[names[0]], names[1:], scale)
    return value if names or (number := decimal_of(value, scale)) is None else number
