"""Compiles and caches the kernels ahead of use: `python -m stream_rec.warmup [DIM]`."""

import gc
import logging
import sys

import numpy as np
import pyarrow as pa

from stream_rec.engine.content import tokenise
from stream_rec.engine.recommender import Recommender
from stream_rec.events import EventBatch
from stream_rec.filters.matching import matching
from stream_rec.filters.program import EVERYTHING
from stream_rec.kernels.differences import PLANES, add_runs
from stream_rec.retrieval.kmeans import k_means


def _one_click() -> EventBatch:
    ids = pa.array(["0"], pa.string())
    return EventBatch(ids, ids, np.zeros(1, np.int64), np.ones(1, np.float32), np.zeros(1, np.uint8))


def warm_up(dim: int = 64) -> None:
    """Runs each kernel once, on a model small enough to evict from."""
    model = Recommender(dim=dim, max_users=16, max_items=16, index="approximate")
    model.describe("listed", "A title", ["a category"], attributes={"size": 1, "brand": "a"})
    model.trending(categories=["a category"], where="size > 0")
    model.item("listed")
    model.newest()
    model.trending(cursor=model.trending(1).cursor, max_per={"size": 1}, explain=True)
    model.learn([click // 4 for click in range(200)], [click % 23 for click in range(200)])
    model.learn(range(20), range(20), types=["purchase"] * 20)
    model._model.orders.limit["lines"] = 16
    model.learn([49], [0], types=["purchase"])
    model.user(49)
    model.merge("anonymous", 49)
    model.rank([1, "unknown"], 49)
    model.recommend(49)
    larger = Recommender(dim=dim)
    larger.learn(range(30), range(30))
    larger.trending(k=30)
    larger._model.codes.catch_up(larger._model)
    matching(larger._model, EVERYTHING, np.arange(1))
    tokenise(larger._model, np.arange(1))
    earlier = Recommender.restore(model.export())
    model.forget(49)
    earlier.bury(model.tombstones())
    Recommender.restore(earlier.export())
    model.apply(_one_click())
    model.export().index_inputs()
    k_means(np.eye(2, dtype=np.float32), np.arange(2), 1)
    runs, planes = np.frombuffer(b"", np.uint32).reshape(0, 2), np.frombuffer(b"", np.uint8).reshape(PLANES, 0)
    add_runs(runs, planes, np.zeros(0, np.int32))


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the evictions are meant
    gc.set_threshold(50_000)  # or collecting takes a tenth of the time
    warm_up(*map(int, sys.argv[1:]))
