"""Splits a catalogue into the cells of an inverted-file index, for searches by inner product.

Plain k-means spends nearly all its cells on the long tail, which almost never wins a search. Here the items that
do win, the popular ones and those with long embeddings, get many small cells, and the tail gets a few large ones.
"""

import numpy as np

from stream_rec.retrieval.kmeans import k_means
from stream_rec.retrieval.products import Numbers, Vectors, lengths_of

_ALWAYS_SEARCHED = 128
_TYPICAL_COSINE = 0.5
"""Between a query and an item that it finds: this sets what an embedding's length is worth beside popularity."""
_WINNERS_IN_THE_TAIL = 0.005
"""Well under the share that a search may miss, or searches that ignore popularity must open the large cells."""
_HEAD_LIMITS = (1024, 250_000)
_ITEMS_A_HEAD_CELL, _MOST_HEAD_CELLS = 16, 4096
_TAIL_GROWTH = 4


def split_into_cells(vectors: Vectors, lengths: Vectors, queries: Vectors, winners: Numbers) -> tuple[Vectors, Numbers]:
    """Each cell's centre, and each item's cell. `winners` are the places in `vectors` of what `queries` should find."""
    popularity = vectors[:, -1].copy()
    promise = popularity + lengths * _TYPICAL_COSINE * lengths_of(queries[:, :-1]).mean()
    # Cell 0 holds the most popular items, and its centre wins whenever popularity counts at all.
    promise[np.argsort(-popularity)[:_ALWAYS_SEARCHED]] = np.inf
    cells, centres = np.zeros(len(vectors), np.int64), [np.zeros((1, vectors.shape[1]), np.float32)]
    centres[0][0, -1] = 1e6
    order = np.argsort(-promise)
    head = np.count_nonzero(promise >= np.quantile(promise[winners], _WINNERS_IN_THE_TAIL, method="lower"))
    start, size = _ALWAYS_SEARCHED, int(np.clip(head, *_HEAD_LIMITS))
    while len(band := np.sort(order[start : start + size])):
        fine = min(len(band) // _ITEMS_A_HEAD_CELL, _MOST_HEAD_CELLS)
        count = fine if start == _ALWAYS_SEARCHED else int(len(band) ** 0.5 / 6)
        means, band_cells = k_means(vectors, band, max(1, count))
        # A mean of embeddings is shorter than they are, and would undersell them, so it is stretched to their length.
        mean_lengths = np.bincount(band_cells, lengths[band]) / np.bincount(band_cells)
        means[:, :-1] *= (mean_lengths / np.maximum(lengths_of(means[:, :-1]), 1e-6))[:, None]
        cells[band] = band_cells + sum(map(len, centres))
        centres.append(means)
        start, size = start + size, size * _TAIL_GROWTH
    return np.concatenate(centres), cells
