"""Forgetting a user, and merging an anonymous id into one.

A merged id stays as an alias, for its late events: a row that names its owner. A user's aliases form a list.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.model import histories, ids, room, rows, tombstones
from stream_rec.model.clock import DAY, is_dated
from stream_rec.model.ids import Text
from stream_rec.model.layout import NONE
from stream_rec.model.tables import Array, Tables, allocate

MAX_IDS = 256
"""A user's own id and aliases. With no limit, walking the list would make merges quadratic."""
END_OF_1970 = 365 * DAY


@inline
def is_forgotten(m: Tables, hashed: Any, time: int) -> Any:
    """An event with no date may be an old one, so it passes only if the forgetting had no date either."""
    grave = tombstones.grave_of(m.forgotten, hashed)
    return grave.hash != 0 and (time <= grave.time if is_dated(m, time) else grave.time > 0)


@lean_kernel
def most_tombstones(m: Tables) -> int:
    most: int = max(tombstones.LEAST_KEPT, m.rules.max_users // 4)
    return most


@inline
def needs_room(m: Tables) -> Any:
    """For the next forget or merge."""
    return room.crowded(m.forgotten, m.core.forgotten + MAX_IDS) or m.core.forgotten > most_tombstones(m)


@routine
def _blot_out(m: Tables, row: int) -> Any:
    """Gives the id's hash."""
    user = m.users[row]
    histories.release(m, user)
    user.next_alias, user.owner, user.erased = NONE, NONE, 1
    user.last_time, user.seen_at, user.heat, user.arrival = 0, 0, 0, 0
    m.core.erased_users += 1
    return ids.erase(ids.user_ids(m), row)


@routine
def _erase(m: Tables, row: int, time: int) -> None:
    """A user and all their aliases."""
    while row != NONE:
        following = m.users[row].next_alias
        m.core.forgotten += tombstones.engrave(m.forgotten, _blot_out(m, row), time)
        row = following


@inline
def _detach(m: Tables, alias: int) -> None:
    before = m.users[alias].owner
    while m.users[before].next_alias != alias:
        before = m.users[before].next_alias
    m.users[before].next_alias, m.users[alias].next_alias = m.users[alias].next_alias, NONE


@routine
def forget(m: Tables, name: Text, time: int) -> None:
    # A missing or wrong date must not let the user's events in again.
    time = time if is_dated(m, time) else 0
    row = rows.owner_of(m, ids.look_up(ids.user_ids(m), *name))
    if time < END_OF_1970:
        time = max(time, m.core.now, m.core.clock, 0 if row == NONE else m.users[row].seen_at)
    if row == NONE:
        m.core.forgotten += tombstones.engrave(m.forgotten, ids.hash_of(*name), time)
    else:
        # By the user's own times alone: other partitions may have run ahead, past clicks that they made afterwards.
        _erase(m, row, max(time, m.users[row].last_time))


@lean_kernel
def _collect_news(m: Tables, forgotten: Array, news: Array) -> int:
    count = 0
    for grave in forgotten:
        known = tombstones.grave_of(m.forgotten, grave.hash)
        if grave.hash and (not known.hash or known.time < grave.time):
            count += tombstones.engrave(news, grave.hash, grave.time)
    return count


@lean_kernel
def _erase_buried(m: Tables, graves: Array) -> None:
    for row in range(m.core.users):
        hashed = ids.hash_of(m.user_id_bytes, m.user_id_offsets[row], m.user_id_offsets[row + 1])
        grave = tombstones.grave_of(graves, hashed)
        if grave.hash and not m.users[row].erased:
            if m.users[row].owner != NONE:
                _detach(m, row)  # it may have passed to another user since, so its owner is judged apart
            _erase(m, row, grave.time)


def bury(m: Tables, forgotten: Array) -> None:
    """Forgets the users whom another model forgot and this one has not."""
    graves = allocate(2 << len(forgotten).bit_length(), m.forgotten.dtype)
    if count := _collect_news(m, np.array(forgotten), graves):
        aliases = np.count_nonzero(m.users["owner"][: m.core["users"]] != NONE)
        room.reserve_slots(m, "forgotten", int(m.core["forgotten"]) + count + min(int(aliases), count * MAX_IDS))
        _erase_buried(m, graves)
        m.core["forgotten"] += tombstones.engrave_all(m.forgotten, graves)


@routine
def _pour(m: Tables, source: int, target: int) -> None:
    """Gives the target both histories, the one that ended later last."""
    giver, taker = m.users[source], m.users[target]
    if giver.last_time < taker.last_time:
        giver.start, taker.start = taker.start, giver.start
        giver.length, taker.length = taker.length, giver.length
        giver.block_size, taker.block_size = taker.block_size, giver.block_size
    for click in histories.history_of(m, giver):
        position = histories.position_of(histories.history_of(m, taker), click.item)
        histories.remember(m, taker, position, click.item, click.weight, click.pause)
        last = m.histories[taker.start + taker.length - 1]
        last.times = min(histories.MOST_TIMES, last.times + click.times - 1)
    histories.release(m, giver)
    taker.last_time, taker.heat = max(giver.last_time, taker.last_time), max(giver.heat, taker.heat)
    taker.seen_at, taker.arrival = max(giver.seen_at, taker.seen_at), max(giver.arrival, taker.arrival)


@routine
def _adopt(m: Tables, owner: int, alias: int) -> None:
    """Puts the alias, with its own aliases, first in the owner's list. Those past MAX_IDS are evicted."""
    last = alias
    while m.users[last].next_alias != NONE:
        m.users[last].owner, last = owner, m.users[last].next_alias
    m.users[last].owner, m.users[last].next_alias = owner, m.users[owner].next_alias
    m.users[owner].next_alias = alias

    last, count = alias, 2
    while count < MAX_IDS and m.users[last].next_alias != NONE:
        last, count = m.users[last].next_alias, count + 1
    while m.users[last].next_alias != NONE:
        surplus = m.users[last].next_alias
        m.users[last].next_alias = m.users[surplus].next_alias
        _blot_out(m, surplus)
        m.core.evicted_users += 1


@routine
def merge(m: Tables, anonymous: Text, user: Text, time: int) -> None:
    anonymous_hash, user_hash = ids.hash_of(*anonymous), ids.hash_of(*user)
    if is_forgotten(m, user_hash, time):
        # What the anonymous id did is the forgotten user's doing.
        row, until = ids.look_up(ids.user_ids(m), *anonymous), tombstones.grave_of(m.forgotten, user_hash).time
        if row == NONE:
            m.core.forgotten += tombstones.engrave(m.forgotten, anonymous_hash, until)
        elif anonymous_hash != user_hash and m.users[row].owner == NONE and m.users[row].next_alias == NONE:
            _erase(m, row, max(until, m.users[row].last_time))
        return
    if is_forgotten(m, anonymous_hash, time):
        return
    alias = rows.user_row(m, *anonymous)
    owner = rows.owner_of(m, rows.user_row(m, *user))
    former = rows.owner_of(m, alias)
    if former == owner:
        return
    if former == alias:
        _pour(m, alias, owner)
    else:
        _detach(m, alias)  # another user logs in on the same device: the first keeps their history
    _adopt(m, owner, alias)
