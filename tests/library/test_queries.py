"""What each query answers. `test_oracle.py` tries the filters in every combination."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_rec import Recommender, UnknownIdError
from stream_rec.events import Kind, Listing
from stream_rec.retrieval.index import ItemIndex
from stream_rec.simulator import Shop
from tests.support.library import batch_of, clubs, differing_arrays, mixed_events, names, numbered, restarted

both_searches = pytest.mark.parametrize("index", ["exact", "approximate"])


@pytest.fixture(scope="module", params=["exact", "approximate"])
def large(request):
    """12,000 listed items, of which the first 3,000 are clicked with a long tail. One in 400 is rare."""
    model, draw = Recommender(index=request.param), np.random.default_rng(0)
    listings = [Listing(categories=("rare" if item % 400 == 399 else "usual",)) for item in range(12_000)]
    model.apply(numbered(Kind.DESCRIBE, "", np.arange(12_000), listings))
    model.learn(draw.integers(0, 4000, 40_000), (3000 * draw.random(40_000) ** 3).astype(int))
    model.learn(["heavy"] * 3000, np.arange(3000))
    return model


@both_searches
def test_an_empty_model_answers_with_nothing(index):
    for model in (Recommender(index=index), restarted(Recommender(index=index), train=False)):
        assert model.recommend("u", recent=["a"], deny=["b"], categories=["c"]) == []
        assert model.trending() == model.similar("a") == model.rank([]) == model.history("u") == []
        assert model.recommend_many(["u", "v"]) == [[], []]
        assert names(model.rank(["b", "a"])) == ["b", "a"]
        assert (model.titles(["a"]), model.has_seen("u", "a"), model.item_share("a")) == ([None], False, 0)


@both_searches
def test_each_of_the_first_items_is_recommended_at_once(index):
    model = Recommender(index=index)
    for count in range(1, 40):
        model.learn([count], [count])
        assert len(model.trending(100)) == count
        assert len(model.recommend(count, 100)) == count - 1


@both_searches
@pytest.mark.parametrize("blend", [True, False])
def test_personal_queries_stay_within_the_users_club(index, blend):
    model = clubs(Recommender(index=index, blend=blend))
    model.learn(["ann", "ann"], ["1-0", "1-1"])
    answers = model.recommend("ann", 10), model.recommend(recent=["1-0", "1-1"], k=10), model.similar("1-0", 10)
    assert all(answer.personal and answer.snapshot is None for answer in answers)
    assert [{item[0] for item in names(answer)} for answer in answers] == [{"1"}] * 3
    assert names(model.rank(["0-5", "unknown", "1-5", "1-5"], "ann")) == ["1-5", "0-5", "unknown"]


def test_recent_clicks_follow_the_users_history_and_are_not_stored():
    model = clubs(Recommender())
    model.learn(["ann"], ["1-0"])
    answer = model.recommend("ann", 80, recent=["2-0", "2-1", "2-2"])
    assert answer[0].item.startswith("2-") and len(answer) == 76
    assert model.history("ann") == ["1-0"]


def test_an_unknown_user_or_item_gets_what_is_trending():
    model = clubs(Recommender())
    model.learn(range(200), ["hit"] * 200)
    answers = model.recommend("stranger"), model.recommend(), model.recommend(recent=["new"]), model.similar("new")
    assert all(answer == model.trending() and not answer.personal for answer in answers)
    assert model.trending()[0].item == "hit"
    assert "hit" not in names(model.trending(user=0))


def test_queries_for_unknown_ids_store_nothing():
    model = clubs(Recommender())
    for ask in (model.recommend, model.similar, model.history, model.knows_user, model.item_share):
        ask("x" * 100_000)
    model.recommend_many(range(10_000, 12_000), allow=["a", "0-0"], deny=["b"], categories=["c"])
    model.rank(["a", "b"], "u", recent=["c"])
    for ask in (model.item_vector, model.user_vector):
        with pytest.raises(UnknownIdError):
            ask("stranger")
    assert differing_arrays(model, clubs(Recommender())) == []


def test_without_the_blend_the_order_is_that_of_the_vectors_products():
    model = clubs(Recommender(blend=False))
    answer = model.recommend(7, 80)
    products = [model.item_vector(item) @ model.user_vector(7) for item in names(answer)]
    assert np.ptp(np.array(products) - [score for _, score in answer]) < 0.01


@pytest.mark.parametrize("user", [7, "heavy", None])
def test_a_thousand_items_are_distinct_and_unseen(large, user):
    found = set(names(large.recommend(user, 1000)))
    assert len(found) == 1000 and not found & set(large.history(user or "nobody"))


def test_a_narrow_filter_still_gives_k_items(large):
    assert [int(item) % 400 for item in names(large.recommend(7, 25, categories=["rare"]))] == [399] * 25
    assert len(large.recommend(7, 1000, categories=["rare"], include_seen=True)) == 30
    assert large.recommend(7, categories=["unknown"]) == large.recommend(7, allow=[]) == []


@pytest.mark.parametrize("narrow", [4096, 0], ids=["exactly", "by estimates"])
def test_a_category_that_the_index_would_miss_gives_the_best_of_its_items(narrow, monkeypatch):
    """While listings change. An allow list of the same items is the exact oracle."""
    monkeypatch.setattr("stream_rec.ranking.ranker.NARROW", narrow)
    model, draw = Recommender(index="approximate", blend=False), np.random.default_rng(0)
    model.learn(draw.integers(0, 4000, 30_000), np.append(np.arange(6000), draw.integers(0, 1000, 24_000)))
    listed = {}
    for item in draw.integers(5000, 6000, 600).tolist() + list(range(5000, 5100)) * 3:
        listed[item] = draw.choice(["a", "b", "c", "d"], 3).tolist()
        model.describe(item, categories=listed[item])
        if draw.random() < 0.03:
            wanted, user = draw.choice(["a", "b", "unknown"], 2).tolist(), int(draw.integers(4000))
            allowed = [item for item, categories in listed.items() if set(categories) & set(wanted)]
            ours, exact = (
                model.trending(100, user=user, categories=wanted),
                model.trending(100, user=user, allow=allowed),
            )
            assert [score for _, score in ours] == pytest.approx([score for _, score in exact], abs=1e-4)
            assert len(set(names(ours))) == len(ours) and set(map(int, names(ours))) <= set(allowed)


def test_the_longest_lists_are_honoured(large):
    many = range(10_000)
    for filters in ({"deny": many}, {"recent": many}):
        assert [int(item) >= 10_000 for item in names(large.recommend("heavy", 1000, **filters))] == [True] * 1000
    assert [item in many for item in map(int, names(large.recommend(7, 1000, allow=many)))] == [True] * 1000
    assert sorted(map(int, names(large.rank(many, "heavy", recent=many)))) == list(many)
    assert len(large.rank(many, "heavy", include_seen=False)) == 7000


def test_many_users_at_once_get_their_own_answers(large):
    users = [*range(300), "heavy", "stranger"]
    same = [ours == large.recommend(user) for user, ours in zip(users, large.recommend_many(users), strict=True)]
    assert np.mean(same) >= (1 if large.settings.index == "exact" else 0.5)  # a batch may be searched deeper


def test_long_tail_trades_popularity_away(large):
    def popularity(long_tail):
        answers = large.recommend_many(range(50), long_tail=long_tail)
        return np.mean([large.item_share(item) for answer in answers for item in names(answer)])

    assert popularity(0) > popularity(0.7) > popularity(1)
    assert popularity(0) > 3 * popularity(1)


def test_approximate_search_finds_what_exact_search_does():
    clicks, models = Shop(0, items=5000).clicks(100_000), [Recommender(index=way) for way in ("exact", "approximate")]
    for model in models:
        model.apply(clicks)
    exact, approximate = (model.recommend_many(clicks.users[-300:]) for model in models)
    shared = [len(set(names(ours)) & set(names(theirs))) for ours, theirs in zip(exact, approximate, strict=True)]
    assert np.mean(shared) >= 19


@pytest.mark.parametrize("built", ["by the model", "before evictions", "during evictions", "before a restart"])
def test_the_index_follows_the_items_that_evictions_move(built):
    """The newest items move into the freed rows. Here they are the best, and too many to be found by their trends."""
    model, draw = Recommender(max_items=4000, index="approximate", blend=False), np.random.default_rng(0)
    model.apply(numbered(Kind.DESCRIBE, "", np.arange(3000), [Listing()] * 3000))
    users = draw.integers(0, 3000, 30_000)
    model.learn(users, 3000 + users % 30 * 30 + draw.integers(0, 30, 30_000))

    def evict(first):
        evicted = model.stats().evicted_items
        model.apply(numbered(Kind.REMOVE, "", first + np.arange(500)))
        assert model.stats().evicted_items > evicted

    model.recommend(0)
    state = model.export()
    index = ItemIndex.build(*state.index_inputs(), "approximate")
    if built == "before evictions":
        model.use_index(index)
    elif built == "before a restart":
        model = Recommender.restore(state, index=index)
    evict(10_000)
    if built == "during evictions":
        model.use_index(index)
    model.export()
    evict(20_000)
    approximate = model.recommend_many(range(100), 10)
    model.use_index(None)
    exact = model.recommend_many(range(100), 10)
    shared = [len(set(names(ours)) & set(names(theirs))) for ours, theirs in zip(exact, approximate, strict=True)]
    assert np.mean(shared) >= 9.7


@pytest.mark.parametrize("repeats", [False, True])
def test_seen_items_come_back_only_with_repeats_or_when_asked_for(repeats):
    model, draw = Recommender(repeats=repeats), np.random.default_rng(0)
    users = draw.integers(0, 300, 6000)
    model.learn(users, np.where(draw.random(6000) < 0.7, users, draw.integers(0, 300, 6000)))
    assert sum(str(user) in names(model.recommend(user, 3)) for user in range(100)) // 90 == repeats
    assert "5" in names(model.recommend(5, 300, include_seen=True))
    assert "5" not in names(model.recommend(5, 300, include_seen=False))


def test_a_repeat_is_trained_on_only_if_it_is_heavier_than_any_before():
    model = clubs(Recommender(negatives=2))  # a mini-batch of one
    model.learn(["ann"] * 300, ["0-0"] + ["0-1"] * 299)
    steps = []
    for weight in (1, 5, 5, 2, 5.1, 1000, 1000):
        before = model.stats().trained
        model.learn(["ann"], ["0-1"], weights=[weight])
        steps.append(model.stats().trained - before)
    assert steps == [0, 1, 0, 0, 1, 1, 0]


@both_searches
def test_threads_that_query_during_learning_get_sound_answers_and_change_nothing(index):
    options = {"max_users": 500, "max_items": 400, "index": index}
    model, undisturbed = Recommender(**options), Recommender(**options)
    stream = batch_of(mixed_events(0, 8000, users=2000, items=1500))

    def ask(learning):
        asked = 0
        while not learning.done():
            found = names(model.recommend(f"user-{asked % 2000}", deny=["item-0"]))
            assert len(set(found)) == len(found) and "item-0" not in found
            assert all(item.startswith("item-") for item in found + model.history(f"user-{asked % 2000}"))
            asked += 1 + model.stats().diverged
        return asked

    with ThreadPoolExecutor(4) as pool:
        learning = pool.submit(model.apply, stream)
        assert sum(pool.map(ask, [learning] * 3)) > 0
        learning.result()
    undisturbed.apply(stream)
    assert differing_arrays(model, undisturbed) == []


@pytest.mark.parametrize("index", ["exact", "approximate"])
@pytest.mark.parametrize("filters", [{}, {"categories": ["even"]}, {"allow": range(1500)}, {"long_tail": 0.5}])
def test_a_list_is_the_start_of_every_longer_one(index, filters):
    model, random = Recommender(index=index), np.random.default_rng(0)
    for item in range(1500):  # those never clicked tie with each other
        model.describe(item, categories=["odd" if item % 2 else "even"])
    model.learn(random.integers(0, 2000, 20_000), random.zipf(1.2, 20_000) % 1200, 60 * np.arange(20_000) + 10**9)
    longest = model.recommend_many(range(30), k=1000, **filters)
    for answer in longest:
        assert len(set(names(answer))) == len(answer) > 700
        assert (np.diff([score for _, score in answer]) <= 0).all()
    for k in (1, 10, 20, 21, 60, 100, 201):
        assert model.recommend_many(range(30), k=k, **filters) == [answer[:k] for answer in longest]
    assert model.trending(7, **filters) == model.trending(300, **filters)[:7]
    assert model.similar(1, 7, **filters) == model.similar(1, 300, **filters)[:7]


def test_rank_gives_every_candidate_with_the_unavailable_last_and_named():
    model = Recommender()
    model.learn(range(6), ["a", "a", "b", "sold", "sold", "gone"])
    model.describe("sold", categories=["x"], available=False)
    model.remove("gone")
    candidates = ["sold", "new", "gone", "b", "a"]
    answer = model.rank(candidates)
    assert names(answer) == ["a", "b", "new", "sold", "gone"] and answer.unavailable == ("sold", "gone")
    assert (np.diff([score for _, score in answer]) <= 0).all()
    assert (model.rank(candidates, k=4).unavailable, model.rank(candidates, k=3).unavailable) == (("sold",), ())
    assert names(model.rank(candidates, categories=["x"])) == ["sold"]
    assert model.rank(candidates, deny=["sold"]).unavailable == ("gone",)
    assert model.recommend(allow=candidates).unavailable == () and len(model.recommend(allow=candidates)) == 2
