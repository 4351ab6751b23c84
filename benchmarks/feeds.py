"""CPU time to decode shown lists, stock updates and catalogues, beside a click's, and to read a feed. No broker."""

import tempfile
import time
from functools import partial
from pathlib import Path

import click
import msgspec
from confluent_kafka import Message

from benchmarks.decode import flat, microseconds_each
from benchmarks.timing import alternate, print_table, seconds
from stream_rec.settings.source import SourceSettings
from stream_rec.source.outgoing import read_to_end
from stream_rec.source.own import OwnMessage
from stream_rec_consumers.decoder import Decoder

SHOWN = 20
NOON = 1_714_564_800_000
REQUEST = "home.personal.3fa91c0e13889b2e.5be0c1d2a7f34e19"


def product(number: int) -> dict[str, object]:
    about = {"item_id": f"item-{number}", "title": f"Trail boots {number}", "category": "shoes", "brand": "acme"}
    sale = {"price": number % 9000 / 100, "stock": number % 7, "organic": number % 2 == 0, "zip": f"{number % 9999:05}"}
    return about | sale | {"regions": ["de", "fr"], "published": f"2024-05-{1 + number % 28:02}"}


def lists(count: int) -> dict[str, tuple[list[object], dict[str, str]]]:
    rows = [(f"user-{at}", [f"item-{(at * 31 + place) % 9973}" for place in range(SHOWN)]) for at in range(count)]
    plain = {"event_type": "shown", "request_id": REQUEST, "timestamp": NOON}
    track = {"type": "track", "event": "Product List Viewed", "timestamp": "2024-05-01T12:00:00.000Z"}
    segment = [
        track
        | {"userId": user, "messageId": user}
        | {"properties": {"request_id": REQUEST, "products": [{"product_id": item, "price": 9.5} for item in items]}}
        for user, items in rows
    ]
    return {
        "a shown list": ([plain | {"user_id": user, "items": items} for user, items in rows], {}),
        "the same from Segment": (list(segment), {"preset": "segment"}),
        "the same as a served list": ([OwnMessage("shown", *row, NOON, request=REQUEST) for row in rows], {}),
    }


def feed_seconds(rows: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        cells = ([*(product(at) | {"regions": "de|fr"}).values()] for at in range(rows))
        (path := Path(folder, "feed.csv")).write_text(
            "\n".join(",".join(map(str, row)) for row in (product(0), *cells))
        )
        settings = SourceSettings(mapping={"role": "catalogue"})
        return seconds(partial(list, read_to_end(str(path), settings)), time.process_time)


@click.command(help=__doc__)
@click.option("--messages", default=24_576, show_default=True)
@click.option("--rounds", default=5, show_default=True)
def main(messages: int, rounds: int) -> None:
    catalogue = {"role": "catalogue"}
    cases = {
        "a click": ([msgspec.Raw(flat(f"user-{at}", f"item-{at}", NOON)) for at in range(messages)], {}),
        **lists(messages),
        "a stock update": ([{"item_id": f"item-{at}", "in_stock": at % 7} for at in range(messages)], catalogue),
        "a product of ten fields": (list(map(product, range(messages))), catalogue),
    }
    contenders, events = {}, {}
    for name, (values, mapping) in cases.items():
        bodies, decoder = list(map(msgspec.json.encode, values)), Decoder(SourceSettings(mapping=mapping), "topic")
        events[name] = len(decoder.decode([Message(value=bodies[0])]).events)
        contenders[name] = microseconds_each(bodies, decoder.decode)
    costs = alternate(contenders, rounds)
    name = "the same as a row of CSV, with sorting"
    costs[name], events[name] = feed_seconds(4 * messages) / (4 * messages) * 1e6, 1
    rows = [[name, cost, 1e6 / cost, cost / events[name]] for name, cost in costs.items()]
    print_table(["message", "µs", "messages a second", "µs an item"], rows)


if __name__ == "__main__":
    main()
