"""What a loss declares."""

from typing import Any, NamedTuple

from stream_rec.embeddings.batch import MiniBatch
from stream_rec.embeddings.samplers.sampler import Sampler
from stream_rec.kernels.bundle import Record
from stream_rec.kernels.dispatch import Kernel
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import Lanes
from stream_rec.kernels.simd_math import f32
from stream_rec.store.component import Component
from stream_rec.store.model import Model

FORGETFUL_DECAY = 0.999
"""What is left of a row's Adagrad accumulator at each of its steps, so that it never stops following its item."""


@inline
def _no_penalty(m: Model, batch: MiniBatch) -> Any:
    return f32(0)


@inline
def _unchanged(m: Model, example: Record, gradient: Lanes) -> Lanes:
    return gradient


class Loss(NamedTuple):
    name: str
    gradients: Kernel
    """`(m, batch, clicked, slots, out)`: reads the clicked item's score, and the slots' scores in `out`, where all but
    the usable negatives are MASKED. Writes each slot's dL/ds over its score, and gives the loss and the click's
    dL/ds."""
    context_penalty: Kernel = _no_penalty
    """`(m, batch)`: adds a term that needs no negatives to the contexts' gradients, and gives its value."""
    item_penalty: Kernel = _unchanged
    """`(m, example, gradient)`: gives the clicked item's gradient with that term's."""
    sampler: Sampler | None = None
    """Takes the place of the one in the settings."""
    prior: bool = True
    """Whether a score includes the item's bias and ln trend."""
    accumulator_decay: float = FORGETFUL_DECAY
    components: tuple[type[Component], ...] = ()
