"""What the demo produces: a simulated shop's clicks, or a file's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Self

import numpy as np

from stream_rec.evaluation.reading import events_of
from stream_rec.events import NO_TIME, EventBatch
from stream_rec.settings.source import SourceSettings
from stream_rec.simulator import Shop

_ROWS_A_PIECE = 200
_SHOP_WARM_UP = 200_000


@dataclass(frozen=True)
class Traffic:
    """Both parts come in small pieces."""

    name: str
    warm_up: Iterator[EventBatch]
    """Learnt at a rising pace before recommendations are shown."""
    afterwards: Iterator[EventBatch]

    @classmethod
    def of_shop(cls, seed: int) -> Self:
        shop = Shop(seed)

        def clicks(_: int) -> EventBatch:
            # They happen now, so Kafka's timestamp is their time.
            return replace(shop.clicks(_ROWS_A_PIECE), times=np.full(_ROWS_A_PIECE, NO_TIME))

        warm_up = chain(_pieces(shop.catalogue()), map(clicks, range(_SHOP_WARM_UP // _ROWS_A_PIECE)))
        return cls("a simulated shop", warm_up, map(clicks, count()))

    @classmethod
    def of_file(cls, path: str, settings: SourceSettings) -> Self:
        batches = events_of(path, settings)
        first = next(batches)  # a file that cannot be used fails here, before anything has started
        return cls(path, chain.from_iterable(map(_pieces, chain([first], batches))), iter(()))


def _pieces(batch: EventBatch) -> Iterator[EventBatch]:
    return (batch[start : start + _ROWS_A_PIECE] for start in range(0, len(batch), _ROWS_A_PIECE))
