"""L = -s_i + ln(exp(s_i) + sum_j exp(s_j) / (m q(j|c))). With every item a negative and m q = 1, the full softmax."""

import math
from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import load_at, store
from stream_rec.kernels.simd_math import exp, f32, highest, total, where, zeros_like
from stream_rec.model.layout import LINE, WATCH_EVERY
from stream_rec.model.tables import Array, Tables

MASKED = -1e30


@inline
def gradients(m: Tables, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    peak = clicked
    for at in range(0, slots, LINE):
        peak = max(peak, highest(load_at(out, at, LINE)))
    own, others = highest(exp(zeros_like(load_at(out, 0, 4)) + (clicked - peak))), f32(0)
    for at in range(0, slots, LINE):
        scores = load_at(out, at, LINE)
        mass = where(scores > MASKED, exp(scores - peak) / load_at(m.slot_draws, at, LINE), 0)
        store(out, mass, at)
        others += total(mass)
    share = f32(1) / (own + others)
    for at in range(0, slots, LINE):
        store(out, load_at(out, at, LINE) * share, at)
    return -math.log(own * share) if m.core.trained % WATCH_EVERY == 0 else f32(0), -others * share
