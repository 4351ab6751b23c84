"""q(j) = 1 / n"""

from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd_math import f32
from stream_rec.model.chance import below
from stream_rec.model.tables import Tables


@inline
def draw(m: Tables) -> Any:
    return below(m.core, m.core.items)


@inline
def chance(m: Tables) -> Any:
    return f32(1) / f32(m.core.items)
