"""What writes messages to a topic, and how one is found by its URL scheme."""

from typing import TYPE_CHECKING, Protocol

from stream_rec.errors import InputError
from stream_rec.source import source_type

if TYPE_CHECKING:
    from stream_rec.settings.source import SourceSettings


class Writer(Protocol):
    """For one thread. Messages of one route arrive in order, and none arrives twice."""

    delivered: int
    failed: int
    """Messages that were refused, or not confirmed in time."""
    failure: str | None
    """Why the last of those failed."""
    first_failed: bytes | None
    """The key of the first."""

    def connect(self) -> None:
        """Blocks until the topic is known to exist, or raises StreamRecError. Only a `route` needs this first."""

    def put(self, key: bytes, value: bytes, route: bytes | None = None) -> bool:
        """Queues a message, on the partition of `route` or else of `key`. Never blocks: False says that it is full."""

    def flush(self, seconds: float) -> int:
        """Waits that long at most, brings the counts up to date, and gives the number of messages still queued."""

    def close(self) -> None:
        """What is still queued counts as failed."""


def open_writer(url: str, settings: "SourceSettings") -> Writer:
    """A source that can also be written to has a `writer`, which is called with these and does not block."""
    if (make := getattr(source_type(url), "writer", None)) is None:
        raise InputError("messages can be written only to a topic, such as kafka://HOST:PORT/TOPIC")
    writer: Writer = make(url, settings)
    return writer
