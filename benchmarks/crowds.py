"""How far a crowd of fresh ids pushes an unknown item on real logs, and how fast real news spreads.

The crowd and the news are simulated. A figure is the share of 300 recent users who have the item in their top 20.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.timing import print_table
from stream_rec import Recommender

ITEM = "unknown item"
SIZES, OTHER_CLICKS, NEWS_CLICKS = (20, 100, 1000), (0, 2, 4), (10, 40)
REAL_CLICKS_BETWEEN = 10


class Trial:
    """A model that has learnt the start of a log: four fifths of it, or `most` clicks."""

    def __init__(self, path: Path, most: int) -> None:
        log = pq.read_table(path)
        self._learnt = min(most, int(0.8 * len(log)))
        log = log.slice(0, self._learnt + REAL_CLICKS_BETWEEN * max(SIZES))
        self._users, self._items = log["user_id"].to_pylist(), log["item_id"].to_pylist()
        self._times, self._model = log["timestamp"].to_numpy(), Recommender(index="exact")
        self._model.learn(*(column[: self._learnt] for column in (self._users, self._items, self._times)))
        self._asked = list(dict.fromkeys(reversed(self._users[: self._learnt])))[:300]

    def _real_clicks(self, number: int) -> tuple[list[str], list[str], np.ndarray]:
        rows = slice(self._learnt + REAL_CLICKS_BETWEEN * number, self._learnt + REAL_CLICKS_BETWEEN * (number + 1))
        return self._users[rows], self._items[rows], self._times[rows]

    def _reach(self, model: Recommender) -> float:
        return float(np.mean([ITEM in dict(answer) for answer in model.recommend_many(self._asked)]))

    def crowd(self, size: int, other_clicks: int, among_real_clicks: bool) -> float:
        """Each id clicks some of the 30 items that trend most, and then the unknown one."""
        model, random = Recommender.restore(self._model.export()), np.random.default_rng(0)
        popular, time = list(dict(model.trending(30))), self._times[self._learnt - 1]
        for number in range(size):
            if among_real_clicks:
                model.learn(*(real := self._real_clicks(number)))
                time = real[2][-1]
            items = [*random.choice(popular, other_clicks, replace=False), ITEM]
            model.learn([f"crowd-{number}"] * len(items), items, [time] * len(items))
        return self._reach(model)

    def news(self, clicks: int) -> float:
        """Every tenth real click goes to the new item instead."""
        model = Recommender.restore(self._model.export())
        for number in range(clicks):
            users, items, times = self._real_clicks(number)
            model.learn(users, [*items[:-1], ITEM], times)
        return self._reach(model)

    def row(self) -> list[str]:
        ways = [(size, False) for size in SIZES] + [(100, True)]
        worst = [max(self.crowd(size, others, among) for size, among in ways) for others in OTHER_CLICKS]
        return [f"{share:.0%}" for share in (*worst, *map(self.news, NEWS_CLICKS))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, nargs="+", required=True, help="Parquet files: user_id, item_id, timestamp")
    parser.add_argument("--events", type=int, default=600_000, help="learnt of each log, at most")
    options = parser.parse_args()
    header = [
        *(f"crowd: clicks an id, {1 + others}" for others in OTHER_CLICKS),
        *(f"news, {n} clicks" for n in NEWS_CLICKS),
    ]
    print_table(["log", *header], ([path.stem, *Trial(path, options.events).row()] for path in options.log))


if __name__ == "__main__":
    main()
