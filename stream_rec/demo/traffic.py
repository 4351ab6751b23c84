"""What the demo produces: a simulated shop's clicks, or a file's."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Self

from stream_rec.demo.storefront import Storefront
from stream_rec.evaluation.reading import events_of
from stream_rec.events import EventBatch
from stream_rec.settings.source import SourceSettings

_ROWS_A_PIECE = 200
_SHOP_WARM_UP = 200_000


@dataclass(frozen=True)
class Traffic:
    """Both parts come in small pieces."""

    name: str
    warm_up: Iterator[EventBatch]
    """Learnt at a rising pace before recommendations are shown."""
    afterwards: Iterator[EventBatch]
    site: Storefront | None = None
    """Shows lists to the simulated shop's visitors. A file's users cannot react."""

    @classmethod
    def of_shop(cls, seed: int) -> Self:
        site = Storefront(seed, _SHOP_WARM_UP)
        pieces = (site.browse(_ROWS_A_PIECE) for _ in count())
        warm_up = chain(_pieces(site.shop.catalogue()), islice(pieces, _SHOP_WARM_UP // _ROWS_A_PIECE))
        return cls("a simulated shop", warm_up, pieces, site)

    @classmethod
    def of_file(cls, path: str, settings: SourceSettings) -> Self:
        batches = events_of(path, settings)
        first = next(batches)  # a file that cannot be used fails here, before anything has started
        return cls(path, chain.from_iterable(map(_pieces, chain([first], batches))), iter(()))


def _pieces(batch: EventBatch) -> Iterator[EventBatch]:
    return (batch[start : start + _ROWS_A_PIECE] for start in range(0, len(batch), _ROWS_A_PIECE))
