"""The one training step that every loss and sampler shares.

A mini-batch of examples shares its negatives, which lie in slots. s_j = <phi, V_j> + b_j + ln(n trend_j).
All gradients are taken before any weight moves.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine, view
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import (
    dot,
    f32,
    fold,
    highest,
    lane_numbers,
    log,
    magnitude,
    pair_totals,
    where,
    zeros_like,
)
from stream_rec.model import context, health
from stream_rec.model.layout import CONTEXT, LINE, WATCH_EVERY, Record
from stream_rec.model.losses import choice as losses
from stream_rec.model.losses import gramian
from stream_rec.model.losses.softmax import MASKED
from stream_rec.model.samplers import choice as samplers
from stream_rec.model.tables import Array, Tables
from stream_rec.model.trend import trend_of

RATE, BIAS_RATE = f32(0.7), f32(0.015)
ENERGY_KEPT, LEAST_ENERGY = f32(0.999), f32(1)
TRAINED_CONTEXT = 8
"""Earlier clicks of a context weigh too little for their gradient to be worth its cost."""


@view
def gradients_of(m: Tables, example: int) -> Array:
    """dL/d<phi, V_j> for each slot."""
    return m.slot_gradients[example * len(m.slot_items) :]


@inline
def fill_slots(m: Tables) -> Any:
    """Embeds the contexts and draws the negatives. Gives the number of slots."""
    for example in range(m.rules.batch):
        store(m.embedded[example].vector, context.embed(m, m.examples[example]))
    if m.rules.loss == losses.GRAMIAN:
        return 0
    if m.rules.loss == losses.FULL_SOFTMAX:
        slots = m.core.items
        for slot in range(slots):
            m.slot_items[slot], m.slot_draws[slot], m.slot_kinds[slot] = slot, 1, samplers.OTHER
    else:
        slots = samplers.fill_slots(m)
    for slot in range(slots):
        item = m.items[m.slot_items[slot]]
        m.slot_offsets[slot], m.slot_biases[slot] = trend_of(m.core, item), item.bias
    if m.rules.sampler == samplers.IN_BATCH:
        for slot in range(slots):  # as before their own clicks were counted
            m.slot_offsets[slot] = m.examples[slot].trend
    for at in range(0, slots, LINE):
        offsets = log(load_at(m.slot_offsets, at, LINE) * m.core.items) + load_at(m.slot_biases, at, LINE)
        store(m.slot_offsets, offsets, at)
        store(m.slot_biases, zeros_like(offsets), at)
        store(m.slot_squares, zeros_like(offsets), at)
        if not m.rules.corrected:
            store(m.slot_draws, zeros_like(offsets) + 1, at)
    return slots


@inline
def _product(m: Tables, phi: Lanes, slot: int) -> Lanes:
    return fold(phi * load(m.items[np.uint32(m.slot_items[slot])].vector))


@inline
def _four_products(m: Tables, phi: Lanes, at: int) -> Lanes:
    first = pair_totals(_product(m, phi, at), _product(m, phi, at + 1))
    return pair_totals(first, pair_totals(_product(m, phi, at + 2), _product(m, phi, at + 3)))


@inline
def _products(m: Tables, phi: Lanes, at: int) -> Lanes:
    """<phi, V_j> for 16 slots."""
    first = pair_totals(_four_products(m, phi, at), _four_products(m, phi, at + 4))
    return pair_totals(first, pair_totals(_four_products(m, phi, at + 8), _four_products(m, phi, at + 12)))


@inline
def _score(m: Tables, index: int, slots: int) -> None:
    """Masks every slot that holds the clicked item or, unless repeats are welcome, one of the context's."""
    example, out = m.examples[index], gradients_of(m, index)
    phi, item = load(m.embedded[index].vector), m.items[np.uint32(example.item)]
    example.by_product = dot(phi, load(item.vector))
    example.by_score = abs(example.by_product) if m.rules.absolute else example.by_product
    if m.rules.loss != losses.GRAMIAN:
        example.by_score += item.bias + highest(log(zeros_like(load_at(out, 0, 4)) + example.trend * f32(m.core.items)))
    for at in range(0, slots, LINE):
        items, products = load_at(m.slot_items, at, LINE), _products(m, phi, at)
        masked = (items == example.item) | (lane_numbers(items) > slots - 1 - at)
        if not m.rules.repeats:
            for back in range(CONTEXT):
                masked |= items == example.context[back]
        scores = (magnitude(products) if m.rules.absolute else products) + load_at(m.slot_offsets, at, LINE)
        store(out, where(masked, MASKED, scores), at)


@inline
def _pull(m: Tables, index: int, slots: int) -> None:
    """From dL/ds to dL/dphi."""
    example, embedded, out = m.examples[index], m.embedded[index], gradients_of(m, index)
    phi = load(embedded.vector)
    phi_squared = dot(phi, phi)
    for at in range(0, slots, LINE):
        by_score = load_at(out, at, LINE) * example.weight
        store(m.slot_biases, load_at(m.slot_biases, at, LINE) + by_score, at)
        store(m.slot_squares, load_at(m.slot_squares, at, LINE) + by_score * by_score * phi_squared, at)
        store(out, where(_products(m, phi, at) < 0, 0 - by_score, by_score) if m.rules.absolute else by_score, at)
    example.by_score = own = example.by_score * example.weight
    example.by_product = own = -own if m.rules.absolute and example.by_product < 0 else own
    pull = own * load(m.items[np.uint32(example.item)].vector)
    for slot in range(slots):
        pull += out[slot] * load(m.items[np.uint32(m.slot_items[slot])].vector)
    store(embedded.pull, pull)


@inline
def take_gradients(m: Tables, slots: int) -> Any:
    """Gives the first example's loss. Each stage is a chain of waits, which the processor overlaps across examples.

    An example's `by_score`, `by_product` and slots first hold the scores themselves, and then the gradients by them.
    """
    loss = f32(0)
    for index in range(m.rules.batch):
        _score(m, index, slots)
    for index in range(m.rules.batch - 1, -1, -1):
        loss, own = losses.gradients(m, m.examples[index].by_score, slots, gradients_of(m, index))
        m.examples[index].by_score = own
    if m.core.trained % WATCH_EVERY == 0:
        health.watch_negatives(m, slots, gradients_of(m, 0))
    for index in range(m.rules.batch):
        _pull(m, index, slots)
    if m.rules.loss == losses.GRAMIAN:
        loss += gramian.add_gravity(m, m.examples[0].weight)
    return loss


@inline
def _adagrad(vector: Array, energy: Any, gradient: Lanes, squared: Any, kept: Any) -> Any:
    """Row-wise, and forgetting, so that a row never stops following its item. Gives the new energy."""
    energy = energy * kept + squared
    store(vector, load(vector) - gradient * (RATE / math.sqrt(energy + LEAST_ENERGY)))
    return energy


@inline
def _move_item(item: Record, gradient: Lanes, squared: Any, by_score: Any, kept: Any) -> None:
    item.energy = _adagrad(item.vector, item.energy, gradient, squared, kept)
    item.bias -= BIAS_RATE * max(f32(-4), min(f32(4), by_score))


@inline
def _move_example(m: Tables, example: Record, embedded: Record) -> None:
    item, pull = m.items[example.item], load(embedded.pull)
    gradient, by_score = example.by_product * load(embedded.vector), example.by_score
    if m.rules.loss == losses.GRAMIAN:
        gradient, by_score = gradient + example.weight * gramian.item_gravity(m, item.vector), f32(0)
    _move_item(item, gradient, dot(gradient, gradient), by_score, ENERGY_KEPT)
    pull_squared = dot(pull, pull)
    for back in range(min(TRAINED_CONTEXT, example.length)):
        row, weight = np.uint32(example.context[back]), example.context_weights[back]
        item, gradient, squared = m.items[row], weight * pull, weight * weight * pull_squared
        item.context_energy = _adagrad(m.contexts[row].vector, item.context_energy, gradient, squared, ENERGY_KEPT)
        item.energy = _adagrad(item.vector, item.energy, gradient, squared, ENERGY_KEPT)


@inline
def descend(m: Tables, slots: int) -> None:
    # The full softmax touches every item at every step. Forgetting at each would leave all rates at their highest.
    kept = f32(1) if m.rules.loss == losses.FULL_SOFTMAX else ENERGY_KEPT
    for slot in range(slots):
        gradient = zeros_like(load(m.work.context))
        for index in range(m.rules.batch):
            gradient += m.slot_gradients[np.uint32(index * len(m.slot_items) + slot)] * load(m.embedded[index].vector)
        _move_item(m.items[np.uint32(m.slot_items[slot])], gradient, m.slot_squares[slot], m.slot_biases[slot], kept)
    for index in range(m.rules.batch):
        _move_example(m, m.examples[index], m.embedded[index])


@routine
def train(m: Tables) -> None:
    slots = fill_slots(m)
    loss = take_gradients(m, slots)
    if m.core.trained % WATCH_EVERY == 0:
        health.watch_example(m, loss)
    if m.rules.loss == losses.GRAMIAN:
        gramian.track(m)
    descend(m, slots)
    m.core.trained += 1
