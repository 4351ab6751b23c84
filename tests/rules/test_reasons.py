"""What an answer says of its items is true, and `similar` for a user stays similar."""

import numpy as np

from stream_rec import Recommender
from tests.support.library import names
from tests.support.small_shop import ATTRIBUTES, ITEMS, small_shop


def kinds(answer):
    return [[reason.kind for reason in reasons] for reasons in answer.reasons]


def test_fields_come_only_on_request_with_none_for_what_is_missing(model):
    answer = model.recommend(0, 100, fields=["tags", "maker"])
    assert answer.fields == [{name: ATTRIBUTES[item].get(name) for name in ("tags", "maker")} for item in names(answer)]
    assert None in [each["maker"] for each in answer.fields]
    assert model.recommend(0).fields is model.recommend(0).reasons is answer.reasons is None


def test_a_reason_names_a_click_of_that_user_and_a_fact_of_the_log(model):
    histories = [set(model.history(user)) for user in range(2500)]
    given = set()
    for user in range(30):
        answer = model.recommend(user, 150, exclude="none", explain=True)
        for item, (reason,) in zip(names(answer), answer.reasons, strict=True):
            given.add(reason.kind)
            assert (reason.kind == "clicked_before") == (item in histories[user])
            if reason.kind in ("clicked_together", "similar"):
                assert reason.item in histories[user] and reason.item in reason.text
            if reason.kind == "clicked_together":
                assert any({item, reason.item} <= history for history in histories)
            if reason.kind == "similar":
                ours, theirs = model.item_vector(item)[:-1], model.item_vector(reason.item)[:-1]
                assert ours @ theirs >= 0.399 * np.linalg.norm(ours) * np.linalg.norm(theirs)
    assert given >= {"clicked_before", "clicked_together", "popular"}


def test_a_list_that_is_not_personal_names_no_click(model):
    for answer in (model.trending(300, user=0, explain=True), model.recommend("stranger", 300, explain=True)):
        assert kinds(answer)[0] == ["popular"] and kinds(answer)[-1] == ["best_left"]
        assert all(reason.item is None for (reason,) in answer.reasons)
    assert kinds(model.newest(k=2, explain=True)) == [["new"], ["new"]]


def test_each_rule_is_named_on_just_the_items_that_it_touched(model):
    rules = {"boost": {"price < 50": 2, "sale = true": 0.9}, "promote": {"brand = 'brand-21'": 2}, "pin": {"3-99": 3}}
    answer = model.recommend(0, 30, explain=True, **rules)
    for item, said in zip(names(answer), kinds(answer), strict=True):
        known = ATTRIBUTES[item]
        facts = {"boosted": known["price"] < 50, "buried": known["sale"], "pinned": item == "3-99"}
        assert {kind: kind in said for kind in facts} == facts
        assert ("promoted" in said) == (known["brand"] == "brand-21")


def test_an_item_of_a_cart_is_named_only_if_they_were_ordered_together():
    model = small_shop()
    for buyer in range(30):
        model.learn([f"buyer-{buyer}"] * 2, ["0-1", "2-50"], types=["purchase"] * 2, orders=[buyer + 1] * 2)
    answer = model.bought_together(["1-1", "0-1"], k=5, explain=True)
    assert answer[0].item == "2-50" and (answer.reasons[0][0].kind, answer.reasons[0][0].item) == (
        "bought_together",
        "0-1",
    )
    assert ["bought_together"] not in kinds(answer)[1:]


def test_similar_for_a_user_keeps_to_the_item_and_leaves_out_what_they_saw(model):
    for user in (0, 1, 2):
        listed = names(model.similar("1-1", 10, user=user))
        assert all(item in ITEMS[100:200] for item in listed) and not {"1-1", *model.history(user)} & set(listed)
    assert model.similar("1-1", user="stranger") == model.similar("1-1")
    assert names(model.similar("unknown", 10, user=2))[0].startswith("2-")


def test_similar_for_a_user_leans_to_their_taste():
    """Everyone clicks the plain mug, and otherwise only red things or only blue ones."""
    model, draw = Recommender(effort="fast"), np.random.default_rng(0)
    for user in range(1500):
        items = [f"{['red', 'blue'][user % 2]}-{number}" for number in draw.choice(30, 5, replace=False)]
        items.insert(draw.integers(6), "mug")
        model.learn([user] * 6, items)
    for user, colour in [(0, "red"), (1, "blue")]:
        assert sum(item.startswith(colour) for item in names(model.similar("mug", 10, user=user))) >= 8
