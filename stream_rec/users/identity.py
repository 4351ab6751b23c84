"""Forgets users, and merges anonymous ids into them.

A merged id stays as an alias, for its late events: a row that names its owner. A user's aliases form a list.
"""

from time import time as machine_seconds
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.outcomes import crediting
from stream_rec.store import ids, tombstones
from stream_rec.store.clock import DAY, LEEWAY, bound_by_broker, is_ahead_of_machine, is_dated, later_of
from stream_rec.store.component import NONE, USERS, Component, packed, pool, reference, scalars
from stream_rec.store.ids import Text
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.store.tombstones import Tombstones
from stream_rec.users import actions, histories, impressions, orders
from stream_rec.users.clickers import replace_clicker
from stream_rec.users.table import STRAY, note_time, user_row

Until = tuple[int, int]
"""A tombstone's `time` and `certain`."""

MAX_IDS = tombstones.MOST_AT_ONCE
"""A user's own id and aliases. With no limit, walking the list would make merges quadratic."""
_UNDATED, _END_OF_1970 = -1, 365 * DAY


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
    """The users whose events are refused up to `time`. If that may be a stray date, `certain` is an earlier one."""

    name, side = "forgotten", USERS
    entries: Array = pool({"hash": "u8", "time": "i8", "certain": "i8"}, tombstones.GROWTH)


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
    entry = m.forgotten.entries[at]
    if not is_dated(m, time):
        return entry.time > 0
    if not entry.certain < time <= entry.time:
        return time <= entry.certain
    # Before a stray date, only an event at about the stream's present is a return. Any other has come again.
    present = max(entry.certain, m.clock.state.present)
    return not present - DAY <= time < min(present + STRAY, (present + entry.time) // 2, entry.time)


@lean_kernel
def has_tombstone(m: Model, text: Array, size: int) -> bool:
    found: bool = m.forgotten.state.count > 0 and tombstones.find(m.forgotten, ids.hash_of(text, 0, size)) != NONE
    return found


@inline
def _add_tombstone(m: Model, hashed: Any, until: Until) -> Any:
    crediting.erase_user(m, hashed)  # by hash, so that it reaches a user who was evicted
    at = tombstones.add(m.forgotten, hashed, until[0])
    m.forgotten.entries[at].certain = max(m.forgotten.entries[at].certain, until[1])
    return at


@inline
def _until_of(entry: Record) -> Until:
    return entry.time, entry.certain


@inline
def _covering(m: Model, row: int, until: Until) -> Until:
    """Extends a tombstone's times to the user's latest click.

    It goes by the user's own times: other partitions may have run ahead, past clicks that the user made afterwards.
    """
    (time, certain), clock = until, m.clock.state
    if row != NONE:
        user = m.users.rows[row]
        time, certain = max(time, user.latest_time), max(certain, user.credible_time)
    stray = time > max(certain, clock.present) + LEEWAY
    return time, certain if stray else time


@routine
def _erase_row(m: Model, row: int) -> Any:
    """Wipes a row, and gives its id's hash."""
    user = m.users.rows[row]
    replace_clicker(m, row, NONE)
    histories.release(m.histories, user)
    actions.release(m, row)
    impressions.erase(m, row)
    orders.erase_orders(m.orders, row)
    user.next_alias, user.owner, user.erased = NONE, NONE, 1
    user.last_time, user.latest_time, user.credible_time, user.seen_at = 0, 0, 0, 0
    user.click_rate, user.arrival = 0, 0
    m.identity.state.erased_rows += 1
    return ids.erase(m.users, row)


@routine
def _erase(m: Model, row: int, until: Until) -> None:
    """Wipes a user and all their aliases, and leaves a tombstone for each."""
    while row != NONE:
        following = m.users.rows[row].next_alias
        _add_tombstone(m, _erase_row(m, row), until)
        row = following


@inline
def _detach(users: Array, alias: int) -> None:
    before = users[alias].owner
    while users[before].next_alias != alias:
        before = users[before].next_alias
    users[before].next_alias, users[alias].next_alias = users[alias].next_alias, NONE


@routine
def forget(m: Model, name: Text, time: int) -> None:
    """Erases a user, and refuses their events up to `time` or their latest click."""
    time, clock = time if is_dated(m, time) else 0, m.clock.state
    row, until = owner_of(m.users.rows, ids.look_up(m.users, name)), (time, time)
    if time < _END_OF_1970 or is_ahead_of_machine(m, time):  # a missing or wrong date stands for the stream's
        present = max(clock.present, clock.agreed)
        until = max(time, present, clock.now), max(present, clock.now if clock.now <= present + LEEWAY else 0)
    if row == NONE:
        _add_tombstone(m, ids.hash_of(*name), _covering(m, row, until))
    else:
        _erase(m, row, _covering(m, row, until))


@lean_kernel
def _adopt_tombstones(m: Model, hashes: Array, times: Array, certain: Array, is_news: Array) -> bool:
    any_news = False
    for given in range(len(hashes)):
        at, entries = tombstones.find(m.forgotten, hashes[given]), m.forgotten.entries
        if at == NONE or entries[at].time < times[given] or entries[at].certain < certain[given]:
            is_news[_add_tombstone(m, hashes[given], (times[given], certain[given]))] = any_news = True
    return any_news


def certain_times(times: Array) -> Array:
    """Gives `certain` for tombstones of format 1, which had none. A time in the future was a stray one."""
    machine_time = int(machine_seconds() * 1000)
    certain: Array = np.where(times > machine_time + LEEWAY, machine_time, times)
    return certain


@lean_kernel
def _erase_newly_forgotten(m: Model, is_news: Array) -> None:
    users = m.users.rows
    for row in range(m.users.state.count):
        at = tombstones.find(m.forgotten, ids.hash_of_row(m.users, row))
        if 0 <= at < len(is_news) and is_news[at] and not users[row].erased:
            if users[row].owner != NONE:
                _detach(users, row)  # it may have passed to another user since, so its owner is judged apart
            _erase(m, row, _until_of(m.forgotten.entries[at]))


def apply_tombstones(m: Model, entries: Array) -> None:
    """Forgets the users whom another model forgot and this one has not."""
    m.capacity.reserve_in(m, m.forgotten, len(entries))
    is_news = np.zeros(len(m.forgotten) + len(entries), bool)
    certain = entries["certain"] if "certain" in (entries.dtype.names or ()) else certain_times(entries["time"])
    if _adopt_tombstones(m, np.array(entries["hash"]), np.array(entries["time"]), np.array(certain), is_news):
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
def _merge_rows(m: Model, s: Scratch, giver: Record, taker: Record) -> None:
    histories.merge_histories(m, s, giver, taker)
    taker.last_time, taker.click_rate = max(giver.last_time, taker.last_time), max(giver.click_rate, taker.click_rate)
    taker.latest_time = max(giver.latest_time, taker.latest_time)
    taker.credible_time = max(giver.credible_time, taker.credible_time)
    taker.seen_at, taker.arrival = max(giver.seen_at, taker.seen_at), max(giver.arrival, taker.arrival)


@inline
def _latest_time(m: Model, name: Text) -> Any:
    """Gives the time of an id's latest click, or 0."""
    row = owner_of(m.users.rows, ids.look_up(m.users, name))
    return 0 if row == NONE else m.users.rows[row].latest_time


@routine
def merge(m: Model, s: Scratch, anonymous: Text, user: Text, time: int, received: int) -> None:
    """Makes an anonymous id an alias of a user, who gets its clicks."""
    users, anonymous_hash, user_hash = m.users.rows, ids.hash_of(*anonymous), ids.hash_of(*user)
    dated = is_dated(m, time) and time >= _END_OF_1970
    if m.forgotten.state.count and not dated:
        time = _latest_time(m, anonymous) or _latest_time(m, user) or _UNDATED  # the clicks tell which side of a forget
    if is_forgotten(m, user_hash, time):
        # What the anonymous id did is the forgotten user's doing.
        row = ids.look_up(m.users, anonymous)
        until = _until_of(m.forgotten.entries[tombstones.find(m.forgotten, user_hash)])
        if row == NONE:
            _add_tombstone(m, anonymous_hash, until)
        elif anonymous_hash != user_hash and users[row].owner == NONE and users[row].next_alias == NONE:
            _erase(m, row, _covering(m, row, until))
        return
    if is_forgotten(m, anonymous_hash, time):
        return
    alias = user_row(m, anonymous)
    owner = owner_of(users, user_row(m, user))
    former = owner_of(users, alias)
    if dated:
        note_time(m, users[owner], time, bound_by_broker(received))
        for row in (alias, owner):
            users[row].seen_at = later_of(m, users[row].seen_at, min(time, bound_by_broker(received)))
    if former == owner:
        return
    if former == alias:
        actions.merge_actions(m, alias, owner)
        orders.merge_orders(m.orders, alias, owner)
        replace_clicker(m, alias, owner)
        _merge_rows(m, s, users[alias], users[owner])
        crediting.merge_users(m, anonymous_hash, ids.hash_of_row(m.users, owner))
        impressions.merge(m, alias, owner)
    else:
        _detach(users, alias)  # another user logs in on the same device: the first keeps their history
    _adopt(m, owner, alias)
