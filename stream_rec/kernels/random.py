"""Random numbers whose whole state is one stored word, so that a restart draws the same ones."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline

u64 = np.uint64
GOLDEN_RATIO = u64(0x9E3779B97F4A7C15)


@inline
def scramble(word: Any) -> Any:
    """Mixes a word by SplitMix64's finaliser: every bit of the result depends on every bit of the word."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


@inline
def below(state: Record, bound: int) -> Any:
    """Draws uniformly from 0 to bound - 1, and advances `state.random`."""
    state.random += GOLDEN_RATIO
    return np.int64(((scramble(state.random) >> u64(32)) * u64(bound)) >> u64(32))


@inline
def fraction(state: Record) -> Any:
    """Draws uniformly from [0, 1)."""
    return np.float32(below(state, 1 << 24)) * np.float32(1 / (1 << 24))
