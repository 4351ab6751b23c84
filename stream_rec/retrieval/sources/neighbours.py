"""What other users clicked around the same items, read from their histories at the time of the query.

An anchor is one of the history's last clicks, and a neighbour is one of its last clickers. Each click in the
neighbour's window around the anchor gets evidence of several kinds, which differ in how fast they fall with the
anchor's age and with the distance from it, and in how much they favour a window that is like the history. A user is
never their own neighbour.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, load_at, prefetch, store
from stream_rec.kernels.simd_math import dot, exp, f32, lane_numbers, to_float, total, where, zeros_like
from stream_rec.retrieval.query import enter
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.covisits import COVISIT_SLOTS
from stream_rec.signals.crowds import shapes_others
from stream_rec.store import scratch
from stream_rec.store.component import NONE, Column, Component, allocate, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.clickers import CLICKERS, clicker
from stream_rec.users.histories import NEW_VISIT, history_of, last_items, position_of

KINDS = 8
BROAD, RECENT, NEXT, ALIKE, MOST_ALIKE, LATELY, SUPPORT, TWO_HOPS = range(KINDS)
_FALLS = np.array(
    [
        # BROAD RECENT NEXT ALIKE MOST_ALIKE LATELY SUPPORT TWO_HOPS
        [0.95, 0.6, 0.3, 0.9, 0.7, 0.8, 0.85, 0],  # left for each click since the anchor
        [0.92, 0.75, 0.5, 0.9, 0.6, 0.85, 0.85, 0],  # for each click between, after the anchor
        [0.92, 0.75, 0.0, 0.9, 0.6, 0.85, 0.85, 0],  # before it
        [1, 1, 0, 1, 0.3, 1, 1, 0],  # for lying before it
        [1, 0.5, 0.6, 0.9, 0.7, 0.7, 0.8, 0],  # for a break between visits
    ],
    np.float32,
).ravel()
_ANCHOR, _AFTER, _BEFORE, _BACKWARD, _BREAK = range(0, len(_FALLS), KINDS)
_PRIORS = np.array([1, 0.5, 0.3, 1, 1, 0.5, 1, 1], np.float32)
"""Evidence becomes a share of all the windows' weight, shrunk by these while there is little."""
_PROPOSING = np.array([1, 1, 0.5, 1, 0.5, 0.5, 0, 1], np.float32)
"""The weights by which the candidates are chosen."""

ANCHORS, LEAST_AN_ANCHOR, MOST_WINDOWS, REACH = 32, 8, 256, 8
_READS = 3 * CLICKERS
"""The last anchor has up to a half of this many neighbours, the one before it a third, and so on."""
HOPS = 8
"""The best items, whose own co-visits are followed."""
SERVED, TRAINED = 256, 48
"""Candidates. In training, random items stand for the rest."""
_MOST_ITEMS = MOST_WINDOWS * 2 * REACH + HOPS * COVISIT_SLOTS
_LIKENESS_FALL, _LEAST_LIKENESS = 0.85, f32(0.1)
_LATELY = f32(30)
"""A neighbour who was last seen this share of the stream ago, as 1 in so many, counts half in LATELY."""
_WINDOW_NANOSECONDS = 100


class Neighbourhood(Component):
    name = "neighbours"
    windows: Array = transient({"user": "i4", "back": "i4", "weight": "f4"}, MOST_WINDOWS)
    found: Array = transient({"evidence": Column("f4", KINDS)}, _MOST_ITEMS + 1)
    """The first is no item's, and stays 0."""
    items: Array = transient("i4", _MOST_ITEMS + 1)
    places: Array = transient("u2")
    """Each item's place in `found`, which is 0 between uses."""
    state: Record = transient({"wanted": "?", "windows": "i8", "found": "i8"}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.places = allocate(len(m.items.rows), self.places.dtype)


@inline
def _falls(which: int) -> Lanes:
    return load_at(_FALLS, which, KINDS)


@inline
def _add(own: Neighbourhood, item: Any, evidence: Lanes) -> None:
    place = own.places[item]
    if place:
        evidence += load(own.found[place].evidence)
    else:
        own.state.found += 1
        own.places[item] = place = own.state.found
        own.items[place] = item
    store(own.found[place].evidence, evidence)


@inline
def _choose_windows(m: Model, own: Neighbourhood, history: Array) -> int:
    """Lists the anchors' last clickers, more of them for the latest anchors, and starts fetching their histories."""
    count = 0
    for back in range(min(ANCHORS, len(history))):
        prefetch(m.clickers.rings, history[len(history) - 1 - back].item)
    for back in range(min(ANCHORS, len(history))):
        item = history[len(history) - 1 - back].item
        held: Any = min(CLICKERS, np.int64(m.clickers.heads[item].added))
        read = min(held, max(LEAST_AN_ANCHOR, _READS // (back + 2)), MOST_WINDOWS - count)
        for at in range(read):
            window = own.windows[count]
            window.user, window.back, window.weight = clicker(m, item, at), back, 1 / math.sqrt(read + 2)
            prefetch(m.users.rows, window.user)
            count += window.user != NONE
    for at in range(count):
        user = m.users.rows[own.windows[at].user]
        prefetch(m.histories.clicks, user.start + user.length - 1)
        prefetch(m.histories.clicks, user.start + max(0, user.length - 6))
    return count


@inline
def _is_start_of(theirs: Array, history: Array) -> Any:
    """Tells, by its two ends, whether a neighbour's history is the one asked about, less the query's own clicks."""
    last = len(theirs) - 1
    return last < len(history) and theirs[0].item == history[0].item and theirs[last].item == history[last].item


@inline
def _likeness(history: Array, window: Array) -> Any:
    """Sums the weights of the history's last clicks that the window holds, and gives less to a long window."""
    items = last_items(history, len(history))
    shared = items == window[0].item
    for at in range(1, len(window)):
        shared |= items == window[at].item
    weights = exp(to_float(lane_numbers(items)) * math.log(_LIKENESS_FALL))
    shared = shared & (lane_numbers(items) < len(history))
    return (total(where(shared, weights, 0)) + _LEAST_LIKENESS) * f32(2) / math.sqrt(math.sqrt(f32(len(window) * 4)))


@inline
def _read_window(m: Model, own: Neighbourhood, history: Array, window: Record, anchor: Lanes) -> Lanes:
    """Adds the evidence of one neighbour's clicks around one anchor, and gives the weight that it had."""
    user = m.users.rows[window.user]
    theirs = history_of(m.histories, user)
    if len(theirs) < 2 or not shapes_others(user) or _is_start_of(theirs, history):
        return zeros_like(anchor)
    middle = position_of(theirs, history[len(history) - 1 - window.back].item)
    if middle == NONE:
        return zeros_like(anchor)
    first, end, kind = max(0, middle - REACH), min(len(theirs), middle + REACH + 1), lane_numbers(anchor)
    likeness, events = _likeness(history, theirs[first:end]), f32(m.clock.state.events)
    squared = likeness * likeness
    whole = where(kind == ALIKE, squared, where(kind == MOST_ALIKE, squared * squared, 1))
    whole = where(kind == LATELY, likeness * events / (events + _LATELY * abs(events - user.arrival)), whole)
    # The fewer clickers an anchor has, the more each tells: in BROAD, all anchors weigh about the same.
    whole *= anchor * where(kind == SUPPORT, 1, window.weight) * where(kind == BROAD, window.weight, 1)
    weight = whole
    for at in range(middle + 1, end):
        if theirs[at].pause >= NEW_VISIT:
            weight *= _falls(_BREAK)
        _add(own, np.uint32(theirs[at].item), weight)
        weight *= _falls(_AFTER)
    weight = whole * _falls(_BACKWARD)
    for at in range(middle - 1, first - 1, -1):
        if theirs[at + 1].pause >= NEW_VISIT:
            weight *= _falls(_BREAK)
        _add(own, np.uint32(theirs[at].item), weight)
        weight *= _falls(_BEFORE)
    return whole


@inline
def _read_windows(m: Model, own: Neighbourhood, history: Array) -> None:
    own.state.windows = _choose_windows(m, own, history)
    anchor, whole, back = zeros_like(_falls(0)) + 1, zeros_like(_falls(0)), 0
    for at in range(own.state.windows):
        while back < own.windows[at].back:
            if history[len(history) - 1 - back].pause >= NEW_VISIT:
                anchor *= _falls(_BREAK)
            anchor, back = anchor * _falls(_ANCHOR) + 1e-9, back + 1  # never subnormal, which is slow
        whole += _read_window(m, own, history, own.windows[at], anchor)
    share = where(lane_numbers(whole) == SUPPORT, 0.02, 1 / (whole + load_at(_PRIORS, 0, KINDS)))
    for place in range(1, own.state.found + 1):
        store(own.found[place].evidence, load(own.found[place].evidence) * share)


@routine
def _best(s: Scratch, limit: int) -> int:
    """Leaves the items with the most evidence in `s.top`, but for those that are excluded, and counts them."""
    own = s.neighbours
    for place in range(1, own.state.found + 1):
        if s.marks.of[own.items[place]] >= 0:
            worth = dot(load(own.found[place].evidence), load_at(_PROPOSING, 0, KINDS))
            scratch.offer(s.top, limit, own.items[place], worth)
    return scratch.finish(s.top)


@inline
def _add_second_hop(m: Model, s: Scratch) -> None:
    """Passes the best items' evidence on to their own co-visits."""
    for at in range(_best(s, np.int64(HOPS))):  # type: ignore[arg-type]
        row = m.covisits.rows[s.top.items[at]]
        share = where(lane_numbers(_falls(0)) == TWO_HOPS, s.top.scores[at] / (total(load(row.near)) + f32(2)), 0)
        for slot in range(COVISIT_SLOTS):
            if row.items[slot] != NONE:
                _add(s.neighbours, np.uint32(row.items[slot]), share * row.near[slot])


@routine
def _enter_neighbours(m: Model, s: Scratch, history: Array, limit: int) -> None:
    _read_windows(m, s.neighbours, history)
    _add_second_hop(m, s)
    for at in range(_best(s, limit)):
        enter(m, s, s.top.items[at])
    s.query.state.work += s.neighbours.state.windows * _WINDOW_NANOSECONDS


@inline
def _propose(m: Model, s: Scratch, history: Array, limit: int) -> None:
    state = s.neighbours.state
    state.windows = 0
    if m.config.values.rerank and (m.neighbour_use.state.on or state.wanted):
        _enter_neighbours(m, s, history, np.int64(limit))  # type: ignore[arg-type]


@inline
def _propose_in_serving(m: Model, s: Scratch, history: Array, request: Any) -> None:
    _propose(m, s, history, SERVED)


@inline
def _propose_in_training(m: Model, s: Scratch, history: Array, request: Any) -> None:
    _propose(m, s, history, TRAINED)


@routine
def _add_evidence(m: Model, s: Scratch, history: Array, request: Any) -> None:
    own = s.neighbours
    for place in range(s.query.state.count):
        candidate = s.query.candidates[place]
        found = own.places[candidate.row] if own.state.found else 0
        store(candidate.from_neighbours, load(own.found[found].evidence))
    for place in range(1, own.state.found + 1):
        own.places[own.items[place]] = 0
    own.state.found = 0


SERVING = CandidateSource(_propose_in_serving, in_training=False, add_evidence=_add_evidence)
TRAINING = CandidateSource(_propose_in_training, in_serving=False, add_evidence=_add_evidence)
