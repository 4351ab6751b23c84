"""What a message format does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec_consumers.fields.messages import Message
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.outcomes import Outcome, Outcomes


class DecoderPaused(StreamRecError):
    """Nothing is wrong with the messages, but they cannot be read now. Try the same ones again."""


@dataclass
class Batch:
    """Messages on their way through a parser."""

    messages: Sequence[Message]
    bodies: list[bytes | None]
    """None for a tombstone, and for a message that has been refused."""
    outcomes: Outcomes
    errors: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, messages: Sequence[Message], max_bytes: int) -> "Batch":
        batch = cls(messages, [message.value() for message in messages], np.zeros(len(messages), np.uint8))
        if too_large := np.flatnonzero(np.diff(batch.packed.offsets) > max_bytes).tolist():
            for row in too_large:
                batch.refuse(row, Outcome.TOO_LARGE)
            del batch.packed
        return batch

    @cached_property
    def packed(self) -> Packed:
        """The bodies as they were when this was first asked for."""
        return Packed.of(self.bodies)

    def refuse(self, row: int, outcome: Outcome, detail: str = "") -> None:
        """A message with no body that has not been refused before is a tombstone."""
        if self.outcomes[row]:
            return
        if self.bodies[row] is None:
            self.outcomes[row] = Outcome.TOMBSTONE
            return
        self.outcomes[row], self.bodies[row], self.errors[row] = outcome, None, detail[:200]


class Format:
    def parse(self, batch: Batch) -> Values:
        """One value for each message. Refuses those that it cannot parse, and never lets one affect another."""
        raise NotImplementedError

    def read_key(self, message: Message) -> object:
        """Text, JSON, or an integer as Kafka's Java serializers write it."""
        key = message.key()
        if not key:
            return None
        if key[0] in b'{"':
            try:
                return msgspec.json.decode(key)
            except (ValueError, RecursionError):
                return key
        if len(key) in (4, 8) and not _is_text(key):
            return int.from_bytes(key, signed=True)
        try:
            return key.decode()
        except UnicodeDecodeError:
            return key


def _is_text(key: bytes) -> bool:
    try:
        return key.decode().isprintable()
    except UnicodeDecodeError:
        return False
