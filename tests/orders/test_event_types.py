"""Histories keep each event's type and time, and lists honour them."""

import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from stream_rec import InputError, Recommender
from stream_rec.events import EventType
from stream_rec.users.actions import MOST_ACTIONS
from tests.support.library import START, clubs, differing_arrays, names, restarted
from tests.support.shopping import Shopper, random_shopping


@pytest.fixture
def model():
    return clubs(Recommender(max_history=16), 2000)


def all_lists(model, user, **options):
    everything = [f"{club}-{number}" for club in range(4) for number in range(20)]
    return [
        names(model.recommend(user, 100, **options)),
        names(model.recommend_many([user], 100, **options)[0]),
        names(model.trending(100, user=user, **options)),
        names(model.similar("3-0", 100, user=user, **options)),
        names(model.rank(everything, user, **options)),
    ]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"exclude": "none"}, {"0-1", "0-2", "0-3"}),
        ({"include_seen": True}, {"0-1", "0-2", "0-3"}),
        ({"exclude": "purchased"}, {"0-1", "0-2"}),
        ({"exclude": "seen"}, set()),
        ({"include_seen": False}, set()),
    ],
)
def test_each_list_leaves_out_what_exclude_names_and_what_was_rejected(model, options, kept):
    ann = Shopper(model, "ann").view("0-1", "0-2", "0-3", "0-4").cart("0-2").purchase("0-3", "0-5")
    ann.dislike("0-4").send("return", "0-5").view("0-4", "0-5")
    for listed in all_lists(model, "ann", **options):
        assert set(listed) & {"0-1", "0-2", "0-3", "0-4", "0-5"} == kept
    assert all({"0-4", "0-5"} <= set(listed) for listed in all_lists(model, "bob"))


def test_purchases_and_dislikes_outlast_any_number_of_views(model):
    ann = Shopper(model, "ann").purchase("0-1").dislike("0-2")
    ann.view(*[f"other-{number}" for number in range(100)])
    assert "0-1" not in model.history("ann")
    for exclude in ("purchased", "seen"):
        assert not {"0-1", "0-2"} & set(names(restarted(model).recommend("ann", 500, exclude=exclude)))


def test_a_full_list_of_actions_loses_carts_before_purchases(model):
    Shopper(model, "ann").purchase("0-1").dislike("0-2").cart(*range(MOST_ACTIONS + 10))
    held = [entry.item for entry in model.user("ann").items]
    assert held[:3] == ["0-1", "0-2", "12"] and len(held) == MOST_ACTIONS


@pytest.mark.parametrize("rejection", ["dislike", "return"])
def test_a_rejected_item_stops_shaping_the_list_until_it_is_bought_again(model, rejection):
    replica = restarted(model, train=False)
    ann = Shopper(replica, "ann").view("0-1").purchase("1-1")
    assert not np.array_equal(replica.user_vector("ann"), replica.user_vector(recent=["0-1"]))
    ann.send(rejection, "1-1").view("1-1")
    assert np.array_equal(replica.user_vector("ann"), replica.user_vector(recent=["0-1"]))
    replica.learn(["ann"], ["1-1"], [START], types=["purchase"])  # the first purchase, come again
    assert replica.history("ann") == ["0-1"]
    ann.purchase("1-1")
    assert replica.history("ann") == ["0-1", "1-1"]
    replica.learn(["ann"], ["1-1"], [START], types=[rejection])  # one from before that purchase, come late
    assert replica.history("ann") == ["0-1", "1-1"]


def test_a_removal_from_the_cart_undoes_the_addition_and_nothing_else(model):
    ann = Shopper(model, "ann").view("0-1", "0-2", "0-3").purchase("0-4")
    before = [(entry.item, entry.weight) for entry in model.user("ann").items]
    ann.cart("1-1", "0-1", "1-1")
    assert model.history("ann") == ["0-2", "0-3", "0-4", "0-1", "1-1"]
    ann.send("cart_removal", "0-1", "1-1", "0-2", "0-4", "2-2")
    assert model.history("ann") == ["0-1", "0-2", "0-3", "0-4"]
    assert sorted((entry.item, entry.weight) for entry in model.user("ann").items) == [*before, ("1-1", 0)]
    assert "1-1" in names(model.recommend("ann", 100))


def test_user_gives_types_times_aliases_and_tombstones(model):
    Shopper(model, "visitor").view("0-1", "0-2").cart("0-2")
    Shopper(model, "ann", START + 600_000).purchase("0-2")
    model.merge("visitor", "ann")
    model.describe("0-2", "A pot")
    held = model.user("visitor")
    assert [each.title for each in held.items] == [None, "A pot"]
    assert (held.user, held.known, held.forgotten, held.aliases) == ("ann", True, False, ["visitor"])
    assert [(each.item, each.types, each.count, each.weight, each.purchases) for each in held.items] == [
        ("0-1", ["view"], 1, 1, 0),
        ("0-2", ["view", "cart", "purchase"], 3, 3, 1),
    ]
    assert held.items[1].time == held.items[1].last_purchase == datetime.fromtimestamp(START / 1000 + 610, UTC)
    model.forget("ann")
    assert [(each.known, each.forgotten, each.items) for each in map(model.user, ["ann", "visitor", "bob"])] == [
        (False, True, []),
        (False, True, []),
        (False, False, []),
    ]
    assert not model.export().arrays["actions.entries"]["time"].any()


def test_a_merge_hides_what_either_id_rejected(model):
    Shopper(model, "visitor").view("0-1").dislike("0-2", "0-3")
    Shopper(model, "ann", START + 600_000).view("0-2").dislike("0-1").purchase("0-3")
    model.merge("visitor", "ann")
    assert model.history("ann") == ["0-3"]
    assert {entry.item for entry in model.user("ann").items if entry.hidden} == {"0-1", "0-2"}


@pytest.mark.parametrize("seed", range(3))
def test_a_random_stream_gives_an_oracles_exclusions(seed):
    model, events, held = Recommender(), random_shopping(seed, 3000), {}
    model.learn(*zip(*events, strict=True))
    for user, item, _, _, kind, _ in events:
        state = held.setdefault(user, {}).setdefault(item, set())
        state -= {"purchase": {"cart", "dislike", "return"}, "cart_removal": {"cart"}}.get(kind, set())
        state |= {kind} - {"cart_removal"}
    for user, states in held.items():
        everything = set(states)
        shown = {item for item, state in states.items() if not state & {"dislike", "return"}}
        assert set(model.history(user)) == {item for item in shown if states[item]}
        for exclude, kinds in {"none": set(), "purchased": {"purchase"}, "seen": {"view", "cart", "purchase"}}.items():
            expected = {item for item in shown if not states[item] & kinds}
            assert set(names(model.rank(everything, user, exclude=exclude))) == expected


def test_batches_restarts_and_evictions_change_no_bit():
    events, draw = random_shopping(0, 4000, users=90, items=150), random.Random(0)
    whole, pieces = (Recommender(max_users=64, max_items=100, max_history=16) for _ in range(2))
    whole.learn(*zip(*events, strict=True))
    while events:
        count = draw.randrange(1, 300)
        pieces.learn(*zip(*events[:count], strict=True))
        events, pieces = events[count:], restarted(pieces) if draw.random() < 0.3 else pieces
    assert whole.stats().evicted_users and whole.stats().evicted_items
    assert differing_arrays(whole, pieces) == []


def test_purchases_follow_their_user_and_item_through_evictions():
    model = Recommender(max_users=32, max_items=32)
    for number in range(200):
        Shopper(model, number).purchase(f"own-{number}")
        if number >= 20:
            Shopper(model, "ann").view("kept", "hated").purchase("kept").dislike("hated")
    assert [(each.item, each.hidden) for each in model.user("ann").items] == [("kept", False), ("hated", True)]
    assert [each.item for each in model.user(195).items if each.purchases] == ["own-195"]


@pytest.mark.parametrize(
    "types", [["purchase"], np.array(["purchase"]), pa.array(["purchase"]).dictionary_encode(), [EventType.PURCHASE]]
)
def test_types_come_in_any_column(types):
    model = Recommender()
    model.learn(["ann"], ["pot"], types=types, orders=np.array([np.nan]), revenue=[None])
    assert model.user("ann").items[0].types == ["purchase"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"types": ["view", "buy"]}, "type at position 1 is 'buy'; it must be one of view, cart, purchase"),
        ({"types": ["view", None]}, "type at position 1 is None"),
        ({"types": [0, 9]}, "type at position 1 is 9"),
        ({"types": "purchase"}, "types must be a list"),
        ({"types": ["view"]}, "2 users but 1 types"),
        ({"orders": [1, 1]}, "need types"),
        ({"types": ["purchase"] * 2, "orders": [1, 1.5]}, "must be text or an integer"),
        ({"types": ["purchase"] * 2, "revenue": [1, np.inf]}, "revenue at position 1"),
        ({"types": ["purchase"] * 2, "revenue": [1, "much"]}, "revenue must be numbers"),
    ],
)
def test_a_bad_column_is_named_and_nothing_is_learnt(columns, message):
    model = Recommender()
    with pytest.raises(InputError, match=message):
        model.learn(["ann", "ann"], ["pot", "pan"], **columns)
    assert not model.knows_user("ann")


def test_a_bad_exclude_is_refused(model):
    with pytest.raises(InputError, match="one of seen, purchased, none, not 'bought'"):
        model.recommend("ann", exclude="bought")
    with pytest.raises(InputError, match="contradicts"):
        model.recommend("ann", exclude="seen", include_seen=True)
