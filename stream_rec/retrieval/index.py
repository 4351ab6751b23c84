"""The FAISS index of item vectors: exact for a small catalogue, approximate and tuned for a large one.

FAISS is slow to import, so that waits until an index is built or opened.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, Self

import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec.retrieval.cells import split_into_cells
from stream_rec.retrieval.products import Numbers, Vectors, best_items, lengths_of

EXACT_UP_TO = 4096
"""Items. Above this an approximate search is the faster."""

_RECALL_AT = 20
_LEAST_RECALL = 0.95
_TUNED_AT_ONCE = 32
"""Queries. Each takes 24 bytes for every cell meanwhile."""
_TUNED_DEPTH = 60
"""No more than `best_items` finds."""
_TARGETS = {_RECALL_AT: 0.98, _TUNED_DEPTH: 0.96}
"""Recall by depth. The first leaves a margin for other queries; the second is for when the best were already seen."""


class ItemIndex:
    """Immutable, so any number of threads may search it."""

    def __init__(self, index: Any, recall: float = 1.0, half_tail_probes: int = 0, tail_probes: int = 0) -> None:
        """The probes are for queries in which popularity counts by half, and not at all."""
        import faiss

        self._index, self.half_tail_probes, self.tail_probes = index, half_tail_probes, tail_probes
        self.recall = recall
        """The share of the exact top 20 that was found for the queries it was built with."""
        self.exact = not isinstance(index, faiss.IndexIVF)
        self._size: int = index.ntotal
        self._probes: int = 0 if self.exact else index.nprobe
        self._cells: int = 0 if self.exact else index.nlist

    @classmethod
    def build(
        cls, vectors: Vectors, rows: Numbers, queries: Vectors, mode: Literal["auto", "exact", "approximate"] = "auto"
    ) -> Self:
        """Blocks for a second or two on a large catalogue, on one core and mostly without the GIL."""
        import faiss

        vectors, rows = np.ascontiguousarray(vectors, np.float32), np.ascontiguousarray(rows, np.int64)
        lengths = lengths_of(vectors[:, :-1])
        # While the squares of lengths are finite, so are all scores.
        if not all(np.isfinite(part).all() for part in (lengths, lengths_of(vectors[:, -1:]), lengths_of(queries))):
            raise StreamRecError("the model holds numbers that are too large or not finite, so no index was built")
        if mode == "exact" or len(vectors) <= (EXACT_UP_TO if mode == "auto" else 0):
            flat = faiss.IndexIDMap(faiss.IndexFlatIP(vectors.shape[1]))
            flat.add_with_ids(vectors, rows)
            return cls(flat)
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # of this thread only; the other cores are the trainer's
        try:
            return cls._approximate(vectors, lengths, rows, queries if len(queries) else _stand_in_queries(vectors))
        finally:
            faiss.omp_set_num_threads(threads)

    @classmethod
    def _approximate(cls, vectors: Vectors, lengths: Vectors, rows: Numbers, queries: Vectors) -> Self:
        personal = queries[np.any(queries[:, :-1], axis=1)][::2]
        half_tail, tail = personal.copy(), personal.copy()
        half_tail[:, -1], tail[:, -1] = 0.5, 0
        asked = np.concatenate([queries, half_tail, tail])
        scores, winners = best_items(vectors, lengths, asked)
        centres, cells = split_into_cells(vectors, lengths, queries, winners[:, :_RECALL_AT])
        index = _inverted_file(vectors, rows, centres, cells)

        parts = (slice(first, first + _TUNED_AT_ONCE) for first in range(0, len(asked), _TUNED_AT_ONCE))
        probes_needed = np.concatenate([_turns(asked[part], centres, cells[winners[part]]) for part in parts])
        by_popularity = np.split(probes_needed, [len(queries), len(queries) + len(half_tail)])
        index.nprobe, *wider = accumulate(map(_enough_probes, by_popularity), max)

        # By score, so that an item that ties with the last of the best counts as one of them.
        least = scores[: len(queries), :_RECALL_AT].min(axis=1, keepdims=True)
        found = index.search(queries, min(_RECALL_AT, len(vectors)))[0]
        recall = float(np.mean(found >= least - 1e-5 * (1 + np.abs(least))))
        if recall < _LEAST_RECALL:
            raise StreamRecError(f"the new index finds only {recall:.0%} of the best items, so it was not used")
        return cls(index, recall, *wider)

    def save(self, write: Callable[[bytes], object]) -> None:
        """Gives the file's bytes to `write`, piece by piece."""
        import faiss

        faiss.write_index(self._index, faiss.PyCallbackIOWriter(write))

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], recall: float = 1.0, half_tail_probes: int = 0, tail_probes: int = 0
    ) -> Self:
        """Maps the file, which may then be deleted but not changed. It holds FAISS's bytes alone, not the figures."""
        import faiss

        try:
            index = faiss.read_index(os.fspath(path), faiss.IO_FLAG_MMAP_IFC)
        except RuntimeError as error:
            raise StreamRecError(f"{path} is damaged or is not a FAISS index") from error
        return cls(index, recall, half_tail_probes, tail_probes)

    def search(self, queries: Vectors, k: int) -> Numbers:
        """The rows of each query's best `k` items, best first. Only a catalogue smaller than `k` leaves any at -1."""
        popularity = queries.item(0, -1) if len(queries) else 1
        probes = self._probes if popularity == 1 else self.half_tail_probes if popularity >= 0.5 else self.tail_probes
        if k > _TUNED_DEPTH:  # deeper results are scattered over more and more cells
            probes = int(probes * (k / _TUNED_DEPTH) ** 1.5)
        rows, last = self._search(queries, k, probes), min(k, self._size) - 1
        while probes < self._cells and -1 in rows[:, last].tolist():
            probes, short = 2 * probes, rows[:, last] < 0
            rows[short] = self._search(queries[short], k, probes)
        return rows

    def _search(self, queries: Vectors, k: int, probes: int) -> Numbers:
        rows: Numbers = self._index.search(queries, k, params=None if self.exact else _probing(probes))[1]
        return rows


@lru_cache(maxsize=1024)
def _probing(probes: int) -> Any:
    import faiss

    return faiss.SearchParametersIVF(nprobe=probes)


def _inverted_file(vectors: Vectors, rows: Numbers, centres: Vectors, cells: Numbers) -> Any:
    import faiss

    quantizer = faiss.IndexFlatIP(vectors.shape[1])
    quantizer.add(centres)
    index = faiss.IndexIVFFlat(quantizer, vectors.shape[1], len(centres), faiss.METRIC_INNER_PRODUCT)
    index.add_core(len(vectors), faiss.swig_ptr(vectors), faiss.swig_ptr(rows), faiss.swig_ptr(cells))
    return index


def _turns(queries: Vectors, centres: Vectors, cells: Numbers) -> Numbers:
    """When each query's search comes to each of the cells in its row, counting from 1."""
    order = np.argsort(-np.einsum("qd,cd->qc", queries, centres), axis=1)  # `@` would wake BLAS's threads
    turns = np.empty_like(order)
    np.put_along_axis(turns, order, 1 + np.arange(len(centres)), axis=1)
    return np.take_along_axis(turns, cells, axis=1)


def _enough_probes(needed: Numbers) -> int:
    """`needed` says, for each query and each of its best items, how many cells must be searched to reach it."""
    if not len(needed):
        return 1
    return max(int(np.quantile(needed[:, :depth], share, method="higher")) for depth, share in _TARGETS.items())


def _stand_in_queries(vectors: Vectors) -> Vectors:
    """With no user yet, those of visitors who have clicked one item each."""
    queries = vectors[:: max(1, len(vectors) // 256)].copy()
    queries[:, -1] = 1
    return queries
