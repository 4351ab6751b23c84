"""Random numbers whose whole state is one word of the model, so that a restart draws the same ones."""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline
from stream_rec.model.layout import Record

u64 = np.uint64


@inline
def scramble(word: Any) -> Any:
    """SplitMix64's finaliser: every bit of the result depends on every bit of the word."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


@inline
def below(core: Record, bound: int) -> Any:
    """Uniform on 0 to bound - 1."""
    core.random += u64(0x9E3779B97F4A7C15)
    return np.int64(((scramble(core.random) >> u64(32)) * u64(bound)) >> u64(32))


@inline
def fraction(core: Record) -> Any:
    """Uniform on [0, 1)."""
    return np.float32(below(core, 1 << 24)) * np.float32(1 / (1 << 24))
