"""The row of an id, made if the id is new. The caller has seen to the room."""

import math
from typing import Any

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd_math import f32
from stream_rec.model import ids, trend
from stream_rec.model.chance import fraction
from stream_rec.model.layout import COVISIT_SLOTS, NONE, UNAVAILABLE
from stream_rec.model.tables import Array, Tables
from stream_rec.model.tombstones import grave_of


@routine
def user_row(m: Tables, text: Array, start: int, stop: int) -> Any:
    hashed = ids.hash_of(text, start, stop)
    row = ids.find(ids.user_ids(m), hashed, text, start, stop)
    if row != NONE:
        return row
    row = m.core.users
    ids.add(ids.user_ids(m), row, hashed, text, start, stop)
    user = m.users[row]
    user.owner, user.next_alias, user.seen_at, user.arrival = NONE, NONE, m.core.now, m.core.events
    m.core.users += 1
    m.core.new_users += 1
    return row


@routine
def item_row(m: Tables, text: Array, start: int, stop: int) -> Any:
    core, hashed = m.core, ids.hash_of(text, start, stop)
    row = ids.find(ids.item_ids(m), hashed, text, start, stop)
    if row != NONE:
        return row
    row = core.items
    ids.add(ids.item_ids(m), row, hashed, text, start, stop)
    item = m.items[row]
    reach = f32(math.sqrt(12 / len(item.vector)))  # a vector of about unit length
    for factor in range(len(item.vector)):
        item.vector[factor] = (fraction(core) - f32(0.5)) * reach
    item.clicks[trend.UNIFORM] = 1
    if grave_of(m.hidden, hashed).hash and grave_of(m.hidden, hashed).time >= 0:
        item.status = UNAVAILABLE
    for slot in range(COVISIT_SLOTS):
        m.covisits[row].items[slot] = NONE
    m.shelf[row].seen_at = core.now
    core.items += 1
    core.new_items += 1
    trend.rescale(core)
    return row


@inline
def owner_of(m: Tables, row: int) -> int:
    """The row that holds this id's history."""
    owner: int = row if row == NONE or m.users[row].owner == NONE else m.users[row].owner
    return owner
