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
from stream_rec_consumers.formats import connect
from stream_rec_consumers.formats.framing import foreign_framing
from stream_rec_consumers.outcomes import Outcome, Outcomes

_INTEGER_BYTES, LONG_BYTES = 4, 8


class DecoderPaused(StreamRecError):
    """Nothing is wrong with the messages, but they cannot be read now. Try the same ones again."""


@dataclass
class MessageBatch:
    """Messages on their way through a parser."""

    messages: Sequence[Message]
    bodies: list[bytes | None]
    """None for a tombstone, and for a message that has been refused."""
    outcomes: Outcomes
    errors: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, messages: Sequence[Message], max_bytes: int) -> "MessageBatch":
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

    def name_foreign_framing(self) -> None:
        """Replaces the parser's error where a message is framed for another kind of registry."""
        for row in self.errors:
            if self.outcomes[row] != Outcome.TOO_LARGE and (framing := foreign_framing(self.messages[row])):
                self.errors[row] = framing


class Format:
    def parse(self, batch: MessageBatch) -> Values:
        """One value for each message. Refuses those that it cannot parse, and never lets one affect another."""
        raise NotImplementedError

    def read_key(self, message: Message) -> object:
        """Text, JSON, a Kafka Connect struct, or an integer as Kafka's Java serializers write it."""
        key = message.key()
        if not key:
            return None
        if key[0] in b'{"':
            try:
                return connect.with_decimals(key) or msgspec.json.decode(key)
            except (ValueError, RecursionError):
                return key
        if len(key) in (_INTEGER_BYTES, LONG_BYTES) and not _is_text(key):
            return int.from_bytes(key, signed=True)
        try:
            text = key.decode()
        except UnicodeDecodeError:
            return key
        return connect.struct_fields(text) or text


def _is_text(key: bytes) -> bool:
    try:
        return key.decode().isprintable()
    except UnicodeDecodeError:
        return False
