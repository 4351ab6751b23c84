"""What benchmarks.http compares with: FastAPI + uvicorn over implicit, or over FAISS.

Set up for speed: uvloop and httptools, no access log, async handlers (no hop to a thread), no response model, JSON by
msgspec, one BLAS thread, and user vectors worked out beforehand. Like ours, they leave out what the user has seen.
"""

import gc
import pickle
import sys
from functools import partial
from pathlib import Path

import faiss
import msgspec
import numpy as np
import pyarrow as pa
import uvicorn
from fastapi import FastAPI, Response
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.timing import seconds


class Implicit:
    """One sweep of ALS: a query costs the same however well the factors fit."""

    def __init__(self, log: pa.Table, dim: int) -> None:
        users, items = (log[column].combine_chunks().dictionary_encode() for column in ("user_id", "item_id"))
        self.users = {user: row for row, user in enumerate(users.dictionary.to_pylist())}
        self.items = items.dictionary.to_pylist()
        self.clicks = csr_matrix((np.ones(len(log), np.float32), (users.indices.to_numpy(), items.indices.to_numpy())))
        with threadpool_limits(1, "blas"):
            self.model = AlternatingLeastSquares(dim, iterations=1, num_threads=1, random_state=0)
            self.model.fit(self.clicks, show_progress=False)

    def recommend(self, user: str, k: int) -> list[tuple[str, float]]:
        """Naming the seen items is quicker than the usual way, which slices a row out of the sparse matrix."""
        row = self.users[user]
        seen = self.clicks.indices[self.clicks.indptr[row] : self.clicks.indptr[row + 1]]
        found, scores = self.model.recommend(row, None, k, filter_already_liked_items=False, filter_items=seen)
        return [(self.items[item], score) for item, score in zip(found.tolist(), scores.tolist(), strict=True)]


class Faiss:
    def __init__(self, index, items: list[str], vectors: dict[str, np.ndarray], seen: dict[str, set[str]]) -> None:
        self.index, self.items, self.vectors, self.seen = index, items, vectors, seen

    def recommend(self, user: str, k: int) -> list[tuple[str, float]]:
        seen = self.seen[user]
        scores, rows = self.index.search(self.vectors[user], k + len(seen))
        found = ((self.items[row], score) for row, score in zip(rows[0].tolist(), scores[0].tolist(), strict=True))
        return [pair for pair in found if pair[0] not in seen][:k]


def recall_of(index, queries: np.ndarray, best: np.ndarray) -> float:
    k = best.shape[1]
    found = index.search(queries, k)[1]
    return float(np.mean([len(set(a) & set(b)) for a, b in zip(found.tolist(), best.tolist(), strict=True)])) / k


def stock_index(vectors: np.ndarray, rows: np.ndarray, queries: np.ndarray, best: np.ndarray, recall: float):
    """IVF with 4 sqrt(n) cells and as few probes as reach `recall`: by inner product, or by distance after the usual
    extra column that makes all norms equal, whichever is then faster. Queries carry a zero in that column."""
    norms = (vectors**2).sum(axis=1)
    cells, tuned = int(4 * len(vectors) ** 0.5), []
    for metric, extra in ((faiss.METRIC_INNER_PRODUCT, 0 * norms), (faiss.METRIC_L2, np.sqrt(norms.max() - norms))):
        padded = np.column_stack([vectors, extra])
        index = faiss.index_factory(padded.shape[1], f"IVF{cells},Flat", metric)
        index.cp.max_points_per_centroid = index.cp.min_points_per_centroid = min(40, len(vectors) // cells)
        index.train(padded)
        index.add_with_ids(padded, rows)
        while recall_of(index, queries, best) < recall and index.nprobe < cells:
            index.nprobe += 1 + index.nprobe // 8
        tuned.append(index)
    return min(tuned, key=lambda index: seconds(partial(index.search, queries, 20)))


def main() -> None:
    peer, app = pickle.loads(Path(sys.argv[1]).read_bytes()), FastAPI()

    @app.get("/v1/recommend")
    async def recommend(user: str, k: int = 20) -> Response:
        items = [{"item": item, "score": score} for item, score in peer.recommend(user, k)]
        return Response(msgspec.json.encode({"items": items}), media_type="application/json")

    gc.freeze()  # or a full collection would walk every id in the middle of a measurement
    uvicorn.run(app, port=int(sys.argv[2]), loop="uvloop", http="httptools", access_log=False, log_level="error")


if __name__ == "__main__":
    main()
