"""The one ranker: every list that the product gives comes from `Ranker.answer`."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_rec.events.columns import Id, ids_from_list, ids_of
from stream_rec.model import moves, rosters
from stream_rec.model.ids import NOT_TEXT
from stream_rec.model.layout import NONE
from stream_rec.model.tables import Array, Tables
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking import answering, vectors
from stream_rec.ranking.answer import Answer, Recommendation
from stream_rec.ranking.answering import ALLOWED, CATEGORIES, FIRST_PROPOSED, ITEMS, MEMBERS, PROPOSED, SCAN, USERS
from stream_rec.settings.model import ModelSettings

if TYPE_CHECKING:
    from stream_rec.ranking.index import ItemIndex

NO_ROWS = np.empty(0, np.int64)
_NO_LIST = np.empty((1, 0), np.int64)
_SEPARATOR = bytes([NOT_TEXT])
DEEPER = 8
"""An index knows no filters. A user whose proposals are mostly filtered out is given this many times as many."""

NARROW = 4096
"""Items. Scoring every one of so few costs about as much as a search of the index."""
_Lists = tuple[Array, Array, Array]
"""The rows of a question's recent clicks, denied items and categories."""


class Question(NamedTuple):
    k: int
    recent: Sequence[Id]
    personal: bool
    categories: Sequence[Id]
    allow: Sequence[Id] | None
    deny: Sequence[Id]
    include_seen: bool
    long_tail: float


class Ranker:
    """Hold `turns` while calling a method or reading the tables."""

    def __init__(self, tables: Tables, settings: ModelSettings, index: "ItemIndex | None", name: str | None) -> None:
        self.tables, self.settings, self.index, self.name = tables, settings, index, name
        self.turns = FairLock()
        self.scans = 0
        """Queries that an approximate index would have served."""

    def rows(self, kind: int, values: Sequence[Id]) -> Array:
        if not len(values):
            return NO_ROWS
        rows = np.empty(len(values), np.int64)
        answering.look_up_rows(self.tables, kind, *ids_of(values), rows)
        return rows

    def row(self, kind: int, value: Id | None) -> int:
        return int(self.rows(kind, ["" if value is None else value])[0])

    def is_hidden(self, item: Id) -> bool:
        text, offsets = ids_from_list([item])
        return answering.is_hidden(self.tables, text, int(offsets[1]))

    def name_of(self, item: int) -> str:
        start, stop = self.tables.item_id_offsets[item : item + 2]
        return self.tables.item_id_bytes[start:stop].tobytes().decode()

    def answer(self, user_ids: Sequence[Id], question: Question) -> list[Answer]:
        rows = self.rows
        lists = rows(ITEMS, question.recent), rows(ITEMS, question.deny), rows(CATEGORIES, question.categories)
        found, scores = self._search(rows(USERS, user_ids), question, lists, 1)
        text = np.empty(answering.spelling_length(self.tables, found), np.uint8)
        answering.spell(self.tables, found, text)
        names = map(bytes.decode, text.tobytes().split(_SEPARATOR))
        answers = []
        for (count, personal), own_scores in zip(found[:, :2].tolist(), scores.tolist()):  # noqa: B905
            answer = Answer(map(Recommendation, islice(names, count), own_scores))
            answer.personal, answer.snapshot = bool(personal), self.name
            answers.append(answer)
        return answers

    def _search(self, users: Array, question: Question, lists: _Lists, depth: int) -> tuple[Array, Array]:
        (recent, denied, categories), k = lists, question.k
        source, listed = self._candidates(users, question, lists, depth)
        found, scores = np.empty((len(users), k + 2), np.int32), np.empty((len(users), k), np.float32)
        filters = denied, categories, question.include_seen, 1.0 - question.long_tail
        if answering.answer(self.tables, users, recent, question.personal, source, listed, *filters, found, scores):
            again = found[:, 0] == NONE
            found[again], scores[again] = self._search(users[again], question, lists, depth * DEEPER)
        return found, scores

    def _candidates(self, users: Array, question: Question, lists: _Lists, depth: int) -> tuple[int, Array]:
        """Their source, and its rows."""
        m, index, (recent, _, categories), k = self.tables, self.index, lists, question.k
        if question.allow is not None:
            return ALLOWED, self.rows(ITEMS, question.allow)[None]
        narrow = len(categories) and (depth > DEEPER or rosters.size_of(m, categories) <= depth * NARROW)
        # The kernel sampler trains |<phi, V>|, which an inner-product index cannot search.
        if narrow or index is None or index.exact or self.settings.sampler == "kernel":
            self.scans += 0 if narrow else len(users)
            return (MEMBERS, rosters.items_in(m, categories)[None]) if len(categories) else (SCAN, _NO_LIST)
        queries = vectors.query_vectors(m, users, recent, 1.0 - question.long_tail)[0]
        if not question.personal:
            queries[:, :-1] = 0
        labels = index.search(queries, depth * (k + k // 2 + 10))
        return FIRST_PROPOSED if depth == 1 else PROPOSED, moves.rows_now(m, labels)
