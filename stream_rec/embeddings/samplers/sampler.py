"""What a sampler declares."""

from collections.abc import Callable
from typing import NamedTuple

from stream_rec.kernels.dispatch import Kernel
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import Component
from stream_rec.store.model import Model

_NEGATIVES_AN_EXAMPLE, _LARGEST_BATCH = 2, 8


def _usual_batch(settings: ModelSettings) -> int:
    return min(max(1, settings.negatives // _NEGATIVES_AN_EXAMPLE), _LARGEST_BATCH)


class Sampler(NamedTuple):
    name: str
    draw: Kernel
    """`(m, batch)`: fills the batch's `items`, `kinds`, `draws` and `offsets`, and gives the number of slots."""
    refresh: Callable[[Model], None] = lambda m: None
    """Renews the tables that it draws from. Is called now and then, and after an eviction of items."""
    batch_size: Callable[[ModelSettings], int] = _usual_batch
    """How many examples share their negatives."""
    shares: Callable[[ModelSettings], tuple[float, float]] = lambda settings: (0, 0)
    """Of the popularity and the adaptive draws, where it draws a mixture. The rest are uniform."""
    exhaustive: bool = False
    """Whether every item takes a slot."""
    costly: bool = False
    """Whether a step takes many times as long as usual."""
    components: tuple[type[Component], ...] = ()
