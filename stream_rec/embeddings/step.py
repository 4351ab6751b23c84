"""The one training step that every loss and sampler shares.

A mini-batch of examples shares its negatives, which lie in slots. s_j = <phi, V_j> + b_j + ln(n trend_j).
All gradients are taken before any weight moves.
"""

import math
from typing import Any

import numpy as np

from stream_rec.embeddings import encoder, health
from stream_rec.embeddings.batch import CONTEXT, MASKED, WATCH_EVERY, MiniBatch, gradients_of
from stream_rec.embeddings.losses import LOSSES
from stream_rec.embeddings.losses.loss import FORGETFUL_DECAY
from stream_rec.embeddings.samplers import SAMPLERS
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.dispatch import one_of
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load, load_at, store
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
from stream_rec.store.model import Model

RATE, BIAS_RATE, LARGEST_BIAS_GRADIENT = f32(0.7), f32(0.015), f32(4)
RATE_AT_RADIUS = f32(1.2)
LEAST_ACCUMULATOR = f32(1)
TRAINED_CONTEXT = 8
"""Earlier clicks of a context weigh too little for their gradient to be worth its cost."""

_draw = one_of([sampler.draw for sampler in SAMPLERS])
_loss_gradients = one_of([loss.gradients for loss in LOSSES])
_context_penalty = one_of([loss.context_penalty for loss in LOSSES])
_item_penalty = one_of([loss.item_penalty for loss in LOSSES])


@inline
def _fill_slots(m: Model, batch: MiniBatch) -> Any:
    """Embeds the contexts and draws the negatives. Gives the number of slots."""
    for example in range(m.config.values.batch):
        store(batch.embedded[example].vector, encoder.embed(m, batch.examples[example]))
    slots = _draw(m.config.values.sampler, m, batch)
    for slot in range(slots):
        batch.biases[slot] = m.items.rows[batch.items[slot]].bias
    for at in range(0, slots, LINE):
        offsets = log(load_at(batch.offsets, at, LINE) * m.items.state.count) + load_at(batch.biases, at, LINE)
        store(batch.offsets, offsets, at)
        store(batch.biases, zeros_like(offsets), at)
        store(batch.squares, zeros_like(offsets), at)
        if not m.config.values.corrected:
            store(batch.draws, zeros_like(offsets) + 1, at)
    return slots


@inline
def _product(m: Model, batch: MiniBatch, phi: Lanes, slot: int) -> Lanes:
    return fold(phi * load(m.items.rows[np.uint32(batch.items[slot])].vector))


@inline
def _four_products(m: Model, batch: MiniBatch, phi: Lanes, at: int) -> Lanes:
    first = pair_totals(_product(m, batch, phi, at), _product(m, batch, phi, at + 1))
    return pair_totals(first, pair_totals(_product(m, batch, phi, at + 2), _product(m, batch, phi, at + 3)))


@inline
def _products(m: Model, batch: MiniBatch, phi: Lanes, at: int) -> Lanes:
    """Gives <phi, V_j> for 16 slots."""
    first = pair_totals(_four_products(m, batch, phi, at), _four_products(m, batch, phi, at + 4))
    return pair_totals(
        first, pair_totals(_four_products(m, batch, phi, at + 8), _four_products(m, batch, phi, at + 12))
    )


@inline
def _score(m: Model, batch: MiniBatch, index: int, slots: int) -> None:
    """Scores an example. Masks each slot that holds its item or, unless repeats are welcome, one of its context's."""
    example, out = batch.examples[index], gradients_of(batch, index)
    phi, item = load(batch.embedded[index].vector), m.items.rows[np.uint32(example.item)]
    example.product = dot(phi, load(item.vector))
    example.score = abs(example.product) if m.config.values.absolute else example.product
    if m.config.values.prior:
        example.score += item.bias + highest(
            log(zeros_like(load_at(out, 0, 4)) + example.trend * f32(m.items.state.count))
        )
    for at in range(0, slots, LINE):
        items, products = load_at(batch.items, at, LINE), _products(m, batch, phi, at)
        masked = (items == example.item) | (lane_numbers(items) > slots - 1 - at)
        if not m.config.values.repeats:
            for back in range(CONTEXT):
                masked |= items == example.context[back]
        scores = (magnitude(products) if m.config.values.absolute else products) + load_at(batch.offsets, at, LINE)
        store(out, where(masked, MASKED, scores), at)


@inline
def _backpropagate(m: Model, batch: MiniBatch, index: int, slots: int) -> None:
    """Goes from dL/ds to dL/dphi."""
    example, embedded, out = batch.examples[index], batch.embedded[index], gradients_of(batch, index)
    phi = load(embedded.vector)
    phi_squared = dot(phi, phi)
    for at in range(0, slots, LINE):
        by_score = load_at(out, at, LINE) * example.weight
        store(batch.biases, load_at(batch.biases, at, LINE) + by_score, at)
        store(batch.squares, load_at(batch.squares, at, LINE) + by_score * by_score * phi_squared, at)
        store(
            out,
            where(_products(m, batch, phi, at) < 0, 0 - by_score, by_score) if m.config.values.absolute else by_score,
            at,
        )
    example.score = own = example.score * example.weight
    example.product = own = -own if m.config.values.absolute and example.product < 0 else own
    by_phi = own * load(m.items.rows[np.uint32(example.item)].vector)
    for slot in range(slots):
        by_phi += out[slot] * load(m.items.rows[np.uint32(batch.items[slot])].vector)
    store(embedded.gradient, by_phi)


@inline
def _take_gradients(m: Model, batch: MiniBatch, slots: int) -> Any:
    """Takes every gradient, and gives the first example's loss.

    Each stage is a chain of waits, which the processor overlaps across examples.
    """
    config, loss = m.config.values, f32(0)
    for index in range(config.batch):
        _score(m, batch, index, slots)
    for index in range(config.batch - 1, -1, -1):
        example = batch.examples[index]
        loss, example.score = _loss_gradients(config.loss, m, batch, example.score, slots, gradients_of(batch, index))
    if m.training.state.steps % WATCH_EVERY == 0:
        health.watch_negatives(m, batch, slots, gradients_of(batch, 0))
    for index in range(config.batch):
        _backpropagate(m, batch, index, slots)
    return loss + _context_penalty(config.loss, m, batch)


@inline
def _adagrad(vector: Array, accumulator: Any, gradient: Lanes, squared: Any, decay: Any, rate: Any) -> Any:
    """Moves a vector by row-wise Adagrad, and gives its new accumulator."""
    accumulator = accumulator * decay + squared
    store(vector, load(vector) - gradient * (rate / math.sqrt(accumulator + LEAST_ACCUMULATOR)))
    return accumulator


@inline
def _move_vector(radius: Any, item: Record, gradient: Lanes, squared: Any, decay: Any) -> None:
    is_fixed = encoder.has_fixed_length(radius, item)
    rate = RATE_AT_RADIUS if is_fixed else RATE
    item.accumulator = _adagrad(item.vector, item.accumulator, gradient, squared, decay, rate)
    if is_fixed:
        encoder.set_length(item.vector, radius)


@inline
def _move_item(radius: Any, item: Record, gradient: Lanes, squared: Any, by_bias: Any, decay: Any) -> None:
    _move_vector(radius, item, gradient, squared, decay)
    item.bias -= BIAS_RATE * max(-LARGEST_BIAS_GRADIENT, min(LARGEST_BIAS_GRADIENT, by_bias))


@inline
def _move_example(m: Model, radius: Any, example: Record, embedded: Record) -> None:
    config, decay, by_phi = m.config.values, f32(FORGETFUL_DECAY), load(embedded.gradient)
    gradient = _item_penalty(config.loss, m, example, example.product * load(embedded.vector))
    by_bias = example.score if config.prior else f32(0)
    _move_item(radius, m.items.rows[example.item], gradient, dot(gradient, gradient), by_bias, decay)
    by_phi_squared = dot(by_phi, by_phi)
    for back in range(min(TRAINED_CONTEXT, example.length)):
        row, weight = np.uint32(example.context[back]), example.context_weights[back]
        item, gradient, squared = m.items.rows[row], weight * by_phi, weight * weight * by_phi_squared
        if not encoder.has_fixed_length(radius, item):
            context = m.embeddings.contexts[row].context
            item.context_accumulator = _adagrad(context, item.context_accumulator, gradient, squared, decay, RATE)
        _move_vector(radius, item, gradient, squared, decay)


@inline
def _descend(m: Model, batch: MiniBatch, slots: int) -> None:
    config, decay, radius = m.config.values, m.config.values.accumulator_decay, m.embeddings.state.radius
    for slot in range(slots):
        gradient = encoder.zeros(m)
        for index in range(config.batch):
            gradient += batch.gradients[np.uint32(index * len(batch.items) + slot)] * load(batch.embedded[index].vector)
        item = m.items.rows[np.uint32(batch.items[slot])]
        _move_item(radius, item, gradient, batch.squares[slot], batch.biases[slot], decay)
    for index in range(config.batch):
        _move_example(m, radius, batch.examples[index], batch.embedded[index])


@routine
def train(m: Model, batch: MiniBatch) -> None:
    slots = _fill_slots(m, batch)
    loss = _take_gradients(m, batch, slots)
    if m.training.state.steps % WATCH_EVERY == 0:
        health.watch_example(m, batch, loss)
    _descend(m, batch, slots)
    m.training.state.steps += 1
