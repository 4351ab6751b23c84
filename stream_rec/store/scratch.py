"""The working memory of one thread's queries or training steps. Nothing in it outlasts a call."""

from typing import Any

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import Component, allocate, transient
from stream_rec.store.model import Components, Model

MAX_CANDIDATES = 16384


class Scratch(Model):
    """Is made like a model, from components whose arrays are all `transient`."""

    def __init__(self, components: Components, settings: ModelSettings) -> None:
        super().__init__(components, settings, {})
        self._item_rows = -1

    def fit(self, m: Model) -> None:
        """Makes room for the model's items. Is due whenever the model may have grown."""
        if self._item_rows != len(m.items.rows):
            self._item_rows = len(m.items.rows)
            for component in self.components:
                component.prepare(m, m.settings)


class Marks(Component):
    """A number for each item, which is 0 between uses."""

    name = "marks"
    of: Array = transient("i2")

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.of = allocate(len(m.items.rows) + 1, self.of.dtype)  # the last one takes the writes to NONE


class TopK(Component):
    """The best few of many scored items, kept in a heap with the worst of them on top."""

    name = "top"
    items: Array = transient("i4", MAX_CANDIDATES)
    scores: Array = transient("f4", MAX_CANDIDATES)
    state: Record = transient({"count": "i8"}, None)


@inline
def _is_worse(item: int, score: Any, other_item: int, other_score: Any) -> Any:
    """Breaks ties by row, so that the best k are the first k of the best k + 1."""
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inline
def _sink(top: TopK, size: int, item: int, score: Any) -> None:
    items, scores, at = top.items, top.scores, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _is_worse(items[child + 1], scores[child + 1], items[child], scores[child])
        if not _is_worse(items[child], scores[child], item, score):
            break
        items[at], scores[at], at = items[child], scores[child], child
    items[at], scores[at] = item, score


@routine
def _push(top: TopK, limit: int, item: int, score: Any) -> None:
    items, scores, at = top.items, top.scores, top.state.count
    if at == limit:
        if _is_worse(items[0], scores[0], item, score):
            _sink(top, limit, item, score)
        return
    top.state.count += 1
    while at and _is_worse(item, score, items[(at - 1) // 2], scores[(at - 1) // 2]):
        items[at], scores[at], at = items[(at - 1) // 2], scores[(at - 1) // 2], (at - 1) // 2
    items[at], scores[at] = item, score


@inline
def offer(top: TopK, limit: int, item: int, score: Any) -> None:
    """Keeps the item if it is among the best `limit` so far."""
    if top.state.count < limit or score >= top.scores[0]:
        _push(top, limit, item, score)


@routine
def finish(top: TopK) -> int:
    """Sorts the items, best first, and gives their number. The next offer starts anew."""
    items, scores = top.items, top.scores
    length: int = top.state.count
    for size in range(length - 1, 0, -1):
        worst, worst_score = items[0], scores[0]
        _sink(top, size, items[size], scores[size])
        items[size], scores[size] = worst, worst_score
    top.state.count = 0
    return length
