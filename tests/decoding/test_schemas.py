"""Registries and schemas that differ from the usual: old routes, contexts, unions, and Protobuf as text."""

import json
from base64 import b64encode

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stream_rec.errors import InputError
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder, DecoderPaused
from stream_rec_consumers.formats.registry import schemas
from tests.support.decoding import click, decode, message, outcomes, pairs
from tests.support.registry import avro_message, frame_of, record, running_registry

CLICK = record("Click", user_id="string", item_id="string")
STRAY = b"\1" + b"not a schema's GUID"
NO_ROUTE = (404, {"error_code": 404, "message": "HTTP 404 Not Found"})


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running


def read(registry, values, **mapping):
    return decode(values, {"registry": {"url": registry.url}}, **mapping)


def reference(registry, name, subject, schema):
    registry.add(subject, schema)
    return {"name": name, "subject": subject.rpartition(":")[2], "version": 1}


@pytest.mark.parametrize("answer", [NO_ROUTE, (404, "no route"), (405, {}), (501, {})])
def test_a_stray_message_is_rejected_by_a_registry_with_no_route_for_guids(registry, answer):
    registry.refusals["/schemas/guids"] = answer
    assert outcomes(read(registry, [STRAY, avro_message(registry, CLICK, click())])) == ["unknown_schema", "accepted"]


def test_a_schema_whose_reference_is_gone_is_rejected(registry):
    orphan = registry.add("topic-value", {"schema": '"A"', "references": [{"name": "A", "subject": "a", "version": 1}]})
    assert outcomes(read(registry, [frame_of(orphan) + b"x", click()])) == ["unknown_schema", "accepted"]


@pytest.mark.parametrize("status", [403, 500])
def test_one_failing_schema_pauses_for_a_minute_but_a_failing_registry_for_as_long_as_it_lasts(
    registry, monkeypatch, status
):
    decoder = Decoder(SourceSettings(registry={"url": registry.url}), "topic")
    registry.refusals["/schemas/guids"] = (status, {})

    def at(seconds, outage=None):
        monkeypatch.setattr(schemas, "monotonic", lambda: seconds)
        registry.outage = outage
        return outcomes(decoder.decode([message(STRAY), message(STRAY[:9] + bytes(9)), message(click())]))

    for seconds, outage in [(0, None), (1000, (status, {})), (2000, (status, {})), (2001, None), (2060, None)]:
        with pytest.raises(DecoderPaused):
            at(seconds, outage)
    assert at(2062) == ["unknown_schema", "unknown_schema", "accepted"]


@pytest.mark.parametrize("lists_subjects", [True, False])
def test_a_java_long_key_is_not_taken_for_a_schemas_id(registry, lists_subjects):
    value = avro_message(registry, record("Click", item_id="long"), {"item_id": 5})
    if not lists_subjects:
        registry.refusals["/schemas/ids/1/subjects"] = NO_ROUTE
    longs = [16_777_216, 20_000_000, 0x01_80_80_01, 2**40, 2**55, 2**56 - 1, 2**56, -20_000_000]
    decoded = read(registry, [message(value, key=long.to_bytes(8, signed=True)) for long in longs], user="@key")
    assert decoded.events.users.to_pylist() == list(map(str, longs))


@pytest.mark.parametrize(("subject", "is_avro"), [("topic-key", True), ("shop.Key", True), ("other-key", False)])
def test_an_eight_byte_key_is_avro_only_under_a_subject_that_this_topic_may_use(registry, subject, is_avro):
    key = avro_message(registry, record("Key", id="long"), {"id": 10_000}, subject)
    users = read(registry, [message(click(), key)], user=["@key.id", "@key"]).events.users.to_pylist()
    assert (len(key), users) == (8, [str(10_000 if is_avro else int.from_bytes(key))])


def test_the_subject_selects_the_context_of_a_schema_and_of_its_references(registry):
    registry.add("click", {"schema": json.dumps(record("Click", item_id="string", user_id="string"))})
    registry.add("other-value", {"schema": '"long"'})
    needed = reference(registry, "Click", ":.shop:click", {"schema": json.dumps(CLICK)})
    own = registry.add(":.shop:topic-value", {"schema": '"Click"', "references": [needed]})
    assert (own["id"], pairs(read(registry, [frame_of(own) + b"\2u\2i"]).events)) == (2, [("u", "i")])


def test_a_subject_need_not_be_named_after_the_topic(registry):
    registry.limits_to_subject = True
    assert outcomes(read(registry, [avro_message(registry, CLICK, click(), "shop.Click")])) == ["accepted"]


@pytest.mark.parametrize(("mapping", "weights"), [({"type": []}, [1, 1, 1]), ({"type": "@type"}, [1, 3, 1])])
def test_an_avro_union_of_referenced_records_mixes_events_on_a_topic(registry, mapping, weights):
    names = ["shop.View", "shop.Purchase", "shop.Impression"]
    needed = [reference(registry, name, name, {"schema": json.dumps(CLICK | {"name": name})}) for name in names]
    frame = frame_of(registry.add("topic-value", {"schema": json.dumps(names), "references": needed}))
    decoded = read(registry, [frame + bytes([2 * branch]) + b"\2u\2%d" % branch for branch in range(4)], **mapping)
    assert (pairs(decoded.events)[:2], decoded.events.weights.tolist()) == ([("u", "0"), ("u", "1")], weights)
    assert outcomes(decoded)[3] == "malformed"


@pytest.mark.parametrize(("names", "as_union"), [("Click Impression", True), ("Hit Seen", True), ("Hit Seen", False)])
def test_record_names_that_differ_stop_a_topic_until_they_are_mapped(registry, names, as_union):
    records = [CLICK | {"name": name} for name in names.split()]
    if as_union:
        frame = frame_of(registry.add("topic-value", {"schema": json.dumps(records)}))
        values = [frame + bytes([2 * branch]) + b"\2u\2i" for branch in range(2)]
    else:
        values = [avro_message(registry, each, click(), each["name"]) for each in records]
        assert outcomes(read(registry, values[:1] * 2)) == ["accepted"] * 2
    with pytest.raises(InputError, match="type=@type"):
        read(registry, values)


def test_a_mistyped_avro_default_does_no_harm(registry):
    schema = CLICK | {"fields": [*CLICK["fields"], {"name": "note", "type": "string", "default": None}]}
    frame = frame_of(registry.add("topic-value", {"schema": json.dumps(schema)}))
    assert pairs(read(registry, [frame + b"\2u\2i\0"]).events) == [("u", "i")]


@pytest.mark.parametrize("item", ["string", {"type": "array", "items": "string"}], ids=["columns", "objects"])
def test_an_avro_uuid_keeps_its_letter_case(registry, item):
    user = "0A1B2C3D-0000-4000-8000-00000000ABCD"
    schema = record("Click", user_id={"type": "string", "logicalType": "uuid"}, item_id=item)
    value = avro_message(registry, schema, click(user, "i" if item == "string" else ["i"]))
    assert pairs(read(registry, [value], item="item_id[]").events) == [(user, "i")]


PROTO = """syntax = "proto3";
package shop;
import "shop/product.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/type/interval.proto";
import "google/protobuf/timestamp.proto";
message Other {}
message Purchase {
  repeated LabelsEntry labels = 1;
  Product product = 2 [(confluent.field_meta) = { doc: "what was bought" }];
  confluent.type.Decimal quantity = 3;
  google.protobuf.Timestamp timestamp = 4;
  google.type.Interval valid = 5;
  message LabelsEntry {
    option map_entry = true;

    string key = 1;
    string value = 2;
  }
}"""


def test_a_protobuf_schema_that_is_served_as_text_is_compiled(registry):
    registry.serializes = False
    product = {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; package shop; message Product { int64 id = 1; }'}
    needed = reference(registry, "shop/product.proto", "product", product)
    frame = frame_of(registry.add("topic-value", product | {"schema": PROTO, "references": [needed]}))
    second_message, labels = b"\2\2", b"\x0a\x0a\x0a\3who\x12\3ann"
    product_7, quantity_2_5, second_9 = b"\x12\2\x08\7", b"\x1a\5\x0a\1\x19\x18\1", b"\x22\2\x08\x09"
    value = frame + second_message + labels + product_7 + quantity_2_5 + second_9
    events = read(registry, [value], user="labels.who", item="product.id", weight="quantity", type="@type").events
    assert (pairs(events), events.weights.tolist(), events.times.tolist()) == ([("ann", "7")], [7.5], [9_000_000])


@pytest.mark.parametrize(
    ("name", "text", "why"), [("a.proto", "message {", "a.proto:1"), ("../a.proto", "// a", "relative")]
)
def test_protobuf_text_that_cannot_be_compiled_is_rejected_with_the_cause(registry, name, text, why):
    registry.serializes = False
    needed = reference(registry, name, "a", {"schemaType": "PROTOBUF", "schema": text})
    own = registry.add("topic-value", {"schemaType": "PROTOBUF", "schema": f'import "{name}";', "references": [needed]})
    ((_, reason, detail),) = read(registry, [frame_of(own) + b"\0", click()]).rejections()
    assert (reason, why in detail) == ("unknown_schema", True)


def test_every_file_that_confluent_builds_in_can_be_imported(registry):
    google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money month "
    google += "phone_number postal_address quaternion timeofday"
    well_known = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
    names = ["confluent/meta", "confluent/type/decimal", *(f"google/type/{name}" for name in google.split())]
    names += [f"google/protobuf/{name}" for name in well_known.split()]
    file = FileDescriptorProto(syntax="proto3", dependency=[f"{name}.proto" for name in names])
    file.message_type.add(name="Click").field.add(name="id", number=1, type="TYPE_STRING")
    own = registry.add(
        "topic-value", {"schemaType": "PROTOBUF", "schema": b64encode(file.SerializeToString()).decode()}
    )
    assert pairs(read(registry, [frame_of(own) + b"\0\x0a\1x"], user="id", item="id").events) == [("x", "x")]


@pytest.mark.parametrize("with_registry", [True, False])
def test_framing_that_is_not_read_is_named(registry, with_registry):
    glue = [b"\3" + compression + bytes(range(16)) + b"\2u\2i" for compression in (b"\0", b"\5")]
    apicurio = [
        b"\0" + (7).to_bytes(8) + b"\2u\2i",
        message(b"\2u\2i", headers=[("apicurio.value.globalId", bytes(8))]),
    ]
    decoded = read(registry, glue + apicurio) if with_registry else decode(glue + apicurio)
    named = [("AWS Glue" in detail, "Apicurio" in detail) for _, _, detail in decoded.rejections()]
    assert named == [(True, False)] * 2 + [(False, True)] * 2
