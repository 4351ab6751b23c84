"""The items that share the history's weightiest tokens: some that are clicked, and some that have no click yet."""

import math
from typing import Any

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.content import freshness, postings, profile
from stream_rec.content.postings import CLICKED, LONGEST
from stream_rec.content.profile import BROAD, MEDIUM, RECENT
from stream_rec.filters.sieve import is_sifted_out
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import scramble, u64
from stream_rec.kernels.simd import LINE, prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.retrieval.query import enter, passes
from stream_rec.retrieval.sources.search import ALLOWED, Search
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.trend import trend_of
from stream_rec.store import scratch
from stream_rec.store.component import Component, allocate, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

TOKENS_SEARCHED, POSTINGS_READ = 32, 800
CLICKED_CANDIDATES = 24
_FEWEST_UNCLICKED, _MOST_OF_A_KIND, _UNCLICKED_BY_SHARE = 8, 64, 200
"""The more of the stream's clicks go to items that had none, the more of those are candidates."""
_RARITY, _LEAST_TREND = f32(0.25), f32(2e-4)
_ROWS_AHEAD = 8
_TOKEN_WORK, _MATCH_WORK, _CANDIDATE_WORK = 20, 10, 50
"""Rough nanoseconds: for a token of the history, an item that matches, and any candidate's likeness."""


class Matches(Component):
    name = "matches"
    sums: Array = transient("f4")
    """For each item, and 0 between uses."""
    items: Array = transient("i4", POSTINGS_READ + LONGEST + _ROWS_AHEAD)
    places: Array = transient("i4", TOKENS_SEARCHED)
    """The profile's weightiest tokens."""
    weights: Array = transient("f4", TOKENS_SEARCHED)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.sums = allocate(len(m.items.rows), self.sums.dtype)


@routine
def _choose_tokens(m: Model, s: Scratch) -> int:
    own = s.profile
    for place in range(1, own.state.count + 1):
        token, lanes = m.tokens.rows[own.tokens[place]], own.weights[place * LINE :]
        if token.items > 1:
            weight = (2 * lanes[RECENT] + lanes[MEDIUM] + lanes[BROAD]) * math.exp(-_RARITY * token.log_items)
            scratch.offer(s.top, TOKENS_SEARCHED, place, f32(weight))
    count = scratch.finish(s.top)
    for at in range(count):
        s.matches.places[at], s.matches.weights[at] = s.top.items[at], s.top.scores[at]
    return count


@routine
def _match(m: Model, s: Scratch, tokens: int, kind: int) -> int:
    """Adds up the weights of the chosen tokens for each item in their postings, and counts those items."""
    matches, count, read = s.matches, 0, 0
    for at in range(tokens):
        if read < POSTINGS_READ:
            items = postings.items_of(m.token_postings, m.tokens.rows[s.profile.tokens[matches.places[at]]], kind)
            weight, read = matches.weights[at] + f32(1e-9), read + len(items)
            for item in items:
                if not is_sifted_out(s.sieve, item):
                    matches.items[count] = item
                    count += matches.sums[item] == 0
                    matches.sums[item] += weight
    return count


@inline
def _is_allowed(m: Model, s: Scratch, item: int, search: Search | None) -> Any:
    if search is None:
        return m.items.rows[item].status == AVAILABLE
    return passes(m, item, search.where[: 0 if s.sieve.state.tight else len(search.where)], True)


@routine
def _enter_best(m: Model, s: Scratch, count: int, kind: int, wanted: int, salt: int, search: Any) -> None:
    """Ranks the matches by cosine^4 times trend or freshness. Of unclicked items that tie, each history gets others."""
    matches, top = s.matches, s.top
    for at in range(count):
        item = matches.items[at]
        prefetch(m.content.rows, matches.items[at + _ROWS_AHEAD])
        score, matches.sums[item] = (matches.sums[item] * m.content.rows[item].inverse_norm) ** 4, 0
        if kind == CLICKED:
            prefetch(m.items.rows, matches.items[at + _ROWS_AHEAD])
            score *= trend_of(m.trend.state, m.items.rows[item]) + _LEAST_TREND
        else:
            score *= math.sqrt(f32(1) + freshness.odds_of(m, item))
            score *= f32(1) + f32(scramble(u64(item + (salt << 32))) >> u64(56)) * f32(1e-4)
        is_contender = (top.state.count < wanted or score > top.scores[0]) and not s.marks.of[item]
        if is_contender and _is_allowed(m, s, item, search):
            scratch.offer(top, wanted, item, score)
    for at in range(top.state.count):
        enter(m, s, top.items[at])
    top.state.count = 0


@routine
def _gather(m: Model, s: Scratch, history: Array, proposing: bool, search: Any) -> None:
    work = profile.read_history(m, s, history) * _TOKEN_WORK
    if proposing and len(history):
        tokens, salt = _choose_tokens(m, s), history[len(history) - 1].item
        unclicked = min(_MOST_OF_A_KIND, _FEWEST_UNCLICKED + int(_UNCLICKED_BY_SHARE * m.content.state.cold_share))
        for kind in range(2):
            wanted = CLICKED_CANDIDATES if kind == CLICKED else unclicked
            if s.profile.state.lone_click_coldness == 1:  # no other source knows anything of this history
                wanted = _MOST_OF_A_KIND
            count = _match(m, s, tokens, kind)
            _enter_best(m, s, count, kind, wanted, salt, search)
            work += count * _MATCH_WORK
    s.query.state.work += work + s.query.state.count * _CANDIDATE_WORK


@inline
def _is_on(m: Model) -> Any:
    return m.tokens.state.count > 0 and m.config.values.rerank


@inline
def _propose_in_serving(m: Model, s: Scratch, history: Array, search: Search) -> None:
    if _is_on(m):
        _gather(m, s, history, search.among < ALLOWED and not s.query.state.too_few, search)


@inline
def _propose_in_training(m: Model, s: Scratch, history: Array, clicked: int) -> None:
    if _is_on(m):
        _gather(m, s, history, True, None)


SERVING = CandidateSource(_propose_in_serving, in_training=False)
TRAINING = CandidateSource(_propose_in_training, in_serving=False)
