"""L = -s_i + ln(exp(s_i) + sum_j exp(s_j) / (m q(j|c))). With every item a negative and m q = 1, the full softmax."""

import math
from typing import Any

from stream_rec.embeddings.batch import MASKED, WATCH_EVERY, MiniBatch
from stream_rec.embeddings.losses.loss import Loss
from stream_rec.embeddings.samplers import unsampled
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import LINE, load_at, store
from stream_rec.kernels.simd_math import exp, f32, highest, total, where, zeros_like
from stream_rec.store.model import Model


@inline
def gradients(m: Model, batch: MiniBatch, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    peak = clicked
    for at in range(0, slots, LINE):
        peak = max(peak, highest(load_at(out, at, LINE)))
    own, others = highest(exp(zeros_like(load_at(out, 0, 4)) + (clicked - peak))), f32(0)
    for at in range(0, slots, LINE):
        scores = load_at(out, at, LINE)
        mass = where(scores > MASKED, exp(scores - peak) / load_at(batch.draws, at, LINE), 0)
        store(out, mass, at)
        others += total(mass)
    share = f32(1) / (own + others)
    for at in range(0, slots, LINE):
        store(out, load_at(out, at, LINE) * share, at)
    return -math.log(own * share) if m.training.state.steps % WATCH_EVERY == 0 else f32(0), -others * share


LOSS = Loss("softmax", gradients)
# It touches every item at every step. Forgetting at each would leave all learning rates at their highest.
FULL_LOSS = Loss("full-softmax", gradients, sampler=unsampled.ALL, accumulator_decay=1)
