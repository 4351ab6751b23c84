"""Users come back to what they bought, and to what they viewed."""

import numpy as np
import pytest

from stream_rec import Recommender
from tests.support.library import DAY, START, names, restarted
from tests.support.shopping import Shopper

CYCLES = {"milk": 4, "coffee": 14, "soap": 30, "filters": 60}
TODAY = 240


def learn_purchases(model, purchases):
    """Takes a day, a user and an item for each."""
    days, users, items = zip(*sorted(purchases), strict=True)
    model.learn(users, items, START + (np.array(days) * DAY).astype(int), types=["purchase"] * len(days))
    return model


@pytest.fixture(scope="module")
def grocer():
    draw, purchases = np.random.default_rng(0), []
    for user in map(str, range(60)):
        purchases.append((draw.uniform(0, TODAY), user, "kettle"))
        for item, cycle in CYCLES.items():
            days = np.cumsum(cycle * draw.normal(1, 0.1, 80)) - draw.uniform(0, cycle / 2)
            purchases += [(day, user, item) for day in days[days < TODAY]]
    cycles = {"ann": {"milk": 0.5, "soap": 29}, "bob": {"milk": 4, "soap": 3}}
    for user, last in cycles.items():
        purchases += [(TODAY - last[item] - day, user, item) for item in last for day in range(0, 150, CYCLES[item])]
    purchases += [(TODAY - 14, "cy", item) for item in ("kettle", "coffee", "filters")]
    return learn_purchases(Recommender(), purchases)


def test_what_is_due_comes_before_what_is_bought_most(grocer):
    assert names(grocer.buy_again("ann")) == ["soap", "milk"]
    assert names(grocer.buy_again("bob")) == ["milk", "soap"]


def test_other_buyers_tell_when_a_first_purchase_is_due(grocer):
    assert names(grocer.buy_again("cy"))[0] == "coffee"


def test_one_users_purchases_are_enough():
    purchases = [(day, "ann", "milk") for day in range(0, 92, 7)] + [(day, "ann", "soap") for day in (2, 32, 62)]
    assert names(learn_purchases(Recommender(), purchases).buy_again("ann")) == ["soap", "milk"]


def test_only_purchases_are_listed_and_filters_apply(grocer):
    model = restarted(grocer, train=False)
    Shopper(model, "cy", START + TODAY * DAY).view("milk").cart("soap").send("return", "kettle")
    assert names(model.buy_again("cy")) == ["coffee", "filters"]
    assert names(model.buy_again("cy", allow=["filters", "milk"])) == ["filters"]
    assert names(model.buy_again("cy", deny=["filters"])) == ["coffee"]
    model.remove("coffee")
    assert names(model.buy_again("cy")) == ["filters"]
    assert model.buy_again("nobody") == []


@pytest.mark.parametrize("wanted", [2, 3, 4])
def test_viewed_items_rank_by_how_users_come_back_though_repeats_are_off(wanted):
    """Each user views five items and buys one of them, always at the same place. Places further back share a count."""
    draw, model = np.random.default_rng(0), Recommender()
    viewed = np.array([draw.permutation(100)[:5] for _ in range(600)])
    items = np.column_stack([viewed, viewed[:, wanted]]).ravel()
    model.learn(np.arange(len(items)) // 6, items, types=(["view"] * 5 + ["purchase"]) * 600)
    model.learn(["ann"] * 5, range(5))
    assert names(model.recommend("ann", 1, exclude="purchased")) == [str(wanted)]
    assert not set(names(model.recommend("ann"))) & set("01234")
