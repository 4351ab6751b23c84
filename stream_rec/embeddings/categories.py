"""A category's vector follows those of its clicked items, and stands in for an item that has no click yet."""

from stream_rec.catalogue.listings import categories_of
from stream_rec.embeddings import encoder
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.signals.trend import all_clicks, is_clicked
from stream_rec.store.component import CATEGORIES, NONE, VECTOR, Component, packed
from stream_rec.store.model import Model

FOLLOW_RATE, LARGEST_RATE = 0.03, 0.3


class CategoryVectors(Component):
    name = "category_vectors"
    weights = packed(CATEGORIES, vector=VECTOR)


@inline
def _move_towards(m: Model, item: int, rate: float) -> None:
    for category in categories_of(m.listings, item):
        vector = m.categories.rows[category].vector
        store(vector, load(vector) + rate * (load(m.items.rows[item].vector) - load(vector)))


@routine
def follow(m: Model, item: int) -> None:
    """Moves the categories of an item that was just clicked."""
    _move_towards(m, item, FOLLOW_RATE)


@routine
def stand_in(m: Model, item: int) -> None:
    """Sets an unclicked item's vector to the mean of its categories'."""
    summed, known = encoder.zeros(m), 0
    for category in categories_of(m.listings, item):
        vector = load(m.categories.rows[category].vector)
        summed, known = summed + vector, known + (dot(vector, vector) > 0)
    if known:
        store(m.items.rows[item].vector, summed * f32(1 / known))


@inline
def _renew(m: Model, item: int) -> None:
    if m.items.rows[item].has_categories and not is_clicked(m.items.rows[item]):
        stand_in(m, item)


@routine
def catch_up(m: Model, item: int) -> None:
    """Moves the categories of an item whose clicks came before they did."""
    _move_towards(m, item, min(LARGEST_RATE, FOLLOW_RATE * all_clicks(m.items.rows[item])))
    for listed in m.hot.state.just_listed:
        if listed != NONE:
            _renew(m, listed)


@lean_kernel
def renew_stand_ins(m: Model) -> None:
    for item in range(m.items.state.count):
        _renew(m, item)
