"""Attributes get their types from their values, and keep them through every change of the model."""

import logging
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.catalogue.attributes import MAX_ATTRIBUTES
from stream_rec.events import Kind, Listing, Time
from tests.support.library import START, Event, batch_of, differing_arrays, holds_text, names, restarted


def passing(model, where, **params):
    return sorted(names(model.trending(1000, where=where, params=params)))


def listed(**columns):
    """Items "0", "1" and so on, with these values of each attribute."""
    model = Recommender()
    for item, values in enumerate(zip(*columns.values(), strict=True)):
        model.describe(item, attributes=dict(zip(columns, values, strict=True)))
    return model


def test_each_kind_of_value_comes_back_with_its_type():
    moment = datetime(2026, 5, 1, 12, 0, 0, 123000, UTC)
    given = {"price": 29.9, "stock": 3, "brand": "acmé", "organic": False, "published": moment, "regions": ["de", "fr"]}
    model = Recommender()
    model.describe("kettle", "Steel kettle", ["kitchen"], attributes=given | {"sizes": [], "nothing": None})
    item = restarted(model, train=False).item("kettle")
    assert (item.title, item.categories, item.available, item.listed) == ("Steel kettle", ["kitchen"], True, True)
    assert repr(item.attributes) == repr(given | {"sizes": []})
    types = {each.name: (each.type, each.is_list) for each in model.attributes()}
    assert [types[name] for name in given] == [
        *((kind, False) for kind in ("number", "number", "text", "boolean", "time")),
        ("text", True),
    ]
    assert model.item("unknown") is None


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([5, 29.9, "7.5", Decimal("1.10"), np.float32(29.9), float("nan")], [5, 29.9, 7.5, 1.1, 29.9, None]),
        (["N/A", 12, "13"], [None, 12, 13]),
        (["M", 42, "007"], ["M", "42", "007"]),
        ([True, "false", 1, np.False_], [True, False, True, False]),
        (["red", ["red", "blue"], {"green"}], [["red"], ["red", "blue"], ["green"]]),
        ([[], [38, 38.5]], [[], [38, 38.5]]),
        (
            ["2026-01-02T01:00:00+01:00", date(2026, 1, 2), 1767312000, np.datetime64("2026-01-02")],
            [datetime(2026, 1, 2, tzinfo=UTC)] * 4,
        ),
    ],
)
def test_values_are_converted_where_nothing_is_lost(values, stored):
    model = listed(value=values)
    assert [model.item(item).attributes.get("value") for item in range(len(values))] == stored
    assert model.stats().refused_values == {}


def test_a_value_of_the_wrong_type_is_counted_and_named_and_the_rest_of_its_listing_is_kept(caplog):
    with caplog.at_level(logging.WARNING):
        model = listed(price=[10, "cheap", True, 20], brand=["a", "b", "c", "d"])
    model.update(0, attributes={"price": "dear"})
    assert passing(model, "price > 0") == ["0", "3"] and passing(model, "price IS NULL AND brand = 'b'") == ["1"]
    assert restarted(model).stats().refused_values == {"price": 3}
    assert caplog.text.count("not stored") == 1 and "'price' of item '1' is 'cheap', not a number" in caplog.text
    assert model.attributes()[0].example == "'price' of item '0' is 'dear', not a number"


def test_an_attribute_that_no_item_has_any_more_takes_a_new_type():
    model = listed(size=[1])
    assert passing(model, "size = 1") == ["0"]
    model.update(0, attributes={"size": None})
    model.update(0, attributes={"size": "M"})
    assert passing(model, "size = 'M'") == ["0"]


def test_big_integers_stay_exact_and_a_fraction_among_them_is_refused():
    model = listed(code=[2**53, 2**53 + 1, 0.5, 2**64])
    assert passing(model, f"code = {2**53 + 1}") == passing(model, "code > $x", x=float(2**53)) == ["1"]
    assert model.stats().refused_values == {"code": 2}


def test_the_first_fraction_keeps_the_integers_that_a_filter_has_already_read():
    model = listed(price=[-3, 0, 30])
    assert passing(model, "price < 29.9") == ["0", "1"]
    model.describe(3, attributes={"price": 29.9})
    assert passing(model, "price BETWEEN 0 AND 29.9") == ["1", "3"]


def test_what_is_past_a_limit_is_counted_and_never_stops_a_listing():
    model = Recommender()
    model.describe(
        "a", "Kept", attributes={"long": "x" * 1025, "many": list(range(257)), "n" * 129: 1, "bad": "\ud800"}
    )
    model.describe("b", attributes={f"list{number}": list(range(200)) for number in range(3)})
    model.describe("c", attributes={f"name{number}": 1 for number in range(300)})
    assert model.titles(["a"]) == ["Kept"] and model.item("a").attributes == {}
    assert list(model.item("b").attributes) == ["list0", "list1"]
    assert len(model.item("c").attributes) == MAX_ATTRIBUTES - 2  # the names that no item had were given up
    assert model.stats().refused_values == {"": 5 + 300 - (MAX_ATTRIBUTES - 2)}


@pytest.mark.parametrize("attributes", [{"a": {"b": 1}}, {"a": [[1]]}, {"a": b"x"}, {1: 1}, ["a"]])
def test_what_is_no_value_at_all_raises(attributes):
    with pytest.raises(InputError, match="attribute"):
        Recommender().describe("a", attributes=attributes)


def test_an_update_changes_only_what_it_names_and_describe_replaces_all():
    model = Recommender()
    model.describe(
        "a", "Kettle", ["kitchen"], available=False, attributes={"price": 30, "brand": "acme", "tags": ["x"]}
    )
    model.update("a", attributes={"price": 25, "tags": None, "regions": ["de", "fr"]})
    item = model.item("a")
    assert (item.title, item.categories, item.available) == ("Kettle", ["kitchen"], False)
    assert item.attributes == {"price": 25, "brand": "acme", "regions": ["de", "fr"]}
    model.update("a", available=True)
    assert passing(model, "price = 25 AND 'kitchen' IN categories") == ["a"]
    model.describe("a", attributes={"price": 1})
    assert model.item("a").attributes == {"price": 1} and passing(model, "brand = 'acme'") == []


def test_a_new_price_does_not_bring_back_a_removed_item_and_a_title_does():
    model = listed(price=[1])
    model.remove(0)
    model.update(0, attributes={"price": 2})
    assert model.trending() == []
    model.update(0, title="Back")
    assert names(model.trending()) == ["0"]


def changing_catalogue(seed, count, items):
    draw = random.Random(seed)
    for number in range(count):
        values = {
            "price": draw.choice([draw.randrange(100), draw.randrange(100) + (number > 50) / 2, "dear", None]),
            "note": f"note {number} " * draw.randrange(20),
            "tags": draw.choice([(), "x", ("x", "y", f"tag {number}")]),
            "added": draw.choice([Time(number), "2026-01-01"]),
        }
        listing = Listing(attributes=dict(draw.sample(list(values.items()), 3)), partial=draw.random() < 0.5)
        kind = draw.choices([Kind.DESCRIBE, Kind.CLICK, Kind.REMOVE], [10, 3, 1])[0]
        item = f"item-{draw.randrange(items)}"
        yield Event(
            kind, "u" * (kind == Kind.CLICK), item, START + number, 1, listing if kind == Kind.DESCRIBE else None
        )


def test_batches_restarts_and_queries_change_no_bit():
    events, whole, pieces = (
        list(changing_catalogue(0, 1200, 150)),
        Recommender(max_items=100),
        Recommender(max_items=100),
    )
    whole.apply(batch_of(events))
    for start in range(0, len(events), 97):
        pieces.apply(batch_of(events[start : start + 97]))
        passing(pieces, "price < 50 OR 'x' IN tags")
        pieces = restarted(pieces) if start % 5 == 0 else pieces
    assert whole.stats().evicted_items > 0 and whole.stats().refused_values["price"] > 0
    assert differing_arrays(whole, pieces) == []


def test_filters_and_values_follow_the_items_through_evictions():
    model = Recommender(max_items=64)
    for item in range(400):
        model.describe(item, categories=[f"c{item % 3}"], attributes={"number": item, "name": f"name-{item}."})
        if item % 37 == 0:
            held = [each for each in range(item + 1) if model.item(each)]
            assert all(model.item(each).attributes == {"number": each, "name": f"name-{each}."} for each in held)
            wanted = sorted(str(each) for each in held if each > item - 20 and each % 3 == 0)
            assert passing(model, f"number > {item - 20} AND 'c0' IN categories") == wanted
    assert model.attributes()[0].items == model.stats().items and not holds_text(model, "name-0.")


def test_attributes_count_in_the_memory_budget_and_replaced_texts_are_let_go():
    model, texts = Recommender(memory_mb=1), {f"text{number}": "" for number in range(40)}
    for item in range(600):
        model.describe(item, attributes={name: f"{item} {name} ".ljust(1000, "!") for name in texts})
    assert 0 < model.stats().evicted_items < 500
    small = Recommender()
    for turn in range(600):
        small.update("a", attributes={"note": f"{turn}".ljust(1000, "!")})
    assert small.stats().memory_bytes < 300_000
