"""Settings of where events come from and how they are read: the `[source]` section."""

import codecs
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from stream_rec.settings.kafka import KafkaSettings
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.properties import Properties
from stream_rec.settings.section import Section


class RegistrySettings(Section):
    url: SecretStr | None = Field(None, description="Address of a Schema Registry, for Avro, Protobuf or JSON Schema.")
    properties: Properties = Field(
        default_factory=dict,
        description="Settings of its client, such as `basic_auth_user_info`. An underscore stands for a dot.",
    )


class SourceSettings(Section):
    start: str | None = Field(
        None,
        description="Where partitions with no stored offset start: `earliest`, `latest` or an ISO 8601 time. "
        "Default: where a history file ended, else `earliest`.",
    )
    mapping: MappingSettings = Field(
        default_factory=MappingSettings, description="How messages are read, unless `topics` names their topic."
    )
    topics: dict[str, MappingSettings] = Field(
        default_factory=dict, description="Mappings by topic or file name, each in place of `mapping`. `*` matches any."
    )
    max_message_bytes: int = Field(2**20, ge=1024, le=2**26, description="A larger message is rejected.")
    max_items_per_message: int = Field(1000, ge=1, le=100_000, description="A message with more items is rejected.")
    duplicate_window: int = Field(
        1_000_000, ge=0, le=100_000_000, description="How many recent event ids are remembered to drop duplicates."
    )
    encoding: str = Field("utf-8", description="Of CSV and TSV files, such as `utf-16` or `cp1252`.")
    overlap: Literal["stop", "skip", "learn"] = Field(
        "stop", description="For a file that may repeat learnt clicks: `skip` those of that period, or `learn` them."
    )
    explain: bool = Field(False, description="Log the fields found in each topic's first messages, as `check` does.")
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    registry: RegistrySettings = Field(default_factory=RegistrySettings)

    @field_validator("start", mode="before")
    @classmethod
    def _check_start(cls, given: object) -> object:
        if given in (None, "earliest", "latest"):
            return given
        text = given.isoformat() if isinstance(given, date) else str(given)
        try:
            milliseconds(text)
        except ValueError:
            raise ValueError(f"{text!r} is not earliest, latest or a time such as 2024-05-01T12:00:00Z") from None
        return text

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str) -> str:
        try:
            b"text".decode(given, "replace")
        except (LookupError, ValueError):
            raise ValueError(f"{given!r} is not a text encoding; use one such as utf-8, utf-16 or cp1252") from None
        return codecs.lookup(given).name

    @property
    def start_time(self) -> int | None:
        """`start` in milliseconds since 1970, if it is a time."""
        return None if self.start is None or self.start in ("earliest", "latest") else milliseconds(self.start)

    def mapping_for(self, topic: str) -> MappingSettings:
        if topic in self.topics:
            return self.topics[topic]
        # The environment gives names in lower case.
        matches = (mapping for pattern, mapping in self.topics.items() if fnmatchcase(topic.lower(), pattern.lower()))
        return next(matches, self.mapping)


def milliseconds(text: str) -> int:
    if text.isdecimal() and len(text) in (10, 13):
        return int(text.ljust(13, "0"))
    time = datetime.fromisoformat(text)
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
