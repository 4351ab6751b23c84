"""Forgets users, and merges anonymous ids into them.

A merged id stays as an alias, for its late events: a row that names its owner. A user's aliases form a list.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.store import ids, tombstones
from stream_rec.store.clock import DAY, is_dated
from stream_rec.store.component import NONE, USERS, Component, packed, reference, scalars
from stream_rec.store.ids import Text
from stream_rec.store.model import Model
from stream_rec.store.tombstones import Tombstones
from stream_rec.users import histories
from stream_rec.users.table import user_row

MAX_IDS = tombstones.MOST_AT_ONCE
"""A user's own id and aliases. With no limit, walking the list would make merges quadratic."""
_END_OF_1970 = 365 * DAY


class Identity(Component):
    name, side = "identity", USERS
    links = packed(USERS, owner=reference(USERS), next_alias="i4", erased="u1")
    state: Record = scalars(erased_rows="i8", refused="i8")

    def before_eviction(self, m: Model, table: str, keep: Array) -> None:
        """Lets erased rows leave with any eviction, and aliases with their owner."""
        if table == USERS:
            users = m.users.rows[: len(keep)]
            keep &= users["erased"] == 0
            aliases = np.flatnonzero(users["owner"] != NONE)
            keep[aliases] &= keep[users["owner"][aliases]]

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == USERS:
            self.state["erased_rows"] = 0
            _link_aliases(m.users.rows[: len(m.users)])


class Forgotten(Tombstones):
    """The users whose events are refused up to a time."""

    name, side = "forgotten", USERS


@lean_kernel
def _link_aliases(users: Array) -> None:
    for user in users:
        user.next_alias = NONE
    for row in range(len(users)):
        if users[row].owner != NONE:
            owner = users[users[row].owner]
            users[row].next_alias, owner.next_alias = owner.next_alias, row


@inline
def owner_of(users: Array, row: int) -> int:
    """Gives the row that holds this id's history."""
    owner: int = row if row == NONE or users[row].owner == NONE else users[row].owner
    return owner


@inline
def is_forgotten(m: Model, hashed: Any, time: int) -> Any:
    """Tells whether an id's event is refused. One with no date may be old, so it passes only if the forget had none."""
    at = tombstones.find(m.forgotten, hashed)
    if at == NONE:
        return False
    until = m.forgotten.entries[at].time
    return time <= until if is_dated(m, time) else until > 0


@routine
def _erase_row(m: Model, row: int) -> Any:
    """Wipes a row, and gives its id's hash."""
    user = m.users.rows[row]
    histories.release(m.histories, user)
    user.next_alias, user.owner, user.erased = NONE, NONE, 1
    user.last_time, user.seen_at, user.click_rate, user.arrival = 0, 0, 0, 0
    m.identity.state.erased_rows += 1
    return ids.erase(m.users, row)


@routine
def _erase(m: Model, row: int, time: int) -> None:
    """Wipes a user and all their aliases, and leaves a tombstone for each."""
    while row != NONE:
        following = m.users.rows[row].next_alias
        tombstones.add(m.forgotten, _erase_row(m, row), time)
        row = following


@inline
def _detach(users: Array, alias: int) -> None:
    before = users[alias].owner
    while users[before].next_alias != alias:
        before = users[before].next_alias
    users[before].next_alias, users[alias].next_alias = users[alias].next_alias, NONE


@routine
def forget(m: Model, name: Text, time: int) -> None:
    # A missing or wrong date must not let the user's events in again.
    time, users, clock = time if is_dated(m, time) else 0, m.users.rows, m.clock.state
    row = owner_of(users, ids.look_up(m.users, name))
    if time < _END_OF_1970:
        time = max(time, clock.now, clock.agreed, 0 if row == NONE else users[row].seen_at)
    if row == NONE:
        tombstones.add(m.forgotten, ids.hash_of(*name), time)
    else:
        # By the user's own times alone: other partitions may have run ahead, past clicks that they made afterwards.
        _erase(m, row, max(time, users[row].last_time))


@lean_kernel
def _adopt_tombstones(m: Model, hashes: Array, times: Array, is_news: Array) -> bool:
    any_news = False
    for given in range(len(hashes)):
        at = tombstones.find(m.forgotten, hashes[given])
        if at == NONE or m.forgotten.entries[at].time < times[given]:
            is_news[tombstones.add(m.forgotten, hashes[given], times[given])] = any_news = True
    return any_news


@lean_kernel
def _erase_newly_forgotten(m: Model, is_news: Array) -> None:
    users = m.users.rows
    for row in range(m.users.state.count):
        at = tombstones.find(m.forgotten, ids.hash_of_row(m.users, row))
        if 0 <= at < len(is_news) and is_news[at] and not users[row].erased:
            if users[row].owner != NONE:
                _detach(users, row)  # it may have passed to another user since, so its owner is judged apart
            _erase(m, row, m.forgotten.entries[at].time)


def apply_tombstones(m: Model, entries: Array) -> None:
    """Forgets the users whom another model forgot and this one has not."""
    m.capacity.reserve_in(m, m.forgotten, len(entries))
    is_news = np.zeros(len(m.forgotten) + len(entries), bool)
    if _adopt_tombstones(m, np.array(entries["hash"]), np.array(entries["time"]), is_news):
        aliases = int(np.count_nonzero(m.users.rows["owner"][: len(m.users)] != NONE))
        m.capacity.reserve_in(m, m.forgotten, min(aliases, int(is_news.sum()) * MAX_IDS))
        _erase_newly_forgotten(m, is_news)


@routine
def _adopt(m: Model, owner: int, alias: int) -> None:
    """Puts the alias, with its own aliases, first in the owner's list. Those past MAX_IDS are evicted."""
    users, last = m.users.rows, alias
    while users[last].next_alias != NONE:
        users[last].owner, last = owner, users[last].next_alias
    users[last].owner, users[last].next_alias = owner, users[owner].next_alias
    users[owner].next_alias = alias

    last, count = alias, 2
    while count < MAX_IDS and users[last].next_alias != NONE:
        last, count = users[last].next_alias, count + 1
    while users[last].next_alias != NONE:
        surplus = users[last].next_alias
        users[last].next_alias = users[surplus].next_alias
        _erase_row(m, surplus)
        m.users.state.evicted += 1


@inline
def _merge_rows(m: Model, giver: Record, taker: Record) -> None:
    histories.merge_histories(m, giver, taker)
    taker.last_time, taker.click_rate = max(giver.last_time, taker.last_time), max(giver.click_rate, taker.click_rate)
    taker.seen_at, taker.arrival = max(giver.seen_at, taker.seen_at), max(giver.arrival, taker.arrival)


@routine
def merge(m: Model, anonymous: Text, user: Text, time: int) -> None:
    users, anonymous_hash, user_hash = m.users.rows, ids.hash_of(*anonymous), ids.hash_of(*user)
    if is_forgotten(m, user_hash, time):
        # What the anonymous id did is the forgotten user's doing.
        row, until = ids.look_up(m.users, anonymous), m.forgotten.entries[tombstones.find(m.forgotten, user_hash)].time
        if row == NONE:
            tombstones.add(m.forgotten, anonymous_hash, until)
        elif anonymous_hash != user_hash and users[row].owner == NONE and users[row].next_alias == NONE:
            _erase(m, row, max(until, users[row].last_time))
        return
    if is_forgotten(m, anonymous_hash, time):
        return
    alias = user_row(m, anonymous)
    owner = owner_of(users, user_row(m, user))
    former = owner_of(users, alias)
    if former == owner:
        return
    if former == alias:
        _merge_rows(m, users[alias], users[owner])
    else:
        _detach(users, alias)  # another user logs in on the same device: the first keeps their history
    _adopt(m, owner, alias)
