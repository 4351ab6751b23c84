"""A category's vector follows those of its clicked items, and stands in for an item that has no click yet."""

from stream_rec.kernels.jit import inline, lean_kernel, routine, view
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import dot, f32, zeros_like
from stream_rec.model.layout import NONE
from stream_rec.model.tables import Array, Tables
from stream_rec.model.trend import all_clicks, is_clicked

FOLLOW_RATE, LARGEST_PULL = 0.03, 0.3


@view
def categories_of(m: Tables, item: int) -> Array:
    shelf = m.shelf[item]
    return m.memberships[shelf.categories_start : shelf.categories_start + shelf.categories_size]


@inline
def _pull(m: Tables, item: int, rate: float) -> None:
    for category in categories_of(m, item):
        vector = m.categories[category].vector
        store(vector, load(vector) + rate * (load(m.items[item].vector) - load(vector)))


@routine
def follow(m: Tables, item: int) -> None:
    _pull(m, item, FOLLOW_RATE)


@routine
def stand_in(m: Tables, item: int) -> None:
    summed, known = zeros_like(load(m.work.context)), 0
    for category in categories_of(m, item):
        vector = load(m.categories[category].vector)
        summed, known = summed + vector, known + (dot(vector, vector) > 0)
    if known:
        store(m.items[item].vector, summed * f32(1 / known))


@inline
def _renew(m: Tables, item: int) -> None:
    if m.items[item].has_categories and not is_clicked(m.items[item]):
        stand_in(m, item)


@routine
def catch_up(m: Tables, item: int) -> None:
    """For an item whose clicks came before its categories did."""
    _pull(m, item, min(LARGEST_PULL, FOLLOW_RATE * all_clicks(m.items[item])))
    for listed in m.core.just_listed:
        if listed != NONE:
            _renew(m, listed)


@lean_kernel
def renew_stand_ins(m: Tables) -> None:
    for item in range(m.core.items):
        _renew(m, item)
