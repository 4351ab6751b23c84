import numpy as np
import pytest
from pydantic import ValidationError

from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder
from tests.support.decoding import NOON, click, decode, listings, message, outcomes, pairs


def test_the_first_path_that_holds_a_value_is_used():
    messages = [{"who": {"id": "a"}, "guest": "g"}, {"who": {"id": "null"}, "guest": 7}, {"who": 3, "guest": "h"}]
    decoded = decode([{**value, "item_id": "i"} for value in messages], user=["who.id", "guest"])
    assert decoded.events.users.to_pylist() == ["a", "7", "h"]


@pytest.mark.parametrize(
    ("path", "items"),
    [
        ("lines[].sku", ["a", "b", "3"]),
        ("lines[1].sku", ["b"]),
        ("lines[kind=gift].sku", ["b"]),
        ("lines[kind=g*].sku", ["a", "b"]),
        ("lines[].parts[]", ["x", "y", "z"]),
        ('"odd.name"', ["dotted"]),
    ],
)
def test_a_path_through_a_list_fans_out_in_order(path, items):
    lines = [{"sku": "a", "kind": "good", "parts": ["x", "y"]}, {"sku": "b", "kind": "gift", "parts": "z"}, None, {}]
    order = {"user_id": "u", "lines": [*lines, {"sku": 3}], "odd.name": "dotted"}
    decoded = decode([{"user_id": "v", "lines": []}, order], item=path)
    assert pairs(decoded.events) == [("u", item) for item in items]
    assert decoded.origins.tolist() == [1] * len(items)
    assert outcomes(decoded) == ["no_item", "accepted"]


@pytest.mark.parametrize(
    ("key", "path", "user"),
    [
        (b"ann", "@key", "ann"),
        (b"12345678", "@key", "12345678"),
        (b'"ann"', "@key", "ann"),
        (b'{"id": 7}', "@key.id", "7"),
        ((-42).to_bytes(8, signed=True), "@key", "-42"),
        ((42).to_bytes(4), "@key", "42"),
        (b'{"schema": {"type": "int64"}, "payload": 42}', "@key", "42"),
        (b'{"schema": {}, "payload": {"id": 42}}', "@key.id", "42"),
        (b'{"schema": {}, "payload": {"id": 42}}', "@key.payload.id", "42"),
        (b"Struct{shop=a,id=Lee, Ann}", "@key.id", "Lee, Ann"),
    ],
)
def test_ids_can_come_from_the_key_and_a_header(key, path, user):
    messages = [message({}, key, [("sku", b"boots")]), message({})]
    decoded = decode(messages, user=path, item="@header.sku")
    assert (pairs(decoded.events), outcomes(decoded)) == ([(user, "boots")], ["accepted", "no_user"])


def test_positive_types_are_learnt_in_their_usual_spellings():
    types = [None, "click", "VIEW", "Product Viewed", "addToCart", "EVENT_TYPE_LIKE", "com.shop.order.placed.v1"]
    assert decode([click(event_type=name) for name in types]).events.weights.tolist() == [1, 1, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("name", ["hover", "Order Cancelled", "com.shop.forget", 3, {"is": "impression"}])
def test_any_other_type_is_ignored_and_not_rejected(name):
    tally = decode([{"event_type": name}, click(event_type=name)]).tally()
    assert (tally.accepted, tally.ignored, tally.rejected) == (0, {"event_type": 2}, {})


def test_types_adds_to_and_overrides_the_built_in_ones():
    messages = [click(event_type=name) for name in ("Shared", "view", "click", 1, -1)]
    decoded = decode(messages, types={"shared": 5, "view": 0, "1": 2})
    assert decoded.events.weights.tolist() == [5, 1, 2]
    assert outcomes(decoded) == ["accepted", "event_type", "accepted", "accepted", "event_type"]


def test_forget_and_merge_messages_keep_their_place_among_clicks():
    decoded = decode(
        [
            click("guest", "a"),
            {"event_type": "merge", "user_id": "ann", "anonymous_id": "guest"},
            {"event_type": "identify", "user_id": "ann"},
            {"event_type": "forget", "user_id": 7, "timestamp": NOON},
            {"event_type": "forget"},
            click("ann", "b"),
        ]
    )
    assert pairs(decoded.events) == [("guest", "a"), ("ann", "guest"), ("7", ""), ("ann", "b")]
    assert decoded.events.kinds.tolist() == [Kind.CLICK, Kind.MERGE, Kind.FORGET, Kind.CLICK]
    assert decoded.events.times[2] == NOON
    assert outcomes(decoded)[2::2] == ["nothing_to_merge", "no_user"]


def test_a_catalogue_describes_items_and_a_tombstone_removes_one():
    decoded = decode(
        [
            {"item_id": 1, "title": "Boots", "categories": ["shoes", "sale"], "tags": "sale|winter"},
            message({"name": "Hat", "category": "hats", "available": False}, key=b"hat"),
            {"item_id": "c", "in_stock": 3},
            {"item_id": "d", "available": "perhaps"},
            message(None, key=b"1"),
            message(None, key=b'{"schema": {}, "payload": {"item_id": 2}}'),
            message(None),
        ],
        role="catalogue",
        partial=False,
    )
    assert pairs(decoded.events) == [("", item) for item in ("1", "hat", "c", "1", "2")]
    assert decoded.events.kinds.tolist() == [Kind.DESCRIBE] * 3 + [Kind.REMOVE] * 2
    described = [Listing("Boots", ("shoes", "sale", "winter")), Listing("Hat", ("hats",), False)]
    described.append(Listing(attributes={"in_stock": 3}))
    assert listings(decoded.events) == [*described, None, None]
    assert decoded.tally().rejected == {"bad_listing": 1, "no_item": 1}


def test_categories_are_split_at_pipes_in_a_cell_and_in_a_list():
    values = [{"item_id": 1, "category": "Drama| Sci-Fi||Drama"}, {"item_id": 2, "category": ["a|b", "c, d"]}]
    found = listings(decode(values, role="catalogue").events)
    assert [listing.categories for listing in found] == [("Drama", "Sci-Fi"), ("a", "b", "c, d")]


def test_each_element_of_a_list_of_products_has_its_own_metadata():
    page = {"products": [{"item_id": 1, "title": "A", "tags": ["x", "y"]}, {"item_id": 2, "in_stock": 0}]}
    events = decode([page], role="catalogue", root="products[]").events
    assert (events.items.to_pylist(), listings(events)) == (
        ["1", "2"],
        [Listing.update(title="A", categories=("x", "y")), Listing.update(available=False, attributes={"in_stock": 0})],
    )


def test_a_change_log_updates_and_deletes_catalogue_items():
    messages = [
        {"op": "u", "after": {"id": 1, "title": "New"}},
        message({"op": "d", "before": {"id": 1}, "after": None}, key=b'{"id": 1}'),
    ]
    events = decode(messages, preset="debezium", role="catalogue", item="id").events
    assert (events.items.to_pylist(), events.kinds.tolist()) == (["1", "1"], [Kind.DESCRIBE, Kind.REMOVE])
    assert listings(events) == [Listing.update(title="New"), None]


def test_each_topic_has_its_own_mapping_and_batches_of_both_can_be_joined():
    settings = SourceSettings(mapping={"event_id": "id"}, topics={"shop.Products*": {"role": "catalogue"}})
    batches = [Decoder(settings, topic).decode([message(click(id=1))]).events for topic in ("a", "shop.products-v2")]
    both = EventBatch.concat(batches).take(np.array([1, 0]))
    assert both.kinds.tolist() == [Kind.DESCRIBE, Kind.CLICK]
    assert (list(map(bool, listings(both))), (both.event_ids > 0).tolist()) == ([True, False], [False, True])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"mapping": {"user": "a..b"}}, "is not a path"),
        ({"mapping": {"item": []}}, "at least 1"),
        ({"mapping": {"preset": "segmnet"}}, "segment"),
        ({"mapping": {"usr": "a"}}, "usr"),
        ({"start": "yesterday"}, "earliest"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, named):
    with pytest.raises(ValidationError, match=named):
        SourceSettings(**settings)


@pytest.mark.parametrize("start", ["2024-05-01T12:00:00Z", "2024-05-01 14:00+02:00", NOON, str(NOON // 1000)])
def test_start_takes_a_time(start):
    assert SourceSettings(start=start).start_time == NOON
