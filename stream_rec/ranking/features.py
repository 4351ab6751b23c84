"""What the blend is told: gates describe the history, and features describe a candidate in its light.

All are scaled to lie within a few units of 0, on any catalogue.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load, load_at, store
from stream_rec.kernels.simd_math import dot, exp, f32, join, lane_numbers, log, total, where, zeros_like
from stream_rec.model import context, trend
from stream_rec.model.histories import NEW_VISIT
from stream_rec.model.layout import FEATURES, LINE
from stream_rec.model.tables import Array, Tables
from stream_rec.ranking.candidates import EVIDENCE

TASTE_CLICKS = 32
NO_HISTORY, BETWEEN_VISITS, LAST_TREND = 1, 2, 3
"""The gates that features read too. Gate 0 is always 1."""

PRODUCT, BIAS, TASTE, COSINE, OPENING, NORM, TREND, REST = range(8)
SCALE_SHARES = 8
"""Seven: the item's share of the clicks at each time scale, against its trend."""
LAST_PRODUCT = 15
STRENGTHS, LIFTS = 16, 24
"""Eight each: the evidence from the history as it is, and against what the embeddings and the trend expect."""
_SCALES = np.array([0.5, 1, 1, 1, 1, 0.5, 0.5, 0.2] + [1] * 7 + [0.5], np.float32)


@routine
def read_history(m: Tables, history: Array, idle: int) -> None:
    """Sets the history's context vector, its long-run taste and the gates."""
    work, length = m.work, len(history)
    context.weigh_context(m, history, idle, m.query[0])
    phi = context.embed(m, m.query[0])
    taste, visit = zeros_like(phi), 0
    for back in range(min(TASTE_CLICKS, length)):
        click = history[length - 1 - back]
        taste += load(m.items[click.item].vector)
        visit += visit == back and click.pause < NEW_VISIT
    taste *= f32(1 / (min(TASTE_CLICKS, length) + 2))
    store(work.context, phi)
    store(work.taste, taste)
    store(work.last_click, context.as_context(m, history[length - 1].item) if length else zeros_like(phi))

    gates = work.gates
    store(gates, zeros_like(load(gates)))
    gates[0], gates[NO_HISTORY] = 1, length == 0
    if length:
        last = history[length - 1]
        gates[BETWEEN_VISITS] = idle >= NEW_VISIT
        gates[LAST_TREND] = math.log(trend.trend_of(m.core, m.items[last.item]) * f32(1000)) * f32(0.25)
        gates[4] = math.log(f32(length)) * f32(0.4) - f32(0.7)
        gates[5] = length == 1
        gates[6] = f32(max(idle, 48) - 48) * f32(1 / 64)
        gates[7] = math.log(f32(visit + 1)) * f32(0.5) - f32(0.5)
        gates[8] = last.pause >= NEW_VISIT
        gates[9] = min(last.pause, NEW_VISIT) * f32(1 / 48) - f32(1)
        gates[10] = last.times > 1
        gates[11] = math.log(total(load(m.covisits[last.item].near)) + f32(1)) * f32(0.4) - f32(1)
        gates[12] = math.sqrt(dot(phi, phi)) * f32(0.4) - f32(1)
        gates[13] = dot(phi, taste) / math.sqrt(dot(phi, phi) * dot(taste, taste) + f32(1e-6))


@routine
def describe_candidates(m: Tables) -> None:
    core, work = m.core, m.work
    phi, arriving = load(work.context), work.gates[NO_HISTORY] + work.gates[BETWEEN_VISITS]
    phi_squared, per_click = dot(phi, phi), 0.75 / (load(core.trend_totals) + 1)
    for place in range(work.candidates):
        item, out = m.items[np.uint32(m.candidates[place])], m.features[place * FEATURES :]
        vector, clicks = load(item.vector), trend.decayed_clicks(core, item)
        product, squared, chance = dot(vector, phi), dot(vector, vector), dot(clicks, load(core.trend_scale))
        out[PRODUCT], out[BIAS] = abs(product) if m.rules.absolute else product, item.bias
        out[TASTE] = dot(vector, load(work.taste))
        out[COSINE] = f32(3) * product / math.sqrt(squared * phi_squared + f32(1e-6))
        out[OPENING] = item.opening * (f32(6.5) * arriving - f32(1.5))
        out[NORM], out[TREND] = f32(0.5) * squared + f32(0.01), f32(1000) * chance
        out[REST] = f32(core.tick - item.tick) * f32(1e-3) + f32(0.01)
        store(out, clicks * per_click * (f32(1) / chance) + 0.25, SCALE_SHARES)
        out[LAST_PRODUCT] = dot(vector, load(work.last_click))
    for place in range(work.candidates):
        out, evidence = m.features[place * FEATURES :], load_at(m.evidence, place * EVIDENCE, EVIDENCE)
        surprise = exp(zeros_like(evidence) - (out[PRODUCT] + out[BIAS]) * f32(0.6)) * (f32(1000) / out[TREND])
        store(out, log(1 + join(evidence * 80, evidence * surprise)) * 0.5, STRENGTHS)
        raw = load_at(out, 0, LINE)
        store(
            out,
            where((lane_numbers(raw) < NORM) | (lane_numbers(raw) == LAST_PRODUCT), raw, log(raw))
            * load_at(_SCALES, 0, LINE),
        )


@inline
def log_trend(x: Array) -> Any:
    return x[TREND] / _SCALES[TREND]


@inline
def embedding_score(x: Array) -> Any:
    return x[PRODUCT] / _SCALES[PRODUCT] + x[BIAS] + log_trend(x)
