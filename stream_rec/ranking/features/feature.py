"""What a feature of the reranker declares."""

from collections.abc import Callable
from typing import NamedTuple

from stream_rec.kernels.dispatch import Kernel
from stream_rec.kernels.jit import inline


class Feature(NamedTuple):
    name: str
    """The reranker's weights are stored under it, so a feature whose meaning changes needs a new one."""
    value: Kernel
    width: int
    log: bool
    scale: float
    initial_weights: tuple[float, ...]


def feature(
    *, width: int = 1, log: bool = False, scale: float = 1, initial_weights: tuple[float, ...] = ()
) -> Callable[[Kernel], Feature]:
    """Makes a feature of a function `(m, s, candidate)`, and names it after the function.

    `candidate` is a record of `QueryScratch.candidates`. The function gives a number, or a SIMD vector whose first
    `width` lanes count. The reranker sees `scale` times that value or, with `log`, times its logarithm; the result
    should lie within a few units of 0. `initial_weights` are those of its lanes in a new model's score.
    """
    return lambda function: Feature(function.__name__, inline(function), width, log, scale, initial_weights)
