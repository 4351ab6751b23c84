"""Running means of the signs of healthy training, from the first example of some steps."""

import math
from typing import Any

from stream_rec.embeddings.batch import NEGATIVE_KINDS, WATCH_EVERY, MiniBatch
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.store.model import Model

KINDS = len(NEGATIVE_KINDS)
MEMORY = 256


@inline
def _rate(m: Model) -> Any:
    return f32(1 / min(MEMORY, 1 + m.training.state.steps // WATCH_EVERY))


@routine
def watch_negatives(m: Model, batch: MiniBatch, slots: int, by_smeans: Array) -> None:
    """Updates the gradient's size by kind of negative, and the effective sample size (sum g)^2 / sum g^2."""
    means, whole, squares = m.training.state, f32(0), f32(0)
    for kind in range(KINDS):
        size, drawn = f32(0), 0
        for slot in range(slots):
            if batch.kinds[slot] == kind:
                size, squares, drawn = size + by_smeans[slot], squares + by_smeans[slot] * by_smeans[slot], drawn + 1
        if drawn:
            means.gradient[kind] += _rate(m) * (size / drawn - means.gradient[kind])
        whole += size
    means.effective_sample_size += _rate(m) * (whole * whole / max(squares, f32(1e-30)) - means.effective_sample_size)


@routine
def watch_example(m: Model, batch: MiniBatch, loss: Any) -> None:
    means, phi, vector = (
        m.training.state,
        load(batch.embedded[0].vector),
        load(m.items.rows[batch.examples[0].item].vector),
    )
    means.loss += _rate(m) * (loss - means.loss)
    means.context_norm += _rate(m) * (math.sqrt(dot(phi, phi)) - means.context_norm)
    means.item_norm += _rate(m) * (math.sqrt(dot(vector, vector)) - means.item_norm)
