"""What each user has put in the cart, bought, disliked or returned: one entry an item, in no order.

It is kept apart from the history, so that no number of views pushes it out, and a stream of views never touches it.
"""

from typing import Any

from stream_rec.events import EventType
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine, view
from stream_rec.store.component import NONE, USERS, Component, Growth, per_row, pool, scalars
from stream_rec.store.model import Model
from stream_rec.users import blocks, histories
from stream_rec.users.blocks import BLOCK, LEAD_IN, POOL_STATE
from stream_rec.users.histories import MOST_TIMES, history_of

VIEW, CART, PURCHASE, CART_REMOVAL, DISLIKE, RETURN = map(int, EventType)
EXCLUDE_NONE, EXCLUDE_PURCHASED, EXCLUDE_SEEN = range(3)
MOST_ACTIONS = 4096
"""Items for one user. Past that the oldest goes, and one that was only in the cart before any other."""
MOST_PURCHASES = 2**16 - 1
ACTION = {
    "item": "i4",
    # In seconds since 1970, or 0 if unknown:
    "time": "u4",  # of the latest event
    "first_bought": "u4",
    "last_bought": "u4",
    "rejected": "u4",  # the latest dislike or return
    # What the history holds of the item but for the cart, to go back to at a removal:
    "kept_time": "u4",
    "kept_weight": "u2",
    "purchases": "u2",  # orders that held it
    "carts": "u1",  # additions since the last purchase or removal
    "events": "u1",
    "types": "u1",  # a bit for each `EventType` that has come
    "hidden": "u1",
}


class Actions(Component):
    name, side = "actions", USERS
    rows: Array = per_row(USERS, **BLOCK)
    entries: Array = pool(ACTION, Growth("end", per_change=4 * MOST_ACTIONS))
    state: Record = scalars(**POOL_STATE)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if self.state["end"] > LEAD_IN:
            self.entries = blocks.after_eviction(self.entries, self.state, self.rows[: len(m.users)], table, new_rows)

    def of(self, user: int) -> Array:
        """Gives the entries of a user's row, which may be NONE."""
        start, length = (0, 0) if user == NONE else self.rows[["start", "length"]][user].item()
        return self.entries[start : start + length]


@view
def actions_of(m: Model, user: int) -> Array:
    """Gives the entries of a user's row, which may be NONE."""
    if user == NONE or m.actions.state.end == LEAD_IN:
        none: Array = m.actions.entries[:0]
        return none
    return blocks.entries_of(m.actions.entries, m.actions.rows[user])


@inline
def is_excluded(action: Record, exclude: int) -> Any:
    """Tells whether a query leaves the item out. One that was seen may have left the history since."""
    seen = action.carts > 0 or action.kept_weight > 0
    return (
        action.hidden or (exclude == EXCLUDE_PURCHASED and action.purchases > 0) or (exclude == EXCLUDE_SEEN and seen)
    )


@inline
def find(actions: Array, item: int) -> int:
    for at in range(len(actions) - 1, -1, -1):
        if actions[at].item == item:
            return at
    return NONE


@inline
def _worth(action: Record) -> Any:
    return action.time + ((action.purchases > 0 or action.hidden > 0) << 32)


@routine
def _add(m: Model, user: int, item: int) -> int:
    """Makes a blank entry for the item, and gives its place."""
    actions = actions_of(m, user)
    at = len(actions)
    if at < MOST_ACTIONS:
        blocks.lengthen(m.actions.entries, m.actions.state, m.actions.rows[user], 1)
    else:
        at = 0
        for other in range(len(actions)):
            at = other if _worth(actions[other]) < _worth(actions[at]) else at
        actions[at] = m.actions.entries[0]
    actions_of(m, user)[at].item = item
    return at


@inline
def _note_views(history: Array, action: Record) -> None:
    """Tells an entry of the views that its item had in a history."""
    at = histories.position_of(history, action.item)
    if at != NONE:
        click = history[at]
        action.types, action.events = action.types | 1 << VIEW, min(MOST_TIMES, action.events + click.times)
        action.time, action.kept_time = max(action.time, click.time), max(action.kept_time, click.time)
        action.kept_weight = max(action.kept_weight, click.weight)


@routine
def entry_for(m: Model, user: int, item: int, kind: int) -> int:
    """Gives the place of the item's entry. A cart, a purchase or a rejection makes one; else it may be NONE."""
    at = find(actions_of(m, user), item)
    if at == NONE and kind != VIEW and kind != CART_REMOVAL:
        at = _add(m, user, item)
        _note_views(history_of(m.histories, m.users.rows[user]), actions_of(m, user)[at])
    return at


@routine
def record(m: Model, user: Record, action: Record, kind: int, weight: Any, time: int, dated: bool) -> None:
    """Enters an event, and takes out of the history what it takes back. Only a later purchase ends a rejection."""
    action.time, action.types = max(action.time, time), action.types | 1 << kind
    action.events = min(MOST_TIMES, action.events + 1)
    if kind == CART:
        action.carts = min(MOST_TIMES, action.carts + 1)
    elif kind == CART_REMOVAL:
        if action.carts:
            histories.take_back(m.histories, user, action.item, action.carts, action.kept_weight, action.kept_time)
        action.carts = 0
    elif kind >= DISLIKE:
        action.rejected = max(action.rejected, time)
        if not (dated and time < action.last_bought):  # else it came late, and the item has been bought since
            histories.remove(m.histories, user, action.item)
            action.hidden, action.carts = True, 0
    else:
        action.kept_time = max(action.kept_time, time)
        action.kept_weight = max(action.kept_weight, histories.weight_code(weight))
        if kind == PURCHASE:
            action.carts, action.hidden = 0, action.hidden > 0 and dated and time <= action.rejected


@inline
def add_purchases(action: Record, purchases: int, first: int, last: int) -> None:
    if purchases:
        action.first_bought = min(first, action.first_bought) if action.purchases else first
        action.last_bought = max(last, action.last_bought)
        action.purchases = min(MOST_PURCHASES, action.purchases + purchases)


@inline
def release(m: Model, user: int) -> None:
    blocks.release(m.actions.entries, m.actions.state, m.actions.rows[user])


@inline
def _join(action: Record, other: Record) -> None:
    action.hidden = (action.hidden > 0 and other.last_bought <= action.rejected) or (
        other.hidden > 0 and action.last_bought <= other.rejected
    )
    add_purchases(action, other.purchases, other.first_bought, other.last_bought)
    action.time, action.rejected = max(action.time, other.time), max(action.rejected, other.rejected)
    action.kept_time = max(action.kept_time, other.kept_time)
    action.kept_weight, action.types = max(action.kept_weight, other.kept_weight), action.types | other.types
    action.carts = min(MOST_TIMES, action.carts + other.carts)
    action.events = min(MOST_TIMES, action.events + other.events)


@routine
def merge_actions(m: Model, giver: int, taker: int) -> None:
    """Gives the taker both users' entries. Is due before their histories merge, and takes hidden items out of both."""
    users = m.users.rows
    for action in actions_of(m, taker):
        if find(actions_of(m, giver), action.item) == NONE:
            _note_views(history_of(m.histories, users[giver]), action)
    for given in actions_of(m, giver):
        at = entry_for(m, taker, given.item, CART)
        _join(actions_of(m, taker)[at], given)
    release(m, giver)
    for action in actions_of(m, taker):
        if action.hidden:
            histories.remove(m.histories, users[giver], action.item)
            histories.remove(m.histories, users[taker], action.item)
