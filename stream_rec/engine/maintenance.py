"""The work that falls between two events: eviction, expiry, renewing the sampler's tables, and growth."""

import logging
import math
from typing import Any

import numpy as np

from stream_rec.catalogue.items import AVAILABLE
from stream_rec.embeddings.tokens import renew_stand_ins
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.outcomes import limits as outcomes
from stream_rec.process.logs import RateLimitedLog
from stream_rec.store.clock import DAY, NEVER, expiry_period, witness_leeway
from stream_rec.store.component import ITEMS, USERS
from stream_rec.store.eviction import all_but_the_least, keep_rows
from stream_rec.store.model import Model

logger = logging.getLogger(__name__)

_LEAST_EVICTED_SHARE = 1 / 256
"""Fewer rows are not worth an eviction, which reads every history."""
_FIRST_REFRESH_PERIOD, _LEAST_MATURE_PERIOD, _REFRESHES_A_LIFETIME = 64, 131_072, 6


@inline
def is_due(m: Model) -> Any:
    """Tells whether timed work must be done before the next event."""
    clock = m.clock.state
    due = (m.recent.state.count >= m.training.state.refresh_due) | (clock.agreed > clock.expiry_due)
    return m.config.values.train & (due | outcomes.is_due(m.arms.state, clock))


class Maintenance:
    """What it does depends on the events so far, never on how they were batched."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._logs = {side: RateLimitedLog(logger, f"the model is full of {side}") for side in (USERS, ITEMS)}

    def run(self, changing: bool = False) -> None:
        """Does all that the next click waits for or, with `changing`, the next event of any kind."""
        m = self._model
        train, clock = m.config.values["train"], m.clock.state
        while True:
            if train and outcomes.is_due.py_func(m.arms.state, clock):  # type: ignore[attr-defined]
                outcomes.maintain(m)
            elif m.capacity.is_full(m, USERS):
                self._evict(USERS, _users_to_keep(m))
            elif m.capacity.is_full(m, ITEMS):
                self._evict(ITEMS, _items_to_keep(m))
            elif train and clock["agreed"] > clock["expiry_due"]:
                _expire(m)
            elif train and m.recent.state["count"] >= m.training.state["refresh_due"]:
                _refresh(m)
            else:
                m.capacity.reserve(m, changing)
                return

    def apply_new_limits(self) -> None:
        """Expires and evicts now by settings that have changed, with no wait for the next event."""
        self._model.clock.state["expiry_due"] = -1
        self.run()

    def _evict(self, table: str, keep: Array) -> None:
        m = self._model
        if count := _drop(m, table, keep, "evicted"):
            total = int(getattr(m, table).state["evicted"])
            self._logs[table].report(f"evicted {count:,} ({total:,} so far); give it more memory or raise max_{table}")


def _expire(m: Model) -> None:
    clock, lifetimes = m.clock.state, {USERS: m.settings.user_days, ITEMS: m.settings.item_days}
    now = int(clock["agreed"]) - witness_leeway(m.settings)
    clock["expiry_due"] = min(NEVER, int(clock["agreed"]) + expiry_period(m.settings))
    for table, days in lifetimes.items():
        # What came before the first good date is as old as that date.
        if days is not None and int(clock["first_agreed"]) < (cutoff := now - days * DAY):
            if table == USERS:
                keep = m.users.rows["seen_at"][: len(m.users)] >= cutoff
                outcomes.expire(m, cutoff)
            else:
                keep = _in_stock(m) | (m.listings.rows["seen_at"][: len(m.items)] >= cutoff)
            if not keep.all() and (count := _drop(m, table, keep, "expired")):
                logger.info("expired %s %s with no click for %g days", f"{count:,}", table, days)


def _in_stock(m: Model) -> Array:
    """Tells, for each item, whether the catalogue lists it as available."""
    count = len(m.items)
    in_stock: Array = (m.items.rows["listed"][:count] == 1) & (m.items.rows["status"][:count] == AVAILABLE)
    return in_stock


def _users_to_keep(m: Model) -> Array:
    """Lets those go whose last click came longest ago in the stream."""
    users = m.users.rows[: len(m.users)]
    return all_but_the_least(np.where(users["erased"], -1, users["arrival"]), m.capacity.max_rows(USERS))


def _items_to_keep(m: Model) -> Array:
    """Lets the items in stock go last. Of the others the longest idle go, the withdrawn sooner than the unlisted."""
    items, in_stock, limit = m.items.rows[: len(m.items)], _in_stock(m), m.capacity.max_rows(ITEMS)
    worth = np.where(items["status"] == AVAILABLE, items["tick"], items["tick"] / 2)
    worth += in_stock * (float(m.trend.state["ticks"]) + 1)
    if len(items) - np.count_nonzero(in_stock) > len(items) * _LEAST_EVICTED_SHARE:
        return all_but_the_least(worth, limit) | in_stock
    return all_but_the_least(worth, limit, 2 * _LEAST_EVICTED_SHARE)  # so that the next time, the others will do


def _drop(m: Model, table: str, keep: Array, reason: str) -> int:
    """Removes rows, and counts them under the reason. Users who were erased before do not count."""
    rows = getattr(m, table)
    before = len(rows) - (int(m.identity.state["erased_rows"]) if table == USERS else 0)
    keep_rows(m, table, keep)
    if table == ITEMS:
        m.sampler.refresh(m)
    rows.state[reason] += before - len(rows)
    return before - len(rows)


def _refresh(m: Model) -> None:
    """Renews the sampler's tables: often while the stream is young, and later about every n ln n draws from n items."""
    m.sampler.refresh(m)
    clicks, ranked = int(m.recent.state["count"]), max(2, int(m.adaptive.state["items"]))
    longest = max(_LEAST_MATURE_PERIOD, int(ranked * math.log(ranked)), len(m.items) if len(m.tokens) else 0)
    m.training.state["refresh_due"] = clicks + min(max(_FIRST_REFRESH_PERIOD, clicks // _REFRESHES_A_LIFETIME), longest)
    if len(m.tokens):
        renew_stand_ins(m)
