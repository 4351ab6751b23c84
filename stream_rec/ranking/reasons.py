"""Why the model lists an item: the first of a few facts that holds, read from what the ranker itself reads."""

import math
from typing import Any

import numpy as np

from stream_rec.content.tokens import has_tokens, tokens_of, weight_of
from stream_rec.embeddings.batch import CONTEXT
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import load
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.ranking.answer import Reason
from stream_rec.ranking.mixture import BOUGHT_TOGETHER, BUY_AGAIN, SIMILAR
from stream_rec.ranking.ranker import Query, Ranker
from stream_rec.ranking.taste import starts_from_item
from stream_rec.retrieval.query import history_with
from stream_rec.retrieval.sources.covisits import CLICKS_READ
from stream_rec.signals.baskets import ORDERS_AN_ITEM
from stream_rec.signals.covisits import COVISIT_SLOTS
from stream_rec.signals.trend import is_clicked, trend_of
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_TEXTS = {
    "bought_together": "Was ordered together with {}",
    "clicked_before": "The user has clicked it before",
    "clicked_together": "People who clicked {} clicked this too",
    "similar_content": "Its title, categories or attributes resemble those of {}",
    "similar": "The model has it close to {}",
    "popular": "Is clicked more than the average item just now",
    "best_left": "No one click explains it, but it is among the best that are left",
}
_KINDS = list(_TEXTS)
_ORDERED, _OWN, _COVISITED, _ALIKE, _CLOSE, _POPULAR, _BEST_LEFT = range(len(_KINDS))
_BOUGHT_BEFORE = Reason("bought_before", "The user has bought it before")
_NEW = Reason("new", "Is among the items that came last")
_LEAST_COSINE, _RECENCY = 0.4, f32(0.7)
_CART_READ = 64


def reasons_of(ranker: Ranker, user: Array, query: Query, rows: Array) -> list[Reason]:
    if query.newest or query.scoring == BUY_AGAIN:
        return [_NEW if query.newest else _BOUGHT_BEFORE] * len(rows)
    facts, recent = np.empty((len(rows), 2), np.int64), ranker.item_rows(query.recent)
    ranker.with_scratch(_find_facts, int(user[0]), recent, query.personal, query.scoring, rows, facts)
    reasons = []
    for number, row in facts.tolist():
        kind, item = _KINDS[number], None if row == NONE else ranker.model.items.id_of(row)
        name = item and (ranker.model.listings.title_of(row) or item)
        reasons.append(Reason(kind, _TEXTS[kind].format(name), item))
    return reasons


@routine
def _covisit_share(m: Model, click: int, item: int) -> Any:
    row, own, total = m.covisits.rows[click], f32(0), f32(1)
    for slot in range(COVISIT_SLOTS):
        own, total = own + row.near[slot] * f32(row.items[slot] == item), total + row.near[slot]
    return own / total


@routine
def _content_cosine(m: Model, click: int, item: int) -> Any:
    shared = f32(0)
    if has_tokens(m, click) and has_tokens(m, item):
        for token in tokens_of(m.content, click):
            for other in tokens_of(m.content, item):
                if token == other:
                    shared += f32(weight_of(m, m.tokens.rows[token]) ** 2)
    return shared * m.content.rows[click].inverse_norm * m.content.rows[item].inverse_norm


@routine
def _vector_cosine(m: Model, click: int, item: int) -> Any:
    one, other = load(m.items.rows[click].vector), load(m.items.rows[item].vector)
    return f32(dot(one, other) / math.sqrt(dot(one, one) * dot(other, other) + f32(1e-12)))


@routine
def _strongest_click(m: Model, history: Array, item: int, fact: int) -> int:
    """Gives the item of the history for which the fact holds most strongly, the later the better, or NONE."""
    best, strongest, recency = NONE, f32(0), f32(1)
    for back in range(min(len(history), CONTEXT if fact == _CLOSE else CLICKS_READ)):
        click = history[len(history) - 1 - back].item
        if fact == _COVISITED:
            strength = _covisit_share(m, click, item)
        else:
            strength = _content_cosine(m, click, item) if fact == _ALIKE else _vector_cosine(m, click, item)
            strength *= f32(strength >= _LEAST_COSINE)
        if strength * recency > strongest:
            best, strongest = click, strength * recency
        recency *= _RECENCY
    return best


@routine
def _fact_of(m: Model, history: Array, row: int) -> tuple[int, int]:
    for own in history:
        if own.item == row:
            return _OWN, NONE
    for fact in range(_COVISITED, _CLOSE + 1):
        click = _strongest_click(m, history, row, fact)
        if click != NONE and (fact == _CLOSE or m.config.values.rerank):  # only the reranker reads the others
            return fact, click
    item = m.items.rows[row]
    if is_clicked(item) and trend_of(m.trend.state, item) * m.items.state.count > 1:
        return _POPULAR, NONE
    return _BEST_LEFT, NONE


@inline
def _note_orders(m: Model, s: Scratch, cart: Array, rows: Array, facts: Array) -> None:
    """Gives each item the one of the cart that it was ordered with most often."""
    book, marks, counts = m.orders, s.marks.of, s.top.items
    for place in range(len(rows)):
        marks[rows[place]], counts[place], s.top.scores[place] = place + 1, 0, 0
    for item in cart[:_CART_READ]:
        at = 0 if item == NONE else book.of_item[item].last_line
        for _ in range(ORDERS_AN_ITEM):
            if at <= 0:
                break
            line = book.orders[book.lines[at].order].first_line
            while line:
                if book.lines[line].item != NONE and marks[book.lines[line].item]:
                    counts[marks[book.lines[line].item] - 1] += 1
                line = book.lines[line].next_line
            at = book.lines[at].earlier_line
        for place in range(len(rows)):
            if counts[place] > s.top.scores[place]:
                facts[place, 0], facts[place, 1], s.top.scores[place] = _ORDERED, item, counts[place]
            counts[place] = 0
    for row in rows:
        marks[row] = 0


@lean_kernel
def _find_facts(
    m: Model, s: Scratch, user: int, recent: Array, personal: bool, scoring: int, rows: Array, facts: Array
) -> None:
    """Writes a fact for each item, and the row of the item that it goes back to."""
    asker = NONE if starts_from_item(scoring, recent) else user
    seen, _ = history_with(m, s, asker, recent)
    history = seen if personal else seen[:0]
    for place in range(len(rows)):
        facts[place, 0], facts[place, 1] = _fact_of(m, history, rows[place])
    if scoring in (SIMILAR, BOUGHT_TOGETHER):
        _note_orders(m, s, recent, rows, facts)
