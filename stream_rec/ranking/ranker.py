"""The one ranker: every list that the product gives comes from `Ranker.answer`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_rec.events.columns import Id, ids_from_list, ids_of
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.dispatch import Kernel
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking import answering
from stream_rec.ranking.answer import Answer, Recommendation
from stream_rec.ranking.answering import COUNT, FIRST_ITEM
from stream_rec.ranking.mixture import NEXT_CLICK
from stream_rec.retrieval import vectors
from stream_rec.retrieval.sources.search import ALLOWED, ALLOWED_UNAVAILABLE, FIRST_PROPOSED, MEMBERS, PROPOSED, SCAN
from stream_rec.store import ids
from stream_rec.store.component import NONE
from stream_rec.store.ids import Table
from stream_rec.store.model import Components, Model
from stream_rec.store.scratch import Scratch

if TYPE_CHECKING:
    from stream_rec.retrieval.index import ItemIndex

NO_ROWS = np.empty(0, np.int64)
_NO_LIST = np.empty((1, 0), np.int64)
_SEPARATOR = bytes([ids.NOT_TEXT])
_PROPOSALS_MARGIN = 10
STAGES = (20, 60, 200, 1000)
"""A longer list needs more candidates, which could take earlier places. So each of these lengths has a search of its
own, which only adds to the list of the one before, and a list is the start of every longer one."""
DEEPER = 8
"""An index knows no filters. A user whose proposals are mostly filtered out is given this many times as many."""
NARROW = 4096
"""Items. Scoring every one of so few costs about as much as a search of the index."""
_Lists = tuple[Array, Array, Array]
"""The rows of a query's recent clicks, denied items and categories."""


class Query(NamedTuple):
    k: int
    recent: Sequence[Id]
    personal: bool
    categories: Sequence[Id]
    allow: Sequence[Id] | None
    deny: Sequence[Id]
    exclude: int
    """EXCLUDE_NONE, EXCLUDE_PURCHASED or EXCLUDE_SEEN."""
    long_tail: float
    unavailable: bool = False
    """List those of the allowed items that are not available, in place of those that are."""
    offered: bool = False
    """The allowed items are a list that the caller is about to show."""
    scoring: int = NEXT_CLICK


class Ranker:
    """Hold `reading` while calling a method or reading the model. Each call takes scratch space of its own."""

    def __init__(self, model: Model, scratch: Components, index: "ItemIndex | None", name: str | None) -> None:
        self.model, self.settings, self.index, self.name = model, model.settings, index, name
        self.lock = FairLock()
        self.reading: AbstractContextManager[None] = self.lock
        self.scans = 0
        """Queries that an approximate index would have served."""
        self._scratch_components = scratch
        self._idle_scratch: list[Scratch] = []

    def freeze(self) -> None:
        """Lets queries run side by side, for a model that will never change again."""
        self.reading = nullcontext()

    def user_rows(self, users: Sequence[Id]) -> Array:
        return _rows(answering.look_up_users, self.model.users, users)

    def item_rows(self, items: Sequence[Id]) -> Array:
        return _rows(answering.look_up_rows, self.model.items, items)

    def was_withdrawn(self, item: Id) -> bool:
        text, offsets = ids_from_list([item])
        return answering.was_withdrawn(self.model, text, int(offsets[1]))

    def with_scratch(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `work(model, scratch, *arguments)`. Scratch space that an error left in disorder is not used again."""
        try:
            s = self._idle_scratch.pop()
        except IndexError:
            s = Scratch(self._scratch_components, self.settings)
        s.fit(self.model)
        result = work(self.model, s, *arguments)
        self._idle_scratch.append(s)
        return result

    def answer(self, user_ids: Sequence[Id], query: Query) -> list[Answer]:
        m = self.model
        categories = _rows(answering.look_up_rows, m.categories, query.categories)
        lists = self.item_rows(query.recent), self.item_rows(query.deny), categories
        found, scores = self.with_scratch(self._search_in_stages, self.user_rows(user_ids), query, lists)
        text = np.empty(answering.length_of_ids(m.items, found), np.uint8)
        answering.gather_ids(m.items, found, text)
        names = map(bytes.decode, text.tobytes().split(_SEPARATOR))
        answers = []
        for (count, personal), own_scores in zip(found[:, :FIRST_ITEM].tolist(), scores.tolist()):  # noqa: B905
            answer = Answer(map(Recommendation, islice(names, count), own_scores))
            answer.personal, answer.snapshot, answer.unavailable = bool(personal), self.name, ()
            answers.append(answer)
        return answers

    def _search_in_stages(self, m: Model, s: Scratch, users: Array, query: Query, lists: _Lists) -> tuple[Array, Array]:
        if query.allow is not None:  # the candidates do not depend on k
            return self._search(m, s, users, query, lists, query.k, 1)
        found, scores = self._search(m, s, users, query, lists, STAGES[0], 1)
        for shorter, longer in pairwise(STAGES) if query.k > STAGES[0] else ():
            if query.k > shorter and found[:, COUNT].max() == shorter:
                first, (found, scores) = (found, scores), self._search(m, s, users, query, lists, longer, 1)
                answering.extend(s, *first, found, scores)
        if query.k < scores.shape[1]:
            found[:, COUNT], scores = np.minimum(found[:, COUNT], query.k), scores[:, : query.k]
        return found, scores

    def _search(
        self, m: Model, s: Scratch, users: Array, query: Query, lists: _Lists, k: int, depth: int
    ) -> tuple[Array, Array]:
        recent, denied, categories = lists
        among, listed = self._items_to_search(s, users, query, lists, k, depth)
        found, scores = np.empty((len(users), FIRST_ITEM + k), np.int32), np.empty((len(users), k), np.float32)
        filters = denied, categories, query.exclude, query.scoring, 1.0 - query.long_tail
        if answering.answer(m, s, users, recent, query.personal, query.offered, among, listed, *filters, found, scores):
            again = found[:, COUNT] == NONE
            found[again], scores[again] = self._search(m, s, users[again], query, lists, k, depth * DEEPER)
        return found, scores

    def _items_to_search(
        self, s: Scratch, users: Array, query: Query, lists: _Lists, k: int, depth: int
    ) -> tuple[int, Array]:
        """Gives the kind of search, and its rows."""
        m, index, (recent, _, categories) = self.model, self.index, lists
        if query.allow is not None:
            return ALLOWED_UNAVAILABLE if query.unavailable else ALLOWED, self.item_rows(query.allow)[None]
        narrow = len(categories) and (depth > DEEPER or m.postings.size_of(m, categories) <= depth * NARROW)
        if narrow or index is None or index.exact or m.absolute:
            self.scans += 0 if narrow else len(users)
            return (MEMBERS, m.postings.items_in(m, categories)[None]) if len(categories) else (SCAN, _NO_LIST)
        queries = vectors.query_vectors(m, s, users, recent, 1.0 - query.long_tail)[0]
        if not query.personal:
            queries[:, :-1] = 0
        labels = index.search(queries, depth * (k + k // 2 + _PROPOSALS_MARGIN))
        return FIRST_PROPOSED if depth == 1 else PROPOSED, m.moves.rows_now(labels)


def _rows(look_up: Kernel, table: Table, values: Sequence[Id]) -> Array:
    if not len(values):
        return NO_ROWS
    rows = np.empty(len(values), np.int64)
    look_up(table, *ids_of(values), rows)
    return rows
