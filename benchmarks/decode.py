"""CPU time to turn one message into an event, for each format, beside a loop that only parses. No broker."""

import gc
import io
import json
import time
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import fastavro
import msgspec
import numpy as np
import pyarrow.parquet as pq
from confluent_kafka import Message
from google.protobuf import descriptor_pb2, message_factory

from benchmarks.timing import alternate, print_table, seconds
from stream_rec.settings.source import SourceSettings
from stream_rec.simulator import Shop
from stream_rec_consumers.decoder import Decoder
from tests.support.avro_clicks import AVRO, PARSED_AVRO, avro
from tests.support.registry import running_registry

BATCH = 8192


class Case(NamedTuple):
    bodies: list[bytes]
    settings: dict[str, Any] | None = None
    peer: str = ""
    parse: Callable[[bytes], object] | None = None


class Flat(msgspec.Struct, gc=False):
    user_id: str
    item_id: str
    timestamp: int


def flat(user: str, item: str, when: int) -> bytes:
    return msgspec.json.encode(Flat(user, item, when))


def segment(user: str, item: str, when: int) -> bytes:
    """A track call as Segment's browser library sends it; one in four is anonymous and one in twenty an order."""
    iso = f"{np.datetime64(when, 'ms')}Z"
    product = {"product_id": item, "name": "Trail boots", "price": 89.5, "currency": "EUR"}
    page = {"path": f"/p/{item}", "referrer": "", "title": "Trail boots", "url": f"https://shop.example/p/{item}"}
    return msgspec.json.encode(
        {
            "type": "track",
            "event": "Product Viewed" if when % 20 else "Order Completed",
            "messageId": f"ajs-{when}-{user}-{item}",
            "anonymousId": f"anonymous-{user}",
            "userId": user if when % 4 else None,
            "timestamp": iso,
            "sentAt": iso,
            "properties": product if when % 20 else {"order_id": when, "products": [product]},
            "context": {"locale": "en-GB", "library": {"name": "analytics.js", "version": "next-1.70"}, "page": page},
        }
    )


def snowplow(user: str, item: str, when: int) -> bytes:
    schema = "iglu:com.snowplowanalytics.snowplow.ecommerce/product/jsonschema/1-0-0"
    row = {6: f"{when}-{user}", 15: user, 124: str(np.datetime64(when, "ms")).replace("T", " ")}
    row[52] = json.dumps({"schema": "contexts", "data": [{"schema": schema, "data": {"id": item}}]})
    row[58] = json.dumps({"schema": "unstruct_event", "data": {"schema": "action", "data": {"type": "product_view"}}})
    return "\t".join(row.get(column, "" if column % 3 else "value") for column in range(131)).encode()


def protobuf_click() -> tuple[str, Any]:
    """The schema as a registry holds it, and its class."""
    file = descriptor_pb2.FileDescriptorProto(name="click.proto", syntax="proto3")
    fields = file.message_type.add(name="Click").field
    for number, (name, kind) in enumerate([("user_id", "STRING"), ("item_id", "STRING"), ("timestamp", "INT64")], 1):
        fields.add(name=name, number=number, type=f"TYPE_{kind}")
    return b64encode(file.SerializeToString()).decode(), message_factory.GetMessages([file])["Click"]


def parse_avro(body: bytes) -> object:
    return fastavro.schemaless_reader(io.BytesIO(body[5:]), PARSED_AVRO)


def spoiled(bodies: list[bytes], fault: bytes) -> list[bytes]:
    return [body if at % 1000 else fault for at, body in enumerate(bodies)]


def clicks(log: Path | None, count: int) -> list[tuple[str, str, int]]:
    if log:
        table = pq.read_table(log).slice(0, count)
        return list(zip(*(table[name].to_pylist() for name in ("user_id", "item_id", "timestamp")), strict=True))
    events = Shop(0).clicks(count)
    return list(zip(events.users.to_pylist(), events.items.to_pylist(), events.times.tolist(), strict=True))


def microseconds_each(bodies: list[bytes], decode: Callable[[list[Any]], object]) -> Callable[[], float]:
    batches = [[Message(value=body) for body in bodies[at : at + BATCH]] for at in range(0, len(bodies), BATCH)]
    decode(batches[0])
    gc.freeze()  # or the collector would walk the input, which a consumer never holds all at once

    def work() -> None:
        for batch in batches:
            decode(batch)

    return lambda: seconds(work, time.thread_time) / len(bodies) * 1e6


def parse_each(parse: Callable[[bytes], object], batch: list[Any]) -> object:
    return [parse(message.value()) for message in batch]


@click.command(help=__doc__)
@click.option("--log", type=click.Path(exists=True, path_type=Path), help="Parquet; default: simulated clicks.")
@click.option("--messages", default=200_000, show_default=True)
@click.option("--rounds", default=5, show_default=True)
def main(log: Path | None, messages: int, rounds: int) -> None:
    rows = clicks(log, messages)
    with running_registry() as registry:
        registry.add("clicks-value", {"schema": json.dumps(AVRO)})
        schema, proto = protobuf_click()
        registry.add("protobuf-value", {"schema": schema, "schemaType": "PROTOBUF"})
        registry.add("json-value", {"schema": "{}", "schemaType": "JSON"})
        registered = {"registry": {"url": registry.url}}
        protos = [proto(user_id=user, item_id=item, timestamp=when).SerializeToString() for user, item, when in rows]
        plain = [flat(*row) for row in rows]
        cases = {
            "flat JSON": Case(plain, {}, "msgspec", msgspec.json.Decoder(Flat).decode),
            "the same, 1 in 1,000 cut short": Case(spoiled(plain, b'{"user_id":')),
            "the same, 1 in 1,000 with a wrong type": Case(spoiled(plain, b'{"user_id":"u","item_id":{}}')),
            "Segment JSON": Case([segment(*row) for row in rows], {"mapping": {"preset": "segment"}}),
            "Snowplow TSV": Case([snowplow(*row) for row in rows], {"mapping": {"preset": "snowplow"}}),
            "Avro": Case([avro(*row) for row in rows], registered, "fastavro", parse_avro),
            "Protobuf": Case([b"\0\0\0\0\2\0" + body for body in protos], registered),
            "JSON Schema": Case([b"\0\0\0\0\3" + body for body in plain], registered),
        }
        table = []
        for name, (bodies, settings, peer, parse) in cases.items():
            decoder = Decoder(SourceSettings(**settings or {}), "clicks")
            assert decoder.decode([Message(value=bodies[1])]).tally().accepted == 1
            contenders = {"ours": microseconds_each(bodies, decoder.decode)}
            if parse:
                contenders[peer] = microseconds_each(bodies, partial(parse_each, parse))
            cost = alternate(contenders, rounds)
            size = sum(map(len, bodies)) // len(bodies)
            table.append([name, str(size), cost["ours"], 1e6 / cost["ours"], peer, cost.get(peer, "")])
    print_table(["format", "bytes", "µs a message", "messages a second", "parsing only", "its µs"], table)


if __name__ == "__main__":
    main()
