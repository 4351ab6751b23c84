"""L = (s_i - TARGET)^2 / (2 TARGET) + GRAVITY sum_j a_j s_j^2 / (2 TARGET), over all items with no sampling.

Here s = <phi, V> alone, and a_j is item j's share of recent clicks. The sum is phi' G phi with G = sum_j a_j V_j V_j'.
An item meets its side of the sum, V' H V with H the contexts' Gramian, once a click: in proportion to a_j.
Both Gramians are running means.
"""

from typing import Any

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.model.samplers.kernel import times_matrix
from stream_rec.model.tables import Array, Tables

TARGET = 6.0
"""Scores then span about what the softmax's do, so that retrieval can add ln trend to either."""
GRAVITY = 4.0
MEMORY = 1000


@inline
def gradients(product: Any) -> tuple[Any, Any]:
    """Of the first term."""
    return (product - f32(TARGET)) ** 2 * f32(0.5 / TARGET), (product - f32(TARGET)) * f32(1 / TARGET)


@inline
def context_gravity(m: Tables, phi: Array) -> Lanes:
    return times_matrix(m, m.gramians, 0, phi) * (GRAVITY / TARGET)


@inline
def item_gravity(m: Tables, vector: Array) -> Lanes:
    return times_matrix(m, m.gramians, len(vector), vector) * (GRAVITY / TARGET)


@routine
def add_gravity(m: Tables, weight: Any) -> Any:
    """Adds the second term to the context's gradient, and gives its value."""
    phi = m.embedded[0].vector
    gravity = context_gravity(m, phi)
    store(m.embedded[0].pull, load(m.embedded[0].pull) + weight * gravity)
    return f32(0.5) * dot(gravity, load(phi))


@routine
def track(m: Tables) -> None:
    rate = f32(1 / min(MEMORY, m.core.trained + 1))
    phi, vector = m.embedded[0].vector, m.items[m.examples[0].item].vector
    for factor in range(len(phi)):
        of_items, of_contexts = m.gramians[factor].vector, m.gramians[len(phi) + factor].vector
        store(of_items, load(of_items) + rate * (vector[factor] * load(vector) - load(of_items)))
        store(of_contexts, load(of_contexts) + rate * (phi[factor] * load(phi) - load(of_contexts)))
