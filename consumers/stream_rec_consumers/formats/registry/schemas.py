"""Fetches a topic's schemas, and tells a registry that is down from a schema that cannot be had."""

import re
from dataclasses import dataclass
from http import HTTPStatus
from time import monotonic
from typing import Any
from uuid import UUID

import fastavro  # noqa: F401  Found missing here, these get the same advice as the client.
import grpc_tools  # noqa: F401
from cachetools import LRUCache, TTLCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_rec.errors import InputError
from stream_rec.settings.source import RegistrySettings
from stream_rec_consumers.formats.format import DecoderPaused

LARGEST_ID = b"\0\x7f\xff\xff\xff"

_SCHEMA_NOT_FOUND = 40403
_NO_SUCH_THING = (400, 404, 405, 410, 422, 501)
"""HTTP statuses that asking again does not change."""
_SECONDS_MISSING = 60
_SECONDS_FAILING = 60
"""How long one schema may fail while the registry answers for others."""
_REMEMBERED = 10_000
_CONTEXT = re.compile(r"(:\.[^:]*:)?(.*)", re.DOTALL)
_NUMERIC = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")


@dataclass(frozen=True, slots=True)
class RegisteredSchema:
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    references: dict[str, str]
    """The text of each schema that it needs, by name, each after those that it needs itself."""
    subjects: list[str]
    """Those that it is registered under, without their context. Empty if the registry does not say."""


class Schemas:
    def __init__(self, settings: RegistrySettings, topic: str) -> None:
        assert settings.url
        self.topic = topic
        given = {name: value.get_secret_value() for name, value in settings.properties.items()}
        try:
            # The source tries again by itself, and must stay able to stop meanwhile.
            options: dict[str, Any] = {"timeout": 5, "max.retries": 0, "url": settings.url.get_secret_value()}
            options |= {name: float(value) if name in _NUMERIC else value for name, value in given.items()}
            self._client: Any = SchemaRegistryClient(options)
        except (ValueError, TypeError, OSError) as error:
            reason = "its url must start with http:// or https://" if "Invalid url" in str(error) else error
            raise InputError(f"source.registry cannot be used: {reason}") from None
        self._known: dict[tuple[bytes, str], RegisteredSchema] = {}
        self._missing: TTLCache[tuple[bytes, str], str] = TTLCache(_REMEMBERED, _SECONDS_MISSING)
        self._failing_since: LRUCache[bytes, float] = LRUCache(_REMEMBERED)

    def get(self, frame: bytes, part: str = "value") -> RegisteredSchema | str:
        """The schema of a "key" or a "value", or why there is none. `frame` is 0 and an id, or 1 and a GUID."""
        if found := self._known.get((frame, part)) or self._missing.get((frame, part)):
            return found
        subject = f"{self.topic}-{part}"
        # A registry with no route for GUIDs fails for all of them alike.
        request = frame[:1] if frame[0] else frame
        try:
            schema = self._known[frame, part] = self._fetch(frame, subject)
        except Exception as error:  # the client lets through whatever its HTTP and JSON libraries raise
            reason = self._missing[frame, part] = self._judge(error, request, subject).format(name_of(frame))
            return reason
        self._failing_since.pop(request, None)
        return schema

    def _judge(self, error: Exception, request: bytes, subject: str) -> str:
        """Why a schema cannot be had. Raises DecoderPaused while that may be the registry's fault."""
        if _is_not_found(error):
            return "the registry has no schema {}"
        status = error.http_status_code if isinstance(error, SchemaRegistryError) else None
        failure = f"answered HTTP {status}" if status else f"cannot be reached ({type(error).__name__})"
        if status == HTTPStatus.TOO_MANY_REQUESTS or not self._is_answering(subject):
            self._failing_since.clear()
        elif (
            status in _NO_SUCH_THING
            or monotonic() - self._failing_since.setdefault(request, monotonic()) > _SECONDS_FAILING
        ):
            return f"the registry {failure} for schema {{}}, though it answers for others"
        raise DecoderPaused(f"the Schema Registry {failure}") from None

    def _is_answering(self, subject: str) -> bool:
        """Asks for an id that no schema has, since only a working registry says so in its own words."""
        try:
            self._by_id(int.from_bytes(LARGEST_ID), subject, None)
        except Exception as error:
            return _is_not_found(error)
        return True

    def _fetch(self, frame: bytes, subject: str) -> RegisteredSchema:
        schema, form = self._schema(frame, subject, None), None
        if schema.schema_type == "PROTOBUF":
            schema, form = self._schema(frame, subject, "serialized"), "serialized"
        needs_subjects = not frame[0] and (schema.references or subject.endswith("-key"))
        subjects = list(map(_in_context, self._subjects(frame, subject))) if needs_subjects else []
        references: dict[str, str] = {}
        self._add_references(schema, subjects[0][0] if subjects else "", form, references)
        names = [name for _, name in subjects]
        return RegisteredSchema(schema.schema_type or "AVRO", schema.schema_str or "", references, names)

    def _schema(self, frame: bytes, subject: str, form: str | None) -> Any:
        self._client.clear_caches()  # they do not tell one form of a schema from another
        if frame[0]:
            return self._client.get_schema_by_guid(str(UUID(bytes=frame[1:])), form)
        return self._by_id(int.from_bytes(frame), subject, form)

    def _by_id(self, number: int, subject: str, form: str | None) -> Any:
        """Each context counts its ids from 1, and the subject says which context is meant."""
        try:
            return self._client.get_schema(number, subject, form)
        except SchemaRegistryError as error:
            if error.http_status_code != HTTPStatus.NOT_FOUND:
                raise
        return self._client.get_schema(number, None, form)  # its subject is not named after the topic

    def _subjects(self, frame: bytes, subject: str) -> list[str]:
        try:
            return list(self._client.get_subjects_by_schema_id(int.from_bytes(frame), subject, True))
        except SchemaRegistryError as error:
            if error.http_status_code not in (*_NO_SUCH_THING, HTTPStatus.FORBIDDEN):
                raise
        return []

    def _add_references(self, schema: Schema, context: str, form: str | None, references: dict[str, str]) -> None:
        for reference in schema.references or ():
            if reference.name and reference.subject and reference.version and reference.name not in references:
                own, name = _in_context(reference.subject)
                needed = self._client.get_version((own or context) + name, reference.version, True, form).schema
                self._add_references(needed, own or context, form, references)
                references[reference.name] = needed.schema_str or ""


def name_of(frame: bytes) -> str:
    return frame[1:].hex() if frame[0] else str(int.from_bytes(frame))


def _is_not_found(error: Exception) -> bool:
    return isinstance(error, SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND


def _in_context(subject: str) -> tuple[str, str]:
    """Splits `:.shop:clicks-value` into its context, with the colons, and its name."""
    match = _CONTEXT.fullmatch(subject)
    assert match
    return match[1] or "", match[2]
