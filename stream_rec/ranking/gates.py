"""What the reranker is told of a history. The gates are scaled to lie within a few units of 0, on any catalogue."""

import math

from stream_rec.embeddings import encoder
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import routine
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import dot, f32, total, zeros_like
from stream_rec.retrieval.query import encode, own_clicks
from stream_rec.signals.trend import clicks_of_others
from stream_rec.store.component import VECTOR, Column, Component, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.histories import NEW_VISIT

GATES = 16
(
    ONE,
    NO_HISTORY,
    BETWEEN_VISITS,
    LAST_TREND,
    HISTORY_LENGTH,
    ONE_CLICK,
    IDLE_TIME,
    VISIT_LENGTH,
    LAST_OPENED_VISIT,
    LAST_PAUSE,
    LAST_REPEATED,
    LAST_COVISITS,
    CONTEXT_NORM,
    CONTEXT_LIKE_TASTE,
) = range(14)
"""The gates past these are 0."""
TASTE_CLICKS, _TASTE_PRIOR = 32, 2
_MINUTE = 48
"""The code of a pause of about a minute."""


class HistorySummary(Component):
    name = "summary"
    state: Record = transient(
        {
            "gates": Column("f4", GATES),
            "taste": VECTOR,  # the mean V of the last TASTE_CLICKS, shrunk while they are few
            "last_click": VECTOR,  # its W + V
        },
        None,
    )


@routine
def read_history(m: Model, s: Scratch, history: Array, idle: int) -> None:
    """Sets the history's context vector, its long-run taste and the gates."""
    summary, length, items = s.summary.state, len(history), m.items.rows
    phi = encode(m, s, history, idle)
    taste, visit = zeros_like(phi), 0
    for back in range(min(TASTE_CLICKS, length)):
        click = history[length - 1 - back]
        taste += load(items[click.item].vector)
        visit += visit == back and click.pause < NEW_VISIT
    taste *= f32(1 / (min(TASTE_CLICKS, length) + _TASTE_PRIOR))
    store(summary.taste, taste)
    store(summary.last_click, encoder.as_context(m, history[length - 1].item) if length else zeros_like(phi))

    gates = summary.gates
    store(gates, zeros_like(load(gates)))
    gates[ONE], gates[NO_HISTORY] = 1, length == 0
    if length:  # the factors and offsets only centre and scale each gate
        last = history[length - 1]
        gates[BETWEEN_VISITS] = idle >= NEW_VISIT
        clicks = clicks_of_others(m.trend.state, items[last.item], own_clicks(m, last))
        gates[LAST_TREND] = math.log(dot(clicks, load(m.trend.state.factors)) * f32(1000)) * f32(0.25)
        gates[HISTORY_LENGTH] = math.log(f32(length)) * f32(0.4) - f32(0.7)
        gates[ONE_CLICK] = length == 1
        gates[IDLE_TIME] = f32(max(idle, _MINUTE) - _MINUTE) * f32(1 / 64)
        gates[VISIT_LENGTH] = math.log(f32(visit + 1)) * f32(0.5) - f32(0.5)
        gates[LAST_OPENED_VISIT] = last.pause >= NEW_VISIT
        gates[LAST_PAUSE] = min(last.pause, NEW_VISIT) * f32(1 / _MINUTE) - f32(1)
        gates[LAST_REPEATED] = last.times > 1
        gates[LAST_COVISITS] = math.log(total(load(m.covisits.rows[last.item].near)) + f32(1)) * f32(0.4) - f32(1)
        gates[CONTEXT_NORM] = math.sqrt(dot(phi, phi)) * f32(0.4) - f32(1)
        gates[CONTEXT_LIKE_TASTE] = dot(phi, taste) / math.sqrt(dot(phi, phi) * dot(taste, taste) + f32(1e-6))
