"""Messages in the shapes that each producer documents."""

import json

import pytest
from xxhash import xxh3_64_intdigest

from stream_rec import Recommender
from stream_rec.events import Kind
from stream_rec.events.columns import order_hashes
from stream_rec.settings.presets import PRESETS
from tests.support.decoding import NOON, click, decode, meanings, message, outcomes, pairs

ISO = "2024-05-01T12:00:00.000Z"


def track(event, user="ann", **properties):
    common = {"type": "track", "userId": user, "anonymousId": "guest", "timestamp": ISO, "context": {"ip": "::1"}}
    return common | {"event": event, "properties": properties}


def snowplow(name, action=None, products=(), installation=None, **columns):
    row = {3: "2024-05-01 12:00:09.000", 15: "guest", 124: "2024-05-01 12:00:00.000", 126: name}
    entities = [{"schema": "iglu:com.snowplowanalytics.snowplow/web_page/jsonschema/1-0-0", "data": {"id": "page"}}]
    product = "iglu:com.snowplowanalytics.snowplow.ecommerce/product/jsonschema/1-0-0"
    entities += [{"schema": product, "data": {"id": id, "price": 1}} for id in products]
    session = "iglu:com.snowplowanalytics.snowplow/client_session/jsonschema/1-0-2"
    entities += [{"schema": session, "data": {"userId": installation, "sessionId": "s"}}] if installation else []
    row[52] = json.dumps({"schema": "iglu:com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-0", "data": entities})
    row[58] = json.dumps({"schema": "unstruct_event", "data": {"schema": name, "data": action}}) if action else ""
    row |= {int(column[1:]): value for column, value in columns.items()}
    return "\t".join(row.get(column, "") for column in range(131)).encode()


def ga4(name, *items, user=None):
    ids = {"user_id": user, "user_pseudo_id": "1.2"}
    return ids | {"event_name": name, "event_timestamp": str(NOON * 1000), "items": [{"item_id": id} for id in items]}


def change(op, after):
    return {"before": None, "after": after, "source": {"ts_ms": NOON}, "op": op, "ts_ms": NOON + 5}


SEGMENT = [
    (track("Product Viewed", product_id="a"), [("ann", "a")]),
    (track("Product Clicked", user=None, product_id=5), [("guest", "5")]),
    (track("Order Completed", products=[{"product_id": "a"}, {"product_id": "b"}]), [("ann", "a"), ("ann", "b")]),
    (track("Product Viewed", sku="s"), [("ann", "s")]),
    (track("Order Completed", products=[{"sku": "s"}, {"product_id": "a", "sku": "t"}]), [("ann", "s"), ("ann", "a")]),
    (track("Product List Viewed", products=[{"product_id": "a"}]), [("ann", "a")]),
    (track("Product Removed", product_id="a"), [("ann", "a")]),
    ({"type": "page", "anonymousId": "guest", "properties": {"path": "/"}}, "event_type"),
    ({"type": "identify", "anonymousId": "guest", "traits": {}}, "nothing_to_merge"),
    ({"type": "identify", "userId": "ann", "anonymousId": "guest", "timestamp": ISO}, [("ann", "guest")]),
    ({"type": "alias", "userId": "ann", "previousId": "old", "originalTimestamp": ISO}, [("ann", "old")]),
]
ACTION = "snowplow_ecommerce_action"
CLOUD_HEADERS = [("ce_type", b"com.shop.product.viewed"), ("ce_time", ISO.encode()), ("ce_id", b"1")]
CASES = {
    "segment": SEGMENT,
    "rudderstack": SEGMENT,
    "snowplow": [
        (snowplow(ACTION, {"type": "product_view"}, ["a"], c12="ann"), [("ann", "guest"), ("ann", "a")]),
        (snowplow(ACTION, {"type": "transaction"}, ["a", "b"]), [("guest", "a"), ("guest", "b")]),
        (snowplow(ACTION, {"type": "list_view"}, ["a"]), [("guest", "a")]),
        (snowplow("add_to_cart", {"sku": "c"}), [("guest", "c")]),
        (snowplow("transaction_item", c68="d"), [("guest", "d")]),
        (snowplow("page_view"), "event_type"),
        (snowplow(ACTION, {"type": "product_view"}, ["a"], "phone", c15=""), [("phone", "a")]),
        (snowplow("screen_view", installation="phone", c12="bob", c15=""), [("bob", "phone")]),
        (b"too\tshort", "no_user"),
    ],
    "ga4": [
        (ga4("view_item", "a"), [("1.2", "a")]),
        (ga4("purchase", "a", "(not set)", "b", user="ann"), [("ann", "1.2"), ("ann", "a"), ("ann", "b")]),
        (ga4("view_item_list", "a"), [("1.2", "a")]),
        (ga4("page_view"), "event_type"),
        (ga4("login", user="bob"), [("bob", "1.2")]),
    ],
    "debezium": [
        (change("c", click()), [("u", "i")]),
        ({"schema": {"type": "struct"}, "payload": change("r", click())}, [("u", "i")]),
        (change("u", click()), "not_an_insert"),
        (change("d", None), "not_an_insert"),
        (None, "tombstone"),
        (click(__op="c", __source_ts_ms=NOON, __deleted="false"), [("u", "i")]),
        ({"schema": {}, "payload": click(__op="u")}, "not_an_insert"),
        (message(click(), headers=[("__op", b"u")]), "not_an_insert"),
        (click(__deleted="true"), "not_an_insert"),
    ],
    "connect": [({"schema": {"type": "struct"}, "payload": click(timestamp=NOON)}, [("u", "i")])],
    "cloudevents": [
        ({"specversion": "1.0", "type": "com.shop.click", "id": "2", "time": ISO, "data": click()}, [("u", "i")]),
        (message(click(), headers=CLOUD_HEADERS), [("u", "i")]),
        (message(click(), headers=[("ce_type", b"com.shop.product.hovered")]), "event_type"),
    ],
    "datagen-pageviews": [
        (message({"viewtime": 1341, "userid": "User_6", "pageid": "Page_38"}, time=NOON), [("User_6", "Page_38")])
    ],
    "datagen-shoe-clickstream": [({"product_id": "p", "user_id": "u", "view_time": 52, "ts": NOON}, [("u", "p")])],
}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_reads_its_producers_messages(preset):
    messages, expected = zip(*CASES[preset], strict=True)
    decoded = decode(messages, preset=preset)
    assert outcomes(decoded) == [result if isinstance(result, str) else "accepted" for result in expected]
    assert pairs(decoded.events) == [pair for result in expected if isinstance(result, list) for pair in result]
    assert set(decoded.events.times) == {NOON}


def test_segments_alias_and_identify_are_merges():
    kinds = decode([value for value, _ in SEGMENT], preset="segment").events.kinds
    assert kinds.tolist() == [Kind.CLICK] * 7 + [Kind.SHOWN, Kind.CLICK] + [Kind.MERGE] * 2


PRODUCT = "iglu:com.snowplowanalytics.snowplow.ecommerce/product/jsonschema/1-0-0"
LINES = [("a", 9.5, 2), ("b", 20, 1)]


def segment_event(name, lines, order=None):
    products = [{"product_id": id, "price": price, "quantity": count} for id, price, count in lines]
    return track(name, order_id=order, revenue=1234, request_id="r1", products=products) | {"messageId": name}


def ga4_event(name, lines, order=None):
    items = [{"item_id": id, "price": price, "quantity": str(count)} for id, price, count in lines]
    params = [{"key": key, "value": {"string_value": text}} for key, text in (("page", "/"), ("request_id", "r1"))]
    return ga4(name) | {"items": items, "event_params": params, "ecommerce": {"transaction_id": order}}


def snowplow_event(name, lines, order=None):
    entities = [(PRODUCT, {"id": id, "price": price, "quantity": count}) for id, price, count in lines]
    entities += [(PRODUCT.replace("product", name), {"transaction_id": order})] if order else []
    entities += [("iglu:com.shop/recommendation/jsonschema/1-0-0", {"request_id": "r1"})]
    contexts = {"data": [{"schema": schema, "data": data} for schema, data in entities]}
    return snowplow(ACTION, {"type": name}, c52=json.dumps(contexts), c6=name)


@pytest.mark.parametrize(
    ("preset", "event", "names"),
    [
        ("segment", segment_event, "Product List Viewed,Product Added,Product Removed,Order Completed,Order Refunded"),
        ("ga4", ga4_event, "view_item_list,add_to_cart,remove_from_cart,purchase,refund"),
        ("snowplow", snowplow_event, "list_view,add_to_cart,remove_from_cart,transaction,refund"),
    ],
)
def test_a_preset_gives_lists_carts_orders_and_refunds_their_meaning(preset, event, names):
    shown, added, removed, bought, refunded = names.split(",")
    values = [event(shown, LINES), event(bought, LINES, "o1"), event(added, LINES[:1]), event(removed, LINES[:1])]
    decoded = decode([*values, event(refunded, LINES[1:], "o1"), event(refunded, [], "o1")], preset=preset)
    events = decoded.events
    assert outcomes(decoded) == ["accepted"] * 5 + ["empty_list"] and not decoded.tally().rejected
    assert meanings(events) == ["shown", "shown", "purchase", "purchase", "cart", "cart_removal", "return"]
    assert ("".join(events.items.to_pylist()), events.weights[:5].tolist()) == ("ababaab", [1, 2, 3, 3, 2])
    assert events.revenue.tolist() == [0, 0, 19, 20, 0, 0, 20] and events.requests.to_pylist() == ["r1"] * 7
    assert events.orders.tolist() == [order_hashes([id])[0] for id in (None, None, "o1", "o1", None, None, "o1")]


def merges(values, **mapping):
    events = decode(values, preset="ga4", **mapping).events
    return [pair for pair, kind in zip(pairs(events), events.kinds, strict=True) if kind == Kind.MERGE]


def test_the_events_after_a_login_merge_once_until_the_device_changes_hands_or_someone_is_erased():
    ann, bob = ([ga4("view_item", "a", user=user), ga4("scroll", user=user)] * 50 for user in ("ann", "bob"))
    assert [user for user, _ in merges([*ann, *bob, *ann])] == ["ann", "bob", "ann"]
    assert merges([*ann, ga4("forget", user="ann"), *ann]) == [("ann", "1.2")] * 2
    assert merges(ann, user="user_id") == merges(ann, merge_on_any_event=False) == []


def test_a_login_gives_the_user_their_anonymous_clicks_wherever_a_batch_ends():
    values = [
        ga4("view_item", "a"),
        ga4("page_view", user="ann"),
        ga4("view_item", "b", user="ann"),
        ga4("view_item", "c"),
    ]
    values += [ga4("view_item", item) | {"user_pseudo_id": "other"} for item in "abcd"]
    for cut in range(4):
        model = Recommender()
        for batch in (values[:cut], values[cut:]):
            model.apply(decode(batch, preset="ga4").events)
        assert [each.item for each in model.recommend("ann")] == ["d"]
        assert model.stats().events == 7


def test_a_cloud_event_is_a_duplicate_by_source_and_id_together():
    values = [{"id": "1", "source": source, "data": click(order=5)} for source in ("/a", "/b", None)]
    values.append(message(click(), headers=[("ce_id", b"1"), ("ce_source", b"/a")]))
    a, b, bare, binary = decode(values, preset="cloudevents").events.event_ids.tolist()
    assert a == binary != b
    # Ids that no source qualifies have the hashes that release 0.1.0 stored.
    assert bare == xxh3_64_intdigest(b"1", xxh3_64_intdigest(b"topic"))
    own = decode(values[:2], preset="cloudevents", event_id="order").events.event_ids.tolist()
    assert own == [xxh3_64_intdigest(b"5", xxh3_64_intdigest(b"topic"))] * 2


def test_settings_beside_a_preset_win_and_stay_inside_its_envelope():
    decoded = decode([change("c", {"customer": 1, "item_id": 2})], preset="debezium", user="customer")
    assert pairs(decoded.events) == [("1", "2")]
    assert outcomes(decode([ga4("page_view"), ga4("share", "a")], preset="ga4", types={"share": 1}))[0] == "event_type"


@pytest.mark.parametrize(
    ("messages", "flags"),
    [
        ([change(op, {"customer_id": 1, "sku": 2}) for op in "cu"], "preset=debezium user=customer_id item=sku"),
        ([{"specversion": "1.0", "type": "click", "data": {"user_id": 1, "sku": 2}}], "preset=cloudevents item=sku"),
        ([track("Product Viewed", user, asin=2) for user in ("ann", None)], "preset=segment item=properties.asin"),
    ],
)
def test_a_known_producer_with_other_field_names_is_given_its_preset_too(messages, flags, caplog):
    decode(messages * 20)
    assert caplog.text.split("try: ")[1].replace("--set source.mapping.", "").strip() == flags


@pytest.mark.parametrize("preset", [name for name in PRESETS if not name.startswith(("rudder", "datagen"))])
def test_the_warning_about_a_useless_topic_names_the_preset_that_reads_it(preset, caplog):
    decode([value for value, _ in CASES[preset]] * 20, user="nowhere")
    assert f"try: --set source.mapping.preset={preset}" in caplog.text
