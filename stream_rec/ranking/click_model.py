"""Turns the reranker's score into the log odds that an item is clicked if it is shown. It is inert with no impressions.

Two models share the inputs x. The items that a caller offers to `rank` are like those that were shown before, so a
small network scores them: <x, u> + <v, relu(A x + b)>. Most retrieved items were never shown, and a network would
guess at them. They get <x, w>, where w is 0 but for the click rates and fatigue, which are neutral for such an item.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load, load_at, prefetch, store
from stream_rec.kernels.simd_math import dot, f32, join, lane_numbers, log, where, zeros_like
from stream_rec.settings.model import ModelSettings
from stream_rec.signals import click_rates
from stream_rec.signals.click_rates import decay, seconds_now
from stream_rec.store.component import NONE, Component, scalars, transient, whole
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import impressions
from stream_rec.users.histories import position_of
from stream_rec.users.impressions import SLOTS, log_number, slot_of

UNADJUSTED, RETRIEVED, OFFERED = range(3)
"""Which model a query's scores go through."""
SCORE, IGNORED, JUST_IGNORED, CLICKED_BEFORE = range(4)
RATES, EXPOSURES, LENGTHS = slice(4, 8), slice(8, 12), slice(12, 16)
"""The LINE inputs. Those of the last three kinds are by time scale."""
W, U, POSITION, B, V, A = range(0, 6 * LINE, LINE)
"""Where each part starts among the weights."""
WEIGHTS = A + LINE * LINE
SCORE_SCALE = 0.3
_PLACES = np.arange(1, SLOTS + 1)
PLACE_SHAPES = np.concatenate([np.log(_PLACES), _PLACES > 1, np.minimum(_PLACES - 1, 20) / 10]).astype(np.float32)
"""The logarithm of the attention that places get is a weighted sum of these three curves."""
_FIRST_SLOPE, _HIDDEN_SPREAD = -0.5, 0.3
_LOG_SCALES = np.array([0, 1, 1, 0] + [1] * 4 + [0.5] * 4 + [0] * 4, np.float32)


def initial_weights(seed: int) -> Array:
    """Gives the reranker's own score, raised by a good click rate and lowered by fatigue."""
    weights = np.zeros(WEIGHTS, np.float32)
    for linear in (weights[W:], weights[U:]):
        linear[[SCORE, IGNORED, JUST_IGNORED]], linear[RATES] = (1 / SCORE_SCALE, -1, -0.3), (0, 0.1, 0.2, 0.3)
    weights[POSITION] = _FIRST_SLOPE
    weights[A:] = np.random.default_rng(seed).normal(0, _HIDDEN_SPREAD, LINE * LINE)
    return weights


class ClickModel(Component):
    name = "click_model"
    weights: Array = whole("f4", WEIGHTS)
    average: Array = whole("f4", WEIGHTS)
    mean_square: Array = whole("f4", WEIGHTS)
    momentum: Array = whole("f4", WEIGHTS)
    state: Record = scalars(steps="i8")

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        if not self.weights.any():
            self.weights[:] = self.average[:] = initial_weights(settings.seed)
            m.click_rates.state["attention"] = _PLACES**_FIRST_SLOPE


class ClickScratch(Component):
    name = "click"
    inputs: Array = transient("f4", SLOTS * LINE)
    activations: Array = transient("f4", SLOTS * LINE)
    rows: Array = transient("i8", SLOTS)
    slots: Array = transient("i4", SLOTS)
    """Of a shown list's items: their rows, and their slots in the user's log."""
    scores: Array = transient("f4", 2 * SLOTS)
    """Of the two models, by place; then the gradient by each."""
    gradient: Array = transient("f4", WEIGHTS)


@inline
def counts_of(m: Model, row: int, now: int) -> tuple[Lanes, Lanes, Lanes]:
    """Gives an item's exposure, clicks and lengths as they are now."""
    item = m.click_rates.rows[row]
    factors = decay(now - item.seconds)
    return load(item.exposure) * factors, load(item.clicks) * factors, load(item.lengths) * factors


@inline
def inputs_of(m: Model, score: Any, fatigue: Any, clicked_before: Any, counts: Any) -> Lanes:
    """Gives x. A click rate is (clicks + 1) / (the clicks that its exposure brings the usual item + 1)."""
    (exposure, clicks, lengths), site = counts, m.click_rates.state
    expected, lane, zeros = exposure * click_rates.site_rate(site), lane_numbers(exposure), zeros_like(exposure)
    ignored = where(lane == IGNORED, fatigue[0], where(lane == JUST_IGNORED, fatigue[1], 0))
    logged = join(join(ignored + 1, (clicks + 1) / (expected + 1)), join(expected + 0.1, zeros + 1))
    plain = where(lane == SCORE, score * f32(SCORE_SCALE), where(lane == CLICKED_BEFORE, f32(clicked_before), 0))
    longer = lengths * 3 / (exposure + 1)
    return log(logged) * load_at(_LOG_SCALES, 0, LINE) + join(join(plain, zeros), join(zeros, longer))


@inline
def network(s: Scratch, weights: Array, x: Lanes, at: int) -> Any:
    """Scores an offered item. Leaves its inputs and activations in line `at` of the scratch space."""
    store(s.click.inputs, x, at * LINE)
    hidden = load_at(weights, B, LINE)
    for lane in range(LINE):
        hidden += s.click.inputs[at * LINE + lane] * load_at(weights, A + lane * LINE, LINE)
    hidden = where(hidden > 0, hidden, 0)
    store(s.click.activations, hidden, at * LINE)
    return dot(x, load_at(weights, U, LINE)) + dot(hidden, load_at(weights, V, LINE))


@routine
def _adjust(m: Model, s: Scratch, user: int, history: Array, offered: bool) -> None:
    weights, scores, now, number = m.click_model.average, s.rerank.scores, seconds_now(m), log_number(m, user)
    count = min(s.query.state.count, s.query.state.eligible)
    for at in range(count):
        prefetch(m.click_rates.rows, s.query.candidates[at].row)
    # In the reranker's own units, so that what is added to its score means the same with impressions as without.
    linear = load_at(weights, W, LINE) / (weights[W + SCORE] * f32(SCORE_SCALE))
    for at in range(count):
        row, fatigue = s.query.candidates[at].row, (f32(0), f32(0))
        slot = SLOTS if number == NONE else slot_of(m.impressions.logs[number], row)
        if slot < SLOTS:
            fatigue = impressions.fatigue(m.impressions.logs[number], slot, now, f32(0))
        clicked_before = offered and position_of(history, row) != NONE
        x = inputs_of(m, scores[at], fatigue, clicked_before, counts_of(m, row, now))
        scores[at] = network(s, weights, x, 0) if offered else dot(x, linear)


@inline
def model_for(personal: bool, offered: bool) -> int:
    return OFFERED if offered else RETRIEVED if personal else UNADJUSTED


@inline
def adjust(m: Model, s: Scratch, user: int, history: Array, model: int) -> None:
    """Changes the candidates' scores, in `s.rerank.scores`, by what impressions have shown."""
    if m.impressions.state.total and model != UNADJUSTED:
        _adjust(m, s, user, history, model == OFFERED)
