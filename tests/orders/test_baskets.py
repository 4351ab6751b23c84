"""`bought_together` learns from orders."""

import math
from collections import Counter
from functools import partial
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.users.orders import LONGEST_ORDER
from tests.support.library import DAY, START, differing_arrays, names, restarted
from tests.support.shopping import Shopper

PHONES = 60


@pytest.fixture(scope="module")
def phone_shop():
    """Visitors compare phones. One in eight buys one, with its case, which nobody views."""
    draw, events = np.random.default_rng(0), []
    for user in range(4000):
        phones = draw.integers(PHONES // 20) * 20 + draw.permutation(20)[:6]
        events += [(user, f"phone-{phone}", "view", None) for phone in phones]
        if user % 8 == 0:
            lines = draw.permutation([f"{kind}-{phones[0]}" for kind in ("phone", "case")]).tolist()
            events += [(user, item, "purchase", user) for item in lines]
    users, items, types, orders = zip(*events, strict=True)
    model = Recommender()
    model.learn(users, items, START + 20_000 * np.arange(len(users)), types=types, orders=orders)
    return model


def order(model, user, *items, number=None, time=START):
    Shopper(model, user, time).purchase(*items, order=number)


def stored_orders(model):
    lines = model.export().arrays["orders.lines"]
    lines = lines[lines["order"] > 0]
    found = {}
    for number, item in lines[["order", "item"]].tolist():
        found.setdefault(number, set()).add(model._model.items.id_of(item) if item >= 0 else None)
    return list(found.values())


def test_a_phones_case_comes_first_and_is_also_similar(phone_shop):
    first = [names(phone_shop.bought_together(f"phone-{n}", k=1)) == [f"case-{n}"] for n in range(PHONES)]
    similar = [names(phone_shop.similar(f"phone-{n}", 10)) for n in range(PHONES)]
    assert all(first)
    assert all(f"case-{n}" in listed for n, listed in enumerate(similar))
    assert np.mean([item.startswith("phone") for listed in similar for item in listed]) > 0.7


def test_a_cart_is_a_set(phone_shop):
    answers = [phone_shop.bought_together([*cart, cart[0]]) for cart in permutations(["phone-1", "phone-30", "case-7"])]
    assert all(answer == answers[0] for answer in answers)
    assert set(names(answers[0])[:3]) == {"case-1", "case-30", "phone-7"}
    assert not {"phone-1", "phone-30", "case-7"} & set(
        names(phone_shop.bought_together(["phone-1", "phone-30", "case-7"], k=500))
    )


def test_filters_apply_and_change_no_score(phone_shop):
    model = restarted(phone_shop)
    everything = dict(model.bought_together("phone-1", k=200))
    allowed = model.bought_together("phone-1", allow=["phone-2", "case-1", "case-50"])
    assert dict(allowed) == pytest.approx({item: everything[item] for item in ("phone-2", "case-1", "case-50")})
    assert "case-1" not in names(model.bought_together("phone-1", deny=["case-1"]))
    model.remove("case-1")
    assert len(listed := names(model.bought_together("phone-1"))) == 20 and "case-1" not in listed


def test_where_and_rules_apply(phone_shop):
    model, cart = restarted(phone_shop), ["phone-1", "phone-2"]
    for item, price in (("case-1", 10), ("case-2", 40)):
        model.describe(item, attributes={"price": price})
    Shopper(model, "ann").purchase("case-1", "case-2")
    for ask in (partial(model.bought_together, cart), partial(model.buy_again, "ann")):
        assert names(ask(where="price < 20")) == ["case-1"]
        assert names(ask(k=1, boost={"price > 20": 1000})) == ["case-2"]
        assert names(ask(k=1, boost={"price > 20": 0.001})) == ["case-1"]


def test_the_docs_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "orders.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})


def test_a_user_keeps_what_they_viewed_and_not_what_they_bought_or_disliked(phone_shop):
    model = restarted(phone_shop)
    Shopper(model, "ann").view("case-1").purchase("case-2").dislike("case-3")
    listed = names(model.bought_together(["phone-1", "phone-2", "phone-3"], "ann", 200))
    assert listed[0] == "case-1" and not {"case-2", "case-3"} & set(listed)


def test_the_whole_cart_counts_for_more_than_each_of_its_items():
    model = Recommender()
    orders = [("pasta", "basil", "tomato"), ("pasta", "cream"), ("tomato", "onion")] * 10 + [("pasta", "cream")] * 6
    for user, items in enumerate(orders):
        order(model, user, *items)
    assert names(model.bought_together(["pasta"], k=1)) == ["cream"]
    assert names(model.bought_together(["pasta", "tomato"], k=1)) == ["basil"]


def test_the_best_items_are_those_of_an_exact_count():
    draw, model = np.random.default_rng(0), Recommender()
    orders = [draw.permutation(40)[: draw.integers(2, 7)].tolist() for _ in range(600)]
    for user, items in enumerate(orders):
        order(model, user, *items)
    counts, agreed = Counter(item for items in orders for item in items), []
    for cart in (set(draw.permutation(40)[:4].tolist()) for _ in range(30)):
        nearest, rules, total = Counter(), {item: Counter() for item in cart}, 0
        for items in orders:
            weight = sum(math.log(1 + len(orders) / counts[item]) for item in cart & {*items}) ** 3 / len(items)
            nearest.update(dict.fromkeys({*items} - cart, weight))
            total += weight
            for item, other in product(cart & {*items}, {*items} - cart):
                rules[item][other] += 1 / abs(items.index(item) - items.index(other)) / counts[item]
        best = max(nearest, key=lambda other: nearest[other] / total + max(rule[other] for rule in rules.values()))
        agreed.append(str(best) in names(model.bought_together(cart, k=3)))
    assert np.mean(agreed) > 0.9


def test_orders_go_by_their_id_or_else_by_time():
    model = Recommender()
    model.learn(["ann"] * 5, list("abcda"), [START] * 5, types=["purchase"] * 5, orders=[1, 2, 1, 2, 1])
    order(model, "ann", "e", number=1, time=START + DAY)
    order(model, "bob", "f", "g", "f")
    order(model, "bob", "h", time=START + DAY)
    assert stored_orders(model) == [set("ace"), set("bd"), set("fg"), set("h")]
    assert {entry.purchases for user in ("ann", "bob") for entry in model.user(user).items} == {1}


def test_a_huge_order_is_stored_in_bounded_parts_and_a_huge_cart_is_answered():
    model = Recommender()
    order(model, "wholesaler", *range(900), number=1)
    assert [len(items) for items in stored_orders(model)] == [LONGEST_ORDER] * 3 + [900 - 3 * LONGEST_ORDER]
    assert len(model.bought_together(range(10, 10_000))) == 10
    with pytest.raises(InputError, match="items has 10001 entries"):
        model.bought_together(range(10_001))


def test_one_buyer_cannot_outvote_the_others():
    model = Recommender()
    for user in range(20):
        order(model, user, "phone", "case")
    for number in range(400):
        order(model, "seller", "phone", "spam", number=number, time=START + number * DAY)
    assert names(model.bought_together("phone", k=1)) == ["case"]


def test_a_forget_erases_the_orders_of_all_of_a_users_ids():
    model = Recommender()
    for number, user in enumerate(["ann", "visitor", "bob", "visitor", "ann"]):
        order(model, user, "phone", f"{user}-{number}", number=number)
    model.merge("visitor", "ann")
    assert [items[1] for items in model.user("ann").orders] == ["ann-0", "visitor-1", "visitor-3", "ann-4"]
    model.forget("ann")
    assert stored_orders(model) == [{"phone", "bob-2"}]
    assert names(model.bought_together("phone", k=1)) == ["bob-2"]


def test_at_the_limit_a_rare_item_keeps_its_orders_however_events_are_batched(monkeypatch):
    monkeypatch.setattr("stream_rec.users.orders.MOST_LINES", 300)
    users = np.arange(2000) // 2 % 150
    items = ["tuba", "mute", *(f"common-{at % 5}" for at in range(1998))]
    columns = users, items, START + np.arange(2000) * 1000, np.ones(2000), ["purchase"] * 2000, np.arange(2000) // 2
    whole, pieces = Recommender(), Recommender()
    whole.learn(*columns)
    for start in range(0, 2000, 333):
        pieces.learn(*(column[start : start + 333] for column in columns))
        pieces = restarted(pieces)
    assert differing_arrays(whole, pieces) == []
    assert sum(map(len, stored_orders(whole))) <= 300 and {"tuba", "mute"} in stored_orders(whole)
    for user in range(150):
        whole.forget(user)
    assert stored_orders(whole) == []


def test_without_orders_views_and_then_trends_fill_in():
    model = Recommender()
    assert model.bought_together([]) == []
    model.learn(np.arange(400) // 2, ["a", "b", "c", "d"] * 100)
    assert names(model.bought_together("a", k=1)) == ["b"]
    assert model.bought_together("unknown") == model.trending()
