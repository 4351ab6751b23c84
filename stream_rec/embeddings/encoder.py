"""Each item's vectors V and W, and a history as a vector: phi = sum_k w_k (W + V)[h_k] over the last clicks h."""

import math
from typing import Any

import numpy as np

from stream_rec.embeddings.batch import CONTEXT
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.random import fraction
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import dot, exp, f32, lane_numbers, running_total, to_float, total, where, zeros_like
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.trend import all_clicks
from stream_rec.store.component import ITEMS, NONE, VECTOR, Column, Component, packed, per_row, scalars
from stream_rec.store.model import Model
from stream_rec.users.histories import NEW_VISIT, last_items, last_pauses

RECENCY, BREAK, FLOOR = 0.7, 0.4, 0.08
_RADIUS_AT_64, _FEW_CLICKS = 4.7, 200


def _radius(settings: ModelSettings) -> float:
    """Gives the vectors' length in a model that predicts repeats. Among equal lengths an item is its own best match."""
    return _RADIUS_AT_64 * float((settings.dim / 64) ** 0.25) if settings.repeats and settings.loss == "softmax" else 0


class Embeddings(Component):
    name = "embeddings"
    weights = packed(ITEMS, vector=VECTOR, bias="f4", accumulator="f4", context_accumulator="f4")
    """The accumulators are Adagrad's sums of squared gradients, for V and for W."""
    contexts: Array = per_row(ITEMS, context=VECTOR)
    state: Record = scalars(absolute="?", radius=Column("f4", initial=_radius))
    """`absolute` models score by |<phi, V>|, which no index can search. Format 1's kernel sampler trained such.
    Where `radius` is above 0, it is the length of V for each item with few clicks, whose W stays 0."""

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        randomise(m, m.items.rows[row].vector)


@inline
def randomise(m: Model, vector: Array) -> None:
    width = f32(math.sqrt(12 / len(vector)))  # a uniform number's variance is width^2 / 12, so the length is about 1
    for factor in range(len(vector)):
        vector[factor] = (fraction(m.random.state) - f32(0.5)) * width


@inline
def has_fixed_length(radius: Any, item: Record) -> Any:
    return radius > 0 and 0 < all_clicks(item) < _FEW_CLICKS


@inline
def set_length(vector: Array, length: Any) -> None:
    held = load(vector)
    store(vector, held * (length / math.sqrt(dot(held, held) + f32(1e-12))))


@inline
def zeros(m: Model) -> Lanes:
    """Gives a vector of the embeddings' width."""
    return zeros_like(load(m.items.rows[0].vector))


@inline
def weigh_context(history: Array, idle: int, example: Record) -> None:
    """Sets w_k = RECENCY^k BREAK^(breaks between visits since click k) + FLOOR, divided by (sum w)^0.75."""
    items = last_items(history, len(history))
    present = lane_numbers(items) < len(history)
    breaks_before = where(last_pauses(history, len(history)) < NEW_VISIT, 0, 1)
    breaks = running_total(breaks_before) - breaks_before + f32(idle >= NEW_VISIT)
    recency = exp(to_float(lane_numbers(items)) * math.log(RECENCY) + breaks * math.log(BREAK))
    weights = where(present, recency + FLOOR, 0)
    whole = total(weights) + f32(1e-9)
    store(example.context, where(present, items, NONE))
    store(example.context_weights, weights * (f32(1) / math.sqrt(whole * math.sqrt(whole))))
    example.length = min(CONTEXT, len(history))


@inline
def as_context(m: Model, item: Any) -> Lanes:
    return load(m.embeddings.contexts[item].context) + load(m.items.rows[item].vector)


@inline
def embed(m: Model, example: Record) -> Lanes:
    phi = zeros(m)
    for back in range(example.length):
        phi += example.context_weights[back] * as_context(m, np.uint32(example.context[back]))
    return phi
