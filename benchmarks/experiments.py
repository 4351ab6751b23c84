"""What request ids, variants and crediting cost, in CPU time, on the simulated shop."""

import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.timing import alternate, print_table, seconds
from stream_rec import Placements, Recommender
from stream_rec.events import EventBatch, Kind
from stream_rec.simulator import Shop

CLICKS, LISTS, LENGTH, QUERIES = 60_000, 15_000, 20, 1000
PLACEMENTS = Placements({"plain": {}, "split": {"variants": {"a": {}, "b": {}}}})


def shown_lists(model: Recommender, clicks: EventBatch) -> EventBatch:
    """Lists of lately clicked items, for the users of some of the clicks."""
    firsts = np.arange(LISTS) * (CLICKS // LISTS)
    users = clicks.users.take(firsts).to_pylist()
    ids = {user: PLACEMENTS.answer(model, "split", user=user, k=1).request_id[:-8] for user in set(users)}
    requests = pa.array([f"{ids[user]}{number:08x}" for number, user in enumerate(users)])
    owners, places = np.divmod(np.arange(LISTS * LENGTH), LENGTH)
    return replace(
        clicks.take(firsts[owners]),
        items=clicks.items.take((firsts[owners] - places) % CLICKS),
        weights=(places + 1).astype(np.float32),
        kinds=np.full(len(owners), Kind.SHOWN, np.uint8),
        requests=requests.take(owners),
    )


def main() -> None:
    shop, model = Shop(0), Recommender(effort="fast")
    model.apply(shop.clicks(CLICKS))
    clicks = shop.clicks(CLICKS)
    shown, users = shown_lists(model, clicks), clicks.users[:QUERIES].to_pylist()
    times = np.concatenate([shown.times, clicks.times])
    mixed = EventBatch.concat([shown, clicks]).take(np.argsort(times, kind="stable"))

    def learning(batch: EventBatch) -> float:
        fresh = Recommender.restore(model.export())
        return seconds(lambda: fresh.apply(batch), time.thread_time)

    def asking(ask) -> float:
        return seconds(lambda: [ask(user) for user in users], time.thread_time) / QUERIES * 1e6

    without = {name: replace(batch, requests=None) for name, batch in (("shown", shown), ("mixed", mixed))}
    took = alternate(
        {
            "shown": lambda: learning(without["shown"]) / len(shown) * 1e9,
            "shown+": lambda: learning(shown) / len(shown) * 1e9,
            "mixed": lambda: learning(without["mixed"]) / CLICKS * 1e9,
            "mixed+": lambda: learning(mixed) / CLICKS * 1e9,
            "query": lambda: asking(model.recommend),
            "query+": lambda: asking(lambda user: model.recommend(user).request_id),
            "placement": lambda: asking(lambda user: PLACEMENTS.answer(model, "plain", user=user)),
            "placement+": lambda: asking(lambda user: PLACEMENTS.answer(model, "split", user=user)),
        }
    )
    rows = {
        "shown": "an impression, and its request id (ns)",
        "mixed": "a click with five impressions, and their crediting (ns)",
        "query": "a query, and its request id (us)",
        "placement": "a placement, and two variants (us)",
    }
    print_table(
        ["CPU time of", "without", "with"], [(words, took[key], took[f"{key}+"]) for key, words in rows.items()]
    )


if __name__ == "__main__":
    main()
