"""A small network that turns a candidate's features into its score, and is learned from the stream.

score = <x, L g> + <v, relu(A x + B g)>, for features x and gates g. It starts as the embeddings' own score plus the
co-visit lift, and queries use a running average of its weights.
"""

import math

import numpy as np

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load_at, store
from stream_rec.kernels.simd_math import dot, f32, join, root, where, zeros_like
from stream_rec.model.layout import BLEND_WEIGHTS, FEATURES, GATES, HIDDEN, LINE
from stream_rec.model.tables import Array, Tables
from stream_rec.ranking import features
from stream_rec.ranking.candidates import RECENT_NEAR, RECENT_NEXT

A, B = 0, FEATURES * HIDDEN
V = B + GATES * HIDDEN
L = V + HIDDEN
NEGLIGIBLE = 1e-3
"""A candidate with a smaller gradient is left out of the costly part of it."""
FIRST_RATE, LAST_RATE = 0.01, 0.0015
AVERAGED_STEPS = 1000


def initial_weights(seed: int) -> Array:
    weights = np.zeros(BLEND_WEIGHTS, np.float32)
    random = np.random.default_rng(seed)
    weights[:V] = random.normal(0, 0.2, V)
    weights[V:L] = random.normal(0, 0.02, HIDDEN)
    ungated = weights[L : L + FEATURES]
    ungated[[features.PRODUCT, features.BIAS, features.TREND]] = 2, 1, 2
    ungated[[features.LIFTS + RECENT_NEXT, features.LIFTS + RECENT_NEAR]] = 0.4, 0.8
    return weights


@inline
def _mix(weights: Array, start: int, inputs: Array, count: int) -> Lanes:
    """sum_i inputs_i * (row i of the matrix at `start`), in two chains that the processor can overlap."""
    even = odd = zeros_like(load_at(weights, 0, HIDDEN))
    for at in range(0, count, 2):
        even += inputs[at] * load_at(weights, start + at * HIDDEN, HIDDEN)
        odd += inputs[at + 1] * load_at(weights, start + (at + 1) * HIDDEN, HIDDEN)
    return even + odd


@routine
def score_candidates(m: Tables, weights: Array) -> None:
    gated, linear = _mix(weights, B, m.work.gates, GATES), _mix(weights, L, m.work.gates, GATES)
    for place in range(m.work.candidates):
        x = m.features[place * FEATURES :]
        hidden = gated + _mix(weights, A, x, FEATURES)
        hidden = where(hidden > 0, hidden, 0)
        store(m.activations, hidden, place * HIDDEN)
        m.candidate_scores[place] = dot(hidden, load_at(weights, V, HIDDEN)) + dot(load_at(x, 0, FEATURES), linear)


@routine
def take_gradient(m: Tables) -> None:
    """From each candidate's dL/dscore, in `candidate_scores`, to `blend_gradient`."""
    gradient, outputs = m.work.blend_gradient, load_at(m.core.blend, V, HIDDEN)
    by_gated = by_output = by_linear = zeros_like(outputs)
    weighty = 0
    for place in range(m.work.candidates):
        by_score = m.candidate_scores[place]
        hidden = load_at(m.activations, place * HIDDEN, HIDDEN)
        by_hidden = where(hidden > 0, by_score * outputs, 0)
        by_gated, by_output = by_gated + by_hidden, by_output + by_score * hidden
        by_linear += by_score * load_at(m.features, place * FEATURES, FEATURES)
        store(m.activations, by_hidden, place * HIDDEN)
        m.shortlist[weighty] = place
        weighty += abs(by_score) > NEGLIGIBLE
    for feature in range(0, FEATURES, 4):  # four rows at a time stay in registers
        first = second = third = fourth = zeros_like(outputs)
        for at in range(weighty):
            x = np.uint32(m.shortlist[at] * FEATURES + feature)
            by_hidden = load_at(m.activations, m.shortlist[at] * HIDDEN, HIDDEN)
            first, second = first + m.features[x] * by_hidden, second + m.features[x + 1] * by_hidden
            third, fourth = third + m.features[x + 2] * by_hidden, fourth + m.features[x + 3] * by_hidden
        store(gradient, join(join(first, second), join(third, fourth)), A + feature * HIDDEN)
    store(gradient, by_output, V)
    for gate in range(GATES):
        store(gradient, m.work.gates[gate] * by_gated, B + gate * HIDDEN)
        store(gradient, m.work.gates[gate] * by_linear, L + gate * FEATURES)


@routine
def descend(m: Tables) -> None:
    """RMSProp, at a rate that falls to a floor."""
    core = m.core
    core.blend_steps += 1
    rate = f32(max(LAST_RATE, FIRST_RATE / math.sqrt(1 + core.blend_steps / 300)))
    renewal = f32(1 / min(1000, core.blend_steps))
    averaging = f32(max(1 / AVERAGED_STEPS, 8 / (core.blend_steps + 8)))
    for at in range(0, BLEND_WEIGHTS, LINE):
        gradient, energy = load_at(m.work.blend_gradient, at, LINE), load_at(core.blend_energy, at, LINE)
        energy += renewal * (gradient * gradient + 1e-12 - energy)
        weights = load_at(core.blend, at, LINE) - rate * gradient / root(energy + 1e-5)
        average = load_at(core.blend_average, at, LINE)
        store(core.blend_energy, energy, at)
        store(core.blend, weights, at)
        store(core.blend_average, average + averaging * (weights - average), at)
