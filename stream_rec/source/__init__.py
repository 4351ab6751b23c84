"""What a source of events is, and how one is found by its URL scheme."""

from collections import Counter
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Protocol

from stream_rec.errors import InputError
from stream_rec.events import EventBatch

if TYPE_CHECKING:
    from stream_rec.settings.source import SourceSettings

Position = dict[str, Any]
"""How far the sources have been read, as JSON. A source changes its own keys and keeps the others'.

Shared keys: `offsets` is {topic: {partition: next offset}}; `history_end` is the time in ms where files ended;
`topic_span` is the first and the last time of the clicks from topics.
"""


@dataclass(slots=True)
class Tally:
    """Every message is exactly one of accepted, ignored or rejected. Reasons come from a fixed list."""

    accepted: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    missed: int = 0
    """Offsets that retention removed before they were read."""
    skipped: int = 0
    """Bad values in accepted messages: elements of lists, prices and attributes."""


@dataclass(frozen=True, slots=True)
class Rejection:
    topic: str
    partition: int
    offset: int
    reason: str
    detail: str
    value: bytes


@dataclass(frozen=True, slots=True)
class Delivery:
    """The events of some whole messages. Resuming at `position` gives exactly the messages after them."""

    events: EventBatch
    tally: Tally
    position: Position
    rejections: list[Rejection] = field(default_factory=list)
    caught_up: bool = False
    """Everything that the source held when it was opened has been delivered, this delivery included."""


@dataclass(frozen=True, slots=True)
class Lag:
    topic: str
    partition: int
    messages: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Reading:
    """How to open a source."""

    url: str
    settings: "SourceSettings"
    position: Position = field(default_factory=dict)
    until_end: bool = False
    passive: bool = False
    """Leave no trace: commit no offsets and write no dead letters. For replicas and `check`."""
    model_id: str | None = None
    """The model that is fed, the same across restarts. Kafka's default consumer group is named after it."""
    broker_times: bool = False
    """Fill `EventBatch.received`, if the source has such times. It costs speed, and only expiry needs it."""


class Source(Protocol):
    """`poll` is called from one thread; `lag`, `progress` and `commit` from any."""

    def __init__(self, reading: Reading) -> None:
        """Connects. May block for seconds; raises StreamRecError if the source cannot be read."""

    def poll(self, timeout: float) -> Delivery | None:
        """Blocks for about `timeout` seconds at most; None if nothing came."""

    @property
    def finished(self) -> bool:
        """No delivery will follow."""

    def lag(self) -> list[Lag] | None:
        """Never blocks. Partitions whose lag is unknown are left out; None says that the source cannot be read now."""

    def progress(self) -> tuple[int, int | None]:
        """Messages delivered, and how many there were to read at the start, if known. Never blocks."""

    def commit(self, position: Position) -> None:
        """A snapshot holds `position`: tell the lag tools. Never blocks or raises."""

    def close(self) -> None:
        """Returns within a few seconds, whatever the other side does."""


def open_source(reading: Reading) -> Source:
    return source_type(reading.url)(reading)


def source_type(url: str) -> type[Source]:
    scheme, separator, _ = url.partition("://")
    scheme = scheme if separator else "file"
    registered = entry_points(group="stream_rec.consumers")
    if scheme not in registered.names:
        known = ", ".join(f"{name}://" for name in sorted(registered.names))
        raise InputError(f"no source reads {scheme}:// addresses; use one of {known} or install a plugin for it")
    found: type[Source] = registered[scheme].load()
    return found
