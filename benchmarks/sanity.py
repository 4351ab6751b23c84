"""Whether the model stays sane, on simulated clicks: over a long stream, with a new item, and under abusive users."""

import argparse
from collections.abc import Iterator

from benchmarks.timing import print_table
from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import WINDOW
from stream_rec.simulator import Shop
from tests.support.sanity import abuses, disturbance, new_item_reach, quality, train


def long_stream(events: int, items: int, users: int) -> Iterator[tuple]:
    shop, model = Shop(users=users, items=items), Recommender()
    for tenth in range(1, 11):
        train(model, shop, events * tenth // 10 - shop.clicked - 2 * WINDOW)
        scores, stats = quality(model, shop.clicks(2 * WINDOW)), model.stats()
        finite = model.export().finite() and not stats.diverged
        health = stats.loss, stats.item_norm, "yes" if finite else "NO"
        yield stats.events, stats.items, scores.hit_rate, scores.mrr, scores.trending_hit_rate, *health


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000, help="of the long stream; 0 skips it")
    parser.add_argument("--items", type=int, default=20_000, help="on sale at one moment of the long stream")
    parser.add_argument("--users", type=int, default=100_000, help="at one moment of the long stream")
    options = parser.parse_args()
    if options.events:
        header = ["events", "items held", "hit@20", "MRR@20", "trending hit@20", "loss", "item norm", "all finite"]
        print_table(header, long_stream(options.events, options.items, options.users))
        print()
    shelves = {"most popular": "cotton-shirt", "middling": "wool-scarf", "quiet": "fleece-shirt"}
    print_table(
        ["new item's shelf", "its clicks", "listed for visitors of the shelf", "listed for others"],
        ((name, clicks, *new_item_reach(shelf, clicks)) for name, shelf in shelves.items() for clicks in (10, 100)),
    )
    print()
    cases = {"one click (the noise floor)": ["made-up"]} | abuses(Shop(items=100_000), 100_000)
    print_table(
        [
            "one user clicks 100,000 times on",
            "repeats",
            "lists kept",
            "trending kept",
            "places gained",
            "hit@20 change",
        ],
        (
            (name, "on" if repeats else "off", *disturbance(abuse, 100_000, 1_000_000, repeats=repeats))
            for name, abuse in cases.items()
            for repeats in (False, True)
        ),
    )


if __name__ == "__main__":
    main()
