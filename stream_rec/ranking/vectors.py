"""Items and histories in the index's space, where score = <(phi, 1), (V, bias + ln trend)>."""

import numpy as np

from stream_rec.kernels.jit import lean_kernel
from stream_rec.kernels.simd import store
from stream_rec.model import context, trend
from stream_rec.model.layout import AVAILABLE
from stream_rec.model.tables import Array, Tables
from stream_rec.ranking.retrieval import visit_of

TUNING_QUERIES = 256
ROWS_AT_ONCE = 4096


@lean_kernel
def _write_query_vectors(m: Tables, users: Array, recent: Array, popularity: float, out: Array) -> int:
    longest = 0
    for at in range(len(users)):
        history, idle = visit_of(m, users[at], recent)
        context.weigh_context(m, history, idle, m.query[0])
        store(out[at], context.embed(m, m.query[0]))
        out[at, -1], longest = popularity, max(longest, len(history))
    return longest


def query_vectors(m: Tables, users: Array, recent: Array, popularity: float) -> tuple[Array, int]:
    """With the length of the longest history."""
    queries = np.empty((len(users), m.contexts.dtype["vector"].shape[0] + 1), np.float32)
    return queries, _write_query_vectors(m, users, recent, popularity, queries)


def item_vectors(m: Tables, rows: Array) -> Array:
    vectors = np.empty((len(rows), len(m.work["context"]) + 1), np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part, out = rows[start : start + ROWS_AT_ONCE], vectors[start : start + ROWS_AT_ONCE]
        out[:, :-1], out[:, -1] = m.items["vector"][part], m.items["bias"][part] + np.log(trend.trends_of(m, part))
    return vectors


def index_inputs(m: Tables) -> tuple[Array, Array, Array]:
    rows = np.flatnonzero(m.items["status"][: m.core["items"]] == AVAILABLE)
    vectors = item_vectors(m, rows)
    users = m.users[: m.core["users"]]
    askers = np.flatnonzero(users["length"])
    if len(askers) > TUNING_QUERIES:
        lately = max(TUNING_QUERIES, len(askers) // 20)
        askers = np.sort(askers[np.argpartition(users["arrival"][askers], -lately)[-lately:]])
        askers = askers[np.linspace(0, lately - 1, TUNING_QUERIES).astype(int)]
    return vectors, rows, query_vectors(m, askers, np.empty(0, np.int64), 1.0)[0]
