"""Items and histories in the index's space, where score = <(phi, 1), (V, bias + ln trend)>."""

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.kernels.simd import store
from stream_rec.retrieval.query import encode, history_with
from stream_rec.signals.trend import trends_of
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

TUNING_QUERIES = 256
LATEST_ONE_IN = 20
"""They are taken from this share of the users: those who clicked last."""
ROWS_AT_ONCE = 4096


@lean_kernel
def _write_query_vectors(m: Model, s: Scratch, users: Array, recent: Array, popularity: float, out: Array) -> int:
    longest = 0
    for at in range(len(users)):
        history, idle = history_with(m, s, users[at], recent)
        store(out[at], encode(m, s, history, idle))
        out[at, -1], longest = popularity, max(longest, len(history))
    return longest


def query_vectors(m: Model, s: Scratch, users: Array, recent: Array, popularity: float) -> tuple[Array, int]:
    """Gives a vector for each user, and the length of the longest history."""
    queries = np.empty((len(users), m.settings.dim + 1), np.float32)
    return queries, _write_query_vectors(m, s, users, recent, popularity, queries)


def item_vectors(m: Model, rows: Array) -> Array:
    vectors = np.empty((len(rows), m.settings.dim + 1), np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part, out = rows[start : start + ROWS_AT_ONCE], vectors[start : start + ROWS_AT_ONCE]
        out[:, :-1], out[:, -1] = m.items.rows["vector"][part], m.items.rows["bias"][part] + np.log(trends_of(m, part))
    return vectors


def index_inputs(m: Model, s: Scratch) -> tuple[Array, Array, Array]:
    """Gives the available items' vectors and rows, and the queries of some recent users."""
    rows = np.flatnonzero(m.items.rows["status"][: len(m.items)] == AVAILABLE)
    vectors = item_vectors(m, rows)
    users = m.users.rows[: len(m.users)]
    askers = np.flatnonzero(users["length"])
    if len(askers) > TUNING_QUERIES:
        lately = max(TUNING_QUERIES, len(askers) // LATEST_ONE_IN)
        askers = np.sort(askers[np.argpartition(users["arrival"][askers], -lately)[-lately:]])
        askers = askers[np.linspace(0, lately - 1, TUNING_QUERIES).astype(int)]
    return vectors, rows, query_vectors(m, s, askers, np.empty(0, np.int64), 1.0)[0]
