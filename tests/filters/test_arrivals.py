"""When an item was first seen, the newest items, and items that the catalogue does not list."""

from datetime import UTC, datetime

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.events import Kind, Listing
from tests.support.library import DAY, START, names, numbered, restarted


def test_first_seen_is_the_earliest_click_or_listing():
    model = Recommender(unlisted="show")
    model.describe("undated")
    model.learn(["u", "v", "w"], ["clicked", "late", "clicked"], [START, START + 5 * DAY, START + 6 * DAY])
    model.describe("listed", timestamp=START + 2 * DAY)
    model.describe("now")
    assert names(model.trending(where="first_seen = $time", params={"time": START + 5 * DAY})) == ["late"]
    model.describe("clicked", timestamp=START + 9 * DAY)
    model.learn(["u"], ["late"], [START + DAY])
    for each in (model, restarted(model, train=False)):
        assert each.item("clicked").first_seen == datetime.fromtimestamp(START / 1000, UTC)
        assert each.item("undated").first_seen is None
        assert names(each.newest()) == ["now", "listed", "late", "clicked", "undated"]
        assert sorted(names(each.trending(where="first_seen > $time + 1d", params={"time": START}))) == [
            "listed",
            "now",
        ]
    assert names(model.newest("u", deny=["now"])) == ["listed", "undated"]
    assert names(model.newest(k=2, allow=["clicked", "now", "undated", "late"])) == ["now", "late"]


def test_newest_agrees_with_a_sort_while_items_come_and_go():
    model, draw = Recommender(max_items=5000, effort="fast", unlisted="show"), np.random.default_rng(0)
    times = START + draw.permutation(7000)
    for start in range(0, len(times), 1400):
        items = np.arange(start, start + 1400)
        model.learn(items % 300, items, times[items])
        for item in items[::10].tolist():
            model.update(item, available=item % 50 > 0, attributes={"even": item % 20 == 0})
        held = [item for item in np.argsort(-times).tolist() if item % 50 and model.item(item)]
        answer = model.newest(k=100)
        assert names(answer) == list(map(str, held[:100]))
        assert [score for _, score in answer] == sorted((score for _, score in answer), reverse=True)
        even = [str(item) for item in held if model.item(item).attributes.get("even")]
        assert names(model.newest(where="even")) == even[:20]
    assert model.stats().evicted_items > 0


def list_items(model, items):
    model.apply(numbered(Kind.DESCRIBE, "", items, [Listing()] * len(items)))


def sell(model, items, orders=1500, seed=0):
    """Each order has two items and a postage fee."""
    draw = np.random.default_rng(seed)
    lines = [
        (seed * orders + order, item) for order in range(orders) for item in (*draw.choice(items, 2), "POSTAGE-FEE")
    ]
    model.learn(*zip(*lines, strict=True))


def recommended(model):
    return {*names(model.trending(1000)), *names(model.recommend(1)), *names(model.similar(1)), *names(model.newest())}


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize("late", [False, True])
def test_an_unlisted_id_is_learnt_from_but_not_recommended(size, late):
    model, items = Recommender(effort="fast"), np.arange(size)
    if late:
        sell(model, items)
        assert "POSTAGE-FEE" in recommended(model)
    list_items(model, items)
    if not late:
        sell(model, items)
    for each in (model, restarted(model, train=False)):
        assert recommended(each) == set(map(str, items)) and each.stats().hidden_items == 1
    assert "POSTAGE-FEE" in model.history(1) and not model.item("POSTAGE-FEE").listed
    assert model.rank(["unknown", "POSTAGE-FEE"])[0].item == "POSTAGE-FEE"


@pytest.mark.parametrize("listed", [1, 150, 270])
def test_a_partial_catalogue_hides_nothing(listed):
    model = Recommender(effort="fast")
    list_items(model, np.arange(listed))
    sell(model, np.arange(300))
    assert len(recommended(model)) == 301 and model.stats().hidden_items == 0


def test_new_items_are_shown_while_the_catalogue_has_fallen_behind():
    model, new = Recommender(effort="fast"), np.arange(3000, 3010)
    list_items(model, np.arange(3000))
    sell(model, np.arange(3000))
    sell(model, np.concatenate([np.arange(100), np.repeat(new, 5)]), seed=1)
    assert set(map(str, new)) <= recommended(model)
    list_items(model, new)
    assert "POSTAGE-FEE" not in recommended(model)


def test_a_listed_item_that_was_evicted_is_shown_when_it_is_clicked_again():
    model, items = Recommender(max_items=100, effort="fast"), [str(number) for number in range(101)]
    for item in items:
        model.describe(item)
    model.forget("nobody")  # any eviction that is due happens now
    kept = names(model.trending(200))
    lost = min(set(items) - set(kept))
    model.learn(range(1100), [kept[number % 50] for number in range(1100)])
    model.learn(["ann"], [lost])
    for each in (model, restarted(model)):
        assert lost in names(each.trending(200))


@pytest.mark.parametrize(("unlisted", "listed", "shown"), [("hide", 0, 51), ("hide", 5, 5), ("show", 50, 51)])
def test_the_setting_overrules_the_clicks(unlisted, listed, shown):
    model = Recommender(effort="fast", unlisted=unlisted)
    for item in range(listed):
        model.describe(item)
    sell(model, np.arange(50), 300)
    assert len(recommended(model)) == shown
