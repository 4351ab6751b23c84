"""L = ln(1 + exp(-s_i)) + sum_j ln(1 + exp(s_j)). Nothing is corrected: the sampler weighs item j by m q(j|c)."""

import math
from typing import Any

from stream_rec.embeddings.batch import MiniBatch
from stream_rec.embeddings.losses.bpr import push_below
from stream_rec.embeddings.losses.loss import Loss
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import routine
from stream_rec.kernels.simd_math import f32
from stream_rec.store.model import Model


@routine
def gradients(m: Model, batch: MiniBatch, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    loss, _ = push_below(f32(0), f32(1), slots, out)
    odds_against = math.exp(min(f32(60), -clicked))  # e^60 still fits a float32
    return loss + math.log1p(odds_against), -odds_against / (f32(1) + odds_against)


LOSS = Loss("logistic", gradients)
