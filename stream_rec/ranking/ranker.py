"""The one ranker: every list that the product gives comes from `Ranker.answer`."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_rec.events.columns import Id, ids_from_list, ids_of, text_of
from stream_rec.filters.binding import bind, in_categories
from stream_rec.filters.program import EVERYTHING, Filter
from stream_rec.filters.sieve import sift
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.dispatch import Kernel
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking import answering
from stream_rec.ranking.answer import Answer, Recommendation
from stream_rec.ranking.answering import COUNT, FIRST_ITEM
from stream_rec.ranking.mixture import NEXT_CLICK
from stream_rec.ranking.rules import Rules
from stream_rec.retrieval import newest, vectors
from stream_rec.retrieval.sources.search import (
    ALLOWED,
    ALLOWED_UNAVAILABLE,
    ESTIMATED,
    NEWEST,
    PROPOSED,
    SCAN,
    SIFTED,
    shortlist_length,
)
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
_PROPOSALS_MARGIN, _MOST_SPARE = 10, 20
STAGES = (20, 60, 200, 1000)
"""A longer list needs more candidates, which could take earlier places. So each of these lengths has a search of its
own, which only adds to the list of the one before, and a list is the start of every longer one."""
DEEPER = 8
"""An index knows no filters. A user whose proposals are mostly seen or denied is given this many times as many."""
WIDE = 0.2
"""A filter that passes this share of the items is tried on the index's proposals first."""
_FILTERED_MARGIN = 1.4
"""Proposals asked for, to those that would fill the shortlist on average."""
NARROW = 512
"""Items. So few are scored exactly, with no estimate first."""
_Lists = tuple[Array, Array]
"""The rows of a query's recent clicks and denied items."""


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
    newest: bool = False
    """Order by when the items were first seen."""
    expression: str | None = None
    params: Mapping[str, Any] | None = None
    item: Id | None = None
    """The item asked about."""
    where: Filter = EVERYTHING
    """`Ranker.bound` adds the expression and the categories to it."""
    rules: Rules | None = None
    """`pages.answer` applies them, and the fallback."""
    fallback: "Query | None" = None
    skipped: Array = NO_ROWS
    """Rows that are denied as well."""
    exploring: int = 0
    """If not 0, a seed, and the scores are those for a place that explores."""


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

    def bound(self, query: Query) -> Query:
        """Turns the query's expression and categories into its filter, which holds while `reading` is held."""
        if query.expression is None and not len(query.categories):
            return query
        where = query.where
        if query.expression is not None:
            item = None if query.item is None else int(self.item_rows([query.item])[0])
            where &= bind(self.model, query.expression, query.params, item)
        if len(query.categories):
            where &= in_categories(self.model, list(map(text_of, query.categories)))
        return query._replace(where=where, expression=None, categories=())

    def answer(self, user_ids: Sequence[Id], query: Query) -> list[Answer]:
        query = self.bound(query)
        lists = self.item_rows(query.recent), self.item_rows(query.deny)
        found, scores = self.with_scratch(self._search_in_stages, self.user_rows(user_ids), query, lists)
        return self.answers_of(found, scores, query.k, query.where.hints)

    def best_rows(self, user: Array, query: Query, in_stages: bool) -> tuple[Array, Array, bool, bool]:
        """Searches for one user by a bound query, and gives at least its k best, if so many pass.

        Gives their rows and scores, whether they are personal, and whether more may pass. `in_stages` makes them begin
        with the list that `answer` gives.
        """
        denied = np.concatenate([self.item_rows(query.deny), query.skipped]) if len(query.deny) else query.skipped
        lists, k = (self.item_rows(query.recent), denied), query.k
        if in_stages and query.allow is None:
            k = STAGES[bisect_left(STAGES, k)]
        if in_stages and query.allow is None and k > STAGES[0]:
            found, scores = self.with_scratch(self._search_in_stages, user, query._replace(k=k), lists)
        else:
            spare = min(_MOST_SPARE, k // 2 + _PROPOSALS_MARGIN)
            found, scores = self.with_scratch(self._search, user, query, lists, k, 1, spare)
        count, personal = found[0, :FIRST_ITEM].tolist()
        return found[0, FIRST_ITEM : FIRST_ITEM + count].astype(np.int64), scores[0, :count], bool(personal), count >= k

    def answers_of(
        self, found: Array, scores: Array, k: int, hints: tuple[str, ...], earlier: bytes = b""
    ) -> list[Answer]:
        m = self.model
        text = np.empty(answering.length_of_ids(m.items, found), np.uint8)
        answering.gather_ids(m.items, found, text)
        names = map(bytes.decode, text.tobytes().split(_SEPARATOR))
        answers = []
        for (count, personal), own_scores in zip(found[:, :FIRST_ITEM].tolist(), scores.tolist()):  # noqa: B905
            answer = Answer(map(Recommendation, islice(names, count), own_scores))
            answer.personal, answer.snapshot, answer.unavailable = bool(personal), self.name, ()
            answer._earlier = earlier if count == k else None
            if hints:
                answer.hints = hints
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
        self, m: Model, s: Scratch, users: Array, query: Query, lists: _Lists, k: int, depth: int, spare: int = 0
    ) -> tuple[Array, Array]:
        """`spare` asks for up to so many more of the candidates that are scored anyway."""
        if query.newest:
            return self._search_newest(m, s, users, query, lists, k)
        return self._search_best(m, s, users, query, lists, k, depth, spare)

    def _search_newest(
        self, m: Model, s: Scratch, users: Array, query: Query, lists: _Lists, k: int
    ) -> tuple[Array, Array]:
        found, scores = self._search_best(m, s, users, query, lists, max(k, len(query.allow or ())), 1)
        for own, own_scores in zip(found, scores, strict=True):
            rows = own[FIRST_ITEM:][: own[COUNT]]
            rows[:], own_scores[: len(rows)] = newest.in_order(m, rows)
        found[:, COUNT] = np.minimum(found[:, COUNT], k)
        return found[:, : FIRST_ITEM + k].copy(), scores[:, :k].copy()

    def _search_best(
        self, m: Model, s: Scratch, users: Array, query: Query, lists: _Lists, k: int, depth: int, spare: int = 0
    ) -> tuple[Array, Array]:
        recent, denied = lists
        among, listed = self._items_to_search(s, users, query, lists, k, depth)
        found = np.empty((len(users), FIRST_ITEM + k + spare), np.int32)
        scores = np.empty((len(users), k + spare), np.float32)
        filters = denied, query.where.program, query.exclude, query.scoring, 1.0 - query.long_tail, k
        purpose = query.personal, query.offered, query.exploring, among, listed
        if answering.answer(m, s, users, recent, *(purpose + filters), found, scores):
            again = found[:, COUNT] == NONE
            found[again], scores[again] = self._search(m, s, users[again], query, lists, k, depth * DEEPER, spare)
        return found, scores

    def _items_to_search(
        self, s: Scratch, users: Array, query: Query, lists: _Lists, k: int, depth: int
    ) -> tuple[int, Array]:
        """Gives the kind of search, and its rows."""
        m, index, where = self.model, self.index, query.where
        if query.allow is not None:
            return ALLOWED_UNAVAILABLE if query.unavailable else ALLOWED, self.item_rows(query.allow)[None]
        sifted = sift(m, s, where) if len(where.program) else None
        if query.newest:
            return NEWEST, newest.blocks_by_time(m)[None]
        if sifted is not None and sifted <= NARROW:
            return SIFTED, _NO_LIST
        if index is None or index.exact or m.absolute:
            self.scans += len(users)
            return SCAN if sifted is None else SIFTED, _NO_LIST
        if sifted is None:
            if depth > DEEPER:
                return SCAN, _NO_LIST
            wanted = depth * (shortlist_length(k) + _PROPOSALS_MARGIN)
        elif depth == 1 and sifted >= WIDE * len(m.items):
            wanted = int(_FILTERED_MARGIN * shortlist_length(k) * len(m.items) / sifted)
        else:
            m.codes.catch_up(m)
            return ESTIMATED, _NO_LIST
        queries = vectors.query_vectors(m, s, users, lists[0], 1.0 - query.long_tail)[0]
        if not query.personal:
            queries[:, :-1] = 0
        return PROPOSED, m.moves.rows_now(index.search(queries, wanted))


def _rows(look_up: Kernel, table: Table, values: Sequence[Id]) -> Array:
    if not len(values):
        return NO_ROWS
    rows = np.empty(len(values), np.int64)
    look_up(table, *ids_of(values), rows)
    return rows
