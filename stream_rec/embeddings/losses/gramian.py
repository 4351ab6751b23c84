"""L = (s_i - TARGET)^2 / (2 TARGET) + GRAVITY sum_j a_j s_j^2 / (2 TARGET), over all items with no sampling.

Here s = <phi, V> alone, and a_j is item j's share of recent clicks. The sum is phi' G phi with G = sum_j a_j V_j V_j'.
An item meets its side of the sum, V' H V with H the contexts' Gramian, once a click: in proportion to a_j.
Both Gramians are running means.
"""

from typing import Any

from stream_rec.embeddings.batch import MiniBatch
from stream_rec.embeddings.losses.loss import Loss
from stream_rec.embeddings.samplers import unsampled
from stream_rec.embeddings.samplers.kernel import times_matrix
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import VECTOR, Component, allocate, whole
from stream_rec.store.model import Model

TARGET = 6.0
"""Scores then span about what the softmax's do, so that retrieval can add ln trend to either."""
GRAVITY = 4.0
MEMORY = 1000


class Gramians(Component):
    name = "gramians"
    rows: Array = whole({"vector": VECTOR}, training_only=True)
    """Those of G, and then those of H."""

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        if settings.loss == LOSS.name and not len(self.rows):
            self.rows = allocate(2 * settings.dim, self.rows.dtype)


@inline
def gradients(m: Model, batch: MiniBatch, product: Any, slots: int, out: Array) -> tuple[Any, Any]:
    """Gives the first term, and its derivative."""
    return (product - f32(TARGET)) ** 2 * f32(0.5 / TARGET), (product - f32(TARGET)) * f32(1 / TARGET)


@routine
def _track(m: Model, batch: MiniBatch) -> None:
    rate, rows = f32(1 / min(MEMORY, m.training.state.steps + 1)), m.gramians.rows
    phi, vector = batch.embedded[0].vector, m.items.rows[batch.examples[0].item].vector
    for factor in range(len(phi)):
        of_items, of_contexts = rows[factor].vector, rows[len(phi) + factor].vector
        store(of_items, load(of_items) + rate * (vector[factor] * load(vector) - load(of_items)))
        store(of_contexts, load(of_contexts) + rate * (phi[factor] * load(phi) - load(of_contexts)))


@routine
def _context_gravity(m: Model, batch: MiniBatch) -> Any:
    """Adds the second term to the context's gradient, and gives its value. Then takes the click into the Gramians."""
    embedded = batch.embedded[0]
    gravity = times_matrix(m, m.gramians.rows, 0, embedded.vector) * (GRAVITY / TARGET)
    store(embedded.gradient, load(embedded.gradient) + batch.examples[0].weight * gravity)
    value = f32(0.5) * dot(gravity, load(embedded.vector))
    _track(m, batch)
    return value


@inline
def _item_gravity(m: Model, example: Record, gradient: Lanes) -> Lanes:
    vector = m.items.rows[example.item].vector
    return gradient + example.weight * (times_matrix(m, m.gramians.rows, len(vector), vector) * (GRAVITY / TARGET))


LOSS = Loss(
    "gramian", gradients, _context_gravity, _item_gravity, unsampled.NO_NEGATIVES, prior=False, components=(Gramians,)
)
