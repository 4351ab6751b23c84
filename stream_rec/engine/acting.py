"""All that a cart, a purchase, a dislike or a return changes, beyond what any click does."""

from typing import Any

from stream_rec.kernels.jit import inline, routine
from stream_rec.signals import Event
from stream_rec.store.capacity import fits
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import actions, orders, repurchases
from stream_rec.users.actions import CART_REMOVAL, PURCHASE, VIEW, actions_of
from stream_rec.users.histories import seconds_of
from stream_rec.users.table import MUTED_RATE

FREE_PURCHASES = 8
"""Only one user's first so many orders of an item can shape what is listed with it."""


@routine
def has_room(m: Model, kind: int) -> Any:
    """Tells whether one more event of this type can be applied with no maintenance."""
    return fits(m.capacity, 1, False) and (kind == VIEW or (fits(m.capacity, 1, True) and not orders.is_full(m.orders)))


@routine
def _apply_action(m: Model, s: Scratch, event: Event, dated: bool) -> Any:
    at, time = actions.entry_for(m, event.user, event.item, event.type), seconds_of(event.time)
    if at == NONE:
        return event.type == VIEW
    action = actions_of(m, event.user)[at]
    if event.type == PURCHASE:
        counts = m.users.rows[event.user].click_rate < MUTED_RATE
        listed = counts and action.purchases < FREE_PURCHASES
        if orders.add_line(m.orders, event.user, event.item, event.order, time, dated, listed):
            if counts:
                repurchases.learn_purchase(m, s, event.user, action, time)
            actions.add_purchases(action, 1, time, time)
    actions.record(m, m.users.rows[event.user], action, event.type, event.weight, time, dated)
    return event.type < CART_REMOVAL and not action.hidden


@inline
def apply_action(m: Model, s: Scratch, event: Event, dated: bool) -> Any:
    """Enters the event among the user's actions, and tells whether it is also to be learnt as a click."""
    return (event.type == VIEW and not len(actions_of(m, event.user))) or _apply_action(m, s, event, dated)
