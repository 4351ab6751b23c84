"""Lays out a list under business rules: pins first, then promotions, then the best of the rest within `max_per`."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import itemgetter

import numpy as np

from stream_rec.catalogue.fields import field_of, values_of
from stream_rec.events.columns import Id, text_of
from stream_rec.filters.binding import bind
from stream_rec.filters.matching import matching
from stream_rec.filters.program import Filter
from stream_rec.kernels.bundle import Array
from stream_rec.ranking import cursor, exploration
from stream_rec.ranking.answer import Answer, Reason, Recommendation
from stream_rec.ranking.answering import FIRST_ITEM
from stream_rec.ranking.best_first import BestFirst, Boost
from stream_rec.ranking.caps import caps_of
from stream_rec.ranking.ranker import Query, Ranker
from stream_rec.ranking.reasons import reasons_of
from stream_rec.ranking.rules import Rules

Entry = tuple[int, float, int, Reason | None]
"""The source (0 for the query, 1 for its fallback), minus the score, the row, and the rule that gave it a place."""
_ORDER = itemgetter(0, 1)
_EXPLORATION = Reason("exploration", "Shown to find out how well it does")
_FALLBACK = Reason("fallback", "The query had too little to give, so the fallback gave this")


def answer(ranker: Ranker, user_ids: Sequence[Id], query: Query) -> list[Answer]:
    """Gives a list for each user. Hold `ranker.reading`."""
    if query.rules is None:
        return ranker.answer(user_ids, query)
    rules, users = BoundRules(ranker, query, query.rules), ranker.user_rows(user_ids)
    return [Page(ranker, users[at : at + 1], query.k, rules).answer() for at in range(len(users))]


def append_unranked(ranker: Ranker, page: Answer, items: list[str], reason: Reason, rules: Rules | None) -> None:
    """Ends a list with items that no search gives."""
    last = page[-1].score - 1 if page else 0.0
    page += [Recommendation(item, last) for item in items]
    if rules is not None and page.fields is not None:
        page.fields += [values_of(ranker.model, row, rules.fields) for row in ranker.item_rows(items).tolist()]
    if page.reasons is not None:
        page.reasons += [[reason] for _ in items]


class BoundRules:
    """Rules in the terms of one model."""

    def __init__(self, ranker: Ranker, query: Query, rules: Rules) -> None:
        m, query, self.given = ranker.model, ranker.bound(query), rules
        item = None if query.item is None else int(ranker.item_rows([query.item])[0])
        self.boosts = [
            Boost(text, bind(m, text, rules.params, item, "boost"), factor, math.log(factor))
            for text, factor in rules.boost.items()
        ]
        self.boosts = sorted([each for each in self.boosts if each.log], key=lambda each: -abs(each.log))
        self.promotions = [
            (text, bind(m, text, rules.params, item, "promote"), places) for text, places in rules.promote.items()
        ]
        self.sources = [query]
        if query.fallback is not None:
            self.sources.append(query.fallback._replace(where=query.where, deny=query.deny))
        if rules.earlier:
            skipped = cursor.rows_of(m.items, rules.earlier)
            self.sources = [source._replace(skipped=skipped) for source in self.sources]
        passed = len(rules.earlier) // cursor.HASH_BYTES
        self.pins = {item: place - passed for item, place in rules.pin.items() if place > passed}
        """The places that are still to come, counted from this page's start."""
        self.hints = query.where.hints
        for where in [each[1] for each in self.boosts + self.promotions]:
            self.hints += where.hints
        for name in rules.fields or ():
            field_of(m, name)  # refuses an unknown one even if the list is empty


class Page:
    """One user's list. Every item comes from a search under the query's filters, so no rule can get round them."""

    def __init__(self, ranker: Ranker, user: Array, k: int, rules: BoundRules) -> None:
        self._ranker, self._user, self._k, self._rules = ranker, user, k, rules
        self._caps = caps_of(ranker.model, rules.given.max_per)
        self._sources = list(enumerate(rules.sources))
        self._entries: list[Entry] = []
        self._pinned: list[tuple[int, Entry]] = []
        """The pins and the items that explore, with their places, in order; those past k are for later pages."""
        self._placed: list[int] = []
        self._taken: set[int] = set()

    def answer(self) -> Answer:
        rules, k = self._rules, self._k
        best = self._best_first(rules.sources[0])
        if len(self._sources) > 1 and rules.sources[0].personal and not best.personal:
            del self._sources[0]  # it knows nothing of this user or item, and would list what is trending
        if rules.pins:
            self._pin()
        for text, where, places in rules.promotions:
            held = int(matching(self._ranker.model, where, np.array(self._placed, np.int64)).sum())
            self.reserve(places - held, where, Reason("promoted", f"Promoted by {text}", rule=text))
        if rules.given.explore and not rules.sources[0].newest and best.personal == rules.sources[0].personal:
            self._explore(best, rules.sources[0])
        for source, query in self._sources:
            if len(self._placed) < k:
                self._take(self._best_first(query) if source else best, source, k, None)
        return self._finish(self._in_order(), best.personal)

    def reserve(self, places: int, where: Filter, reason: Reason) -> None:
        """Gives so many more places to the best items that also pass `where`."""
        until = min(self._k, len(self._placed) + places)
        for source, query in self._sources:
            if len(self._placed) < until:
                narrower = query._replace(where=query.where & where, k=until - len(self._placed))
                self._take(self._best_first(narrower), source, until, reason)

    def _explore(self, best: BestFirst, query: Query) -> None:
        """Gives the places that explore to the uncertain items that may be worth more than the last of the others."""
        given, seed = self._rules.given, exploration.seed_of(self._ranker.model, int(self._user[0]))
        drawn = exploration.places_to_explore(given.explore, self._k, seed)
        places = sorted(set(drawn).difference(place for place, _ in self._pinned))[: self._k - len(self._placed)]
        if not places:
            return
        if len(self._placed) < self._k - len(places):
            self._take(best, 0, self._k - len(places), None)
        bar = min([-cost for _, cost, _, reason in self._entries if reason is None], default=exploration.NO_BAR)
        where, skipped = query.where, np.array([*query.skipped, *self._taken], np.int64)
        for boost in self._rules.boosts:
            where = where & boost.favoured() if boost.log < 0 else where  # what is buried is not to be tried
        uncertain = self._best_first(query._replace(exploring=seed, where=where, skipped=skipped, k=len(places)))
        first = len(self._entries)
        self._take(takewhile(lambda found: found[0] > bar, uncertain), 0, len(self._placed) + len(places), _EXPLORATION)
        self._pinned = sorted([*self._pinned, *zip(places, self._entries[first:], strict=False)], key=itemgetter(0))
        del self._entries[first:]

    def _best_first(self, query: Query) -> BestFirst:
        return BestFirst(self._ranker, self._user, query, self._rules.boosts, self._caps)

    def _take(self, best: Iterable[tuple[float, int]], source: int, until: int, reason: Reason | None) -> None:
        caps, taken, placed = self._caps, self._taken, self._placed
        for score, row in best:
            if row in taken:
                continue
            for cap in caps:
                if not cap.full.isdisjoint(cap.keys[row]):
                    break
            else:
                self._entries.append((source, -score, row, reason))
                self._place(row)
                if len(placed) == until:
                    return

    def _place(self, row: int) -> None:
        self._placed.append(row)
        self._taken.add(row)
        for cap in self._caps:
            cap.count(row)

    def _pin(self) -> None:
        pins = self._rules.pins
        for source, query in self._sources:
            allowed = list(pins if query.allow is None else pins.keys() & map(text_of, query.allow))
            for score, row in self._best_first(query._replace(allow=allowed, k=len(pins) + 1)):
                if row not in self._taken:
                    item = self._ranker.model.items.id_of(row)
                    reason = Reason("pinned", f"Pinned to place {self._rules.given.pin[item]}")
                    self._pinned.append((pins[item], (source, -score, row, reason)))
                    self._taken.add(row)
                    if pins[item] <= self._k:
                        self._place(row)
        self._pinned.sort(key=itemgetter(0))

    def _in_order(self) -> list[Entry]:
        """A pin whose place is past the end of a short list comes last."""
        entries = sorted(self._entries, key=_ORDER)
        for place, (source, cost, row, reason) in self._pinned:
            if len(entries) < self._k:
                after = entries[place - 1][1] if place <= len(entries) else cost
                entries.insert(place - 1, (source, min(cost, after), row, reason))
        return entries

    def _finish(self, entries: list[Entry], personal: bool) -> Answer:
        ranker, rules = self._ranker, self._rules.given
        sources, costs, rows, _ = zip(*entries, strict=True) if entries else ((),) * 4
        found = np.array([(len(rows), personal, *rows)], np.int32)
        scores = np.array([costs], np.float32)
        if self._pinned or any(sources):  # no score is left above the one before it
            scores = np.maximum.accumulate(scores, axis=1)
        (result,) = ranker.answers_of(found, -scores, self._k, self._rules.hints, rules.earlier)
        if rules.fields is not None:
            result.fields = [values_of(ranker.model, row, rules.fields) for row in rows]
        if rules.explain:
            result.reasons = self._reasons(entries, found[0, FIRST_ITEM:].astype(np.int64))
        return result

    def _reasons(self, entries: list[Entry], rows: Array) -> list[list[Reason]]:
        ranker, rules = self._ranker, self._rules
        reasons = [[each for each in (rule, source and _FALLBACK) if each] for source, _, _, rule in entries]
        for source, query in self._sources:
            places = [at for at, entry in enumerate(entries) if entry[0] == source]
            for at, reason in zip(places, reasons_of(ranker, self._user, query, rows[places]), strict=True):
                reasons[at].append(reason)
        for text, where, factor, _ in rules.boosts:
            kind = "boosted" if factor > 1 else "buried"
            for at in np.flatnonzero(matching(ranker.model, where, rows)).tolist():
                reasons[at].append(Reason(kind, f"Odds times {factor:g} for {text}", rule=text))
        return reasons
