"""Cuts a file's messages into what is sorted by time: a session that lists its events has a piece for each time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_rec.events import NO_TIME, SAME_MESSAGE
from stream_rec_consumers.fields.search import starts_of
from stream_rec_consumers.fields.values import Integers
from stream_rec_consumers.outcomes import Decoded, Mapped


@dataclass(frozen=True, slots=True)
class Pieces(Mapped):
    """Origins and outcomes are those of pieces. No two pieces of a message have the same order."""

    messages: Integers
    """The message of each piece, ascending."""
    orders: Integers
    """The time that each is sorted by. One with no time stays behind the one before it."""

    @classmethod
    def of(cls, decoded: Decoded, previous: int) -> Self:
        """`previous` is the order of the piece before these. Events that share an id, or lack a time, stay together."""
        events, origins, messages = decoded.events, decoded.origins, np.arange(len(decoded.outcomes))
        if events.continued is not None:
            tied = events.times == NO_TIME
            if events.event_ids is not None:
                tied |= (events.event_ids == SAME_MESSAGE) & starts_of(events.times)
            due = np.where(np.isin(origins, origins[tied]), 0, events.times)
            order = np.lexsort((due, origins))
            further = starts_of(due[order]) & ~starts_of(origins)
            messages = np.repeat(messages, 1 + np.bincount(origins[further], minlength=len(messages)))
            events, origins = events.take(order), origins + further.cumsum(dtype=np.int32)
        if len(events) == len(messages) and not decoded.outcomes.any():
            orders = events.times
        else:
            orders = np.full(len(messages), NO_TIME)
            orders[origins] = events.times
        if (timeless := orders == NO_TIME).any():
            above = np.maximum.accumulate(np.where(timeless, -1, np.arange(len(orders))))
            orders = np.append(orders, previous)[above]
        return cls(events, origins, decoded.outcomes[messages], messages, orders)
