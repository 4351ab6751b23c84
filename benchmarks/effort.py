"""CPU time of each `effort` on a log: for the clicks of a model's youth, for those after it, and for a query."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.timing import print_table, seconds
from stream_rec import Recommender
from stream_rec.store.effort import YOUTH

ASKED, ROUNDS = 2000, 5
YOUNG_EVENTS = YOUTH + YOUTH // 20
"""A little more, as repeats and crowds do not age a model."""


def measure(users: list[str], items: list[str], times: np.ndarray, effort: str) -> list[object]:
    model, cpu = Recommender(effort=effort), partial(seconds, clock=time.thread_time)
    young, later = (
        cpu(partial(model.learn, users[part], items[part], times[part]))
        for part in (slice(YOUNG_EVENTS), slice(YOUNG_EVENTS, None))
    )
    asked = list(dict.fromkeys(reversed(users)))[:ASKED]
    query = min(cpu(lambda: [model.recommend(user, k=20) for user in asked]) for _ in range(ROUNDS)) / len(asked)
    rate = f"{(len(users) - YOUNG_EVENTS) / later:,.0f}" if len(users) > YOUNG_EVENTS else ""
    return [effort, young, rate, query * 1e6, "on" if model._model.neighbour_use.state["on"] else "off"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True, help="Parquet: user_id, item_id, timestamp")
    log = pq.read_table(parser.parse_args().log)
    users, items, times = log["user_id"].to_pylist(), log["item_id"].to_pylist(), log["timestamp"].to_numpy()
    measure(users[:1000], items[:1000], times[:1000], "fast")  # loads the kernels
    header = ["effort", "youth, s", "then clicks a second", "a query, µs", "neighbours"]
    print_table(header, (measure(users, items, times, effort) for effort in ("thorough", "fast")))


if __name__ == "__main__":
    main()
