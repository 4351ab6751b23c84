"""Messages that hold a list of events."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_rec.events import Kind
from stream_rec.runtime.intake import Intake
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery
from tests.support.decoding import ARRIVAL, NOON, decode, deliveries, events_of, outcomes, pairs

SESSION = {"user": "session", "item": "events[].aid", "type": "events[].type", "time": "events[].ts"}
SESSIONS = [
    {
        "session": 1,
        "events": [{"aid": 10, "type": "hover", "ts": NOON}, {"aid": 11, "type": "clicks", "ts": NOON + 1}],
    },
    {
        "session": 2,
        "events": [{"aid": 12, "type": "carts", "ts": NOON + 2}, {"aid": 13, "type": "orders", "ts": NOON + 3}],
    },
    {"session": 3, "events": [{"aid": 14, "type": "hover", "ts": NOON + 4}]},
    {"session": 4, "events": []},
]
LEARNT = [("1", "11", NOON + 1, 1), ("2", "12", NOON + 2, 2), ("2", "13", NOON + 3, 3)]


def rows(events):
    columns = zip(pairs(events), events.times.tolist(), events.weights.tolist(), strict=True)
    return [(*pair, time, weight) for pair, time, weight in columns]


def admitted(values, **mapping):
    decoded = decode(values, **mapping)
    return Intake(Ledger(), 100).admit(Delivery(decoded.events, decoded.tally(), {}))


def test_each_element_has_its_own_type_and_time():
    decoded = decode(SESSIONS, **SESSION)
    assert (rows(decoded.events), decoded.origins.tolist()) == (LEARNT, [0, 1, 1])
    assert outcomes(decoded) == ["accepted", "accepted", "event_type", "no_item"]


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet", "s.csv"])
def test_files_of_every_format_are_split_alike(tmp_path, name):
    (tmp_path / "s.jsonl").write_text("".join(json.dumps(each) + "\n" for each in SESSIONS))
    pq.write_table(pa.Table.from_pylist(SESSIONS), tmp_path / "s.parquet")
    cells = [(each["session"], json.dumps(each["events"]).replace('"', '""')) for each in SESSIONS]
    (tmp_path / "s.csv").write_text("session,events\n" + "".join(f'{id},"{events}"\n' for id, events in cells))
    assert rows(events_of(deliveries(tmp_path / name, mapping=SESSION))) == LEARNT


def test_an_element_never_takes_a_neighbours_value_but_inherits_the_messages():
    events = [
        {"who": "a", "sku": 1, "n": 2, "at": NOON},
        {"sku": 2},
        {"who": "b", "n": 5},
        {"who": "c", "sku": 3, "n": -1},
    ]
    mapping = {"user": ["e[].who", "owner"], "item": "e[].sku", "weight": "e[].n", "time": "e[].at"}
    assert rows(decode([{"owner": "o", "e": events}], **mapping).events) == [
        ("a", "1", NOON, 2),
        ("o", "2", ARRIVAL, 1),
    ]


def test_a_filter_picks_among_the_elements_and_different_filters_are_not_a_list_of_events():
    value = {"user_id": "u", "p": [{"key": "n", "v": 4, "n": 2}, {"key": "sku", "v": "a", "n": 3}]}
    assert decode([value], item="p[key=sku].v", weight="p[].n").events.weights.tolist() == [3]
    assert decode([value], item="p[key=sku].v", weight="p[key=n].v").events.weights.tolist() == [4]


def test_the_item_may_be_outside_the_list():
    value = {"item_id": "i", "views": [{"by": "a", "at": NOON}, {"by": "b", "at": NOON + 1}]}
    assert rows(decode([value], user="views[].by", time="views[].at").events) == [
        ("a", "i", NOON, 1),
        ("b", "i", NOON + 1, 1),
    ]


@pytest.mark.parametrize(("item", "both"), [(["sku", "lines[].sku"], ["top"]), (["lines[].sku", "sku"], ["a"])])
def test_an_item_beside_the_list_is_not_repeated_for_its_elements(item, both):
    values = [{"user_id": "u", "sku": "top", "lines": lines} for lines in ([{"sku": "a"}, {}], [{}, {}], None)]
    assert decode(values, item=item, weight="lines[].n").events.items.to_pylist() == [*both, "top", "top"]


def test_a_bad_element_is_logged_and_costs_its_neighbours_nothing(caplog):
    good, bad = {"aid": 1, "ts": NOON}, {"aid": 2, "ts": "soon"}
    values = [{"session": 1, "events": events} for events in ([bad, good], [bad, {"type": "impression"}])]
    decoded = decode(values, **SESSION)
    assert (pairs(decoded.events), outcomes(decoded)) == ([("1", "1")], ["accepted", "bad_time"])
    assert "1 of a list's elements: the value at events[].ts is not a time" in caplog.text


def call(id, user, event, **properties):
    return {"type": "track", "messageId": id, "userId": user, "event": event, "properties": properties}


ORDER = call("m2", "bob", "Order Completed", products=[{"product_id": "b", "quantity": 2}, {"sku": "c"}])
LOGIN = {"type": "identify", "messageId": "m3", "userId": "cy", "anonymousId": "guest"}
BATCH = [
    call("m1", "ann", "Product Viewed", product_id="a"),
    ORDER,
    LOGIN,
    call("m4", "ann", "Product Removed", sku="a"),
]


@pytest.mark.parametrize(("more", "weight"), [({}, 3), ({"weight": "properties.products[].quantity"}, 6)])
def test_a_segment_batch_means_what_its_calls_mean_alone(more, weight):
    together, alone = (
        decode(values, preset="segment", **more).events for values in ([{"batch": BATCH}, ORDER], [*BATCH, ORDER])
    )
    assert (rows(together), together.event_ids.tolist()) == (rows(alone), alone.event_ids.tolist())
    assert pairs(together)[:4] == [("ann", "a"), ("bob", "b"), ("bob", "c"), ("cy", "guest")]
    assert (together.weights[:3].tolist(), together.kinds[3]) == ([1, weight, 3], Kind.MERGE)


def test_duplicates_are_dropped_by_each_elements_own_id():
    fresh = call("m9", "di", "Product Viewed", sku="z")
    kept = admitted([{"batch": [ORDER, ORDER]}, {"batch": [ORDER, fresh]}, fresh], preset="segment")
    assert pairs(kept.events) == [("bob", "b"), ("bob", "c"), ("di", "z")]


def test_duplicates_are_counted_in_messages():
    batches = [{"batch": [call(id, "u", "click", sku=1) for id in ids]} for ids in ("abcde", "abcde", "efa", "c")]
    tally = admitted(batches, preset="segment").tally
    assert (tally.accepted, tally.ignored) == (2, {"duplicate": 2})


@pytest.mark.parametrize("event_id", ["order", "lines[].order"])
def test_lines_that_share_an_id_are_kept_or_dropped_together(event_id):
    order = {"user_id": "u", "order": 1, "lines": [{"sku": sku, "order": 1} for sku in "abc"]}
    kept = admitted([order, order], item="lines[].sku", weight="lines[].n", event_id=event_id)
    assert (kept.events.items.to_pylist(), kept.tally.ignored) == (["a", "b", "c"], {"duplicate": 1})


@pytest.mark.parametrize(("user", "most"), [("u", 1000), ("u" * 256, 500)])
def test_the_limit_on_items_holds_for_the_whole_message(user, most):
    values = [{"session": user, "events": [{"aid": 1}] * count} for count in (most, most + 1, 1)]
    assert outcomes(decode(values, **SESSION)) == ["accepted", "too_many_items", "accepted"]
    nested = [{"session": user, "events": [{"aid": [1, 2]}] * count} for count in (most // 2, most // 2 + 1)]
    assert outcomes(decode(nested, **SESSION | {"item": "events[].aid[]"})) == ["accepted", "too_many_items"]
