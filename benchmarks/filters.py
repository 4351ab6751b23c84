"""Times queries with a filter, a boost and `max_per` beside plain ones and beside FAISS with a numpy mask."""

import argparse
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import faiss
import msgspec
import numpy as np
import pyarrow as pa

from benchmarks.timing import alternate, print_table, seconds
from stream_rec import Recommender
from stream_rec.events import EventBatch, Listing, Time
from stream_rec.retrieval.index import ItemIndex
from stream_rec.simulator import Shop
from stream_rec.store.clock import DAY

K, SHARES = 20, (0.5, 0.01, 0.0001)
RECALL_USERS = 20
RULES = {"boost": {"organic": 2}, "max_per": {"brand": 2}}
REGIONS = ("de", "fr", "uk", "es")
UPDATES_A_SECOND, UPDATES_AT_ONCE = 10_000, 100
AT_ONCE, YEAR, DEAREST = 50_000, 365 * DAY, 500
Columns = dict[str, Any]


class Case(NamedTuple):
    where: str
    params: Callable[[float], dict[str, Any]]
    """For a filter that passes about this share of the items."""
    mask: Callable[..., Any]


CASES = {
    "a price": Case("price < $most", lambda share: {"most": share * DEAREST}, lambda c, most: c["price"] < most),
    "now()": Case(
        "published > now() - $hours * 1h",
        lambda share: {"hours": share * 365 * 24},
        lambda c, hours: c["published"] > int(1000 * (time.time() - hours * 3600)),
    ),
    "three terms": Case(
        "'de' IN regions AND stock > 0 AND price < $most",
        lambda share: {"most": share * DEAREST / 0.72},
        lambda c, most: c["regions"][0] & (c["stock"] > 0) & (c["price"] < most),
    ),
}


def attribute_columns(count: int) -> Columns:
    draw = np.random.default_rng(0)
    return {
        "price": draw.uniform(0, DEAREST, count).round(2),
        "published": int(1000 * time.time()) - draw.integers(0, YEAR, count),
        "stock": draw.integers(0, 10, count),
        "regions": draw.random((len(REGIONS), count)) < 0.8,
        "organic": draw.random(count) < 0.1,
        "rating": draw.uniform(1, 5, count).round(1),
        "grams": draw.integers(10, 20_000, count),
        "brand": (500 * draw.random(count) ** 2).astype(int),
        "seller": draw.integers(0, 5000, count),
        "colour": draw.integers(0, 12, count),
    }


def with_listings(batch: EventBatch, listings: Iterator[Listing]) -> EventBatch:
    return replace(batch, listings=pa.array(map(msgspec.json.encode, listings), pa.binary()))


def described(batch: EventBatch, columns: Columns, start: int) -> EventBatch:
    values = {name: column[..., start : start + len(batch)].T.tolist() for name, column in columns.items()}
    values["published"] = map(Time, values["published"])
    values["regions"] = ([name for name, sold in zip(REGIONS, row, strict=True) if sold] for row in values["regions"])
    values |= {name: map(f"{name} {{}}".format, values[name]) for name in ("brand", "seller", "colour")}
    listings = map(msgspec.json.Decoder(Listing).decode, batch.listings.to_pylist())
    rows = zip(listings, *values.values(), strict=True)
    return with_listings(
        batch, (Listing(old.title, old.categories, True, dict(zip(values, row, strict=True))) for old, *row in rows)
    )


def build(catalogue: EventBatch, columns: Columns, clicks: EventBatch) -> Recommender:
    model, took = Recommender(effort="fast"), 0.0
    for start in range(0, len(catalogue), AT_ONCE):
        batch = described(catalogue[start : start + AT_ONCE], columns, start)
        took += seconds(partial(model.apply, batch), time.thread_time)
    model.apply(clicks)
    print(f"{len(catalogue):,} items, {took / len(catalogue) * 1e6:.0f} µs to list each, and {len(clicks):,} clicks\n")
    return model


@contextmanager
def stock_updates(model: Recommender, catalogue: EventBatch) -> Iterator[None]:
    """Changes random items' stock from another thread, and prints the rate that it reached."""
    draw, stop, sent = np.random.default_rng(1), threading.Event(), [0]
    batches = [
        with_listings(
            catalogue.take(draw.integers(0, len(catalogue), UPDATES_AT_ONCE)),
            (Listing.update(attributes={"stock": stock}) for stock in draw.integers(0, 10, UPDATES_AT_ONCE).tolist()),
        )
        for _ in range(1000)
    ]

    def send() -> None:
        while not stop.wait(began + sent[0] / UPDATES_A_SECOND - time.perf_counter()):
            model.apply(batches[sent[0] // UPDATES_AT_ONCE % len(batches)])
            sent[0] += UPDATES_AT_ONCE

    began, thread = time.perf_counter(), threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    print(f"\nwith {sent[0] / (time.perf_counter() - began):,.0f} stock updates a second")


class Bench:
    def __init__(self, model: Recommender, columns: Columns, users: list[str], clock: Callable[[], float]) -> None:
        self.model, self.columns, self.users, self.clock = model, columns, users, clock
        self.index = ItemIndex.build(*model.lend().index_inputs())
        model.use_index(self.index)
        self.vectors = {user: model.user_vector(user)[None] for user in users}
        self.draw = np.random.default_rng(2)

    def params(self, case: Case, share: float) -> dict[str, Any]:
        return case.params(share * self.draw.uniform(0.9, 1.1))

    def ours(self, case: Case, rules: dict[str, Any], user: str, params: dict[str, Any]) -> Any:
        return self.model.recommend(user, K, where=case.where, params=params, **rules)

    def theirs(self, case: Case, probes: int, user: str, params: dict[str, Any]) -> Any:
        """The same index, with no reranking, boost or cap."""
        bits = np.packbits(case.mask(self.columns, **params), bitorder="little")
        search = faiss.SearchParametersIVF(sel=faiss.IDSelectorBitmap(bits), nprobe=probes)
        return self.index._index.search(self.vectors[user], K, params=search)[1][0]

    def their_probes(self, case: Case, share: float) -> int:
        """Doubles the index's own number until FAISS finds 95% of the best items that pass."""
        asked, probes = [(user, case.params(share)) for user in self.users[:RECALL_USERS]], self.index._index.nprobe
        best = [self.theirs(case, self.index._index.nlist, *each) for each in asked]
        while (
            np.mean([np.isin(own, self.theirs(case, probes, *each)) for own, each in zip(best, asked, strict=True)])
            < 0.95
        ):
            probes *= 2
        return probes

    def microseconds(self, ask: Callable[[str, dict[str, Any]], Any], case: Case, share: float) -> float:
        asked = [(user, self.params(case, share)) for user in self.users]
        return seconds(lambda: [ask(*each) for each in asked], self.clock) / len(asked) * 1e6

    def recall(self, case: Case, share: float) -> float:
        """Of the list that an exact search gives."""
        asked, lists = [(user, self.params(case, share)) for user in self.users[:RECALL_USERS]], []
        for index in (None, self.index):
            self.model.use_index(index)
            lists.append([{item for item, _ in self.ours(case, {}, *each)} for each in asked])
        return sum(len(exact & found) for exact, found in zip(*lists, strict=True)) / sum(map(len, lists[0]))

    def table(self, rounds: int, with_recall: bool) -> None:
        def row(name: str, share: float) -> list[object]:
            asks = {
                "plain": lambda user, _: self.model.recommend(user, K),
                "filter": partial(self.ours, case := CASES[name], {}),
                "rules": partial(self.ours, case, RULES),
                "faiss": partial(self.theirs, case, self.their_probes(case, share)),
            }
            asks["rules"](self.users[0], self.params(case, share))  # builds the sketches
            took = alternate({key: partial(self.microseconds, ask, case, share) for key, ask in asks.items()}, rounds)
            ratios = took["rules"] / took["plain"], took["rules"] / took["faiss"]
            return [name, f"{100 * share:g}%", *took.values(), *ratios, self.recall(case, share) if with_recall else ""]

        times = ["plain, µs", "filter, µs", "with boost and max_per, µs", "FAISS with a mask, µs"]
        header = ["filter", "passes", *times, "to plain", "to FAISS", "recall"]
        print_table(header, (row(name, share) for name in CASES for share in SHARES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--users", type=int, default=100, help="asked about")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="time the asking thread's CPU, for a busy machine")
    options = parser.parse_args()
    faiss.omp_set_num_threads(1)
    shop = Shop(users=options.events // 20, items=options.items)
    catalogue, columns, clicks = shop.catalogue(), attribute_columns(options.items), shop.clicks(options.events)
    users = clicks.users.take(np.random.default_rng(0).choice(len(clicks), options.users)).to_pylist()
    bench = Bench(
        build(catalogue, columns, clicks), columns, users, time.thread_time if options.cpu else time.perf_counter
    )
    bench.table(options.rounds, with_recall=True)
    print()
    with stock_updates(bench.model, catalogue):
        bench.table(options.rounds, with_recall=False)


if __name__ == "__main__":
    main()
