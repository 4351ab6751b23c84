"""A filtered search with the approximate index, against an exact one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from stream_rec import Recommender
from stream_rec.events import Listing
from stream_rec.filters.binding import bind
from stream_rec.filters.matching import matching
from stream_rec.filters.sieve import sift
from stream_rec.retrieval.index import ItemIndex
from stream_rec.simulator import Shop
from tests.support.library import names, restarted

ITEMS = 20_000


def with_values(batch, values):
    listings = [Listing.update(attributes=each) for each in values]
    return replace(batch, listings=pa.array(map(msgspec.json.encode, listings), pa.binary()))


class Store:
    """`rank` is a number from 0 to 1 at random, and `quiet` is true of the items that have few clicks."""

    def __init__(self):
        shop, self.model = Shop(users=4000, items=ITEMS), Recommender(effort="fast", blend=False)
        self.shop, self.catalogue, clicks = shop, shop.catalogue(), shop.clicks(80_000)
        counts = {each["values"]: each["counts"] for each in clicks.items.value_counts().to_pylist()}
        ranks = np.random.default_rng(0).permutation(ITEMS).tolist()
        values = [
            {"rank": rank / ITEMS, "quiet": counts.get(item, 0) < 2, "tags": (f"a{rank % 40}", f"b{rank % 1001}")}
            for rank, item in zip(ranks, self.catalogue.items.to_pylist(), strict=True)
        ]
        for batch in (self.catalogue, with_values(self.catalogue, values), clicks):
            self.model.apply(batch)
        self.users = clicks.users[-3000::100].to_pylist()
        self.index = ItemIndex.build(*self.model.lend().index_inputs())

    def copy(self):
        return restarted(self.model)

    def recall(self, model, k=20, **options):
        """By score, as items with no click may tie."""
        answers = []
        for index in (None, self.index):
            model.use_index(index)
            answers.append(model.recommend_many(self.users, k, **options))
        assert [len(answer) for answer in answers[0]] == [len(answer) for answer in answers[1]]
        return np.mean(
            [score >= exact[-1].score - 1e-4 for exact, ours in zip(*answers, strict=True) for _, score in ours]
        )


@pytest.fixture(scope="module")
def store():
    return Store()


@pytest.mark.parametrize("long_tail", [0, 1])
@pytest.mark.parametrize(
    "where",
    ["rank < 0.5", "rank < 0.25", "rank < 0.1", "rank < 0.01", "quiet", "'a7' IN tags", "NOT quiet AND rank > 0.8"],
)
def test_recall_against_exact_search(store, where, long_tail):
    assert store.recall(store.model, where=where, long_tail=long_tail) >= 0.95


@pytest.mark.parametrize("passing", [0, 1, 19, 20, 700])
def test_k_items_if_k_pass(store, passing):
    store.model.use_index(store.index)
    options = {"where": "rank < $most", "params": {"most": passing / ITEMS}, "exclude": "none"}
    for k in (20, 1000):
        assert len(set(names(store.model.recommend(store.users[0], k, **options)))) == min(k, passing)


def test_recall_holds_when_most_of_what_passes_is_sold_out_and_while_the_model_learns(store):
    model = store.copy()
    assert store.recall(model, where="rank < 0.15") >= 0.95
    for item in store.catalogue.items.to_pylist()[: ITEMS // 5]:
        model.update(item, available=False)
    assert store.recall(model, where="rank < 0.15 AND item_id < 'z'") >= 0.95
    for _ in range(3):
        model.apply(store.shop.clicks(3000))
        assert store.recall(model, where="rank < 0.15") >= 0.95


@pytest.mark.parametrize(
    "where", ["rank < 0.5", "rank >= 0.5 AND rank < 0.501", "'b5' IN tags", "'a7' IN tags AND quiet", "NOT quiet"]
)
def test_the_sketches_let_few_others_through(store, where):
    ranker = store.model._ranker()
    where = bind(ranker.model, where, None)
    exact = matching(ranker.model, where, np.arange(ITEMS)).sum()
    assert exact <= ranker.with_scratch(sift, where) <= 1.1 * exact + 40


def test_a_sketch_follows_values_that_drift_out_of_its_range(store):
    model = store.copy()
    ranker = model._ranker()
    model.trending(where="rank < 0.01")
    model.apply(with_values(store.catalogue[:6000], [{"rank": 2 + step} for step in range(6000)]))
    assert len(model.trending(100, where="rank > 5951")) == 50
    assert ranker.with_scratch(sift, bind(ranker.model, "rank > 5951", None)) < 100


def test_threads_that_share_a_frozen_model_get_the_same_answers_as_one(store):
    alone, shared = store.copy(), store.copy()
    asked = ["rank < 0.1", "quiet AND rank < 0.05", "'a1' IN tags", "'kettle' IN categories"] * 4
    for model in (alone, shared):
        model.use_index(store.index)
    shared._ranker().freeze()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda where: shared.recommend(store.users[0], where=where), asked))
    assert answers == [alone.recommend(store.users[0], where=where) for where in asked]
