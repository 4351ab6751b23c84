"""Running means of the signs of healthy training, from the first example of some steps."""

import math
from typing import Any

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.model.layout import NEGATIVE_KINDS, WATCH_EVERY
from stream_rec.model.tables import Array, Tables

KINDS = len(NEGATIVE_KINDS)
MEMORY = 256


@inline
def _rate(m: Tables) -> Any:
    return f32(1 / min(MEMORY, 1 + m.core.trained // WATCH_EVERY))


@routine
def watch_negatives(m: Tables, slots: int, by_score: Array) -> None:
    """The gradient's size by kind of negative, and the effective sample size (sum g)^2 / sum g^2."""
    core, whole, squares = m.core, f32(0), f32(0)
    for kind in range(KINDS):
        size, drawn = f32(0), 0
        for slot in range(slots):
            if m.slot_kinds[slot] == kind:
                size, squares, drawn = size + by_score[slot], squares + by_score[slot] * by_score[slot], drawn + 1
        if drawn:
            core.gradient[kind] += _rate(m) * (size / drawn - core.gradient[kind])
        whole += size
    core.effective_sample_size += _rate(m) * (whole * whole / max(squares, f32(1e-30)) - core.effective_sample_size)


@routine
def watch_example(m: Tables, loss: Any) -> None:
    core, phi, vector = m.core, load(m.embedded[0].vector), load(m.items[m.examples[0].item].vector)
    core.loss += _rate(m) * (loss - core.loss)
    core.context_norm += _rate(m) * (math.sqrt(dot(phi, phi)) - core.context_norm)
    core.item_norm += _rate(m) * (math.sqrt(dot(vector, vector)) - core.item_norm)
