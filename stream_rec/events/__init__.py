"""Events as columns: what every source gives and the model takes."""

from stream_rec.events.attributes import Time
from stream_rec.events.batch import (
    MAX_ID_BYTES,
    MAX_SHOWN,
    MAX_WEIGHT,
    NO_TIME,
    SAME_MESSAGE,
    EventBatch,
    EventType,
    Kind,
    Listing,
)

__all__ = [
    "MAX_ID_BYTES",
    "MAX_SHOWN",
    "MAX_WEIGHT",
    "NO_TIME",
    "SAME_MESSAGE",
    "EventBatch",
    "EventType",
    "Kind",
    "Listing",
    "Time",
]
