"""Event types, orders and revenue."""

import pytest

from stream_rec.events.columns import order_hashes
from tests.support.decoding import by_message, click, decode, deliveries, events_of, meanings, outcomes


def test_the_usual_names_give_each_type():
    names = ["Product Viewed", "like", "addToCart", "Remove from Cart", "buy", "thumbs-down", "com.shop.order.refunded"]
    found = meanings(decode([click(event_type=name) for name in names]).events)
    assert found == ["view", "view", "cart", "cart_removal", "purchase", "dislike", "return"]


def test_a_setting_names_a_type_and_a_weight_keeps_a_purchase_one():
    types = {"Kauf": "purchase", "4": "dislike", "buy": 7, "dislike": 0, "refund": 2}
    decoded = decode([click(event_type=name) for name in types], types=types)
    assert meanings(decoded.events) == ["purchase", "dislike", "purchase", "view"]
    assert (decoded.events.weights.tolist(), outcomes(decoded)[3]) == ([3, 1, 7, 2], "event_type")


def test_an_event_with_no_type_is_a_purchase_if_it_has_an_order_or_the_mapping_says_so():
    values = [click(order_id=7), click(), click(event_type="view", order_id=7)]
    assert meanings(decode(values).events) == ["purchase", "view", "view"]
    assert meanings(decode(values, default_type="purchase").events) == ["purchase", "purchase", "view"]


@pytest.mark.parametrize(
    ("fields", "revenue"),
    [
        ({"price": 9.5, "quantity": 2}, 19),
        ({"price": "29.90"}, 29.9),
        ({"unit_price": "1.299,50 €", "quantity": "2"}, 2599),
        ({"price": "$1,299.50", "revenue": 1}, 1299.5),
        ({"revenue": 30, "quantity": 3}, 30),
        ({"price": 4, "quantity": -2}, 8),
        ({"price": "(4.00)", "quantity": "2-"}, 8),
        ({"price": "free"}, 0),
        ({"price": "1,234"}, 0),
        ({"price": 1e300, "quantity": 1e300}, 0),
    ],
)
def test_revenue_is_price_times_quantity_and_never_costs_the_purchase(fields, revenue):
    values = [click(event_type="purchase", **fields), click(price=5), click(event_type="purchase", price=1)]
    assert decode(values).events.revenue.tolist() == [revenue, 0, 1]
    assert decode(values).tally().skipped == (fields.get("price") in ("free", "1,234"))


def test_each_line_of_an_order_has_its_own_revenue_and_lines_with_no_price_share_the_total():
    mapping = {"item": "lines[].sku", "price": "lines[].price", "quantity": "lines[].n", "event_id": "order_id"}
    priced = [{"sku": "a", "price": 2, "n": 3}, {"price": 5}, {"sku": "b", "price": 7}]
    values = [{"order_id": 1, "lines": priced}, {"lines": [{"sku": "v"}]}]
    values += [{"order_id": 2, "revenue": 9, "lines": [{"sku": "c"}, {"sku": "d"}]}]
    decoded = decode(values := [{"user_id": "u"} | each for each in values], **mapping)
    assert ("".join(decoded.events.items.to_pylist()), decoded.events.revenue.tolist()) == (
        "abvcd",
        [6, 7, 0, 4.5, 4.5],
    )
    assert decoded.events.orders.tolist() == order_hashes([1, 1, None, 2, 2]).tolist()
    assert decoded.tally().skipped == 1
    assert by_message(decoded) == [by_message(decode([each], **mapping))[0] for each in values]


@pytest.mark.parametrize(
    ("fields", "mapping", "meaning"),
    [
        ({"quantity": -1}, {}, "return"),
        ({"quantity": "1-"}, {}, "return"),
        ({"quantity": -1}, {"negative": []}, "view"),
        ({"quantity": -1, "event_type": "cart"}, {}, "cart_removal"),
        ({"status": "wc-refunded"}, {"negative": "status"}, "return"),
        ({"status": "partially_refunded"}, {"negative": "status"}, "view"),
        ({"status": "failed"}, {"negative": "status"}, None),
        ({"cancelled_at": "2024-05-01"}, {"negative": "cancelled_at"}, None),
        ({"vote": -1}, {"negative": "vote"}, "dislike"),
        ({"stars": "2.5"}, {"rating": "stars", "weight": "stars"}, "dislike"),
        ({"stars": 3}, {"rating": "stars"}, "view"),
        ({"stars": 3}, {"rating": "stars", "dislike_below": 5}, "dislike"),
    ],
)
def test_values_can_take_interest_back(fields, mapping, meaning):
    assert meanings(decode([click(**fields)], **mapping).events) == [meaning] * bool(meaning)


def test_a_file_of_orders_keeps_its_types_orders_and_revenue_through_sorting(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("User ID,Item ID,Timestamp,Order ID,Unit Price,Quantity\nu,b,2e9,8.0,2.50,-2\nu,a,1e9,7,$3.00,1\n")
    events = events_of(deliveries(path))
    assert (meanings(events), events.revenue.tolist()) == (["purchase", "return"], [3, 5])
    assert events.orders.tolist() == order_hashes([7, 8]).tolist()
