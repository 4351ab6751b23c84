"""Decoded messages of one partition, waiting to be merged."""

from dataclasses import dataclass, replace

import numpy as np
from confluent_kafka import Message

from stream_rec.events import NO_TIME
from stream_rec_consumers.fields.values import Integers
from stream_rec_consumers.kafka.offsets import Overlap
from stream_rec_consumers.outcomes import Decoded, without_clicks

_BYTES_A_MESSAGE = 64
_FIXED_COST = 64
"""The memory of an empty chunk, counted in ordinary messages."""


@dataclass(slots=True)
class RejectedMessage:
    index: int
    message: Message
    reason: str
    detail: str


class Chunk:
    """One partition's part of a decoded batch. It keeps no message but the rejected ones."""

    def __init__(self, messages: list[Message], offsets: Integers, decoded: Decoded) -> None:
        self.offsets, self.decoded = offsets, decoded
        self.rejected = [RejectedMessage(index, messages[index], *why) for index, *why in decoded.rejections()]
        self.timestamp = messages[0].timestamp()[1]
        self.sort_keys = np.empty(0, np.int64)
        """When each message is due in the merge, ascending."""
        self.delivered = 0
        events = decoded.events
        held = events.users.nbytes + events.items.nbytes + (0 if events.listings is None else events.listings.nbytes)
        held += sum(len(each.message) + len(each.message.key() or b"") for each in self.rejected)
        self.cost: int = _FIXED_COST + max(len(messages), len(events), held // _BYTES_A_MESSAGE)
        """Its memory, counted in ordinary messages."""
        self.message_cost = (self.cost - _FIXED_COST) // len(messages)

    def times(self, before: int) -> Integers:
        """Each message's event time. One with none takes its neighbour's, or `before` if none has any."""
        decoded = self.decoded
        times = np.full(len(self.offsets), NO_TIME, np.int64)
        times[decoded.origins] = decoded.events.times
        known = times != NO_TIME
        if known.all():
            return times
        if not known.any():
            return np.full_like(times, before)
        return times[np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))]


def offsets_of(messages: list[Message]) -> Integers:
    """The messages' offsets. Asks each one only if compaction or a transaction has left a gap."""
    first, last = messages[0].offset() or 0, messages[-1].offset() or 0
    if last - first + 1 == len(messages):
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, messages), np.int64, len(messages))


def with_broker_times(decoded: Decoded, messages: list[Message]) -> Decoded:
    """Gives each event the Kafka timestamp of its own message as `received`."""
    times = np.array([message.timestamp()[1] for message in messages], np.int64)
    times[times < 0] = NO_TIME
    return replace(decoded, events=replace(decoded.events, received=times[decoded.origins]))


def without_overlap(decoded: Decoded, offsets: Integers, overlap: Overlap | None) -> Decoded:
    """Drops the clicks that a history file already gave."""
    if overlap is None or offsets[0] >= overlap.end:
        return decoded
    times = decoded.events.times
    return without_clicks(
        decoded, (times != NO_TIME) & (times <= overlap.time) & (offsets[decoded.origins] < overlap.end)
    )
