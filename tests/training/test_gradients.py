"""One training step against finite differences of each loss's formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_rec import Recommender
from stream_rec.embeddings import step as constants
from stream_rec.embeddings.losses import gramian
from stream_rec.embeddings.losses.loss import FORGETFUL_DECAY
from tests.training import reference
from tests.training.rig import Rig

SAMPLED = [
    *({"sampler": name} for name in ("mixed", "uniform", "popularity", "geometric", "in-batch", "adaptive", "kernel")),
    *({"loss": loss, "sampler": name} for loss in ("bpr", "logistic") for name in ("mixed", "in-batch")),
    *({"negatives": count} for count in (4, 44)),
    {"repeats": True},
    {"sampler": "kernel", "absolute": True},
]
METHODS = [*SAMPLED, {"loss": "full-softmax"}]


def spelt(options):
    return " ".join(f"{name}={value}" for name, value in options.items())


@pytest.mark.parametrize("options", METHODS, ids=spelt)
def test_the_gradient_is_the_formulas_with_q_from_the_reference(options):
    rig = Rig(**options)
    step = rig.step()
    draws = reference.expected_draws(rig)[step.drawn]
    # The adaptive sampler rounds p(rank) to a byte, which the reference does not.
    tolerance = 5e-3 if rig.model.settings.sampler in ("mixed", "adaptive") else 2e-4
    for index, click in enumerate(rig.clicks):
        loss, by_product, _, by_phi = reference.gradients(rig, click, step.drawn, draws)
        assert np.abs(by_product[1:]).max() > 1e-3
        assert_allclose(step.by_negative[index], by_product[1:], rtol=tolerance, atol=1e-6)
        assert_allclose(step.by_phi[index], by_phi, atol=tolerance * np.abs(by_phi).max())
        if index == 0:
            assert step.loss == pytest.approx(loss / click.weight, rel=tolerance)


def adagrad(vectors, accumulators, row, gradient, squared, kept=FORGETFUL_DECAY, rate=constants.RATE):
    accumulators[row] = kept * accumulators[row] + squared
    vectors[row] -= rate * gradient / np.sqrt(accumulators[row] + constants.LEAST_ACCUMULATOR)


def move_vector(weights, row, gradient, squared, kept=FORGETFUL_DECAY):
    length = weights.fixed_lengths[row]
    rate = constants.RATE_AT_RADIUS if length else constants.RATE
    adagrad(weights.vectors, weights.accumulators, row, gradient, squared, kept, rate)
    if length:
        weights.vectors[row] *= length / np.linalg.norm(weights.vectors[row])


def move_item(weights, row, gradient, squared, by_bias, kept=FORGETFUL_DECAY):
    move_vector(weights, row, gradient, squared, kept)
    weights.biases[row] -= constants.BIAS_RATE * np.clip(by_bias, -4, 4)


def move_click(weights, click, by_vector, by_bias, by_phi):
    move_item(weights, click.item, by_vector, by_vector @ by_vector, by_bias)
    for row, share in zip(click.context[: constants.TRAINED_CONTEXT], click.context_weights, strict=False):
        gradient = share * by_phi
        if not weights.fixed_lengths[row]:
            adagrad(weights.contexts, weights.context_accumulators, row, gradient, gradient @ gradient)
        move_vector(weights, row, gradient, gradient @ gradient)


def assert_same_weights(found, expected):
    for name in ("vectors", "contexts", "biases", "accumulators", "context_accumulators"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("options", METHODS, ids=spelt)
def test_a_step_moves_every_weight_as_row_wise_adagrad_says(options):
    rig = Rig(**options)
    step, weights = rig.step(), rig.before
    phis = np.array([weights.phi(click) for click in rig.clicks])
    found = [reference.gradients(rig, click, step.drawn, step.stated_draws) for click in rig.clicks]
    _, by_product, by_bias, by_phi = map(np.array, zip(*found, strict=True))
    kept = 1 if rig.model.settings.loss == "full-softmax" else FORGETFUL_DECAY
    for slot, row in enumerate(step.drawn, 1):
        each = by_product[:, slot, None] * phis
        move_item(weights, row, each.sum(axis=0), (each**2).sum(), by_bias[:, slot].sum(), kept)
    for index, click in enumerate(rig.clicks):
        move_click(weights, click, by_product[index, 0] * phis[index], by_bias[index, 0], by_phi[index])
    assert_same_weights(step.after, weights)


def test_the_gramian_step_follows_the_squared_loss_over_all_pairs():
    rig = Rig(loss="gramian")
    weights, (click,) = rig.before, rig.clicks
    shares, phi = rig.random.dirichlet(np.ones(rig.size)), weights.phi(click)
    rig.m.gramians.rows["vector"][: len(phi)] = weights.vectors.T * shares @ weights.vectors

    def loss(own, others, chances):
        return ((own - gramian.TARGET) ** 2 + gramian.GRAVITY * np.dot(chances, others**2)) / (2 * gramian.TARGET)

    def of_phi(phi):
        return loss(phi @ weights.vectors[click.item], weights.vectors @ phi, shares)

    step = rig.step()
    assert step.loss == pytest.approx(of_phi(phi), rel=1e-4)
    by_phi = click.weight * reference.derivative(of_phi, phi)
    assert_allclose(step.by_phi[0], by_phi, atol=1e-4)
    # At the first step, this click's is the only context that the item has met.
    by_vector = reference.derivative(lambda vector: loss(phi @ vector, phi @ vector, 1), weights.vectors[click.item])
    move_click(weights, click, click.weight * by_vector, 0, by_phi)
    assert_same_weights(step.after, weights)


def test_the_gramians_are_the_means_over_the_clicks_trained_on():
    model, vectors, phis = Recommender(loss="gramian", blend=False), [], []
    model.learn(np.repeat(np.arange(20), 20), np.tile(np.arange(20), 20))
    m = model._model
    m.training.state["steps"] = 0
    for user in range(100, 140):
        first, second = user % 20, (7 * user + 3) % 20
        model.learn([user], [first], [0])
        vectors.append(m.items.rows["vector"][second].copy())
        model.learn([user], [second], [86_400_000])  # a day later, so that this is the click's only example
        phis.append(model._scratch.batch.embedded["vector"][0].copy())
    assert m.training.state["steps"] == 40
    for found, rows in zip(np.split(m.gramians.rows["vector"], 2), (vectors, phis), strict=True):
        assert_allclose(found, np.transpose(rows) @ rows / 40, atol=1e-4)


@pytest.mark.parametrize("loss", ["softmax", "full-softmax", "bpr", "logistic"])
@pytest.mark.parametrize("repeats", [False, True])
def test_draws_of_the_click_or_its_context_are_masked_and_would_else_have_counted(loss, repeats):
    rig = Rig(loss=loss, negatives=512, repeats=repeats)
    rig.clicks[0] = click = rig.any_click(length=16)
    step = rig.step()
    hits, seen = step.drawn == click.item, np.isin(step.drawn, click.context)
    assert hits.any()
    assert set(step.drawn[seen]) == set(click.context)
    masked = hits if repeats else hits | seen
    assert (step.by_negative[0, masked] == 0).all()
    assert (step.by_negative[0, ~masked] > 0).all()


@pytest.mark.parametrize("loss", ["softmax", "full-softmax", "bpr", "logistic", "gramian"])
def test_an_events_weight_scales_its_gradient(loss):
    gradients = []
    for weight in (1, 5):
        model = Recommender(loss=loss, negatives=2, blend=False)  # a mini-batch of one
        model.learn(np.arange(50), np.arange(50))
        model.learn([0], [7], weights=[weight], timestamps=[86_400_000])
        gradients.append(model._scratch.batch.embedded["gradient"][0])
    assert np.abs(gradients[0]).max() > 0.01
    assert_allclose(gradients[1], 5 * gradients[0], atol=1e-5)


def test_a_repeat_is_trained_on_only_if_it_is_the_heaviest_so_far():
    model, trained = Recommender(negatives=2), []  # a mini-batch of one
    model.learn(["u"] * 30, np.arange(30))
    for weight in (1, 5, 5, 2, 5.1):
        before = model.stats().trained
        model.learn(["u"], [3], weights=[weight])
        trained.append(model.stats().trained > before)
    assert trained == [False, True, False, False, True]
