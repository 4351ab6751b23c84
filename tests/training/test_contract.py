"""What every pair of a loss and a sampler must do, on a checkerboard whose right answer is known."""

from itertools import product
from typing import get_args

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.settings.model import LossName, SamplerName

PAIRS = list(product(get_args(LossName), get_args(SamplerName)))
SENSELESS = [
    (loss, sampler)
    for loss, sampler in PAIRS
    if (loss in ("full-softmax", "gramian") and sampler != "mixed") or (sampler == "kernel" and loss != "softmax")
]
ALLOWED = [pair for pair in PAIRS if pair not in SENSELESS]
COLOURS, ITEMS, USERS, CLICKS_EACH = 4, 120, 1500, 8


def checkerboard():
    """A user clicks only items of their own colour. All items are as popular, so a trend is right one time in four."""
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(USERS), CLICKS_EACH)
    squares = np.concatenate([random.permutation(ITEMS // COLOURS)[:CLICKS_EACH] for _ in range(USERS)])
    order = random.permutation(len(users))
    return users[order], (squares * COLOURS + users % COLOURS)[order]


CLICKS = checkerboard()


@pytest.mark.parametrize("blend", [False, True])
@pytest.mark.parametrize(("loss", "sampler"), ALLOWED)
def test_users_get_unseen_items_of_their_own_colour(loss, sampler, blend):
    model = Recommender(loss=loss, sampler=sampler, blend=blend)
    model.learn(*CLICKS)
    right = []
    for user, answer in enumerate(model.recommend_many(list(range(100)), k=10)):
        assert len(answer) == 10
        assert not {found.item for found in answer} & set(model.history(user))
        right += [int(found.item) % COLOURS == user % COLOURS for found in answer]
    assert np.mean(right) > 0.97
    assert not model.stats().diverged


@pytest.mark.parametrize(("loss", "sampler"), ALLOWED)
def test_a_restart_in_mid_stream_changes_no_weight(loss, sampler):
    users, items = (column[:3000] for column in CLICKS)
    whole, first = (Recommender(loss=loss, sampler=sampler) for _ in range(2))
    whole.learn(users, items)
    first.learn(users[:1777], items[:1777])
    second = Recommender.restore(first.export())
    second.learn(users[1777:], items[1777:])
    assert np.array_equal(second._model.items.rows["vector"][:ITEMS], whole._model.items.rows["vector"][:ITEMS])
    assert second.recommend(0) == whole.recommend(0)


@pytest.mark.parametrize(("loss", "sampler"), ALLOWED)
def test_extreme_weights_and_evictions_leave_the_model_finite(loss, sampler):
    random = np.random.default_rng(0)
    model = Recommender(loss=loss, sampler=sampler, max_items=32)
    model.learn(random.integers(0, 200, 3000), random.zipf(1.5, 3000) % 60, weights=random.choice([1e-6, 1e3], 3000))
    assert model.stats().evicted_items
    assert model.export().finite()
    assert np.isfinite([found.score for found in model.recommend(0)]).all()
    assert not model.stats().diverged


@pytest.mark.parametrize(("loss", "sampler"), SENSELESS)
def test_a_senseless_pair_is_refused_by_name(loss, sampler):
    with pytest.raises(InputError) as refusal:
        Recommender(loss=loss, sampler=sampler)
    assert repr(loss) in str(refusal.value)
    assert repr(sampler) in str(refusal.value)


def test_with_repeats_the_index_ranks_a_visitors_own_item_first_though_it_is_rare():
    model, draw = Recommender(repeats=True, blend=False), np.random.default_rng(0)
    visits = [draw.choice(draw.choice(3000, 3, replace=False), 4) for _ in range(3000)]
    model.learn(np.repeat(np.arange(len(visits)), 4), items := np.concatenate(visits))
    asked = [str(item) for item in np.unique(items)[:100]]
    assert [model.recommend(recent=[item], k=1)[0].item for item in asked] == asked
    lengths = np.linalg.norm([model.item_vector(item)[:64] for item in asked], axis=1)
    assert np.ptp(lengths) < 1e-3
