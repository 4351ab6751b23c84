"""A small network that turns a candidate's features into its score, and is learned from the stream.

score = <x, L g> + <v, relu(A x + B g)>, for features x and gates g. It starts as the embeddings' own score plus the
co-visit lift, and queries use a running average of its weights.
"""

import math

import numpy as np

from stream_rec.errors import InputError
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load_at, store
from stream_rec.kernels.simd_math import dot, f32, join, root, where, zeros_like
from stream_rec.ranking.features import CONTENT_INPUT, INITIAL_WEIGHTS, INPUT_NAMES, INPUTS
from stream_rec.ranking.gates import GATES
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import ITEMS, Component, allocate, scalars, transient, whole
from stream_rec.store.model import Model
from stream_rec.store.scratch import MAX_CANDIDATES, Scratch

HIDDEN = 32
A, B = 0, INPUTS * HIDDEN
V = B + GATES * HIDDEN
L = V + HIDDEN
"""Where each matrix starts among the weights."""
WEIGHTS = L + GATES * INPUTS
NEGLIGIBLE = 1e-3
"""A candidate with a smaller gradient is left out of the costly part of it."""
_HIDDEN_SPREAD, _OUTPUT_SPREAD = 0.2, 0.02
"""Of the initial weights."""
_FIRST_RATE, _LAST_RATE, _SETTLING_STEPS = 0.005, 0.0003, 300
_MOMENTUM, _SQUARED_STEPS = f32(0.9), 1000
_AVERAGED_STEPS, _EARLY_AVERAGING = 5000, 8
"""The average of the weights forgets after so many steps. Before that, it covers the last eighth of all steps."""


class Reranker(Component):
    name = "reranker"
    input_names: Array = whole("u1")
    """One a line, as they were when the weights were stored."""
    weights: Array = whole("f4")
    average: Array = whole("f4")
    momentum: Array = whole("f4")
    mean_square: Array = whole("f4")
    """Of the gradient, for Adam."""
    state: Record = scalars(steps="i8", due="i8", sees_own_clicks="?")
    """One from format 1 was trained with a user's own clicks in the shared features, and goes on seeing them."""

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        stored = self.input_names.tobytes().decode().split()
        size = WEIGHTS + (len(stored) + -len(stored) % LINE - INPUTS) * (HIDDEN + GATES)
        for name in ("weights", "average", "mean_square"):
            held = getattr(self, name)
            if stored and len(held) != size:
                raise InputError(f"the state's array 'reranker.{name}' has {len(held)} elements and needs {size}")
            if stored != INPUT_NAMES:
                setattr(self, name, fresh := allocate(WEIGHTS, np.float32))
                if stored:
                    _carry_over(held, stored, fresh)
                elif name != "mean_square":
                    _initialise(fresh, settings.seed)
        if stored != INPUT_NAMES or len(self.momentum) != WEIGHTS:
            self.momentum = allocate(WEIGHTS, np.float32)
        self.input_names = np.frombuffer(bytearray("\n".join(INPUT_NAMES).encode()), np.uint8)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS and not len(m.items):  # the count of clicks has started again
            self.state["due"] = 0


class RerankerScratch(Component):
    name = "rerank"
    inputs: Array = transient("f4", (MAX_CANDIDATES + 1) * INPUTS)
    activations: Array = transient("f4", MAX_CANDIDATES * HIDDEN)
    scores: Array = transient("f4", MAX_CANDIDATES + LINE)
    """Each candidate's score; in training, then the gradient by it."""
    weighty: Array = transient("i4", MAX_CANDIDATES)
    gradient: Array = transient("f4", WEIGHTS)


def _initialise(weights: Array, seed: int) -> None:
    random = np.random.default_rng(seed)
    weights[:V] = random.normal(0, _HIDDEN_SPREAD, V)
    weights[CONTENT_INPUT * HIDDEN : B] = 0  # or a catalogue that comes late would add noise to a trained score
    weights[V:L] = random.normal(0, _OUTPUT_SPREAD, HIDDEN)
    weights[L : L + len(INITIAL_WEIGHTS)] = INITIAL_WEIGHTS


def _carry_over(old: Array, old_names: list[str], new: Array) -> None:
    """Copies weights that were stored with other features. A new feature starts with no effect on any score."""
    inputs = len(old_names) + -len(old_names) % LINE
    hidden, shared, linear = np.split(old, [inputs * HIDDEN, inputs * HIDDEN + L - B])
    new[B:L] = shared
    for at, name in enumerate(INPUT_NAMES):
        if name in old_names:
            new[:B].reshape(INPUTS, HIDDEN)[at] = hidden.reshape(inputs, HIDDEN)[old_names.index(name)]
            new[L:].reshape(GATES, INPUTS)[:, at] = linear.reshape(GATES, inputs)[:, old_names.index(name)]


@inline
def _times_matrix(inputs: Array, count: int, weights: Array, start: int, width: int) -> Lanes:
    """Gives sum_i inputs_i * (row i of the matrix at `start`), in two chains that the processor can overlap."""
    even = odd = zeros_like(load_at(weights, 0, width))
    for at in range(0, count, 2):
        even += inputs[at] * load_at(weights, start + at * width, width)
        odd += inputs[at + 1] * load_at(weights, start + (at + 1) * width, width)
    return even + odd


@routine
def score_candidates(s: Scratch, weights: Array) -> None:
    gates, own = s.summary.state.gates, s.rerank
    gated, linear = _times_matrix(gates, GATES, weights, B, HIDDEN), _times_matrix(gates, GATES, weights, L, INPUTS)
    for place in range(s.query.state.count):
        x = own.inputs[place * INPUTS :]
        hidden = gated + _times_matrix(x, INPUTS - s.query.state.unused_inputs, weights, A, HIDDEN)
        hidden = where(hidden > 0, hidden, 0)
        store(own.activations, hidden, place * HIDDEN)
        own.scores[place] = dot(hidden, load_at(weights, V, HIDDEN)) + dot(load_at(x, 0, INPUTS), linear)
        own.scores[place] += s.query.candidates[place].prior


@routine
def take_gradient(s: Scratch, weights: Array) -> None:
    """Goes from each candidate's dL/dscore, in `scores`, to `gradient`."""
    own, gates = s.rerank, s.summary.state.gates
    inputs, gradient, outputs = own.inputs, own.gradient, load_at(weights, V, HIDDEN)
    by_gated = by_output = zeros_like(outputs)
    by_linear, weighty = zeros_like(load_at(inputs, 0, INPUTS)), 0
    for place in range(s.query.state.count):
        by_score = own.scores[place]
        hidden = load_at(own.activations, place * HIDDEN, HIDDEN)
        by_hidden = where(hidden > 0, by_score * outputs, 0)
        by_gated, by_output = by_gated + by_hidden, by_output + by_score * hidden
        by_linear += by_score * load_at(inputs, place * INPUTS, INPUTS)
        store(own.activations, by_hidden, place * HIDDEN)
        own.weighty[weighty] = place
        weighty += abs(by_score) > NEGLIGIBLE
    for feature in range(0, INPUTS, 4):  # four rows at a time stay in registers
        first = second = third = fourth = zeros_like(outputs)
        for at in range(weighty if feature < INPUTS - s.query.state.unused_inputs else 0):
            x = np.uint32(own.weighty[at] * INPUTS + feature)
            by_hidden = load_at(own.activations, own.weighty[at] * HIDDEN, HIDDEN)
            first, second = first + inputs[x] * by_hidden, second + inputs[x + 1] * by_hidden
            third, fourth = third + inputs[x + 2] * by_hidden, fourth + inputs[x + 3] * by_hidden
        store(gradient, join(join(first, second), join(third, fourth)), A + feature * HIDDEN)
    store(gradient, by_output, V)
    for gate in range(GATES):
        store(gradient, gates[gate] * by_gated, B + gate * HIDDEN)
        store(gradient, gates[gate] * by_linear, L + gate * INPUTS)


@routine
def descend(reranker: Reranker, gradients: Array, pace: float = 1.0) -> None:
    """Takes a step of Adam, at a rate that falls to a floor. The click model takes its steps here too."""
    reranker.state.steps += 1
    steps = reranker.state.steps
    rate = f32(pace * max(_LAST_RATE, _FIRST_RATE / math.sqrt(1 + steps / _SETTLING_STEPS)))
    renewal = f32(1 / min(_SQUARED_STEPS, steps))
    averaging = f32(max(1 / _AVERAGED_STEPS, _EARLY_AVERAGING / (steps + _EARLY_AVERAGING)))
    for at in range(0, len(reranker.weights), LINE):
        gradient, mean_square = load_at(gradients, at, LINE), load_at(reranker.mean_square, at, LINE)
        mean_square += renewal * (gradient * gradient + 1e-12 - mean_square)  # never subnormal, which is slow
        momentum = (load_at(reranker.momentum, at, LINE) - gradient) * _MOMENTUM + gradient + 1e-15
        weights = load_at(reranker.weights, at, LINE) - rate * momentum / root(mean_square + 1e-5)
        average = load_at(reranker.average, at, LINE)
        store(reranker.mean_square, mean_square, at)
        store(reranker.momentum, momentum, at)
        store(reranker.weights, weights, at)
        store(reranker.average, average + averaging * (weights - average), at)
