"""Features from the embeddings."""

import math
from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.simd import load
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.ranking.features.feature import feature
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch


@feature(scale=0.5, initial_weights=(2,))
def product(m: Model, s: Scratch, candidate: Record) -> Any:
    return abs(candidate.product) if m.config.values.absolute else candidate.product


@feature(initial_weights=(1,))
def bias(m: Model, s: Scratch, candidate: Record) -> Any:
    return m.items.rows[candidate.row].bias


@feature()
def taste_product(m: Model, s: Scratch, candidate: Record) -> Any:
    return dot(load(m.items.rows[candidate.row].vector), load(s.summary.state.taste))


@feature()
def cosine(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives three times the cosine of the item's vector and the context."""
    return f32(3) * candidate.product / math.sqrt(candidate.squared_norm * s.query.state.squared_norm + f32(1e-6))


@feature(log=True, scale=0.5)
def norm(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives half the vector's squared length, kept above 0."""
    return f32(0.5) * candidate.squared_norm + f32(0.01)


@feature(scale=0.5)
def last_click_product(m: Model, s: Scratch, candidate: Record) -> Any:
    return dot(load(m.items.rows[candidate.row].vector), load(s.summary.state.last_click))
