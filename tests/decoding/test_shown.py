"""Shown lists, impressions that come one by one, and request ids."""

import pytest

from stream_rec.runtime.intake import Intake
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery
from tests.support.decoding import click, decode, deliveries, events_of, meanings, outcomes


def shown(items, **more):
    return {"event_type": "shown", "user_id": "u", "request_id": "r", "items": items} | more


def places(events):
    return list(zip(events.items.to_pylist(), events.weights.tolist(), strict=True))


@pytest.mark.parametrize(
    "value",
    [
        shown(["a", 7]),
        shown([{"item_id": "a"}, {"id": 7}], event_type="impression"),
        shown(["a", 7], event_type=None),
        shown(["a", 7], item_id="the page's own"),
        shown(None, item_ids=["a", 7]),
    ],
)
def test_a_list_gives_its_items_in_order_and_a_click_its_own_request_id(value):
    events = decode([click(request_id="r"), value, click(request_id="x" * 200)]).events
    assert (meanings(events), places(events)[1:3]) == (["view", "shown", "shown", "view"], [("a", 1), ("7", 2)])
    assert events.requests.to_pylist() == ["r", "r", "r", ""]


@pytest.mark.parametrize("mapping", [{}, {"item": "items[].item_id", "time": "items[].at"}], ids=["whole", "split"])
def test_a_bad_element_is_counted_and_the_others_are_kept(mapping):
    bad = [{"item_id": id} for id in (None, "x" * 2000, "1.23457E+11")]
    values = [
        shown([{"item_id": "a"}, *bad, {"item_id": "b"}]),
        shown(bad[:1] * 2),
        shown([]),
        shown([{"item_id": "c"}]),
    ]
    decoded = decode(values, **mapping)
    assert places(decoded.events) == [("a", 1), ("b", 2), ("c", 1)]
    assert outcomes(decoded) == ["accepted", "no_item", "empty_list", "accepted"]
    assert (decoded.tally().skipped, decoded.part(1, 4).tally().skipped) == (3, 0)


def test_the_mappings_own_list_says_which_field_is_the_id():
    assert places(decode([shown([{"id": "line", "sku": "a"}])], item="items[].sku").events) == [("a", 1)]


def test_a_list_that_comes_twice_is_dropped_whole():
    decoded = decode([shown(["a", "b"], id=1), shown(["c", "d"], id=2), shown(["a", "b"], id=1)], event_id="id")
    delivery = Intake(Ledger(), 100).admit(Delivery(decoded.events, decoded.tally(), {}))
    assert "".join(delivery.events.items.to_pylist()) == "abcd"
    assert (delivery.tally.accepted, delivery.tally.ignored) == (2, {"duplicate": 1})


def test_a_log_with_a_row_for_each_impression_gives_places_and_clicks(tmp_path):
    path = tmp_path / "impressions.csv"
    path.write_text(
        "user_id,item_id,timestamp,request_id,position,clicked\nu,a,1e9,r,0,0\nu,b,1e9,r,1,1\nu,c,1e9,r,2,0\n"
    )
    events = events_of(deliveries(path, mapping={"clicked": "clicked", "first_position": 0}))
    assert (meanings(events), places(events)) == (
        ["shown", "shown", "view", "shown"],
        [*zip("abbc", (1, 2, 1, 3), strict=True)],
    )
    assert events.requests.to_pylist() == ["r"] * 4


def test_a_log_of_impressions_that_is_exported_again_is_not_learnt_twice(tmp_path):
    rows = [f"u{n % 7},i{n},{1_700_000_000 + n},impression\n" for n in range(60)]
    for name, count in (("first.csv", 40), ("again.csv", 60)):
        (tmp_path / name).write_text("user_id,item_id,timestamp,event_type\n" + "".join(rows[:count]))
    *_, last = deliveries(tmp_path / "first.csv")
    assert len(events_of(deliveries(tmp_path / "again.csv", last.position))) == 20


def test_each_list_of_a_batch_counts_its_own_places():
    event = {"type": "track", "userId": "u", "event": "Product List Viewed"}
    lists = [event | {"properties": {"products": [{"product_id": id} for id in ids]}} for ids in ("ab", "cd")]
    order = lists[0] | {"event": "Order Completed"}
    for batch in (lists, [*lists, order]):
        assert places(decode([{"batch": batch}], preset="segment").events)[:4] == [
            *zip("abcd", (1, 2, 1, 2), strict=True)
        ]
