"""`similar` for a user: the item alone is the history, and the user's own clicks only tilt the scores."""

from typing import Any

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.ranking.mixture import SIMILAR
from stream_rec.retrieval.query import encode
from stream_rec.store.component import NONE, VECTOR, Component, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

TILT = f32(0.5)
"""The share of the embeddings' personal score that is added."""


class Taste(Component):
    name = "taste"
    state: Record = transient({"vector": VECTOR, "tilts": "?"}, None)


@inline
def starts_from_item(scoring: int, recent: Array) -> Any:
    """For an unknown item, the user's history is all there is to go by."""
    return scoring == SIMILAR and len(recent) > 0 and recent[len(recent) - 1] != NONE


@routine
def read_taste(m: Model, s: Scratch, history: Array) -> None:
    store(s.taste.state.vector, encode(m, s, history, 0) * TILT)


@inline
def tilt(m: Model, s: Scratch) -> None:
    for place in range(s.query.state.count if s.taste.state.tilts else 0):
        s.rerank.scores[place] += dot(
            load(s.taste.state.vector), load(m.items.rows[s.query.candidates[place].row].vector)
        )
