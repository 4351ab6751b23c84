"""Times queries on one core beside implicit's, then everything else that users call, at two sizes."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks.http_peers import Implicit
from benchmarks.timing import alternate, print_table, seconds
from stream_rec import Recommender, Snapshot
from stream_rec.engine.recommender import CLICKS_AT_ONCE
from stream_rec.retrieval.index import ItemIndex
from stream_rec.simulator import Shop
from stream_rec.store.clock import DAY
from tests.support.click_logs import write_log

K = 20
USUAL_ITEMS, USUAL_EVENTS = 20_000, 300_000


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "stream_rec", *map(str, arguments)], check=True, capture_output=True)


def train(log: Path, state: Path) -> None:
    command("run", log, "--state", state, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")


def some(ids: pa.Array | pa.ChunkedArray, count: int) -> list[str]:
    """Of random clicks, so that the busy are asked about as often as they would be."""
    return ids.take(np.random.default_rng(0).choice(len(ids), count)).to_pylist()


def microseconds_each(call: Callable[[str], object], arguments: Sequence[str]) -> float:
    def call_all() -> None:
        for argument in arguments:
            call(argument)

    return seconds(call_all) / len(arguments) * 1e6


def beside_implicit(log: Path, state: Path, count: int, rounds: int) -> None:
    train(log, state)
    clicks, snapshot = pq.read_table(log), Snapshot.open(state, follow=None)
    users = some(clicks["user_id"], count)
    peer = Implicit(clicks, len(snapshot.user_vector(users[0])) - 1)
    names = np.array(peer.items, object)

    def peer_batch() -> object:
        rows = np.array([peer.users[user] for user in users])
        found, scores = peer.model.recommend(rows, peer.clicks[rows], K)
        return names[found].tolist(), scores.tolist()

    contenders = {
        "our single": partial(microseconds_each, lambda user: snapshot.recommend(user, K), users),
        "their single": partial(microseconds_each, lambda user: peer.recommend(user, K), users),
        "our batched": lambda: seconds(lambda: snapshot.recommend_many(users, K)) / count * 1e6,
        "their batched": lambda: seconds(peer_batch) / count * 1e6,
    }
    alternate(contenders, 1)
    took = alternate(contenders, rounds)
    print_table(
        [f"top {K} of {snapshot.manifest.items:,} items", "Snapshot, µs a user", "implicit, µs a user", "ratio"],
        (
            (way, took[f"our {way}"], took[f"their {way}"], took[f"their {way}"] / took[f"our {way}"])
            for way in ("single", "batched")
        ),
    )


def library_calls(shop: Shop, events: int) -> dict[str, float]:
    model, catalogue, clicks = Recommender(), shop.catalogue(), shop.clicks(events)
    took = {"apply a catalogue row, µs": seconds(lambda: model.apply(catalogue)) / len(catalogue) * 1e6}
    model.apply(clicks)
    inputs = model.export().index_inputs()
    took["build the index, s"] = seconds(lambda: model.use_index(ItemIndex.build(*inputs)))
    users, items, listed = some(clicks.users, 300), some(clicks.items, 300), some(catalogue.items, 1000)
    for item in listed[:30]:
        model.describe(item, categories=["rare"])
    calls = {
        "recommend": (model.recommend, users),
        "recommend, k = 200": (partial(model.recommend, k=200), users),
        "recommend for recent clicks": (lambda item: model.recommend(recent=[*items[:4], item]), items),
        "a category with an eighth of the items": (partial(model.recommend, categories=["kitchen"]), users),
        "a category with a fortieth of the items": (partial(model.recommend, categories=["kettle"]), users),
        "a category with 30 items": (partial(model.recommend, categories=["rare"]), users),
        "allow 1,000 items": (partial(model.recommend, allow=listed), users),
        "deny 1,000 items": (partial(model.recommend, deny=listed), users),
        "long_tail = 1": (partial(model.recommend, long_tail=1), users),
        "similar": (model.similar, items),
        "trending": (lambda _: model.trending(), users),
        "rank 100 candidates": (partial(model.rank, listed[:100]), users),
        "forget a user": (model.forget, users),
        "remove an item": (model.remove, items),
    }
    for name, (call, arguments) in calls.items():
        call(arguments[0])
        took[f"{name}, µs"] = microseconds_each(call, arguments[1:])
    return took


def living_at_limits(new_shop: Callable[..., Shop], events: int) -> dict[str, float]:
    """The second half of a stream whose users and items are all replaced in each half."""
    clicks = new_shop(item_life=events // 2, user_life=events // 2).clicks(events)
    first, second = clicks[: events // 2], clicks[events // 2 :]
    days = int(np.ptp(first.times)) / DAY
    limits: dict[str, dict[str, float]] = {
        "no limit": {},
        "at max_users": {"max_users": len(first.users.unique())},
        "at max_items": {"max_items": len(first.items.unique())},
        "users and items expiring": {"user_days": days, "item_days": days},
    }
    took = {}
    for name, options in limits.items():
        model = Recommender(effort="fast", **options)
        model.apply(first)
        turns = [
            seconds(partial(model.apply, second[at : at + CLICKS_AT_ONCE]))
            for at in range(0, len(second), CLICKS_AT_ONCE)
        ]
        took[f"{name}: a click, µs"] = sum(turns) / len(second) * 1e6
        took[f"{name}: the longest pause, ms"] = max(turns) * 1e3
    return took


def at_size(times: int, folder: Path) -> dict[str, float]:
    events, log, state = USUAL_EVENTS * times, folder / f"{times}.parquet", folder / f"state-{times}"
    shop = partial(Shop, users=events // 20, items=USUAL_ITEMS * times)
    write_log(log, shop(), events)
    train(log, state)
    commands = {"evaluate": log, "check": log, "inspect": state}
    timed = {f"`stream-rec {name}`, s": seconds(partial(command, name, path)) for name, path in commands.items()}
    return library_calls(shop(), events) | living_at_limits(shop, events) | timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="Parquet, for the comparison with implicit; default: simulated")
    parser.add_argument("--items", type=int, default=46_000, help="of the simulated shop")
    parser.add_argument("--events", type=int, default=2_000_000, help="of the simulated shop")
    parser.add_argument("--users", type=int, default=2000, help="asked about")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["peer", "sizes"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder, log = Path(scratch), options.log
        if options.only != "sizes":
            if log is None:
                log = folder / "simulated.parquet"
                write_log(log, Shop(users=options.events // 20, items=options.items), options.events)
            beside_implicit(log, folder / "state", options.users, options.rounds)
            print()
        if options.only != "peer":
            library_calls(Shop(), 10_000)  # loads the kernels
            living_at_limits(Shop, 10_000)
            usual, large = at_size(1, folder), at_size(10, folder)
            print_table(
                ["simulated", f"{USUAL_ITEMS:,} items, {USUAL_EVENTS:,} clicks", "ten times both", "growth"],
                ((name, usual[name], large[name], large[name] / usual[name]) for name in usual),
            )


if __name__ == "__main__":
    main()
