"""Titles, categories and availability."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.events import Kind, Listing
from tests.support.library import DAY, START, clubs, knows_item, names, numbered, restarted


def describe_clubs(model):
    for club in range(4):
        for number in range(20):
            model.describe(f"{club}-{number}", categories=[f"club {club}"])


def describe_newcomers(model):
    for club in range(4):
        model.describe(f"{club}-new", categories=[f"club {club}"])


def on_any_path(model, item):
    answers = [
        model.recommend(5, 100, include_seen=True),
        model.recommend("stranger", 100),
        model.recommend(recent=["1-1"], k=100),
        model.recommend(allow=[item]),
        model.recommend(categories=["club 1"]),
        *model.recommend_many([5, "stranger"], 100),
        model.similar("1-1", 100),
        model.trending(100),
        model.rank([item]),  # which lists it, but as unavailable
    ]
    return any(item in names(answer) and item not in answer.unavailable for answer in answers)


@pytest.mark.parametrize("index", ["exact", "approximate"])
@pytest.mark.parametrize(
    "steps",
    [
        (describe_clubs, clubs, describe_newcomers),
        (describe_clubs, describe_newcomers, clubs),
        (clubs, describe_clubs, describe_newcomers),
        (clubs, describe_newcomers, describe_clubs),
    ],
    ids=lambda steps: ",".join(step.__name__ for step in steps),
)
def test_an_item_with_no_click_is_recommended_from_its_categories(index, steps):
    model = Recommender(index=index)
    for step in steps:
        step(model)
    for club in range(4):
        recent = [f"{club}-{number}" for number in range(3)]
        newcomers = [item for item in names(model.recommend(recent=recent, k=100)) if item.endswith("new")]
        assert newcomers[0] == f"{club}-new"
        assert f"{club}-new" in names(model.recommend(recent=recent, k=20, long_tail=1))


@pytest.mark.parametrize("index", ["exact", "approximate"])
@pytest.mark.parametrize("removed", [True, False], ids=["removed", "unavailable"])
def test_a_withdrawn_item_is_on_no_path_whatever_clicks_follow_until_it_is_described_again(index, removed):
    model = clubs(Recommender(index=index))
    describe_clubs(model)
    assert on_any_path(model, "1-0")
    if removed:
        model.remove("1-0")
    else:
        model.describe("1-0", categories=["club 1"], available=False)
    assert not on_any_path(model, "1-0")
    model.learn(range(300), ["1-0"] * 300)
    assert not on_any_path(model, "1-0") and not on_any_path(restarted(model, train=False), "1-0")
    model.describe("1-0")
    assert model.trending()[0].item == "1-0"


@pytest.mark.parametrize("options", [{"max_items": 16}, {"item_days": 1}], ids=["evicted", "expired"])
def test_a_removed_item_stays_away_after_its_row_has_gone(options):
    def click_others():
        model.learn(range(400), np.arange(400) % 40, START + (model.stats().events + np.arange(400)) * DAY // 100)
        assert not knows_item(model, "gone")

    model = Recommender(**options)
    model.remove("gone")
    for _ in range(2):
        click_others()
        assert not on_any_path(model, "gone")
        model.learn(["late"], ["gone"])
        assert not on_any_path(model, "gone")
    model.describe("gone")
    model.learn(["late"], ["gone"])
    assert on_any_path(model, "gone")


def test_a_listing_replaces_all_of_the_one_before():
    model = Recommender()
    model.describe(1, "Café mug", ["kitchen", 7])
    assert model.titles([1, 2]) == ["Café mug", None]
    assert names(model.trending(categories=["7"])) == ["1"]
    model.describe(1, categories="garden")
    assert model.titles([1]) == [None]
    assert model.trending(categories=["kitchen"]) == [] != model.trending(categories=["kitchen", "garden"])


def test_the_largest_listings_are_kept_whole():
    model = Recommender()
    for item in range(12):
        model.describe(item % 6, f"{item:4096}", [f"{item}-{number}".ljust(1024) for number in range(256)])
    assert model.titles(range(6)) == [f"{item:4096}" for item in range(6, 12)]
    assert names(model.trending(categories=["11-255".ljust(1024), "0-0".ljust(1024)])) == ["5"]


def test_a_listing_keeps_what_it_leaves_out():
    model = Recommender()
    model.describe("a", "Kettle", ["kitchen"])
    model.apply(numbered(Kind.DESCRIBE, "", ["a"], [Listing(None, ("garden",))]))
    assert model.titles(["a"]) == ["Kettle"] and not model.trending(categories=["kitchen"])
    model.apply(numbered(Kind.DESCRIBE, "", ["a"], [Listing("Can", None)]))
    assert model.titles(["a"]) == ["Can"] and names(model.trending(categories=["garden"])) == ["a"]
    model.apply(numbered(Kind.DESCRIBE, "", ["a", "b"], [Listing(None, None, available=False), Listing(None, None)]))
    assert model.titles(["a", "b"]) == ["Can", None] and names(model.trending()) == ["b"]
