"""Credits a click to the impression before it, and trains the click model on that list.

The loss is a softmax over the list: the clicked item against those that were shown with it and not clicked. Each
place adds a learned term, which takes up position bias and is left out when scoring.
"""

from typing import Any

import numpy as np

from stream_rec.embeddings.batch import MASKED
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load_at, store
from stream_rec.kernels.simd_math import dot, exp, f32, highest, total, where, zeros_like
from stream_rec.ranking import click_model, features, gates, reranker
from stream_rec.ranking.click_model import (
    IGNORED,
    JUST_IGNORED,
    PLACE_SHAPES,
    POSITION,
    RATES,
    SCORE,
    SCORE_SCALE,
    WEIGHTS,
    A,
    B,
    U,
    V,
    W,
)
from stream_rec.retrieval import query
from stream_rec.retrieval.sources import gather_for_serving
from stream_rec.retrieval.sources.search import ALLOWED, Search
from stream_rec.signals import Event, click_rates
from stream_rec.signals.click_rates import seconds_now
from stream_rec.signals.crowds import shapes_others
from stream_rec.store.component import NONE, Component, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import impressions
from stream_rec.users.actions import CART_REMOVAL
from stream_rec.users.histories import history_of, pause_code, position_of
from stream_rec.users.impressions import SLOTS, list_and_place, log_number, slot_of

CREDIT_SECONDS = 3600
_STEPS_TO_LENGTHEN, _LAST_PERIOD = 6000, 128
"""Credited clicks between steps are 1 + (steps / the first)^2, up to the second."""
_PACE = 5.0
"""Times the reranker's learning rate."""
_SHAPES = len(PLACE_SHAPES) // SLOTS
_LEAST_ATTENTION, _MOST_ATTENTION = 0.02, 4


def _bounds() -> tuple[Array, Array]:
    """Gives each weight's range. Whatever the stream says, what is ignored sinks and the reranker has a say."""
    low, high = np.full(WEIGHTS, -np.inf, np.float32), np.full(WEIGHTS, np.inf, np.float32)
    low[W:U] = high[W:U] = 0
    low[W + SCORE], high[W + SCORE], high[W:][RATES] = 0.5 / SCORE_SCALE, 1.5 / SCORE_SCALE, 1
    low[U + SCORE] = 0
    for linear in (W, U):
        low[[linear + IGNORED, linear + JUST_IGNORED]] = -np.inf
        high[[linear + IGNORED, linear + JUST_IGNORED]] = -0.3, 0
    return low, high


_LOW, _HIGH = _bounds()


class ClickTraining(Component):
    name = "click_training"
    state: Record = scalars(credited="i8", due="i8")

    @staticmethod
    @inline
    def on_event(m: Model, s: Scratch, event: Event) -> None:
        if m.impressions.state.count and event.type < CART_REMOVAL and log_number(m, event.user) != NONE:
            _credit(m, s, event.user, event.item)


@routine
def _credit(m: Model, s: Scratch, row: int, item: int) -> None:
    log, user, state = m.impressions.logs[log_number(m, row)], m.users.rows[row], m.click_training.state
    log.unclicked, slot, now = 0, slot_of(log, item), seconds_now(m)
    if slot == SLOTS or not log.ignored[slot]:
        return
    if now - log.seconds[slot] <= CREDIT_SECONDS:
        state.credited += 1
        click_rates.end_list(m)
        if m.config.values.train and m.config.values.rerank and shapes_others(user) and state.credited >= state.due:
            state.due = state.credited + min(_LAST_PERIOD, 1 + m.click_model.state.steps**2 // _STEPS_TO_LENGTHEN**2)
            _train(m, s, user, log, slot, now)
        if log.weights[slot]:
            click_rates.count_click(m, item, f32(log.weights[slot]) * f32(1 / 255), now)
    impressions.note_click(log, slot)


@inline
def _rerank_list(m: Model, s: Scratch, history: Array, idle: int, log: Record, clicked: int) -> tuple[int, int]:
    """Scores the unclicked items of the clicked slot's list as a query would. Gives their count and the last place."""
    gates.read_history(m, s, history, idle)
    count = length = 0
    for slot in range(SLOTS):
        number, place = list_and_place(log.stamps[slot])
        if number == list_and_place(log.stamps[clicked])[0] and log.items[slot] != NONE:
            length = max(length, place)
            if log.ignored[slot]:
                s.click.slots[count], s.click.rows[count] = slot, log.items[slot]
                count += 1
    among: Any = np.int64(ALLOWED)  # not a literal, or the search would be compiled a second time
    gather_for_serving(m, s, history, Search(among, s.click.rows[:count], count, 1.0, s.click.rows[:0]))
    proposed, s.query.state.count = s.query.state.count, count
    features.describe_candidates(m, s, s.rerank.inputs)
    reranker.score_candidates(s, m.reranker.average)
    features.favour_cold_items(m, s)
    s.query.state.count = proposed
    query.clear(s, history)
    return count, length


@inline
def _inputs_before(m: Model, history: Array, log: Record, slot: int, score: Any, length: int, now: int) -> Lanes:
    """Gives an item's inputs without this impression of it, as they were when its list was made."""
    row, attention = log.items[slot], m.click_rates.state.attention[list_and_place(log.stamps[slot])[1] - 1]
    own = click_rates.decay(now - log.seconds[slot]) * (attention * f32(log.weights[slot]) * f32(1 / 255))
    exposure, clicks, lengths = click_model.counts_of(m, row, now)
    left, longer = exposure > own, click_rates.relative_length(m.click_rates.state, length)
    counts = where(left, exposure - own, 0), clicks, where(left, lengths - own * longer, 0)
    fatigue = impressions.fatigue(log, slot, now, attention)
    return click_model.inputs_of(m, score, fatigue, position_of(history, row) != NONE, counts)


@inline
def _log_attention(weights: Array) -> Lanes:
    logits = zeros_like(load_at(PLACE_SHAPES, 0, SLOTS))
    for shape in range(_SHAPES):
        logits += weights[POSITION + shape] * load_at(PLACE_SHAPES, shape * SLOTS, SLOTS)
    return logits


@inline
def _add(gradient: Array, start: int, lanes: Lanes) -> None:
    store(gradient, load_at(gradient, start, LINE) + lanes, start)


@routine
def take_gradient(s: Scratch, weights: Array, log: Record, count: int, clicked: int) -> None:
    """Goes from the two models' scores by place to `gradient`. Only the network's loss moves the places' terms."""
    own, gradient, outputs = s.click, s.click.gradient, load_at(weights, V, LINE)
    for start in (0, SLOTS):
        logits = load_at(own.scores, start, SLOTS) + _log_attention(weights)
        mass = exp(logits - highest(logits))
        store(own.scores, mass / total(mass), start)
        own.scores[start + list_and_place(log.stamps[clicked])[1] - 1] -= 1
    for start in range(0, WEIGHTS, LINE):
        store(gradient, zeros_like(outputs), start)
    for shape in range(_SHAPES):
        gradient[POSITION + shape] = dot(load_at(own.scores, SLOTS, SLOTS), load_at(PLACE_SHAPES, shape * SLOTS, SLOTS))
    for at in range(count):
        index = list_and_place(log.stamps[own.slots[at]])[1] - 1
        x, hidden = load_at(own.inputs, at * LINE, LINE), load_at(own.activations, at * LINE, LINE)
        by_score = own.scores[SLOTS + index]
        by_hidden = where(hidden > 0, by_score * outputs, 0)
        _add(gradient, W, own.scores[index] * x)
        _add(gradient, U, by_score * x)
        _add(gradient, V, by_score * hidden)
        _add(gradient, B, by_hidden)
        for lane in range(LINE):
            _add(gradient, A + lane * LINE, own.inputs[at * LINE + lane] * by_hidden)


@inline
def _within(lanes: Lanes, low: Any, high: Any) -> Lanes:
    return where(lanes < low, low, where(lanes > high, high, lanes))


@inline
def _keep_in_bounds(weights: Array) -> None:
    for at in range(0, WEIGHTS, LINE):
        store(weights, _within(load_at(weights, at, LINE), load_at(_LOW, at, LINE), load_at(_HIGH, at, LINE)), at)


@routine
def _train(m: Model, s: Scratch, user: Record, log: Record, clicked: int, now: int) -> None:
    model, own, history = m.click_model, s.click, history_of(m.histories, user)
    count, length = _rerank_list(m, s, history, pause_code(max(0, m.clock.state.now - user.last_time)), log, clicked)
    if count < 2:
        return
    for index in range(2 * SLOTS):
        own.scores[index] = MASKED
    for at in range(count):
        x = _inputs_before(m, history, log, own.slots[at], s.rerank.scores[at], length, now)
        index = list_and_place(log.stamps[own.slots[at]])[1] - 1
        own.scores[index] = dot(x, load_at(model.weights, W, LINE))
        own.scores[SLOTS + index] = click_model.network(s, model.weights, x, at)
    take_gradient(s, model.weights, log, count, clicked)
    reranker.descend(model, own.gradient, _PACE)
    _keep_in_bounds(model.weights)
    _keep_in_bounds(model.average)
    store(m.click_rates.state.attention, _within(exp(_log_attention(model.average)), _LEAST_ATTENTION, _MOST_ATTENTION))
