"""Each sampler's draws against the m q that it states, and that against the formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_rec import Recommender
from stream_rec.signals.recent import WINDOW
from tests.training import reference
from tests.training.rig import Rig, long_tailed

SAMPLERS = ["uniform", "popularity", "geometric", "adaptive", "kernel", "mixed"]
ITEMS, STEPS = 300, 2000
NEGATIVES = 44
"""The mixture's 11 adaptive draws do not divide evenly among the batch's 8 contexts."""
STREAMS = {
    "young": np.append(np.arange(ITEMS), long_tailed(400, ITEMS)),
    # The last 50 items have left the long window, and the short one holds other items than the long one.
    "old": np.concatenate([np.arange(ITEMS), long_tailed(WINDOW, ITEMS - 50), 200 - long_tailed(700, 100)]),
}


def click_the_best(rig):
    """The first click becomes a likely one. An unlikely one's gradient hides an error in the scale of m q."""
    click = rig.clicks[0]
    scores = reference.scores(rig, click)
    scores[click.context] = -np.inf
    click.item, click.weight = scores.argmax(), 1
    return click, scores


def tally(rig):
    """How often each item was drawn, and the m q that the softmax divided it by: 0 if it never was drawn.

    m q is read back from the gradient, so a correction that is stated but not applied does not pass.
    """
    (click, scores), counts, stated = click_the_best(rig), np.zeros(rig.size), np.zeros(rig.size)
    odds = np.exp(scores - scores[click.item])
    for step in rig.steps(STEPS):
        counts += np.bincount(step.drawn, minlength=rig.size)
        stated[step.drawn] = step.stated_draws
        pushes = step.by_negative[0]
        unmasked = step.drawn[pushes > 0]
        stated[unmasked] = odds[unmasked] * (1 - pushes.sum()) / pushes[pushes > 0]
    return counts, stated


def assert_drawn_as_stated(counts, stated):
    assert stated.sum() == pytest.approx(NEGATIVES, rel=2e-3)
    assert stated[counts > 0].min() > 0
    expected = STEPS * stated
    common = expected > 10
    chi_squared = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert chi_squared < common.sum() + 4 * np.sqrt(2 * common.sum())


@pytest.mark.parametrize("age", STREAMS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_match_the_stated_probabilities_which_match_the_formula(sampler, age):
    rig = Rig(STREAMS[age], sampler=sampler, negatives=NEGATIVES)
    counts, stated = tally(rig)
    assert_drawn_as_stated(counts, stated)
    expected, drawn = reference.expected_draws(rig), counts > 0
    # The adaptive sampler rounds p(rank) to a byte, and the scores that it sorts to 1/512.
    rounding = {"rtol": 0.015, "atol": 1e-3} if sampler in ("adaptive", "mixed") else {"rtol": 1e-3}
    assert_allclose(stated[drawn], expected[drawn], **rounding)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_match_the_stated_probabilities_after_evictions(sampler):
    drifting = long_tailed(6000, 100) + np.arange(6000) // 10
    rig = Rig(drifting, sampler=sampler, negatives=NEGATIVES, max_items=200)
    assert rig.model.stats().evicted_items > 300
    assert_drawn_as_stated(*tally(rig))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_match_the_stated_probabilities_when_the_weights_have_moved_since_the_sort(sampler):
    rig = Rig(STREAMS["young"], sampler=sampler, negatives=NEGATIVES)
    rig.items["vector"] = rig.items["vector"][::-1].copy()
    rig.before = rig.weights()
    assert_drawn_as_stated(*tally(rig))


@pytest.mark.parametrize("negatives", [2, 3, 16])
def test_the_mixture_gives_every_item_a_chance(negatives):
    rig = Rig(STREAMS["old"], negatives=negatives)
    counts = np.bincount(np.concatenate([step.drawn for step in rig.steps(5000)]), minlength=rig.size)
    assert counts.min() > 0


def test_in_batch_negatives_are_the_batchs_own_clicks():
    rig = Rig(sampler="in-batch")
    assert rig.step().drawn.tolist() == [click.item for click in rig.clicks]


def test_in_batch_draws_come_about_as_often_as_stated_on_a_steady_stream():
    """Weighed by 1 / (m q), the draws of a group of items add up to its size. Here q is an estimate: the trend."""
    model, items, users = Recommender(sampler="in-batch", blend=False), 400, 40_000
    clicks = np.arange(2 * users) // 2, long_tailed(2 * users, items), np.arange(2 * users).astype("datetime64[h]")
    model.learn(np.arange(-items, 0), np.arange(items))
    model.learn(*(column[:users] for column in clicks))
    batch, weighed = model._scratch.batch, []
    for start in range(users, 2 * users, 40):
        model.learn(*(column[start : start + 40] for column in clicks))
        weighed.append(np.bincount(batch.items[1:17], 1 / batch.draws[1:17], items))
    groups = np.split(np.mean(weighed, axis=0), [5, 25, 100])
    assert_allclose([group.mean() for group in groups], 1, atol=0.2)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_mean_sampled_gradient_approaches_the_full_softmaxs_as_negatives_grow(sampler):
    errors = []
    for negatives in (4, 32, 512):
        rig = Rig(sampler=sampler, negatives=negatives)
        (click, _), everything = click_the_best(rig), np.arange(rig.size)
        exact = reference.gradients(rig, click, everything, np.ones(rig.size))[1][1:]
        steps = list(rig.steps(1500))
        mean = np.mean([np.bincount(step.drawn, step.by_negative[0], rig.size) for step in steps], axis=0)
        errors.append(np.abs(mean - exact).sum() / np.abs(exact).sum())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.03
