"""What `stream-rec check` learns about a source from its decoders, beside the deliveries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import PrivateAttr

from stream_rec.events import EventBatch
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Tally


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A mapping, and what it made of a sample."""

    mapping: dict[str, Any]
    """As it would be written under `[source.mapping]`."""
    tally: Tally
    events: EventBatch
    types: dict[str, tuple[int, float, str]]
    """How often each event type occurs, its weight (0 if it is ignored) and what it means."""
    alternatives: list[str]
    """Other plausible readings, each with its settings."""
    problem: str | None
    """What only the user can settle before `run` reads the source."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Of one topic, or of one series of files."""

    notes: list[str]
    """The fields and types that were found and wanted."""
    problem: str | None
    """Why `run` would stop, with the settings as they are."""
    suggestion: Suggestion | None


class InspectedSource(SourceSettings):
    """Settings that ask each decoder for a diagnosis. A plugin hands its settings to `Decoder` unawares."""

    _diagnoses: dict[str, Callable[[], Diagnosis]] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, settings: SourceSettings) -> "InspectedSource":
        return cls.model_construct(settings.model_fields_set, **dict(settings))

    def offer(self, name: str, diagnose: Callable[[], Diagnosis]) -> None:
        """`name` is a key for `[source.topics]`. `diagnose` is called once reading has ended."""
        self._diagnoses[name] = diagnose

    def diagnoses(self) -> dict[str, Diagnosis]:
        return {name: diagnose() for name, diagnose in list(self._diagnoses.items())}
