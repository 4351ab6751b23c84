"""The last users to click each item. It leads from an item to the histories that hold it."""

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load, prefetch, store
from stream_rec.kernels.simd_math import count_true, where
from stream_rec.store.component import ITEMS, NONE, USERS, Component, packed, per_row, reference
from stream_rec.store.model import Model
from stream_rec.users.histories import history_of

CLICKERS = 64


class Clickers(Component):
    name = "clickers"
    rings: Array = per_row(ITEMS, users=reference(USERS, CLICKERS))
    heads: Array = per_row(ITEMS, added="u4")
    named = packed(USERS, in_rings="i4")
    """How many slots name the user, so that a forget can tell when it has found them all."""

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        for slot in range(CLICKERS):
            m.clickers.rings[row].users[slot] = NONE

    def before_eviction(self, m: Model, table: str, keep: Array) -> None:
        if table == ITEMS:
            users = self.rings["users"][: len(keep)][~keep]
            np.subtract.at(m.users.rows["in_rings"], users[users != NONE], 1)


@inline
def prefetch_slot(m: Model, item: int) -> None:
    """Starts fetching the slot that the item's next clicker will take."""
    prefetch(m.clickers.rings[item].users, m.clickers.heads[item].added % CLICKERS)


@inline
def prefetch_leaver(m: Model, item: int) -> None:
    """Starts fetching the row of the user who is in that slot."""
    prefetch(m.users.rows, m.clickers.rings[item].users[m.clickers.heads[item].added % CLICKERS])


@inline
def add_clicker(m: Model, item: int, user: int) -> None:
    """Puts the user in the place of the item's oldest clicker."""
    head, ring = m.clickers.heads[item], m.clickers.rings[item].users
    slot = head.added % CLICKERS
    if ring[slot] != NONE:
        m.users.rows[ring[slot]].in_rings -= 1
    ring[slot], head.added = user, head.added + 1
    m.users.rows[user].in_rings += 1


@inline
def clicker(m: Model, item: int, back: int) -> int:
    """Gives one of the item's clickers, counted from the latest. It may be NONE."""
    user: int = m.clickers.rings[item].users[(np.int64(m.clickers.heads[item].added) - 1 - back) & (CLICKERS - 1)]
    return user


@inline
def _replace_in(m: Model, item: int, old: int, new: int) -> None:
    ring = m.clickers.rings[item].users
    named = load(ring) == old
    if count_true(named):
        m.users.rows[old].in_rings -= count_true(named)
        store(ring, where(named, new, load(ring)))


@routine
def replace_clicker(m: Model, old: int, new: int) -> None:
    """Names another user, or NONE, wherever a user is named. Is due before that user's history is released."""
    user = m.users.rows[old]
    if new != NONE:
        m.users.rows[new].in_rings += user.in_rings
    for click in history_of(m.histories, user):
        _replace_in(m, click.item, old, new)
    for item in range(m.items.state.count):  # the items that have left the history
        if not user.in_rings:
            break
        _replace_in(m, item, old, new)
