"""The state is a function of the events alone."""

import random
import sys
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.events import Kind
from stream_rec.settings.model import ModelSettings
from tests.support.library import batch_of, clubs, differing_arrays, mixed_events, names, restarted, stored_bytes

EVENTS = list(mixed_events(0, 12_000, users=900, items=1200))
STREAM = batch_of(EVENTS)
TIGHT = {"max_users": 200, "max_items": 500, "max_history": 16}
SHORT_LIVED = {"user_days": 0.005, "item_days": 0.003}
OPTIONS = [
    {},
    TIGHT,
    SHORT_LIVED,
    TIGHT | {"repeats": True, "negatives": 40, "index": "approximate"},
    *(TIGHT | {"sampler": name} for name in ("uniform", "popularity", "geometric", "in-batch", "adaptive", "kernel")),
    *(TIGHT | {"loss": name} for name in ("bpr", "logistic", "full-softmax", "gramian")),
]


def fed(batch, **options):
    model = Recommender(**options)
    model.apply(batch)
    return model


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: ",".join(map(str, options.values())))
def test_batching_restarts_and_queries_in_between_change_no_bit(options):
    stream, draw = STREAM[: 2500 if options.get("sampler") == "kernel" else None], random.Random(1)
    whole, pieces = fed(stream, **options), Recommender(**options)
    for start, stop in pairwise([0, *sorted(draw.choices(range(len(stream)), k=40)), len(stream)]):
        if draw.random() < 0.5:
            pieces = restarted(pieces)
        user, item = f"user-{draw.randrange(900)}", f"item-{draw.randrange(100)}"
        pieces.recommend(user, recent=[item, "unknown"], deny=["item-1", "unknown"], categories=["red"])
        pieces.rank([item, "unknown"], user)
        pieces.similar(item)
        pieces.export().index_inputs()
        pieces.apply(stream[start:stop])
    assert whole.stats().trained
    assert whole.export().finite()
    assert differing_arrays(whole, pieces) == []
    assert {name: array.tobytes() for name, array in pieces.lend().arrays.items()} == stored_bytes(whole)


@pytest.mark.parametrize("options", [TIGHT, SHORT_LIVED], ids=["evicting", "expiring"])
def test_one_call_an_event_gives_the_state_of_one_batch(options):
    model = Recommender(**options)
    for kind, user, item, time, weight, listing in EVENTS[:3000]:
        if kind == Kind.CLICK:
            model.learn([user], [item], [time], [weight])
        elif kind == Kind.FORGET:
            model.forget(user, time)
        elif kind == Kind.MERGE:
            model.merge(item, user, time)
        elif kind == Kind.DESCRIBE:
            model.describe(item, listing.title, listing.categories, listing.available, timestamp=time)
        else:
            model.remove(item)
    stats = model.stats()
    assert stats.evicted_users + stats.expired_users and stats.evicted_items + stats.expired_items
    assert differing_arrays(model, fed(STREAM[:3000], **options)) == []


def test_another_seed_gives_other_weights():
    assert "items.rows" in differing_arrays(fed(STREAM[:500]), fed(STREAM[:500], seed=1))


def test_an_export_is_not_changed_by_later_events():
    model = fed(STREAM[:2000])
    state = model.export(model.blank_export())
    model.apply(STREAM[2000:])
    assert differing_arrays(Recommender.restore(state), fed(STREAM[:2000])) == []


def test_a_replica_keeps_the_trainers_histories_and_catalogue_without_training():
    trainer = fed(STREAM[:3000])
    replica, trained, vector = restarted(trainer, train=False), trainer.stats().trained, trainer.item_vector("item-0")
    for model in (trainer, replica):
        model.apply(STREAM[3000:])
    users, items = [f"user-{number}" for number in range(900)], [f"item-{number}" for number in range(1200)]
    assert list(map(replica.history, users)) == list(map(trainer.history, users))
    assert replica.titles(items) == trainer.titles(items)
    assert set(names(replica.rank(items))) == set(names(trainer.rank(items)))
    assert replica.stats().trained == trained
    assert (replica.item_vector("item-0")[:-1] == vector[:-1]).all()


def test_a_replica_that_outgrows_its_limits_evicts_and_goes_on():
    replica = restarted(fed(STREAM[:300], **TIGHT), train=False)
    replica.apply(STREAM[300:])
    assert replica.stats().items <= 2 * TIGHT["max_items"] and replica.stats().users <= 2 * TIGHT["max_users"] + 1
    assert len(replica.trending()) == 20


def test_a_replica_of_a_model_with_the_highest_limits_evicts_nothing():
    replica = restarted(fed(STREAM[:300], max_users=sys.maxsize, max_items=sys.maxsize), train=False)
    replica.apply(STREAM[300:600])
    assert replica.stats().items == fed(STREAM[:600]).stats().items and not replica.stats().evicted_users


@pytest.mark.parametrize("change", [{"dim": 32}, {"loss": "bpr"}, {"sampler": "uniform"}])
def test_restoring_under_a_setting_that_is_fixed_for_life_names_it(change):
    with pytest.raises(InputError, match=f"has {next(iter(change))} = "):
        restarted(Recommender(), ModelSettings(**change))


def test_a_state_that_kernels_could_not_safely_write_to_is_refused():
    shared, read_only, partial = (fed(STREAM[:100]).export() for _ in range(3))
    Recommender.restore(shared)
    read_only.arrays["users.rows"].flags.writeable = False
    del partial.arrays["adaptive.weights"]
    for state, message in (
        (shared, "taken this state"),
        (read_only, "'users.rows' is read-only"),
        (partial, "'adaptive.weights'"),
    ):
        with pytest.raises(InputError, match=message):
            Recommender.restore(state)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("items.id_offsets", lambda array: array.astype(np.int32), "int32"),
        ("recent.window", lambda array: array.astype(">i4"), ">i4"),
        ("recent.window", lambda array: array[:100], "has 100 elements"),
        ("recent.window", lambda array: array.reshape(2, -1), "of shape"),
        ("covisits.rows", lambda array: array[:3], "has 3 elements"),
        ("covisits.rows", lambda array: array[["items", "next"]], "lacks the column 'near'"),
        ("embeddings.contexts", lambda array: array.view([("context", "f4", 32)]), "of shape"),
        ("reranker.weights", lambda array: array[:16], "has 16 elements"),
        ("users.rows", lambda array: array.tolist(), "must be a numpy array"),
    ],
)
def test_an_array_of_the_wrong_type_or_length_is_refused_by_name(name, change, message):
    state = fed(STREAM[:100]).export()
    state.arrays[name] = change(state.arrays[name])
    with pytest.raises(InputError, match=message) as refusal:
        Recommender.restore(state)
    assert name in str(refusal.value)


def test_lent_arrays_are_read_only_and_the_model_learns_on():
    model = fed(STREAM[:100])
    assert not any(array.flags.writeable for array in model.lend().arrays.values())
    model.apply(STREAM[100:200])
    assert differing_arrays(model, fed(STREAM[:200])) == []


@pytest.mark.parametrize("kind", [len(Kind), 255, 256, -1, 0.5])
def test_an_event_of_an_unknown_kind_is_refused_and_changes_nothing(kind):
    model = fed(STREAM[:100])
    with pytest.raises(InputError, match="unknown kind"):
        model.apply(replace(STREAM[100:102], kinds=np.array([0, kind])))
    assert differing_arrays(model, fed(STREAM[:100])) == []


def test_other_settings_may_change_at_every_restart():
    model = fed(STREAM[:6000])
    for number, options in enumerate([TIGHT | {"adaptive_share": 0}, {"negatives": 3}, {"negatives": 200}, TIGHT]):
        model = restarted(model, ModelSettings(**options))
        model.apply(STREAM[6000 + 1001 * number :][:1001])
    assert model.stats().items <= TIGHT["max_items"] and model.export().finite()
    for item in product(range(4), range(20)):  # or the items in stock would leave these no room
        model.describe("{}-{}".format(*item))
    assert all(item.startswith("2-") for item in names(clubs(model).recommend(recent=["2-0", "2-1"], k=5)))


@pytest.mark.parametrize("negatives", [1, 200])
def test_the_count_of_examples_survives_another_size_of_mini_batch(negatives):
    model = fed(STREAM[:3000], negatives=8)
    later = restarted(model, ModelSettings(negatives=negatives))
    assert later.stats().trained == pytest.approx(model.stats().trained, abs=8) and later.stats().trained > 1000
