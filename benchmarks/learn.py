"""Times `Recommender.learn` on one core beside LightFM WARP and gensim CBOW, and one event a call beside River.

Ours has `effort="fast"`, and starts from Python lists of text ids.
Each peer gets its own best input, made off the clock: LightFM a sparse matrix of integer rows, and gensim each
user's clicks as a line of a file, with the vocabulary already built.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gensim.models import Word2Vec
from lightfm import LightFM
from river.reco import BiasedMF
from scipy.sparse import coo_matrix
from threadpoolctl import threadpool_limits

from benchmarks.timing import alternate, print_table, seconds
from stream_rec import Recommender
from stream_rec.simulator import Shop

DIM, NEGATIVES = 64, 16
SINGLE_EVENTS = 50_000
METHODS = [
    *({"loss": loss} for loss in ("softmax", "bpr", "logistic", "gramian", "full-softmax")),
    *({"sampler": sampler} for sampler in ("uniform", "popularity", "geometric", "in-batch", "adaptive", "kernel")),
]


class Clicks:
    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.users, self.items = table["user_id"].to_pylist(), table["item_id"].to_pylist()
        self.times = table["timestamp"].to_numpy().astype("datetime64[ms]")


def ours(clicks: Clicks, **options: object) -> float:
    return seconds(partial(Recommender(effort="fast", **options).learn, clicks.users, clicks.items, clicks.times))


def warp(clicks: Clicks) -> float:
    rows = [
        clicks.table[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in ("user_id", "item_id")
    ]
    matrix = coo_matrix((np.ones(len(clicks.users), np.float32), rows), copy=True)
    model = LightFM(DIM, loss="warp", max_sampled=NEGATIVES, random_state=0)
    model.fit_partial(coo_matrix(matrix.shape, dtype=np.float32), epochs=0)  # allocates the weights
    return seconds(partial(model.fit_partial, matrix, num_threads=1))


def cbow(clicks: Clicks) -> float:
    sentences = defaultdict(list)
    for user, item in zip(clicks.users, clicks.items, strict=True):
        sentences[user].append(item)
    with tempfile.NamedTemporaryFile("w") as corpus:
        corpus.writelines(" ".join(sentence) + "\n" for sentence in sentences.values())
        corpus.flush()
        model = Word2Vec(vector_size=DIM, negative=NEGATIVES, min_count=1, sample=0, workers=1, epochs=1)
        model.build_vocab(corpus_file=corpus.name)
        return seconds(partial(model.train, corpus_file=corpus.name, total_words=len(clicks.items), epochs=1))


def ours_singly(clicks: Clicks) -> float:
    learn, times = Recommender(effort="fast").learn, clicks.times
    events = list(enumerate(zip(clicks.users, clicks.items, strict=True)))
    return seconds(lambda: [learn([user], [item], times[at : at + 1]) for at, (user, item) in events])


def river(clicks: Clicks) -> float:
    learn, events = BiasedMF(n_factors=DIM, seed=0).learn_one, list(zip(clicks.users, clicks.items, strict=True))
    return seconds(lambda: [learn(user, item, 1.0) for user, item in events])


def compare(clicks: Clicks, contenders: dict, rounds: int) -> None:
    took = alternate({name: partial(contender, clicks) for name, contender in contenders.items()}, rounds)
    first = next(iter(took.values()))
    rows = [[name, len(clicks.users) / time, time / first] for name, time in took.items()]
    print_table([f"{len(clicks.users):,} events", "events a second", "ours is this many times as fast"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="Parquet with user_id, item_id and timestamp; default: simulated")
    parser.add_argument("--events", type=int, help="use only the first")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--methods", action="store_true", help="time every loss and sampler instead")
    parser.add_argument("--threads", type=int, help="time training on so many cores beside one instead")
    arguments = parser.parse_args()
    if arguments.log:
        table = pq.read_table(arguments.log).slice(0, arguments.events)
    else:
        shop = Shop(0, users=100_000, items=20_000).clicks(arguments.events or 2_000_000)
        table = pa.table({"user_id": shop.users, "item_id": shop.items, "timestamp": shop.times})
    if hasattr(os, "sched_setaffinity") and not arguments.threads:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    few = Clicks(table.slice(0, SINGLE_EVENTS))
    ours(few)  # loads the compiled code
    with threadpool_limits(1):
        if arguments.methods:
            methods = {" = ".join(*options.items()): partial(ours, **options) for options in METHODS}
            compare(Clicks(table), methods, arguments.rounds)
        elif threads := arguments.threads:
            compare(
                Clicks(table), {f"{threads} threads": partial(ours, threads=threads), "one": ours}, arguments.rounds
            )
        else:
            compare(Clicks(table), {"stream-rec": ours, "LightFM WARP": warp, "gensim CBOW": cbow}, arguments.rounds)
            compare(few, {"stream-rec, one event a call": ours_singly, "River BiasedMF": river}, arguments.rounds)


if __name__ == "__main__":
    main()
