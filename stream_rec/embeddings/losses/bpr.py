"""L = the mean over the m negatives of ln(1 + exp(s_j - s_i))"""

from typing import Any

from stream_rec.embeddings.batch import MASKED, MiniBatch
from stream_rec.embeddings.losses.loss import Loss
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import routine
from stream_rec.kernels.simd import LINE, load_at, store
from stream_rec.kernels.simd_math import f32, sigmoid, softplus, total, where
from stream_rec.store.model import Model


@routine
def push_below(bar: Any, weight: Any, slots: int, out: Array) -> tuple[Any, Any]:
    """Gives weight * sum_j ln(1 + exp(s_j - bar)), and its derivative by the bar."""
    loss, pushed = f32(0), f32(0)
    for at in range(0, slots, LINE):
        scores = load_at(out, at, LINE)
        weights = where(scores > MASKED, weight, 0)
        push = weights * sigmoid(scores - bar)
        store(out, push, at)
        loss, pushed = loss + total(weights * softplus(scores - bar)), pushed + total(push)
    return loss, -pushed


@routine
def gradients(m: Model, batch: MiniBatch, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    return push_below(clicked, f32(1 / m.config.values.negatives), slots, out)


LOSS = Loss("bpr", gradients)
