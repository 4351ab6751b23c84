"""The best few of many scored items, kept in a heap with the worst of them on top."""

from typing import Any

from stream_rec.kernels.jit import inline, routine
from stream_rec.model.tables import Tables


@inline
def _sink(m: Tables, size: int, item: int, score: Any) -> None:
    items, scores, at = m.shortlist, m.shortlist_scores, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        items[at], scores[at], at = items[child], scores[child], child
    items[at], scores[at] = item, score


@routine
def _admit(m: Tables, limit: int, item: int, score: Any) -> None:
    items, scores, at = m.shortlist, m.shortlist_scores, m.work.shortlisted
    if at == limit:
        _sink(m, limit, item, score)
        return
    m.work.shortlisted += 1
    while at and scores[(at - 1) // 2] > score:
        items[at], scores[at], at = items[(at - 1) // 2], scores[(at - 1) // 2], (at - 1) // 2
    items[at], scores[at] = item, score


@inline
def offer(m: Tables, limit: int, item: int, score: Any) -> None:
    if m.work.shortlisted < limit or score > m.shortlist_scores[0]:
        _admit(m, limit, item, score)


@routine
def close(m: Tables) -> int:
    """Sorts the shortlist, best first, and gives its length. The next offer starts a new one."""
    items, scores = m.shortlist, m.shortlist_scores
    length: int = m.work.shortlisted
    for size in range(length - 1, 0, -1):
        worst, worst_score = items[0], scores[0]
        _sink(m, size, items[size], scores[size])
        items[size], scores[size] = worst, worst_score
    m.work.shortlisted = 0
    return length
