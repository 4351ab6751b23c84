"""Each item's vector at 4 bits a number, with its bias and trend, in one cache line where the item's row takes five.

A filter can leave too many items to score exactly, and too few for the index to come upon. Their scores are then
estimated from these codes. The first such query makes them, and later ones renew a few for each click since.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import f32, highest, magnitude, to_float, total
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.recent import WINDOW, clicked_before
from stream_rec.signals.trend import trend_of
from stream_rec.store.component import CACHE_LINE, ITEMS, Column, Component, allocate, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

HALF_VECTOR = Column("f4", lambda settings: settings.dim // 2)
_STEPS = f32(7.5)
"""A number is (code - this) * scale."""
_RENEWED_A_CLICK, _MOST_RENEWED = 4, 16384
_SCALARS = ("scale", "bias", "log_trend")
CHANGED = f32(1e30)
"""The bias in the code of an item that has been clicked since, so that it is always scored exactly."""


def _padding(settings: ModelSettings) -> int:
    return -(settings.dim // 2 + 4 * len(_SCALARS)) % CACHE_LINE


class ItemCodes(Component):
    name = "codes"
    rows: Array = transient(
        {
            "pairs": Column("u1", HALF_VECTOR.width),  # the vector's first half in the low bits
            **dict.fromkeys(_SCALARS, "f4"),
            "padding": Column("u1", _padding),
        }
    )
    state: Record = transient(dict.fromkeys(("count", "clicks", "next"), "i8"), None)
    """The items that have codes, the count of clicks taken into account, and the next to renew."""

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            self.state["count"] = 0

    def catch_up(self, m: Model) -> None:
        with m.sketches.building:
            if len(self.rows) != len(m.items.rows):
                self.rows, self.state["count"] = allocate(len(m.items.rows), self.rows.dtype), 0
            _catch_up(m)


@routine
def _encode(m: Model, row: int) -> None:
    item, code = m.items.rows[row], m.codes.rows[row]
    code.scale = highest(magnitude(load(item.vector))) / _STEPS
    factor, half = f32(1) / max(code.scale, f32(1e-30)), len(code.pairs)
    for at in range(half):
        low, high = item.vector[at] * factor + f32(8), item.vector[half + at] * factor + f32(8)
        code.pairs[at] = np.int32(low) | np.int32(high) << 4
    code.bias, code.log_trend = item.bias, math.log(trend_of(m.trend.state, item))


@inline
def renew(m: Model, row: int) -> None:
    if row < m.codes.state.count:
        _encode(m, row)


@lean_kernel
def _catch_up(m: Model) -> None:
    state, count = m.codes.state, m.items.state.count
    clicks = m.recent.state.count - state.clicks
    if not 0 <= clicks <= WINDOW:
        state.count = 0
    if state.count:
        for back in range(clicks):
            m.codes.rows[clicked_before(m.recent, back + 1)].bias = CHANGED
        for _ in range(min(state.count, _RENEWED_A_CLICK * clicks, _MOST_RENEWED + clicks)):
            state.next = (state.next + 1) % state.count
            _encode(m, state.next)
    for row in range(state.count, count):
        _encode(m, row)
    state.count, state.clicks = count, m.recent.state.count


class CodedQuery(Component):
    """With byte = low + 16 high, the product is low (first - second / 16) + byte second / 16, of the query's halves."""

    name = "coded_query"
    state: Record = transient({"by_low": HALF_VECTOR, "by_byte": HALF_VECTOR, "offset": "f4"}, None)


@inline
def set_query(s: Scratch, context: Array) -> None:
    query = s.coded_query.state
    half = len(query.by_low)
    for at in range(half):
        query.by_byte[at] = context[half + at] / 16
    store(query.by_low, load(query.by_byte) * -1)
    for at in range(half):
        query.by_low[at] += context[at]
    query.offset = -_STEPS * total(load(context))


@inline
def estimate(query: Record, code: Record, popularity: Any) -> Any:
    pairs = load(code.pairs)
    product = total(to_float(pairs & 15) * load(query.by_low) + to_float(pairs) * load(query.by_byte))
    return (product + query.offset) * code.scale + code.bias + popularity * code.log_trend
