"""The work that falls between two events: eviction, expiry, renewing the sampler's tables, and growth."""

import math
from typing import Any

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.embeddings import categories
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.store.clock import DAY
from stream_rec.store.component import ITEMS, USERS
from stream_rec.store.eviction import all_but_the_least, keep_rows
from stream_rec.store.model import Model

CHECKS_A_LIFETIME = 32
"""How often expiry looks, within `user_days` or `item_days`."""
_FIRST_REFRESH_PERIOD, _LEAST_MATURE_PERIOD, _REFRESHES_A_LIFETIME = 64, 131_072, 6


@inline
def is_due(m: Model) -> Any:
    """Tells whether timed work must be done before the next event."""
    clock = m.clock.state
    due = (m.recent.state.count >= m.training.state.refresh_due) | (clock.agreed > clock.expiry_due)
    return m.config.values.train & due


def maintain(m: Model, changing: bool = False) -> None:
    """Does all that the next event waits for. It depends on the events so far, never on how they were batched."""
    train, clock = m.config.values["train"], m.clock.state
    while True:
        if m.capacity.is_full(m, USERS):
            _evict_users(m)
        elif m.capacity.is_full(m, ITEMS):
            _evict_items(m)
        elif train and clock["agreed"] > clock["expiry_due"]:
            _expire(m)
        elif train and m.recent.state["count"] >= m.training.state["refresh_due"]:
            _refresh(m)
        else:
            m.capacity.reserve(m, changing)
            return


def _expire(m: Model) -> None:
    clock, settings = m.clock.state, m.settings
    now, start = int(clock["agreed"]), int(clock["first_agreed"])
    clock["expiry_due"] = min(2**62, now + min(settings.user_days, settings.item_days) * DAY / CHECKS_A_LIFETIME)
    users, listings = m.users.rows[: len(m.users)], m.listings.rows[: len(m.items)]
    # What came before the first good date is as old as that date.
    if start < (cutoff := now - settings.user_days * DAY) and not (keep := users["seen_at"] >= cutoff).all():
        _drop_users(m, keep)
    if start < (cutoff := now - settings.item_days * DAY):
        on_sale = (listings["listed"] == 1) & (m.items.rows["status"][: len(listings)] == AVAILABLE)
        if not (keep := on_sale | (listings["seen_at"] >= cutoff)).all():
            _drop_items(m, keep)


def _evict_users(m: Model) -> None:
    """Evicts those whose last click came longest ago in the stream."""
    users = m.users.rows[: len(m.users)]
    _drop_users(m, all_but_the_least(np.where(users["erased"], -1, users["arrival"]), m.capacity.max_rows(USERS)))


def _evict_items(m: Model) -> None:
    """Evicts those clicked or listed longest ago in the stream, and first those that cannot be recommended."""
    items = m.items.rows[: len(m.items)]
    worth = np.where(items["status"] == AVAILABLE, items["tick"], items["tick"] / 2)
    _drop_items(m, all_but_the_least(worth, m.capacity.max_rows(ITEMS)))


def _drop_users(m: Model, keep: Array) -> None:
    before = len(m.users) - int(m.identity.state["erased_rows"])
    keep_rows(m, USERS, keep)
    m.users.state["evicted"] += before - len(m.users)


def _drop_items(m: Model, keep: Array) -> None:
    m.items.state["evicted"] += np.count_nonzero(~keep)
    keep_rows(m, ITEMS, keep)
    m.sampler.refresh(m)


def _refresh(m: Model) -> None:
    """Renews the sampler's tables: often while the stream is young, and later about every n ln n draws from n items."""
    m.sampler.refresh(m)
    clicks, ranked = int(m.recent.state["count"]), max(2, int(m.adaptive.state["items"]))
    longest = max(_LEAST_MATURE_PERIOD, int(ranked * math.log(ranked)), len(m.items) if len(m.categories) else 0)
    m.training.state["refresh_due"] = clicks + min(max(_FIRST_REFRESH_PERIOD, clicks // _REFRESHES_A_LIFETIME), longest)
    if len(m.categories):
        categories.renew_stand_ins(m)
