"""A history as a vector: phi = sum_k w_k (W + V)[h_k] over the last clicks h."""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import exp, f32, lane_numbers, running_total, to_float, total, where, zeros_like
from stream_rec.model.histories import NEW_VISIT, last_items, last_pauses
from stream_rec.model.layout import CONTEXT, NONE, Record
from stream_rec.model.tables import Array, Tables

RECENCY, BREAK, FLOOR = 0.7, 0.4, 0.08


@inline
def weigh_context(m: Tables, history: Array, idle: int, example: Record) -> None:
    """w_k = RECENCY^k BREAK^(breaks between visits since click k) + FLOOR, divided by (sum w)^0.75."""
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
def as_context(m: Tables, item: Any) -> Lanes:
    return load(m.contexts[item].vector) + load(m.items[item].vector)


@inline
def embed(m: Tables, example: Record) -> Lanes:
    phi = zeros_like(load(m.work.context))
    for back in range(example.length):
        phi += example.context_weights[back] * as_context(m, np.uint32(example.context[back]))
    return phi
