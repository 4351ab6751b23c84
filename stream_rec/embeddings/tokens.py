"""Token vectors, whose weighted sum predicts an item's vector V. That prediction stands in for V until a click.

They are fitted to the clicked items by least mean squares. A token gets a vector once two items have it.
"""

import math

import numpy as np

from stream_rec.content.postings import MAX_TOKENS, TOKENS
from stream_rec.content.tokens import clicks_stood_for, has_tokens, renew_norm, tokens_of, weight_of
from stream_rec.embeddings import encoder
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import f32
from stream_rec.signals.trend import is_clicked
from stream_rec.store import ids
from stream_rec.store.component import NONE, VECTOR, Component, Growth, packed, pool, scalars
from stream_rec.store.model import Model

_FIRST_RATE, _LAST_RATE = f32(0.5), f32(0.05)
_OWN_LENGTH = 0.5
"""Of the random part of a new item's vector, without which training could not tell siblings apart."""


class TokenVectors(Component):
    name = "token_vectors"
    places = packed(TOKENS, vector_end="i4", updates="f4")
    """A token's vector is the one before `vector_end`, which is 0 while it has none."""
    vectors: Array = pool({"vector": VECTOR}, Growth("end", per_change=MAX_TOKENS))
    state: Record = scalars(end="i8")

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == TOKENS:
            ends = m.tokens.rows["vector_end"][: len(m.tokens)]
            sizes = (ends > 0).astype(np.int64)
            self.vectors, starts = ids.compacted(self.vectors, ends - sizes, sizes)
            ends[:], self.state["end"] = (starts + 1) * sizes, sizes.sum()


@inline
def _predict(m: Model, item: int) -> Lanes:
    renew_norm(m, item)  # with a stale one, a step of `_fit` could overshoot
    summed = encoder.zeros(m)
    for number in tokens_of(m.content, item):
        token = m.tokens.rows[number]
        if token.vector_end:
            summed += weight_of(m, token) * load(m.token_vectors.vectors[token.vector_end - 1].vector)
    return summed * m.content.rows[item].inverse_norm


@routine
def _fit(m: Model, item: int) -> None:
    error = load(m.items.rows[item].vector) - _predict(m, item)
    error *= m.content.rows[item].inverse_norm
    for number in tokens_of(m.content, item):
        token = m.tokens.rows[number]
        if token.vector_end:
            token.updates += 1
            rate = max(_LAST_RATE, _FIRST_RATE / math.sqrt(token.updates))
            vector = m.token_vectors.vectors[token.vector_end - 1].vector
            store(vector, load(vector) + error * (rate * weight_of(m, token)))


@routine
def _stand_in(m: Model, item: int) -> None:
    if has_tokens(m, item) and not is_clicked(m.items.rows[item]):
        store(m.items.rows[item].vector, _predict(m, item))


@routine
def on_click(m: Model, item: int) -> None:
    """Fits the item's tokens or, at its first click, sets the vector that training starts from."""
    if not is_clicked(m.items.rows[item]):
        vector = m.items.rows[item].vector
        encoder.randomise(m, vector)
        store(vector, load(vector) * _OWN_LENGTH + _predict(m, item))
    elif clicks_stood_for(m, item):
        _fit(m, item)


@routine
def add_item(m: Model, item: int, train: bool) -> None:
    """Gives its tokens the vectors that they are due, and fits them if the item's clicks came before its listing."""
    state = m.token_vectors.state
    for number in tokens_of(m.content, item):
        token = m.tokens.rows[number]
        if token.items > 1 and not token.vector_end:
            store(m.token_vectors.vectors[state.end].vector, encoder.zeros(m))
            token.vector_end = state.end = state.end + 1
    if train and is_clicked(m.items.rows[item]):
        _fit(m, item)


@routine
def on_new_tokens(m: Model, item: int) -> None:
    add_item(m, item, m.config.values.train)
    _stand_in(m, item)
    if is_clicked(m.items.rows[item]):
        for listed in m.hot.state.just_listed:
            if listed != NONE:
                _stand_in(m, listed)


@lean_kernel
def renew_stand_ins(m: Model) -> None:
    for item in range(m.items.state.count):
        _stand_in(m, item)
