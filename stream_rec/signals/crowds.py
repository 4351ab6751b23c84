"""Keeps a crowd of fresh ids, such as a crawler without cookies makes, from choosing what everyone sees.

On any site a steady share of the clicks comes from fresh ids, and the others' clicks fall in between. A quick run of
fresh clicks alone on one item has the chance share^length. The less likely a run, the less its clicks count, and at
last they change only their own users' histories. Real news is clicked by known users too, and each ends the run. So
does a fresh visitor who goes on clicking, which spares a landing page. Where nearly all ids are fresh, as in a log of
sessions, the runs that chance explains are as much longer.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import count_true, f32, highest, lane_numbers, log, lowest, where
from stream_rec.signals.trend import UNIFORM, all_clicks
from stream_rec.store.component import ITEMS, USERS, Column, Component, packed, per_row, scalars
from stream_rec.store.model import Model
from stream_rec.users.histories import NEW_VISIT
from stream_rec.users.table import MUTED_RATE

FRESH_BELOW = np.array([1, 3, 5, 8], np.float32)
"""Each lane takes an id with fewer earlier clicks than this for fresh, unless it has come back after a break."""
_GRADES = len(FRESH_BELOW)
_ESTABLISHED = int(FRESH_BELOW[-1])
_FULL_TRUST, _NO_TRUST = math.log(0.7), math.log(0.35)
"""A run that is at least as likely as the first counts in full, and one less likely than the second for nothing."""
_RUN_MEMORY = f32(300)
"""A run is halved by this many clicks on other items."""
_BREAK_EVENTS = 1000
"""A break counts only if the stream has had so many events meanwhile, since a client can claim any pause."""
_KNOWN_ITEM_CLICKS = 0.9
"""About one whole click."""
_LONGEST_RUN = 64
"""Runs are counted no further, so that a site whose ids have all become fresh is learnt from again."""
_SITE_MEMORY = 20_000
"""Clicks."""
_KEPT_SHARE, _LEAST_KEPT_CLICKS = f32(0.75), 0.1
"""Of the counts of an item that only a crowd has clicked, at each click that is refused."""
_FREE_SHARE = f32(0.5)
"""Of an item's recent clicks before a run: so many more cannot make it stand out."""


class Crowds(Component):
    name = "crowds"
    members = packed(USERS, in_crowd="u1", grade="u1")  # `grade` counts the lanes in which the id is not fresh
    runs: Array = per_row(ITEMS, run=Column("f4", _GRADES), run_as_of="i8")
    """How many clicks in a row, up to the item's last, were by fresh ids."""
    state: Record = scalars(fresh_share=Column("f4", _GRADES, initial=1), clicks="i8", muted="i8")


@inline
def _earlier_clicks(m: Model, user: Record, pause: int) -> Any:
    """Counts a user's earlier clicks, or gives _ESTABLISHED for one who has come back after a break."""
    returns = user.length > 0 and pause >= NEW_VISIT and m.clock.state.events - user.arrival > _BREAK_EVENTS
    return _ESTABLISHED if user.grade == _GRADES or (returns and not user.in_crowd) else user.length


@inline
def _trust(log_chance: Any) -> Any:
    """Gives (chance / full trust)^2, up to 1."""
    return f32(1) if log_chance >= _FULL_TRUST else math.exp(f32(2) * (log_chance - f32(_FULL_TRUST)))


@inline
def _end_earlier_runs(m: Model, user: Record, history: Array, fresh: Lanes) -> None:
    """Ends the runs on a user's earlier items, in the lanes in which the user has just ceased to be fresh."""
    grade = _GRADES - count_true(fresh)
    if grade > user.grade:
        user.grade = grade
        for click in history[-_ESTABLISHED:]:
            run = m.crowds.runs[click.item].run
            store(run, where(fresh, load(run), 0))


@routine
def _take_back(m: Model, row: int) -> None:
    """Shrinks the counts of a new item whose only clicks are a crowd's, as the first of those passed for news."""
    item, by_clock = m.items.rows[row], m.activity.rows[row].clicks
    if _LEAST_KEPT_CLICKS < all_clicks(item) <= item.in_short_window:
        clicks = load(item.clicks)
        store(item.clicks, where(lane_numbers(clicks) == UNIFORM, clicks, clicks * _KEPT_SHARE))
        store(by_clock, load(by_clock) * _KEPT_SHARE)


@inline
def weigh_click(m: Model, user: Record, history: Array, pause: int, item: int) -> tuple[Any, Any]:
    """Counts a click in its item's run. Gives how far it may count, from 0 to 1: in training, and in the trends.

    The click is judged by the run before it, so a lone one counts in full. But one click can bring an item into every
    list, so on an item that hardly anyone has clicked, the trends judge it by the run with it.
    """
    state, held, earlier = m.crowds.state, m.crowds.runs[item], _earlier_clicks(m, user, pause)
    fresh, shares = load_at(FRESH_BELOW, 0, _GRADES) > earlier, load(state.fresh_share)
    state.clicks += 1
    store(state.fresh_share, shares + (where(fresh, 1, 0) - shares) * (f32(1) / f32(min(_SITE_MEMORY, state.clicks))))
    run = load(held.run) * (_RUN_MEMORY / (_RUN_MEMORY + f32(state.clicks - held.run_as_of)))
    store(held.run, where(fresh, where(run < _LONGEST_RUN, run + 1, run), 0))
    held.run_as_of = state.clicks
    _end_earlier_runs(m, user, history, fresh)
    if earlier >= _ESTABLISHED:
        return f32(1), f32(1)
    before_run = f32(m.items.rows[item].in_short_window) - run
    run, log_share = run - where(before_run > 0, before_run, 0) * _FREE_SHARE, where(fresh, log(shares + 1e-6), 0)
    log_chance = lowest(run * log_share)
    user.in_crowd |= log_chance < _NO_TRUST  # for good, or the id's next click would pair this item with a popular one
    if log_chance < _NO_TRUST and m.items.rows[item].in_short_window <= 2 * highest(load(held.run)):
        _take_back(m, item)
    if user.in_crowd:
        state.muted += 1
        return f32(0), f32(0)
    unknown = all_clicks(m.items.rows[item]) < _KNOWN_ITEM_CLICKS and count_true(fresh) > 1
    return _trust(log_chance), _trust(lowest((run + f32(unknown)) * log_share))


@inline
def is_in_crowd(user: Record) -> Any:
    """Tells whether an id that was once found in a crowd is still fresh."""
    return user.in_crowd and user.grade < _GRADES


@inline
def shapes_others(user: Record) -> Any:
    """Tells whether a user's history may be read for others. A crowd's and a crawler's may not."""
    return not is_in_crowd(user) and user.click_rate < MUTED_RATE
