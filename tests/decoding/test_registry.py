"""Messages are written by Confluent's own serializers."""

import io
import json
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.errors import InputError
from stream_rec.events import Kind, Time
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
from stream_rec_consumers.decoder import Decoder, DecoderPaused
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.formats.registry.avro_columns import ColumnReader
from tests.support.broker import eventually
from tests.support.decoding import (
    NOON,
    by_message,
    click,
    decode,
    events_of,
    listings,
    meanings,
    message,
    outcomes,
    pairs,
)
from tests.support.registry import record, running_registry


@pytest.fixture(scope="module")
def registry():
    with running_registry() as running:
        yield running


@pytest.fixture(scope="module")
def client(registry):
    return SchemaRegistryClient({"url": registry.url})


@pytest.fixture(scope="module")
def using(registry):
    return {"registry": {"url": registry.url}}


def written(serializer, value):
    headers = []
    return message(serializer(value, SerializationContext("topic", MessageField.VALUE, headers)), headers=headers)


def avro(client, schema, value, **conf):
    return written(AvroSerializer(client, json.dumps(schema), conf=conf), value)


OLD = record("Click", user_id="long", item_id="int")
NEW = record(
    "Click",
    extra={"type": "map", "values": {"type": "array", "items": ["null", "double", "string"]}},
    user_id=["null", "string"],
    item_id="string",
    timestamp={"type": "long", "logicalType": "timestamp-micros"},
    event_type={"type": "enum", "name": "Type", "symbols": ["IMPRESSION", "PURCHASE"]},
    w=["float", "null"],
)
BASKET = record("Click", user_id="string", item_id={"type": "array", "items": "string"})
NEW_VALUE = click("ann", "é", extra={"k": [None, 1.5, "x"]}, timestamp=NOON * 1000, event_type="PURCHASE", w=0.5)


def test_schemas_and_formats_may_change_within_a_batch(client, using):
    messages = [
        avro(client, OLD, click(-(2**63), 2)),
        avro(client, NEW, NEW_VALUE),
        click("plain", "json"),
        avro(client, BASKET, click("bob", ["a", "b"])),
        avro(client, NEW, NEW_VALUE | {"event_type": "IMPRESSION"}),
        avro(client, NEW, NEW_VALUE | {"user_id": None}),
        written(JSONSerializer('{"title": "Click", "type": "object"}', client), click("json", "schema")),
        avro(client, OLD, click(0, 3), **{"schema.id.serializer": header_schema_id_serializer}),
        None,
    ]
    decoded = decode(messages, using, item="item_id[]", weight="w", types={"impression": 0})
    assert pairs(decoded.events) == [
        *((str(-(2**63)), "2"), ("ann", "é"), ("plain", "json"), ("bob", "a"), ("bob", "b")),
        *(("json", "schema"), ("0", "3")),
    ]
    assert (decoded.events.times[1], decoded.events.weights[1]) == (NOON, 1.5)
    assert outcomes(decoded)[4:] == ["event_type", "no_user", "accepted", "accepted", "tombstone"]


def test_a_change_log_in_avro_with_a_referenced_schema_and_an_avro_key(client, using):
    client.register_schema("row", Schema(json.dumps(record("shop.Row", id="long", title="string")), "AVRO"))
    envelope = record("Envelope", before=["null", "shop.Row"], after=["null", "shop.Row"], op="string")
    serializer = AvroSerializer(client, Schema(json.dumps(envelope), "AVRO", [SchemaReference("shop.Row", "row", 1)]))
    messages = [
        written(serializer, {"before": None, "after": {"id": 7, "title": "Boots"}, "op": "c"}),
        message(None, key=avro(client, record("Key", id="long"), {"id": 7}).value()),
        message(None, key=avro(client, "string", "hat").value()),
        message(None, key=(9).to_bytes(8)),
    ]
    events = decode(messages, using, preset="debezium", role="catalogue", item="id").events
    assert events.items.to_pylist() == ["7", "7", "hat", "9"]
    assert events.kinds.tolist() == [Kind.DESCRIBE] + [Kind.REMOVE] * 3
    assert listings(events)[0].title == "Boots"


PROTO_FILES = [
    """name: "shop/product.proto" package: "shop" syntax: "proto3"
    message_type { name: "Product" field { name: "id" number: 1 type: TYPE_UINT64 } }""",
    """name: "shop/click.proto" package: "shop" syntax: "proto3"
    dependency: "shop/product.proto" dependency: "google/protobuf/timestamp.proto"
    dependency: "google/protobuf/any.proto" dependency: "google/protobuf/struct.proto"
    dependency: "google/protobuf/wrappers.proto"
    enum_type { name: "Type" value { name: "EVENT_TYPE_IMPRESSION" number: 0 }
      value { name: "EVENT_TYPE_CLICK" number: 1 } }
    message_type { name: "Other" }
    message_type { name: "Events" nested_type { name: "Click"
      field { name: "user_id" number: 1 type: TYPE_STRING }
      field { name: "products" number: 2 label: LABEL_REPEATED type_name: ".shop.Product" }
      field { name: "timestamp" number: 3 type_name: ".google.protobuf.Timestamp" }
      field { name: "number" number: 8 type: TYPE_INT64 }
      field { name: "extra" number: 5 type_name: ".google.protobuf.Any" }
      field { name: "properties" number: 6 type_name: ".google.protobuf.Struct" }
      field { name: "guest" number: 7 type_name: ".google.protobuf.Int64Value" }
      field { name: "event_type" number: 4 type_name: ".shop.Type" } } }""",
]


@pytest.fixture(scope="module")
def protobuf_click():
    pool = descriptor_pool.Default()
    for text in PROTO_FILES:
        pool.AddSerializedFile(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Events.Click"))


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}], ids=["prefix", "header"])
def test_protobuf_is_read_without_generated_code_and_defaults_count(client, using, protobuf_click, conf):
    serializer = ProtobufSerializer(protobuf_click, client, conf)
    fields = {"user_id": "ann", "products": [{"id": 2**64 - 1}, {"id": 0}]}
    fields["timestamp"] = datetime.fromtimestamp(NOON / 1000, UTC)
    messages = [written(serializer, protobuf_click(**fields, event_type=kind)) for kind in (1, 0, 1)]
    messages[2].body = messages[2].body[:-1]
    decoded = decode(messages, using, item="products[].id")
    assert pairs(decoded.events) == [("ann", str(2**64 - 1))] * 2 and meanings(decoded.events) == ["view", "shown"]
    assert set(decoded.events.times) == {NOON}
    assert outcomes(decoded) == ["accepted", "accepted", "malformed"]


def test_an_unset_proto3_number_is_no_id_but_is_still_a_stock_of_0(client, using, protobuf_click):
    serializer = ProtobufSerializer(protobuf_click, client)
    fields = [{"number": 7}, {"user_id": "ann"}, {"user_id": "bob"}, {}]
    messages = [written(serializer, protobuf_click(**each, products=[{"id": 1}], event_type=1)) for each in fields]
    decoded = decode(
        [*messages, click(number=0)],
        using,
        user=["number", "user_id"],
        item=["products[].id", "item_id"],
        event_id="number",
    )
    assert decoded.events.users.to_pylist() == ["7", "ann", "bob", "0"]
    assert (outcomes(decoded)[3], (decoded.events.event_ids > 0).tolist()) == ("no_user", [True, False, False, True])
    listed = decode(messages[1:2], using, role="catalogue", item="user_id", available="number")
    assert (listings(listed.events)[0].available, listings(listed.events)[0].attributes["number"]) == (False, 0)


def test_avro_and_protobuf_fields_become_attributes_of_their_own_types(client, using, protobuf_click):
    noon = datetime.fromtimestamp(NOON / 1000, UTC)
    schema = record(
        "Product",
        item_id="string",
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        launch={"type": "long", "logicalType": "timestamp-millis"},
        regions={"type": "array", "items": "string"},
        box=["null", record("Box", grams="int", fragile="boolean")],
    )
    row = {"item_id": "a", "price": Decimal("29.90"), "launch": noon, "regions": ["de"]}
    proto = protobuf_click(user_id="b", timestamp=noon, number=4, products=[{"id": 7}, {"id": 8}], guest={"value": 0})
    messages = [avro(client, schema, row | {"box": {"grams": 5, "fragile": True}})]
    messages.append(written(ProtobufSerializer(protobuf_click, client), proto))
    first, second = listings(decode(messages, using, role="catalogue", item=["item_id", "user_id"], time=[]).events)
    box = {"box.grams": 5, "box.fragile": True}
    assert first.attributes == {"price": 29.9, "launch": Time(NOON), "regions": ("de",), **box}
    assert (
        second.attributes.items() >= {"timestamp": Time(NOON), "number": 4, "products.id": (7, 8), "guest": 0}.items()
    )


def test_protobufs_well_known_types_are_plain_values_and_an_unknown_any_does_no_harm(
    client, using, protobuf_click, caplog
):
    value = protobuf_click(guest={"value": 0}, extra={"type_url": "shop/Unknown"}, event_type=1)
    value.properties.update({"skus": ["a", 2, None]})
    messages = [written(ProtobufSerializer(protobuf_click, client), value)]
    decoded = decode(messages, using | {"explain": True}, user=["user_id", "guest"], item="properties.skus[]")
    assert pairs(decoded.events) == [("0", "a"), ("0", "2")]
    decode(messages * 20, using)
    assert "guest (integer)" in caplog.text


@pytest.mark.parametrize(
    "outage", ["hang up", (500, {"error_code": 50001}), (401, {"error_code": 401}), (404, "no route"), (200, "a proxy")]
)
def test_a_registry_that_is_down_pauses_and_rejects_nothing(registry, client, using, outage):
    known, new = avro(client, OLD, click(1, 2)), avro(client, NEW, NEW_VALUE)
    decoder = Decoder(SourceSettings(**using), "topic")
    decoder.decode([known])
    registry.outage = outage
    try:
        assert outcomes(decoder.decode([known])) == ["accepted"]
        with pytest.raises(DecoderPaused, match="Schema Registry"):
            decoder.decode([known, new])
    finally:
        registry.outage = None
    assert outcomes(decoder.decode([known, new])) == ["accepted"] * 2


def test_a_topic_waits_out_the_registry_and_loses_nothing(broker, registry, client, using):
    topic = broker.create_topic()
    broker.produce(topic, [avro(client, OLD, click(user, 2)).value() for user in range(50)])
    asked, delivered = len(registry.authorizations), []
    registry.outage = "hang up"
    try:
        with closing(open_source(Reading(broker.url(topic), SourceSettings(**using), until_end=True))) as source:
            eventually(lambda: delivered.append(source.poll(0.05)) or len(registry.authorizations) > asked)
            assert not any(delivery and len(delivery.events) for delivery in delivered)
            registry.outage = None
            eventually(lambda: delivered.append(source.poll(0.05)) or source.finished)
    finally:
        registry.outage = None
    assert events_of(filter(None, delivered)).users.to_pylist() == [str(user) for user in range(50)]


def test_bytes_that_name_no_schema_are_rejected_rather_than_waited_for(using):
    decoded = decode([b"\0\0\0\x30\x39x", b"\0\xff\xff\xff\xffx", b"\0\0", click()], using)
    assert outcomes(decoded) == ["unknown_schema", "malformed", "malformed", "accepted"]
    assert decoded.rejections()[0][2] == "the registry has no schema 12345"


def test_credentials_reach_the_registry_and_no_error(registry, client):
    value = avro(client, OLD, click(1, 2))
    decode([value], {"registry": {"url": registry.url, "properties": {"basic_auth_user_info": "ann:hunter2"}}})
    assert registry.authorizations[-1] == "Basic YW5uOmh1bnRlcjI="
    with pytest.raises(InputError, match="must start with http") as refused:
        decode([value], {"registry": {"url": "ann:hunter2@127.0.0.1"}})
    assert "hunter2" not in str(refused.value)


def test_avro_without_a_registry_says_what_to_set(client):
    assert "source.registry.url" in decode([avro(client, OLD, click(1, 2))]).rejections()[0][2]


def test_the_diagnosis_shows_avro_fields(client, using, caplog):
    decode([avro(client, record("Other", visitor="string", sku="long"), {"visitor": "v", "sku": 1})] * 20, using)
    assert "source.mapping.user=visitor --set source.mapping.item=sku" in caplog.text


WIDE = record(
    "Wide",
    skipped={"type": "array", "items": record("Pair", flag="boolean", hash={"type": "fixed", "name": "F", "size": 9})},
    text=["null", "string"],
    inner=["null", record("Inner", number="long", ratio="double", kind=NEW["fields"][4]["type"])],
    either=["int", "bytes"],
    small="float",
)
inners = {"number": st.integers(-(2**63), 2**63 - 1), "ratio": st.floats(allow_nan=False), "kind": st.just("PURCHASE")}
wide_records = st.fixed_dictionaries(
    {
        "skipped": st.lists(st.fixed_dictionaries({"flag": st.booleans(), "hash": st.just(bytes(9))}), max_size=2),
        "text": st.none() | st.text(max_size=5),
        "inner": st.none() | st.fixed_dictionaries(inners),
        "either": st.integers(-99, 99) | st.binary(max_size=3),
        "small": st.floats(allow_nan=False, width=32),
    }
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(wide_records, min_size=1, max_size=4))
def test_avro_columns_hold_what_fastavro_wrote(records):
    named, bodies = {}, []
    schema = fastavro.parse_schema(WIDE, named)
    for value in records:
        fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
        bodies += [body.getvalue(), body.getvalue()[:-1], body.getvalue() + b"\0"]
    values, invalid = ColumnReader(schema, named, [("text",), ("small",), *(("inner", name) for name in inners)]).read(
        Packed.of(bodies)
    )
    assert invalid == [row for row in range(len(bodies)) if row % 3]
    for name in ("text", "small"):
        assert values.field(name).scalars().to_pylist()[::3] == [value[name] for value in records]
    for name in inners:
        column = values.field("inner").field(name).scalars().to_pylist()
        assert column[::3] == [value["inner"] and value["inner"][name] for value in records]


def test_no_bytes_after_a_schema_id_crash_or_change_a_neighbour(client, using, protobuf_click):
    good = [avro(client, OLD, click(1, 2)), avro(client, NEW, NEW_VALUE), avro(client, BASKET, click("u", ["a"]))]
    good.append(written(ProtobufSerializer(protobuf_click, client), protobuf_click(user_id="u", event_type=1)))
    decoder = Decoder(SourceSettings(mapping={"item": "item_id[]", "weight": "w"}, **using), "topic")

    def damage(whole, at, removed, added):
        return message(whole.body[:at] + added + whole.body[at + removed :])

    damaged = st.builds(damage, st.sampled_from(good), st.integers(5, 40), st.integers(0, 3), st.binary(max_size=11))

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(st.lists(damaged | st.sampled_from(good), max_size=6))
    def alike(batch):
        assert by_message(decoder.decode(batch)) == [by_message(decoder.decode([alone]))[0] for alone in batch]

    alike()
