"""L = ln(1 + exp(-s_i)) + sum_j ln(1 + exp(s_j)). Nothing is corrected: the sampler weighs item j by m q(j|c)."""

import math
from typing import Any

from stream_rec.kernels.jit import routine
from stream_rec.kernels.simd_math import f32
from stream_rec.model.losses.bpr import push_below
from stream_rec.model.tables import Array, Tables


@routine
def gradients(m: Tables, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    loss, _ = push_below(m, f32(0), f32(1), slots, out)
    odds_against = math.exp(min(f32(60), -clicked))
    return loss + math.log1p(odds_against), -odds_against / (f32(1) + odds_against)
