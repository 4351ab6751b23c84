"""The questions that a live model and a snapshot both answer. All are thread-safe."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from numbers import Real
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from stream_rec.catalogue.fields import AttributeInfo, ItemData, describe_attributes, item_data
from stream_rec.catalogue.items import AVAILABLE
from stream_rec.catalogue.listings import MAX_CATEGORIES
from stream_rec.engine import lookups
from stream_rec.engine.user_data import UserData, read_user
from stream_rec.errors import InputError, UnknownIdError
from stream_rec.events.columns import Id, refuse_single_value, text_of
from stream_rec.experiments.report import MOST_DAYS, Counts, make_report
from stream_rec.experiments.schema import Report
from stream_rec.kernels.bundle import Array
from stream_rec.process.fair_lock import FairLock
from stream_rec.ranking import cursor, pages
from stream_rec.ranking.answer import Answer, Reason
from stream_rec.ranking.mixture import BOUGHT_TOGETHER, BUY_AGAIN, SIMILAR
from stream_rec.ranking.ranker import NO_ROWS, Query, Ranker
from stream_rec.ranking.rules import rules_of
from stream_rec.retrieval.query import MAX_LIST
from stream_rec.retrieval.vectors import item_vectors, query_vectors
from stream_rec.settings.model import ModelSettings
from stream_rec.settings.queries import OPTIONS, Options
from stream_rec.store.component import NONE
from stream_rec.users.actions import EXCLUDE_NONE, EXCLUDE_PURCHASED, EXCLUDE_SEEN

MAX_K = 1000
MAX_USERS = 100_000
SIMILAR_LONG_TAIL = 0.5
"""An item that everybody clicks is not thereby like this one."""
_WORK_AT_ONCE = 2560
"""Users times k. A long call lets training and other queries in between."""
_RULES_COST = 4
_NOBODY = [""]
_EXCLUDES = {"seen": EXCLUDE_SEEN, "purchased": EXCLUDE_PURCHASED, "none": EXCLUDE_NONE}
_FALLBACKS: dict[str, dict[str, Any]] = {
    "recommend": {},
    "similar": {"scoring": SIMILAR},
    "trending": {"personal": False},
    "newest": {"personal": False, "newest": True},
}
"""What each changes in the query of `recommend`."""
_UNKNOWN = Reason("unknown", "The model does not know it")
_UNAVAILABLE = Reason("unavailable", "It is sold out or removed")


class Queries(ABC):
    @abstractmethod
    def _ranker(self) -> Ranker:
        """Gives the ranker. Is called once a query, so that an answer never mixes two snapshots."""

    def turns(self) -> FairLock:
        """Gives the lock. Whoever holds it keeps training waiting, and can ask several questions in a row."""
        return self._ranker().lock

    def recommend(
        self, user: Id | None = None, k: int = 20, *, recent: Iterable[Id] = (), **filters: Unpack[Options]
    ) -> Answer:
        """Recommends for a user, recent clicks (oldest first) or both. With no known click, lists what is trending."""
        ranker = self._ranker()
        return _ask(ranker, user, _query(ranker.settings, _checked_k(k), recent, filters))

    def recommend_many(self, users: Iterable[Id], k: int = 20, **filters: Unpack[Options]) -> list[Answer]:
        ranker, users = self._ranker(), _checked_list("users", users, MAX_USERS)
        query, answers = _query(ranker.settings, _checked_k(k), (), filters), []
        if query.rules and query.rules.earlier:
            raise InputError("a cursor belongs to one user's list; give it to `recommend`")
        step = max(1, _WORK_AT_ONCE // (k + len(query.allow or ()) // 4) // (_RULES_COST if query.rules else 1))
        for start in range(0, len(users), step):
            with ranker.reading:
                answers += pages.answer(ranker, users[start : start + step], query)
        return answers

    def similar(self, item: Id, k: int = 20, *, user: Id | None = None, **filters: Unpack[Options]) -> Answer:
        """Lists items that go with this one. For an unknown item, what is trending."""
        ranker = self._ranker()
        query = _query(ranker.settings, _checked_k(k), [item], filters, EXCLUDE_SEEN)
        exclude = EXCLUDE_SEEN if user is None else query.exclude
        query = query._replace(exclude=exclude, deny=[*query.deny, item], scoring=SIMILAR, item=item)
        if filters.get("long_tail") is None and _knows_item(ranker, item):
            query = query._replace(long_tail=max(SIMILAR_LONG_TAIL, query.long_tail))
        return _ask(ranker, user, query)

    def bought_together(
        self, items: Id | Iterable[Id], user: Id | None = None, k: int = 20, **options: Unpack[Options]
    ) -> Answer:
        """Lists what is ordered with an item or a cart, whose order does not matter. Views fill in for few orders."""
        ranker, items = self._ranker(), [items] if isinstance(items, str | int | np.integer) else items
        cart = sorted(set(map(text_of, _checked_list("items", items))))
        exclude = EXCLUDE_NONE if ranker.settings.repeats else EXCLUDE_PURCHASED
        query = _query(ranker.settings, _checked_k(k), cart, options, exclude)
        item = cart[0] if len(cart) == 1 else None
        return _ask(ranker, user, query._replace(item=item, deny=[*query.deny, *cart], scoring=BOUGHT_TOGETHER))

    def buy_again(self, user: Id, k: int = 20, **options: Unpack[Options]) -> Answer:
        """Lists the user's own purchases and nothing else, the most due first."""
        ranker = self._ranker()
        query = _query(ranker.settings, _checked_k(k), (), options)
        with ranker.reading:
            actions = ranker.model.actions.of(_user_row(ranker, user))
            bought = actions["item"][actions["purchases"] > 0]
            if query.allow is not None:
                bought = bought[np.isin(bought, ranker.item_rows(query.allow))]
            allow = [ranker.model.items.id_of(row) for row in bought.tolist()]
            return _ask(ranker, user, query._replace(allow=allow, exclude=EXCLUDE_NONE, scoring=BUY_AGAIN))

    def trending(
        self, k: int = 20, *, user: Id | None = None, recent: Iterable[Id] = (), **filters: Unpack[Options]
    ) -> Answer:
        """Lists what is trending: the same for everyone, less what `user` and `recent` have seen."""
        ranker = self._ranker()
        return _ask(ranker, user, _query(ranker.settings, _checked_k(k), recent, filters)._replace(personal=False))

    def newest(self, user: Id | None = None, k: int = 20, **options: Unpack[Options]) -> Answer:
        """Lists the items that were first clicked or listed last, less what `user` has seen."""
        ranker = self._ranker()
        return _ask(
            ranker, user, _query(ranker.settings, _checked_k(k), (), options)._replace(personal=False, newest=True)
        )

    def rank(
        self,
        candidates: Iterable[Id],
        user: Id | None = None,
        k: int | None = None,
        *,
        recent: Iterable[Id] = (),
        **filters: Unpack[Options],
    ) -> Answer:
        """Orders the caller's items, with the unknown and then the unavailable last. Seen ones stay by default."""
        ranker, names = self._ranker(), list(dict.fromkeys(map(text_of, _checked_list("candidates", candidates))))
        query = _query(ranker.settings, max(1, len(names)) if k is None else _checked_k(k), recent, filters)
        if query.allow is not None:
            allowed = set(map(text_of, query.allow))
            names = [name for name in names if name in allowed]
        earlier = query.rules.earlier if query.rules else b""
        names = cursor.without(names, earlier) if earlier else names
        query = query._replace(allow=names, offered=True, exclude=_exclude(filters, EXCLUDE_NONE), fallback=None)
        with ranker.reading:
            answer = _ask(ranker, user, query)
            if len(answer) < min(query.k, len(names)):
                unknown, unavailable = _others_to_rank(ranker, user, query._replace(rules=None), names)
                pages.append_unranked(ranker, answer, unknown[: query.k - len(answer)], _UNKNOWN, query.rules)
                answer.unavailable = tuple(unavailable[: query.k - len(answer)])
                pages.append_unranked(ranker, answer, list(answer.unavailable), _UNAVAILABLE, query.rules)
        answer._earlier = earlier if len(answer) == query.k < len(names) else None
        return answer

    def item_vector(self, item: Id) -> NDArray[np.float32]:
        """Gives the embedding, then bias + ln trend: its product with a user's vector is their score."""
        ranker = self._ranker()
        with ranker.reading:
            if (rows := ranker.item_rows([item]))[0] == NONE:
                raise UnknownIdError(f"no item {text_of(item)[:80]!r} is known")
            vector: NDArray[np.float32] = item_vectors(ranker.model, rows)[0]
        return vector

    def user_vector(self, user: Id | None = None, *, recent: Iterable[Id] = ()) -> NDArray[np.float32]:
        ranker, recent = self._ranker(), _checked_list("recent", recent)
        with ranker.reading:
            users = ranker.user_rows(_NOBODY if user is None else [user])
            queries, clicks = ranker.with_scratch(query_vectors, users, ranker.item_rows(recent), 1.0)
        if not clicks:
            raise UnknownIdError("no click of that user is known")
        vector: NDArray[np.float32] = queries[0]
        return vector

    def titles(self, items: Iterable[Id]) -> list[str | None]:
        ranker, items = self._ranker(), _checked_list("items", items, MAX_USERS * MAX_K)
        with ranker.reading:
            rows = ranker.item_rows(items).tolist()
            return [None if row == NONE else ranker.model.listings.title_of(row) for row in rows]

    def item(self, item: Id) -> ItemData | None:
        """Gives all that the catalogue says of an item, or None for an unknown one."""
        ranker = self._ranker()
        with ranker.reading:
            row = int(ranker.item_rows([item])[0])
            return None if row == NONE else item_data(ranker.model, row)

    def attributes(self) -> list[AttributeInfo]:
        """Lists the attributes, with their types and the values that were refused."""
        ranker = self._ranker()
        with ranker.reading:
            return describe_attributes(ranker.model)

    def history(self, user: Id) -> list[str]:
        """Lists the distinct items that the user has clicked, the latest last."""
        ranker = self._ranker()
        with ranker.reading:
            return [ranker.model.items.id_of(item) for item in _history_rows(ranker, user).tolist()]

    def report(self, placement: str | None = None, *, days: int = MOST_DAYS) -> Report:
        """Gives the outcomes by placement and variant, and how they stood on each of the last `days`."""
        ranker = self._ranker()
        with ranker.reading if len(ranker.model.arms) else nullcontext():  # with no arms, it is one counter
            counts = Counts.of(ranker.model)
        return make_report(counts, placement, days)

    def user(self, user: Id) -> UserData:
        """Gives all that is held on the user's events, and tells whether they were forgotten."""
        ranker = self._ranker()
        with ranker.reading:
            return read_user(ranker, user)

    def find_items(self, title: str, k: int = 10) -> list[tuple[str, str]]:
        """Gives the ids and titles of items whose titles hold all these words in any case, the most clicked first."""
        return lookups.find_items(self._ranker(), title, _checked_k(k))

    def example_users(self, k: int = 5) -> list[str]:
        """Lists some users who have clicked lately."""
        return lookups.example_users(self._ranker(), _checked_k(k))

    def knows_user(self, user: Id) -> bool:
        ranker = self._ranker()
        with ranker.reading:
            return _user_row(ranker, user) != NONE

    def has_seen(self, user: Id, item: Id) -> bool:
        ranker = self._ranker()
        with ranker.reading:
            return ranker.item_rows([item])[0] in _history_rows(ranker, user)

    def item_share(self, item: Id) -> float:
        """Gives the item's share of all clicks, in the long run."""
        ranker = self._ranker()
        with ranker.reading:
            m, row = ranker.model, ranker.item_rows([item])[0]
            return 0.0 if row == NONE else float(m.trend.long_run_share(m.items.rows[row]))


def _others_to_rank(ranker: Ranker, user: Id | None, query: Query, names: list[str]) -> tuple[list[str], list[str]]:
    """Gives the unknown and the unavailable among the candidates that pass the filters."""
    rows = ranker.item_rows(names)
    withdrawn = (ranker.model.items.rows["status"][rows[rows != NONE]] != AVAILABLE).any()
    unavailable = [item for item, _ in _ask(ranker, user, query._replace(unavailable=True))] if withdrawn else []
    unknown: list[str] = []
    if query.expression is None and not len(query.categories):
        denied = {*map(text_of, query.deny), *map(text_of, query.recent if query.exclude == EXCLUDE_SEEN else ())}
        for name in (names[at] for at in np.flatnonzero(rows == NONE) if names[at] not in denied):
            (unavailable if ranker.was_withdrawn(name) else unknown).append(name)
    return unknown, unavailable


def _knows_item(ranker: Ranker, item: Id) -> bool:
    with ranker.reading:
        return bool(ranker.item_rows([item])[0] != NONE)


def _user_row(ranker: Ranker, user: Id | None) -> int:
    return int(ranker.user_rows(_NOBODY if user is None else [user])[0])


def _history_rows(ranker: Ranker, user: Id) -> Array:
    m, row = ranker.model, _user_row(ranker, user)
    rows: Array = NO_ROWS if row == NONE else m.histories.items_of(m.users.rows[row])
    return rows


def _ask(ranker: Ranker, user: Id | None, query: Query) -> Answer:
    with ranker.reading:
        return pages.answer(ranker, _NOBODY if user is None else [user], query)[0]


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


def _exclude(options: Options, default: int) -> int:
    """Reads `exclude`, or else `include_seen`."""
    exclude, include_seen = options.get("exclude"), options.get("include_seen")
    if exclude is None:
        return default if include_seen is None else EXCLUDE_NONE if include_seen else EXCLUDE_SEEN
    if not isinstance(exclude, str) or exclude not in _EXCLUDES:
        raise InputError(f"exclude must be one of {', '.join(_EXCLUDES)}, not {repr(exclude)[:40]}")
    if include_seen is not None and bool(include_seen) == (exclude == "seen"):
        raise InputError(f"exclude={exclude!r} contradicts include_seen={bool(include_seen)}; give only exclude")
    return _EXCLUDES[exclude]


def _query(
    settings: ModelSettings, k: int, recent: Iterable[Id], filters: Options, exclude: int | None = None
) -> Query:
    """`exclude` is the query's own default, which its fallback shares."""
    recent = _checked_list("recent", recent)
    if exclude is None:
        exclude = EXCLUDE_NONE if settings.repeats else EXCLUDE_SEEN
    if not filters:
        return Query(k, recent, True, (), None, (), exclude, settings.long_tail)
    if unknown := filters.keys() - OPTIONS.keys():
        raise InputError(f"there is no filter {min(unknown)!r}; there are {', '.join(OPTIONS)}")
    allow, long_tail = filters.get("allow"), filters.get("long_tail")
    if long_tail is not None and not (isinstance(long_tail, Real) and 0 <= long_tail <= 1):
        raise InputError(f"long_tail must be from 0 to 1, not {long_tail!r}")
    query = Query(
        k,
        recent,
        True,
        _checked_list("categories", filters.get("categories", ()), MAX_CATEGORIES),
        None if allow is None else _checked_list("allow", allow),
        _checked_list("deny", filters.get("deny", ())),
        _exclude(filters, exclude),
        settings.long_tail if long_tail is None else float(long_tail),
        expression=filters.get("where"),
        params=filters.get("params"),
        rules=rules_of(filters),
    )
    if (fallback := filters.get("fallback")) is None:
        return query
    if not isinstance(fallback, str) or fallback not in _FALLBACKS:
        raise InputError(f"fallback must be one of {', '.join(_FALLBACKS)}, not {fallback!r:.40}")
    if fallback == "similar" and long_tail is None:
        long_tail = max(SIMILAR_LONG_TAIL, query.long_tail)
    return query._replace(
        fallback=query._replace(long_tail=float(long_tail or query.long_tail), **_FALLBACKS[fallback])
    )


def check_options(k: int = 20, **options: Unpack[Options]) -> None:
    """Raises InputError for what is wrong whatever the model holds. Does not look into expressions."""
    _query(ModelSettings(), _checked_k(k), (), options)
