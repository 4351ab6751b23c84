import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.process.limits import cpu_limit
from stream_rec.simulator import Shop


def trained(threads, clicks):
    model = Recommender(threads=threads, blend=False, max_items=1500, index="exact")
    model.apply(clicks)
    return model


def hit_rate(model, clicks):
    users, first = np.unique(clicks.users.to_pylist(), return_index=True)
    answers = model.recommend_many(users.tolist())
    wanted = clicks.items.take(first).to_pylist()
    return np.mean([item in {found.item for found in answer} for item, answer in zip(wanted, answers, strict=True)])


@pytest.mark.skipif(cpu_limit() < 2, reason="needs two cores")
def test_two_threads_keep_the_same_histories_and_learn_as_well_as_one():
    shop = Shop(0, users=5000, items=2000)
    past, future = shop.clicks(100_000), shop.clicks(20_000)
    alone, shared = trained(1, past), trained(2, past)

    assert shared.stats().evicted_items == alone.stats().evicted_items > 0
    for user in past.users[-200:].to_pylist():
        assert shared.history(user) == alone.history(user)
    assert shared.stats().loss == pytest.approx(alone.stats().loss, rel=0.15)
    assert hit_rate(shared, future) == pytest.approx(hit_rate(alone, future), abs=0.03)
    assert shared.export().finite()


def test_the_full_softmax_refuses_several_threads():
    with pytest.raises(InputError, match="full-softmax"):
        Recommender(loss="full-softmax", threads=2)
