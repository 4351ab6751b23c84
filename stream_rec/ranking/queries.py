"""The questions that a live model and a snapshot both answer. All are thread-safe."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from stream_rec.errors import InputError, UnknownIdError
from stream_rec.events.columns import Id, refuse_single_value, text_of
from stream_rec.model import catalogue
from stream_rec.model.layout import NONE
from stream_rec.model.trend import UNIFORM
from stream_rec.model.upkeep import MAX_LIST
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking.answer import Answer, Recommendation
from stream_rec.ranking.answering import ITEMS, USERS
from stream_rec.ranking.ranker import Question, Ranker
from stream_rec.ranking.vectors import item_vectors, query_vectors

MAX_K = 1000
MAX_USERS = 100_000
SIMILAR_LONG_TAIL = 0.5
"""An item that everybody clicks is not thereby like this one."""
_WORK_A_TURN = 2560
"""Users times k. A long call lets training and other queries in between."""
_NOBODY = [""]


class Filters(TypedDict, total=False):
    categories: Iterable[Id]
    """Only items in at least one of these."""
    allow: Iterable[Id] | None
    """Only these items."""
    deny: Iterable[Id]
    include_seen: bool | None
    """By default, the `repeats` setting."""
    long_tail: float | None
    """By default, the setting of that name."""


class Queries(ABC):
    @abstractmethod
    def _ranker(self) -> Ranker:
        """Called once a query, so that an answer never mixes two snapshots."""

    def turns(self) -> FairLock:
        """Whoever holds it keeps training waiting, and can ask several questions in a row."""
        return self._ranker().turns

    def recommend(
        self, user: Id | None = None, k: int = 20, *, recent: Iterable[Id] = (), **filters: Unpack[Filters]
    ) -> Answer:
        """For a user, for recent clicks (oldest first), or for both. With no known click, what is trending."""
        ranker = self._ranker()
        return _ask(ranker, user, _question(ranker, _checked_k(k), recent, filters))

    def recommend_many(self, users: Iterable[Id], k: int = 20, **filters: Unpack[Filters]) -> list[Answer]:
        ranker, users = self._ranker(), _checked_list("users", users, MAX_USERS)
        question, answers = _question(ranker, _checked_k(k), (), filters), []
        step = max(1, _WORK_A_TURN // (k + len(question.allow or ()) // 4))
        for start in range(0, len(users), step):
            with ranker.turns:
                answers += ranker.answer(users[start : start + step], question)
        return answers

    def similar(self, item: Id, k: int = 20, **filters: Unpack[Filters]) -> Answer:
        """Items that go with this one. For an unknown item, what is trending."""
        ranker = self._ranker()
        question = _question(ranker, _checked_k(k), [item], filters)._replace(include_seen=False)
        if filters.get("long_tail") is None and _knows(ranker, ITEMS, item):
            question = question._replace(long_tail=max(SIMILAR_LONG_TAIL, question.long_tail))
        return _ask(ranker, None, question)

    def trending(
        self, k: int = 20, *, user: Id | None = None, recent: Iterable[Id] = (), **filters: Unpack[Filters]
    ) -> Answer:
        """The same for everyone, but for the items that `user` and `recent` have seen."""
        ranker = self._ranker()
        return _ask(ranker, user, _question(ranker, _checked_k(k), recent, filters)._replace(personal=False))

    def rank(
        self,
        candidates: Iterable[Id],
        user: Id | None = None,
        k: int | None = None,
        *,
        recent: Iterable[Id] = (),
        **filters: Unpack[Filters],
    ) -> Answer:
        """Orders the caller's items. Seen ones stay unless `include_seen` is false; unknown ones come last."""
        ranker, names = self._ranker(), list(dict.fromkeys(map(text_of, _checked_list("candidates", candidates))))
        question = _question(ranker, max(1, len(names)) if k is None else _checked_k(k), recent, filters)
        if question.allow is not None:
            allowed = set(map(text_of, question.allow))
            names = [name for name in names if name in allowed]
        question = question._replace(allow=names, include_seen=filters.get("include_seen") is not False)
        with ranker.turns:
            answer = _ask(ranker, user, question)
            if not len(question.categories):
                denied = {*map(text_of, question.deny), *map(text_of, () if question.include_seen else question.recent)}
                unknown = (names[at] for at in np.flatnonzero(ranker.rows(ITEMS, names) == NONE))
                last = answer[-1].score - 1 if answer else 0.0
                answer += [
                    Recommendation(name, last) for name in unknown if name not in denied and not ranker.is_hidden(name)
                ]
        del answer[question.k :]
        return answer

    def item_vector(self, item: Id) -> NDArray[np.float32]:
        """The embedding, then bias + ln trend: its product with a user's vector is the embeddings' score."""
        ranker = self._ranker()
        with ranker.turns:
            if (rows := ranker.rows(ITEMS, [item]))[0] == NONE:
                raise UnknownIdError(f"no item {text_of(item)[:80]!r} is known")
            vector: NDArray[np.float32] = item_vectors(ranker.tables, rows)[0]
        return vector

    def user_vector(self, user: Id | None = None, *, recent: Iterable[Id] = ()) -> NDArray[np.float32]:
        ranker, recent = self._ranker(), _checked_list("recent", recent)
        with ranker.turns:
            users = ranker.rows(USERS, _NOBODY if user is None else [user])
            queries, clicks = query_vectors(ranker.tables, users, ranker.rows(ITEMS, recent), 1.0)
        if not clicks:
            raise UnknownIdError("no click of that user is known")
        vector: NDArray[np.float32] = queries[0]
        return vector

    def titles(self, items: Iterable[Id]) -> list[str | None]:
        ranker, items = self._ranker(), _checked_list("items", items, MAX_USERS * MAX_K)
        with ranker.turns:
            rows = ranker.rows(ITEMS, items).tolist()
            return [None if row == NONE else catalogue.title_of(ranker.tables, row) for row in rows]

    def history(self, user: Id) -> list[str]:
        """The distinct items that the user has clicked, the latest last."""
        ranker = self._ranker()
        with ranker.turns:
            return [ranker.name_of(item) for item in _history_rows(ranker, user).tolist()]

    def knows_user(self, user: Id) -> bool:
        return _knows(self._ranker(), USERS, user)

    def has_seen(self, user: Id, item: Id) -> bool:
        ranker = self._ranker()
        with ranker.turns:
            return ranker.row(ITEMS, item) in _history_rows(ranker, user)

    def item_share(self, item: Id) -> float:
        """The item's share of all clicks, in the long run."""
        ranker, slowest = self._ranker(), UNIFORM - 1
        with ranker.turns:
            m, row = ranker.tables, ranker.row(ITEMS, item)
            return (
                0.0 if row == NONE else float(m.items[row]["clicks"][slowest] / max(1, m.core["trend_totals"][slowest]))
            )


def _knows(ranker: Ranker, kind: int, value: Id) -> bool:
    with ranker.turns:
        return ranker.row(kind, value) != NONE


def _history_rows(ranker: Ranker, user: Id) -> NDArray[np.int32]:
    m, row = ranker.tables, ranker.row(USERS, user)
    start, length = (0, 0) if row == NONE else (int(m.users[row]["start"]), int(m.users[row]["length"]))
    return m.histories["item"][start : start + length]


def _ask(ranker: Ranker, user: Id | None, question: Question) -> Answer:
    with ranker.turns:
        return ranker.answer(_NOBODY if user is None else [user], question)[0]


def _checked_k(k: int) -> int:
    if not (type(k) is int or isinstance(k, np.integer)) or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K}, not {k!r}")
    return int(k)


def _checked_list(name: str, values: Iterable[Id], limit: int = MAX_LIST) -> Sequence[Id]:
    if type(values) not in (tuple, list):
        refuse_single_value(values, name)
        values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    checked: Sequence[Id] = values  # type: ignore[assignment]
    if len(checked) > limit:
        raise InputError(f"{name} has {len(checked)} entries, and may have {limit} at most")
    return checked


def _question(ranker: Ranker, k: int, recent: Iterable[Id], filters: Filters) -> Question:
    settings, recent = ranker.settings, _checked_list("recent", recent)
    if not filters:
        return Question(k, recent, True, (), None, (), settings.repeats, settings.long_tail)
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise InputError(f"there is no filter {min(unknown)!r}; there are {', '.join(Filters.__annotations__)}")
    allow, include_seen, long_tail = filters.get("allow"), filters.get("include_seen"), filters.get("long_tail")
    if long_tail is not None and not (isinstance(long_tail, Real) and 0 <= long_tail <= 1):
        raise InputError(f"long_tail must be from 0 to 1, not {long_tail!r}")
    return Question(
        k,
        recent,
        True,
        _checked_list("categories", filters.get("categories", ()), catalogue.MAX_CATEGORIES),
        None if allow is None else _checked_list("allow", allow),
        _checked_list("deny", filters.get("deny", ())),
        settings.repeats if include_seen is None else bool(include_seen),
        settings.long_tail if long_tail is None else float(long_tail),
    )
