"""A history's tokens, weighed so that one SIMD sum over an item's tokens gives every measure of likeness to it."""

from typing import Any

import numpy as np

from stream_rec.content.postings import MAX_TOKENS, UNCLICKED
from stream_rec.content.tokens import coldness, tokens_of, weight_of
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import LINE, Lanes, load_at, prefetch, store
from stream_rec.kernels.simd_math import f32, lane_numbers, where, zeros_like
from stream_rec.signals.trend import SLOWEST
from stream_rec.store.component import Component, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.histories import NEW_VISIT

SINGLE_CLICKS = 8
"""The first lanes are the cosines to so many last clicks."""
RECENT, MEDIUM, BROAD = range(SINGLE_CLICKS, SINGLE_CLICKS + 3)
"""Mean cosines to the history, each with a longer memory."""
UNCLICKED_LIFTS, CLICKED_LIFTS, SPARE = BROAD + 1, BROAD + 3, BROAD + 5
"""Two lanes each, recent and broad: sum_t P(t | history) / P(t), with P(t) by unclicked items or by clicks."""
CLICKS_READ, TOKENS_READ = 64, 768
MAX_PROFILE = TOKENS_READ + MAX_TOKENS + 1
_SLOTS = 1 << 16
_DECAY = np.array([1] * SINGLE_CLICKS + [0.7, 0.9, 0.98, 0.7, 0.96, 0.7, 0.96, 0.7], np.float32)
_DECAY_OVER_A_BREAK = _DECAY * np.array([1] * SINGLE_CLICKS + [0.6, 0.9, 1, 0.6, 1, 0.6, 1, 1], np.float32)
_PRIOR_CLICKS = 2


class Profile(Component):
    """Place 0 is all zeros. Of two tokens with one slot, that of the earlier click is left out."""

    name = "profile"
    places: Array = transient("u2", _SLOTS)
    tokens: Array = transient("i4", MAX_PROFILE)
    weights: Array = transient("f4", MAX_PROFILE * LINE)
    state: Record = transient({"count": "i8", "lone_click_coldness": "f4"}, None)


@inline
def _add_click(m: Model, profile: Profile, item: int, weights: Lanes) -> None:
    for token in tokens_of(m.content, item):
        place = np.int64(profile.places[token & (_SLOTS - 1)])
        if not place:
            profile.state.count += 1
            place = profile.places[token & (_SLOTS - 1)] = profile.state.count
            profile.tokens[place] = token
            store(profile.weights, weights, place * LINE)
            prefetch(m.tokens.rows, token)
        elif profile.tokens[place] == token:
            store(profile.weights, load_at(profile.weights, place * LINE, LINE) + weights, place * LINE)


@routine
def read_history(m: Model, s: Scratch, history: Array) -> int:
    """Sets the profile, and counts the tokens that it read."""
    profile, read, clicks = s.profile, 0, min(CLICKS_READ, len(history))
    for place in range(1, profile.state.count + 1):
        profile.places[profile.tokens[place] & (_SLOTS - 1)] = 0
    profile.state.count = 0
    profile.state.lone_click_coldness = coldness(m, history[0].item) if len(history) == 1 else 0
    for back in range(clicks):
        prefetch(m.content.rows, history[len(history) - 1 - back].item)
    for back in range(clicks):
        prefetch(m.content.entries, m.content.rows[history[len(history) - 1 - back].item].start)
    totals = zeros_like(load_at(_DECAY, 0, LINE))
    recency, lanes = totals + 1, lane_numbers(totals)
    for back in range(clicks):
        click = history[len(history) - 1 - back]
        row = m.content.rows[click.item]
        if read < TOKENS_READ:
            weights = where(lanes < SINGLE_CLICKS, where(lanes == back, 1, 0), recency) * row.inverse_norm
            _add_click(m, profile, click.item, where(lanes < UNCLICKED_LIFTS, weights, weights * row.inverse_norm))
            totals, read = totals + recency, read + row.size
            recency = recency * load_at(_DECAY_OVER_A_BREAK if click.pause >= NEW_VISIT else _DECAY, 0, LINE) + 1e-9
    scale = 1 / where(lanes < SINGLE_CLICKS, 1, totals + 1e-9)
    items, all_clicks = f32(m.content.state.items), m.trend.state.totals[SLOWEST] + f32(_PRIOR_CLICKS)
    for place in range(1, profile.state.count + 1):
        token = m.tokens.rows[profile.tokens[place]]
        by_items, by_clicks = items / f32(token.unclicked + 1), all_clicks / (token.clicks + f32(_PRIOR_CLICKS))
        lifts = where(lanes < CLICKED_LIFTS, by_items, by_clicks)
        factors = where(lanes < UNCLICKED_LIFTS, 1, lifts) * scale * weight_of(m, token) ** 2
        store(profile.weights, load_at(profile.weights, place * LINE, LINE) * factors, place * LINE)
    return read


@inline
def likeness_of(m: Model, profile: Profile, item: Any) -> Lanes:
    """Gives the lanes for an item. Those of the lifts that are not for its kind are 0."""
    summed, row = load_at(profile.weights, 0, LINE), m.content.rows[item]
    for token in tokens_of(m.content, item):
        place = np.uint64(profile.places[np.uint32(token & (_SLOTS - 1))])
        place = place if profile.tokens[place] == token else np.uint64(0)
        summed += load_at(profile.weights, np.int64(place) * LINE, LINE)
    lanes, own = lane_numbers(summed), UNCLICKED_LIFTS if row.kind == UNCLICKED else CLICKED_LIFTS
    cosines, lifts = summed * row.inverse_norm, where((own <= lanes) & (lanes < own + 2), summed, 0)
    return where(lanes < UNCLICKED_LIFTS, where(cosines < 1, cosines, 1), lifts)  # a norm may be out of date
