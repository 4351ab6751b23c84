"""boost, promote, pin, max_per and fallback, against plain Python over every item's exact score."""

import math
import random
from collections import Counter

import pytest

from stream_rec import FilterError, InputError, Recommender
from stream_rec.ranking.ranker import Ranker
from tests.support.library import names
from tests.support.small_shop import ATTRIBUTES, ITEMS, SOLD_OUT, small_shop

EXPRESSIONS = {
    "price < 50": lambda item: item["price"] < 50,
    "price > 90": lambda item: item["price"] > 90,
    "sale = true": lambda item: item["sale"],
    "brand = 'brand-21'": lambda item: item["brand"] == "brand-21",
    "'wool' IN tags": lambda item: "wool" in item["tags"],
    "maker < 30": lambda item: item.get("maker", 99) < 30,
}


def holds(text, item):
    return EXPRESSIONS[text](ATTRIBUTES[item])


def values(item, attribute):
    value = ATTRIBUTES[item].get(attribute)
    return [] if value is None else value if isinstance(value, list) else [value]


def oracle(model, user, k, where=None, boost=(), promote=(), pin=(), max_per=()):
    boost, promote, pin, max_per = map(dict, (boost, promote, pin, max_per))
    hidden = SOLD_OUT | set(model.history(user))
    scores = {
        item: score + sum(math.log(factor) for text, factor in boost.items() if holds(text, item))
        for item, score in model.rank(ITEMS, user)
        if item not in hidden and (where is None or holds(where, item))
    }
    pins = sorted((place, item) for item, place in pin.items() if item in scores)
    page = [item for place, item in pins if place <= k]

    def fill(until, wanted):
        for item in sorted(scores, key=scores.get, reverse=True):
            full = any(
                sum(value in values(other, attribute) for other in page) >= most
                for attribute, most in max_per.items()
                for value in values(item, attribute)
            )
            if len(page) < min(until, k) and item not in page and item not in pin and wanted(item) and not full:
                page.append(item)

    for text, places in promote.items():
        fill(len(page) + places - sum(holds(text, item) for item in page), lambda item, text=text: holds(text, item))
    fill(k, lambda item: True)
    page = sorted((item for item in page if item not in pin), key=scores.get, reverse=True)
    for place, item in pins:
        if len(page) < k:
            page.insert(place - 1, item)
    return page


def drawn_rules(draw):
    def some(keys, most, choices):
        return {key: draw.choice(choices) for key in draw.sample(list(keys), draw.randint(0, most))}

    pinned = draw.sample([*ITEMS, *SOLD_OUT, "unknown"], draw.randint(0, 3))
    return {
        "where": draw.choice([None, None, *EXPRESSIONS]),
        "boost": some(EXPRESSIONS, 3, [1e-4, 0.5, 1, 2, 30, 1e4]),
        "promote": some(EXPRESSIONS, 2, [1, 3, 8]),
        "pin": dict(zip(pinned, draw.sample(range(1, 13), len(pinned)), strict=True)),
        "max_per": some(["brand", "maker", "tags"], 2, [1, 2, 5]),
    }


def test_among_allowed_items_every_mix_of_rules_gives_exactly_the_oracles_list(model):
    draw = random.Random(0)
    for _ in range(200):
        user, k, rules = draw.randrange(2500), draw.choice([1, 5, 10, 20, 33]), drawn_rules(draw)
        answer = model.recommend(user, k, allow=ITEMS, **rules)
        assert names(answer) == oracle(model, user, k, **rules), (user, k, rules)
        assert [score for _, score in answer] == sorted((score for _, score in answer), reverse=True)


@pytest.mark.parametrize("index", ["exact", "approximate"])
def test_through_a_search_the_lists_obey_the_rules_and_nearly_equal_the_oracles(index):
    model, draw, found, wanted = small_shop(index=index), random.Random(1), 0, 0
    for _ in range(100):
        user, k, rules = draw.randrange(2500), draw.choice([5, 10, 20, 33]), drawn_rules(draw)
        rules["max_per"] = dict(list(rules["max_per"].items() - {("tags", n) for n in (1, 2, 5)})[:1])
        listed, exact = names(model.recommend(user, k, **rules)), oracle(model, user, k, **rules)
        assert len(set(listed)) == len(listed) == len(exact)
        assert not set(listed) & (SOLD_OUT | set(model.history(user)))
        assert rules["where"] is None or all(holds(rules["where"], item) for item in listed)
        assert all(listed.index(item) == exact.index(item) for item in rules["pin"] if item in exact)
        for attribute, most in rules["max_per"].items():
            counts = Counter(value for item in listed if item not in rules["pin"] for value in values(item, attribute))
            assert max(counts.values(), default=0) <= most
        found, wanted = found + len(set(listed) & set(exact)), wanted + len(exact)
    assert found / wanted >= 0.95


def test_a_boost_lifts_items_from_far_outside_the_plain_list_and_adds_its_logarithm(model):
    assert not any(holds("brand = 'brand-21'", item) for item in names(model.recommend(0, 60)))
    lifted = model.recommend(0, 10, boost={"brand = $brand": 1e8}, params={"brand": "brand-21"})
    plain = dict(model.rank(names(lifted), 0))
    assert len(lifted) == 10 and all(holds("brand = 'brand-21'", item) for item in plain)
    assert [score - plain[item] for item, score in lifted] == pytest.approx([math.log(1e8)] * 10, abs=1e-4)


def test_each_of_many_boosts_is_searched(model):
    boost = {f"price = {price}": 1e9 for price in range(200, 215)} | {"brand = 'brand-21'": 1e8}
    assert all(holds("brand = 'brand-21'", item) for item in names(model.recommend(0, 10, boost=boost)))


@pytest.mark.parametrize("k", [3, 20, 70])
def test_options_that_change_nothing_leave_the_plain_list(model, k):
    idle = {"boost": {"price < 50": 1}, "pin": {"unknown": 1}, "max_per": {"brand": 1000}}
    for user in range(20):
        assert model.recommend(user, k, fields=["price"], explain=True, **idle) == model.recommend(user, k)


def test_rules_that_the_first_search_settles_need_no_other(model, monkeypatch):
    searches, search = [], Ranker.best_rows
    monkeypatch.setattr(Ranker, "best_rows", lambda *arguments: searches.append(1) or search(*arguments))
    model.recommend(0, 5, boost={"price < 50": 1.1}, max_per={"maker": 2})
    assert len(searches) == 1


def test_rules_can_speak_of_the_item_asked_about(model):
    answer = model.similar("0-1", 5, boost={"brand != item.brand": 1e6})
    assert ATTRIBUTES["0-1"]["brand"] not in {ATTRIBUTES[item]["brand"] for item in names(answer)}


def test_no_rule_or_fallback_brings_back_what_a_filter_hides(model):
    seen, sold_out = model.history(0)[0], min(SOLD_OUT)
    for hidden, filters in [
        (seen, {}),
        (sold_out, {}),
        ("1-1", {"deny": ["1-1"]}),
        ("1-1", {"allow": ["0-90", "0-91"]}),
        ("1-1", {"categories": ["club-0"]}),
        ("1-1", {"where": "item_id != '1-1'"}),
    ]:
        wanted = f"item_id = '{hidden}'"
        rules = {"pin": {hidden: 1}, "promote": {wanted: 1}, "boost": {wanted: 1e9}, "fallback": "trending"}
        assert hidden not in names(model.recommend(0, 500, **rules, **filters))


def test_a_fallback_excludes_what_its_query_does():
    model = Recommender(repeats=True)
    model.learn(["ann", "bob", "bob", "bob"], ["seen", "asked", "seen", "other"])
    assert names(model.similar("asked", user="ann", fallback="trending")) == ["other"]


def test_every_list_query_takes_rules(model):
    rules = {"pin": {"3-99": 2}, "max_per": {"brand": 1}, "k": 4}
    answers = [
        model.trending(**rules),
        model.newest(**rules),
        model.similar("0-1", **rules),
        model.rank(ITEMS, **rules),
    ]
    for answer in answers + model.recommend_many([0, 1], **rules):
        assert answer[1].item == "3-99" and len({ATTRIBUTES[item]["brand"] for item in names(answer)}) == 4


def test_a_fallback_replaces_a_list_that_would_not_be_personal(model):
    assert names(model.recommend("stranger", fallback="newest")) == names(model.newest()) != names(model.trending())
    assert not model.recommend("stranger", fallback="newest").personal
    assert model.recommend(0, fallback="newest") == model.recommend(0)


def test_a_fallback_fills_a_short_list_under_the_same_rules():
    model = small_shop()
    model.learn(["ann"] * 2, ["0-1", "1-1"], types=["purchase"] * 2)
    answer = model.buy_again("ann", 8, fallback="trending", max_per={"brand": 1}, pin={"3-99": 5}, explain=True)
    assert set(names(answer)[:2]) == {"0-1", "1-1"} and answer[4].item == "3-99"
    assert len({ATTRIBUTES[item]["brand"] for item in names(answer)}) == 8
    kinds = [{reason.kind for reason in reasons} for reasons in answer.reasons]
    assert kinds[:2] == [{"bought_before"}] * 2 and all("fallback" in each for each in kinds[2:])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"boost": {"price < 5": 0}}, "factor from 1e-9"),
        ({"boost": {"price < 5": math.nan}}, "not nan"),
        ({"boost": {"price < 5": "2"}}, "not '2'"),
        ({"boost": ["price < 5"]}, "must be a dict"),
        ({"boost": {f"price = {n}": 2 for n in range(17)}}, "16 at most"),
        ({"promote": {"price < 5": 1.5}}, "whole number"),
        ({"promote": {1: 1}}, "must be text"),
        ({"pin": {"a": 0}}, "from 1 to 1000"),
        ({"pin": {"a": 2, "b": 2}}, "place 2 to both"),
        ({"max_per": {"brand": True}}, "whole number"),
        ({"max_per": {"brnad": 1}}, "brand"),
        ({"fields": ["prize"], "allow": []}, "price"),
        ({"fields": "price"}, "fields"),
        ({"fallback": "rank"}, "trending"),
    ],
)
def test_a_bad_rule_gets_an_error_that_names_the_cause(model, rules, cause):
    with pytest.raises(InputError, match=cause):
        model.recommend(0, **rules)


@pytest.mark.parametrize("rule", ["boost", "promote"])
def test_a_fault_in_an_expression_names_its_rule(model, rule):
    with pytest.raises(FilterError) as caught:
        model.recommend(0, **{rule: {"price < 5 AND brnad = 'x'": 2}})
    assert (caught.value.parameter, caught.value.position) == (rule, 14)


def test_max_per_gets_past_long_runs_of_one_value():
    model = Recommender(effort="fast")
    for item in range(3000):
        model.describe(item, attributes={"seller": item // 100})
    assert [int(item) // 100 for item in names(model.newest(k=40, max_per={"seller": 1}))] == list(range(29, -1, -1))
