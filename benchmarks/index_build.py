"""Times our k-means and exact search, which build the index, beside FAISS's own. CPU seconds on one core."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks.timing import alternate, print_table
from stream_rec import Recommender
from stream_rec.retrieval import cells, kmeans
from stream_rec.retrieval.products import Numbers, Vectors, best_items, lengths_of


def faiss_k_means(vectors: Vectors, members: Numbers, count: int) -> tuple[Vectors, Numbers]:
    """Does what `k_means` does, with as many rounds and samples."""
    points = vectors[members]
    clustering = faiss.Kmeans(
        vectors.shape[1],
        count,
        niter=kmeans.ROUNDS,
        min_points_per_centroid=1,
        max_points_per_centroid=kmeans.SAMPLES_A_CENTRE,
    )
    clustering.train(points)
    used, nearest = np.unique(clustering.assign(points)[1], return_inverse=True)
    return clustering.centroids[used], nearest


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def rows_for(log: Path) -> list[list[object]]:
    clicks, model = pq.read_table(log), Recommender()
    model.learn(clicks["user_id"], clicks["item_id"], clicks["timestamp"].to_numpy())
    vectors, _, queries = model.lend().index_inputs()
    lengths = lengths_of(vectors[:, :-1])
    winners = best_items(vectors, lengths, queries)[1]

    def split(k_means: Callable[..., tuple[Vectors, Numbers]]) -> None:
        cells.k_means = k_means
        cells.split_into_cells(vectors, lengths, queries, winners[:, :20])

    split(kmeans.k_means)
    exact = partial(faiss.knn, queries, vectors, winners.shape[1], faiss.METRIC_INNER_PRODUCT)
    jobs = {
        "exact search": (partial(best_items, vectors, lengths, queries), exact),
        "k-means": (partial(split, kmeans.k_means), partial(split, faiss_k_means)),
    }
    rows = []
    for job, (ours, theirs) in jobs.items():
        found = alternate({"ours": partial(cpu_seconds, ours), "FAISS": partial(cpu_seconds, theirs)}, 3)
        rows.append([len(vectors), job, found["ours"], found["FAISS"], found["FAISS"] / found["ours"]])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, nargs="+", required=True, help="Parquet files: user_id, item_id, timestamp")
    with threadpool_limits(1):
        rows = [row for log in parser.parse_args().log for row in rows_for(log)]
    print_table(["items", "job", "ours", "FAISS", "ratio"], rows)


if __name__ == "__main__":
    main()
