"""Which attributes a sample of listings has, and of which types, for `check`."""

from dataclasses import dataclass, field

import numpy as np

from stream_rec.events import EventBatch, Time
from stream_rec.events.attributes import Scalar
from stream_rec.source.own import read_listing

_MOST_LISTINGS = 10_000
_LONGEST_EXAMPLE = 40
_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", Time: "time"}


@dataclass
class ShownAttribute:
    type: str
    """That of its first value, which the model goes by."""
    example: str
    is_list: bool = False
    items: int = 0
    other_types: dict[str, int] = field(default_factory=dict)
    """Values that the model converts if it can, and otherwise refuses."""


def survey(events: EventBatch, attributes: dict[str, ShownAttribute]) -> dict[str, ShownAttribute]:
    """Adds the attributes of these events' listings."""
    for text in filter(None, () if events.listings is None else events.listings[:_MOST_LISTINGS].to_pylist()):
        for name, value in read_listing(text).attributes.items():
            values = [each for each in (value if isinstance(value, tuple) else [value]) if each is not None]
            if values:
                if name not in attributes:
                    example = ", ".join(map(_spelled, values))[:_LONGEST_EXAMPLE]
                    attributes[name] = ShownAttribute(_TYPES[type(values[0])], example)
                known = attributes[name]
                known.items, known.is_list = known.items + 1, known.is_list or isinstance(value, tuple)
                for other in {_TYPES[type(each)] for each in values} - {known.type}:
                    known.other_types[other] = known.other_types.get(other, 0) + 1
    return attributes


def _spelled(value: Scalar) -> str:
    if isinstance(value, Time):
        return f"{np.datetime64(value.ms // 1000, 's')}Z"
    return str(value).lower() if isinstance(value, bool) else str(value)
