"""What follows from a component's declaration alone."""

from typing import get_args

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.embeddings.losses import LOSSES
from stream_rec.embeddings.samplers import SAMPLERS
from stream_rec.engine import components, state
from stream_rec.ranking import reranker
from stream_rec.ranking.features import INPUT_NAMES
from stream_rec.settings.model import LossName, ModelSettings, SamplerName
from stream_rec.store import persistence
from stream_rec.store.component import ITEMS, NONE, Column, Component, packed, per_row, reference, scalars
from stream_rec.store.eviction import keep_rows
from stream_rec.store.model import Model
from tests.support.library import clubs, differing_arrays, restarted

SETTINGS = ModelSettings()


class Toy(Component):
    name = "toy"
    rows = per_row(ITEMS, number="i8", friend=reference(ITEMS))
    state = scalars(greeting=Column("f4", 2, initial=7))


class PackedToy(Component):
    name = "toy"
    columns = packed(ITEMS, number="i8", friend=reference(ITEMS), added=Column("u2"))
    state = scalars(greeting=Column("f4", 2))


def loaded(stored, *more):
    all_of_them = (*components.COMPONENTS, *more)
    return Model(all_of_them, SETTINGS, persistence.load(all_of_them, SETTINGS, *stored, train=True))


def saved(m):
    m.capacity.attach(m, 2**30)
    return persistence.save(m, {}), persistence.contents_of(m)


@pytest.fixture
def stored():
    exported = clubs(Recommender()).export()
    return exported.arrays, exported.meta["components"]


def test_a_component_that_a_state_lacks_starts_with_its_initial_values_and_the_rest_is_not_copied(stored):
    m = loaded(stored, Toy)
    assert m.toy.rows.tolist() == [(0, NONE)] * len(m.items) and m.toy.state["greeting"].tolist() == [7, 7]
    assert np.shares_memory(m.items.rows, stored[0]["items.rows"])


def test_a_column_is_found_after_it_has_moved_to_another_array(stored):
    before = loaded(stored, Toy)
    before.toy.rows["number"] = np.arange(80)
    after = loaded(saved(before), PackedToy)
    assert after.items.rows["number"][:80].tolist() == list(range(80)) and not after.items.rows["added"].any()
    assert np.array_equal(after.items.rows["vector"][:80], before.items.rows["vector"][:80])
    assert after.toy.state["greeting"].tolist() == [7, 7]


@pytest.mark.parametrize("known", [(), (Toy,)], ids=["an unknown one", "a later version"])
def test_a_component_from_a_later_release_is_refused_rather_than_dropped(stored, known):
    arrays, contents = saved(loaded(stored, Toy))
    contents["toy"]["version"] = 2
    with pytest.raises(InputError, match="'toy' is from a later version"):
        loaded((arrays, contents), *known)


def test_a_components_rows_grow_count_against_the_budget_and_follow_an_eviction(stored, monkeypatch):
    plain = components.build_model(SETTINGS, 2**30, {}, train=True)
    monkeypatch.setattr(components, "COMPONENTS", (*components.COMPONENTS, Toy))
    m = components.build_model(SETTINGS, 2**30, persistence.load(components.COMPONENTS, SETTINGS, *stored, True), True)
    assert m.capacity.row_bytes(ITEMS) == plain.capacity.row_bytes(ITEMS) + m.toy.rows.itemsize
    assert len(m.toy.rows) > 80
    ids = [m.items.id_of(row) for row in range(80)]
    m.toy.rows["number"][:80], m.toy.rows["friend"][:80] = np.arange(80), 79 - np.arange(80)
    keep_rows(m, ITEMS, np.arange(80) % 3 > 0)
    for row, (number, friend) in enumerate(m.toy.rows[: len(m.items)].tolist()):
        assert m.items.id_of(row) == ids[number]
        assert friend == NONE if (79 - number) % 3 == 0 else m.items.id_of(friend) == ids[79 - number]


def test_the_rerankers_weights_follow_their_features_names():
    model = clubs(Recommender())
    stored, order = model.export(), np.random.default_rng(0).permutation(len(INPUT_NAMES))
    names = [INPUT_NAMES[at] for at in order] + ["dropped.0"]
    stored.arrays["reranker.input_names"] = np.frombuffer(bytearray("\n".join(names).encode()), np.uint8)
    padding = len(names) + -len(names) % 16 - len(order)
    for key in ("reranker.weights", "reranker.average", "reranker.mean_square"):
        hidden, shared, linear = np.split(stored.arrays[key], [reranker.B, reranker.L])
        hidden = np.pad(hidden.reshape(-1, reranker.HIDDEN)[order], ((0, padding), (0, 0)))
        linear = np.pad(linear.reshape(reranker.GATES, -1)[:, order], ((0, 0), (0, padding)))
        stored.arrays[key] = np.concatenate([hidden.ravel(), shared, linear.ravel()])
    restored = Recommender.restore(state.ModelState(stored.arrays, stored.meta))
    assert differing_arrays(restored, restarted(model)) == ["reranker.momentum"]
    assert not restored.export().arrays["reranker.momentum"].any()  # it starts again when the features change


def test_every_loss_and_sampler_in_the_settings_is_registered():
    assert set(get_args(LossName)) == {loss.name for loss in LOSSES}
    assert set(get_args(SamplerName)) == {each.name for each in {*SAMPLERS} - {loss.sampler for loss in LOSSES}}
