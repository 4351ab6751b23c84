"""How soon a click shows, and what a replica loses: `python -m benchmarks.freshness [--log FILE.parquet]`.

A trainer and two replicas, one of them given the source, run as the real commands on one broker. After a backlog,
the log is produced in small pieces. Before each piece all three are asked for its users' next clicks.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack

import numpy as np

from benchmarks import decode
from benchmarks.timing import print_table
from tests.support.broker_choice import open_broker
from tests.support.service import Command, get, message

PIECE = 100


def recommended(service: Command, user: str, **options: object) -> list[str]:
    answer = get(service.address, "/v1/recommend", user=user, **options).raise_for_status().json()
    return [scored["item"] for scored in answer["items"]]


def seconds_until_shown(producer, topic: str, services: dict[str, Command], item: str, when: int) -> dict[str, float]:
    """A new user clicks a new item. It has shown once the item can be recommended to others, and not to them."""
    began, taken = time.perf_counter(), {}
    producer.produce(topic, message(f"{item}-user", item, when))
    while len(taken) < len(services):
        if time.perf_counter() - began > 60:
            raise TimeoutError(f"a click did not show in {services.keys() - taken.keys()}")
        for name, service in services.items():
            if name not in taken and recommended(service, "anyone", allow=item):
                assert not recommended(service, f"{item}-user", allow=item)
                taken[name] = time.perf_counter() - began
        time.sleep(0.002)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", help="Parquet in time order; default: simulated clicks")
    parser.add_argument("--backlog", type=int, default=200_000)
    parser.add_argument("--pieces", type=int, default=300, help=f"of {PIECE} clicks each")
    parser.add_argument("--snapshot-every", type=float, default=3)
    arguments = parser.parse_args()
    clicks = decode.clicks(arguments.log, arguments.backlog + arguments.pieces * PIECE)
    backlog = len(clicks) - arguments.pieces * PIECE

    with open_broker() as broker, tempfile.TemporaryDirectory() as state, ExitStack() as running:
        topic, producer = broker.create_topic(), broker.producer({"linger.ms": 1})
        broker.produce(topic, [message(*click) for click in clicks[:backlog]])
        url = broker.url(topic)
        with Command("run", url, "--state", state, "--until-end") as first:
            assert first.process.wait() == 0, first.log()
        commands = {
            "trainer": ("run", url, "--state", state, "--snapshot-every", arguments.snapshot_every),
            "replica with the source": ("serve", state, "--source", url, "--set=snapshot.follow_seconds=0.5"),
            "replica without": ("serve", state, "--set=snapshot.follow_seconds=0.5"),
        }
        services = {name: running.enter_context(Command(*command)).wait_ready() for name, command in commands.items()}
        fresh = dict(list(services.items())[:2])
        seconds_until_shown(producer, topic, fresh, "warm-up", clicks[backlog - 1][2])
        hits, delays, snapshots = {name: [] for name in services}, {name: [] for name in fresh}, set()
        for start in range(backlog, len(clicks), PIECE):
            piece = clicks[start : start + PIECE]
            next_clicks = {user: item for user, item, _ in reversed(piece[:20])}
            for name, service in services.items():
                hits[name] += [item in recommended(service, user) for user, item in next_clicks.items()]
            snapshots.add(get(services["replica without"].address, "/v1/trending").json()["snapshot"])
            for click in piece:
                producer.produce(topic, message(*click))
            for name, delay in seconds_until_shown(producer, topic, fresh, f"probe-{start}", piece[-1][2]).items():
                delays[name].append(1000 * delay)

    rows = [
        (name, statistics.mean(hits[name]), *(np.percentile(delays[name], [50, 99]) if name in delays else ("", "")))
        for name in services
    ]
    print_table([arguments.log or "simulated", "hit@20", "click to answer p50, ms", "p99, ms"], rows)
    print(
        f"\n{len(hits['trainer']):,} questions; a snapshot every {arguments.pieces * PIECE // len(snapshots):,} clicks"
    )


if __name__ == "__main__":
    main()
