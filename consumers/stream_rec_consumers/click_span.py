"""The first and the last time of the clicks that topics have given: the `topic_span` key of a position."""

import numpy as np

from stream_rec.events import NO_TIME, EventBatch, Kind
from stream_rec.source import Position


def stored_span(position: Position) -> list[int]:
    """Empty if no topic has given a click. A state of release 0.1.0 has no span, so its start is NO_TIME."""
    span: list[int] = position.get("topic_span", [NO_TIME, np.iinfo(np.int64).max] if position.get("offsets") else [])
    return span


def widened(span: list[int], events: EventBatch) -> list[int]:
    times = events.times[events.kinds == Kind.CLICK]
    return [min([int(times.min()), *span[:1]]), max([int(times.max()), *span[1:]])] if len(times) else span
