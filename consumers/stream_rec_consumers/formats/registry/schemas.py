"""Fetches schemas, and tells a registry that is down from a schema that does not exist."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import fastavro  # noqa: F401  Found missing here, it gets the same advice as the client.
from cachetools import TTLCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_rec.errors import InputError
from stream_rec.settings.source import RegistrySettings
from stream_rec_consumers.formats.format import DecoderPaused

_SCHEMA_NOT_FOUND = 40403
_SECONDS_MISSING = 60
_NUMERIC = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")


@dataclass(frozen=True, slots=True)
class Described:
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    references: dict[str, str]
    """The text of each schema that it needs, by name, each after those that it needs itself."""


class Schemas:
    def __init__(self, settings: RegistrySettings) -> None:
        assert settings.url
        given = {name: value.get_secret_value() for name, value in settings.properties.items()}
        try:
            # The source tries again by itself, and must stay able to stop meanwhile.
            options: dict[str, Any] = {"timeout": 5, "max.retries": 0, "url": settings.url.get_secret_value()}
            options |= {name: float(value) if name in _NUMERIC else value for name, value in given.items()}
            self._client: Any = SchemaRegistryClient(options)
        except (ValueError, TypeError, OSError) as error:
            reason = "its url must start with http:// or https://" if "Invalid url" in str(error) else error
            raise InputError(f"source.registry cannot be used: {reason}") from None
        self._known: dict[bytes, Described] = {}
        self._missing: TTLCache[bytes, None] = TTLCache(10_000, _SECONDS_MISSING)

    def get(self, frame: bytes) -> Described | None:
        """By the byte 0 and an id, or the byte 1 and a GUID. None if the registry itself says that it has none."""
        if frame not in self._known and frame not in self._missing:
            try:
                self._known[frame] = self._fetch(frame)
            except SchemaRegistryError as error:
                if error.error_code != _SCHEMA_NOT_FOUND:
                    raise DecoderPaused(f"the Schema Registry answered HTTP {error.http_status_code}") from None
                self._missing[frame] = None
            except Exception as error:  # whatever went wrong, it was not the message
                raise DecoderPaused(f"the Schema Registry cannot be reached ({type(error).__name__})") from None
        return self._known.get(frame)

    def _fetch(self, frame: bytes) -> Described:
        schema, form = self._schema(frame, None), None
        if schema.schema_type == "PROTOBUF":
            schema, form = self._schema(frame, "serialized"), "serialized"
        references: dict[str, str] = {}
        self._add_references(schema, form, references)
        return Described(schema.schema_type or "AVRO", schema.schema_str or "", references)

    def _schema(self, frame: bytes, form: str | None) -> Any:
        self._client.clear_caches()  # they do not tell one form of a schema from another
        if frame[0]:
            return self._client.get_schema_by_guid(str(UUID(bytes=frame[1:])), form)
        return self._client.get_schema(int.from_bytes(frame[1:]), fmt=form)

    def _add_references(self, schema: Schema, form: str | None, references: dict[str, str]) -> None:
        for reference in schema.references or ():
            if reference.name and reference.subject and reference.version and reference.name not in references:
                needed = self._client.get_version(reference.subject, reference.version, True, form).schema
                self._add_references(needed, form, references)
                references[reference.name] = needed.schema_str or ""
