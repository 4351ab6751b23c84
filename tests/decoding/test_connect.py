"""Change logs, and values in Kafka Connect's encodings."""

import json
from base64 import b64encode

import pytest

from stream_rec.events import Kind, Listing
from tests.support.decoding import NOON, click, decode, listings, message, outcomes, pairs
from tests.support.registry import avro_message, record, running_registry

PLACEHOLDER = "__debezium_unavailable_value"
DECIMAL = "org.apache.kafka.connect.data.Decimal"
MAY_DAY, MIDNIGHT = 19_844, NOON - 12 * 3_600_000


def catalogue(values, **mapping):
    return decode(values, **{"preset": "debezium", "role": "catalogue", "item": "id"} | mapping)


def base64(number):
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def decimal_field(name, scale):
    return {"field": name, "type": "bytes", "name": DECIMAL, "parameters": {"scale": str(scale)}}


DECIMAL_KEY = {"schema": {"type": "struct", "fields": [decimal_field("id", 0)]}, "payload": {"id": base64(7)}}


@pytest.mark.parametrize(
    "delete",
    [
        {"op": "d", "before": {"id": 7}, "after": None},
        {"schema": {}, "payload": {"op": "d", "before": {"id": 7}, "after": None}},
        {"id": 7, "title": "Boots", "__deleted": "true"},
        {"schema": {}, "payload": {"id": 7, "__deleted": True}},
        {"id": 7, "__op": "d"},
        message(None, b"Struct{shop=a,id=7}"),
        message(None, b'{"schema": {"type": "int32"}, "payload": 7}'),
        message(None, json.dumps(DECIMAL_KEY).encode()),
    ],
)
def test_each_form_of_a_delete_removes_the_item(delete):
    events = catalogue([delete]).events
    assert (events.items.to_pylist(), events.kinds.tolist()) == (["7"], [Kind.REMOVE])


def test_a_flattened_delete_needs_no_preset():
    rows = [click(__deleted=flag) for flag in ("true", "false")]
    assert decode(rows, role="catalogue").events.kinds.tolist() == [Kind.REMOVE, Kind.DESCRIBE]
    assert outcomes(decode(rows)) == ["not_an_insert", "accepted"]


def test_an_update_takes_nothing_from_the_row_before_and_a_key_of_other_fields_removes_nothing():
    update = {"op": "u", "before": {"id": 7, "title": "Old", "available": False}, "after": {"id": 7, "title": None}}
    decoded = catalogue([update, message(None, b"Struct{row=8}")])
    assert (listings(decoded.events), outcomes(decoded)) == ([Listing.update()], ["accepted", "no_item"])


@pytest.mark.parametrize(
    "left_out",
    [
        {"title": PLACEHOLDER},
        {"title": b64encode(PLACEHOLDER.encode()).decode()},
        {"tags": [PLACEHOLDER]},
        {"tags": list(PLACEHOLDER.encode())},
        {"attributes": PLACEHOLDER},
    ],
)
def test_a_value_that_debezium_left_out_neither_describes_an_item_nor_erases_what_is_known(left_out):
    row = {"id": 7, "title": "Boots", "tags": [95], "description": PLACEHOLDER}
    values = [{"op": "u", "after": row}, {"op": "u", "after": row | left_out}, row | left_out | {"__deleted": "true"}]
    decoded = catalogue(values, categories=["tags", "attributes.colour"])
    assert outcomes(decoded) == ["accepted"] * 3
    kept = Listing.update(categories=("95",)) if "title" in left_out else Listing.update(title="Boots")
    assert listings(decoded.events) == [Listing.update(title="Boots", categories=("95",)), kept, None]


def test_an_update_whose_availability_debezium_left_out_is_rejected():
    decoded = catalogue([{"op": "u", "after": {"id": 7, "stock": PLACEHOLDER}}], available="stock.available")
    assert outcomes(decoded) == ["unavailable_value"]


def test_decimals_and_dates_are_read_from_connects_json():
    row = {"field": "after", "type": "struct", "fields": [decimal_field("user_id", 2), decimal_field("n", 1)]}
    after = click(base64(4200), {"scale": 0, "value": base64(10**20)}, timestamp=MAY_DAY)
    changes = [{"op": "c", "after": after | {"n": n}} for n in (base64(25), base64(-20), 2.5, None)]
    values = [{"schema": {"type": "struct", "fields": [row]}, "payload": change} for change in changes]
    lookalike = {"schema": [DECIMAL], "payload": click("AQ==", timestamp=NOON)}
    decoded = decode([*values, lookalike, DECIMAL.encode()], preset="debezium", weight="n")
    assert pairs(decoded.events) == [("42", str(10**20))] * 3 + [("AQ==", "i")]
    assert (decoded.events.weights.tolist(), decoded.events.times.tolist()) == (
        [2.5, 2.5, 1, 1],
        [MIDNIGHT] * 3 + [NOON],
    )
    assert outcomes(decoded)[1::4] == ["zero_weight", "malformed"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ({"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 2}, (4200).to_bytes(2)),
        ({"type": "bytes", "connect.name": DECIMAL, "connect.parameters": {"scale": "2"}}, (4200).to_bytes(2)),
        (record("VariableScaleDecimal", scale="int", value="bytes"), {"scale": 1, "value": (420).to_bytes(2)}),
    ],
)
@pytest.mark.parametrize(
    ("time", "number"),
    [(("int", "Date"), MAY_DAY), (("long", "MicroTimestamp"), MIDNIGHT * 1000)],
    ids=["date", "micros"],
)
def test_decimals_and_dates_are_read_from_connects_avro(kind, value, time, number):
    timestamp = {"type": time[0], "connect.name": f"io.debezium.time.{time[1]}"}
    schema = record("Value", user_id=["null", kind], item_id="string", timestamp=timestamp)
    with running_registry() as registry:
        body = avro_message(registry, schema, click(value, timestamp=number))
        events = decode([body], {"registry": {"url": registry.url}}).events
    assert (pairs(events), events.times.tolist()) == ([("42", "i")], [MIDNIGHT])
