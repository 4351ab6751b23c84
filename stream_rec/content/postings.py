"""The items of each token, in two bounded lists: those that have been clicked, and those that have not.

Keeping them apart means that no number of unclicked items can crowd out the others. A full list drops its entries in
turn, and a clicked item returns with a later click.
"""

from typing import Any

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine, view
from stream_rec.store import ids
from stream_rec.store.component import ITEMS, NONE, Column, Component, Growth, packed, pool, reference, scalars
from stream_rec.store.model import Model

TOKENS = "tokens"
MAX_TOKENS = 160
"""Of one item."""
UNCLICKED, CLICKED = range(2)
LONGEST = 256


class TokenPostings(Component):
    """A token's block has `room` entries for each list."""

    name = "token_postings"
    lists = packed(TOKENS, start="i8", room="u2", lengths=Column("u2", 2), next_dropped=Column("u1", 2))
    entries: Array = pool(reference(ITEMS), Growth("end", per_change=MAX_TOKENS * 2 * LONGEST))
    state: Record = scalars(end="i8")

    def compact(self, tokens: Array) -> None:
        sizes = 2 * tokens["room"]
        self.entries, tokens["start"] = ids.compacted(self.entries, tokens["start"], sizes)
        self.state["end"] = sizes.sum()


@view
def items_of(postings: TokenPostings, token: Record, kind: int) -> Array:
    start = token.start + kind * token.room
    return postings.entries[start : start + token.lengths[kind]]


@inline
def _position(items: Array, item: int) -> Any:
    found = NONE
    for at in range(len(items)):  # with no early exit, this is vectorised
        found = max(found, at if items[at] == item else NONE)
    return found


@routine
def make_room(m: Model, token: Record) -> None:
    """Doubles the token's block once its items outnumber a list's entries, so that a click needs no memory."""
    postings = m.token_postings
    if token.room < min(token.items, LONGEST):
        start, room = postings.state.end, max(1, 2 * token.room)
        for kind in range(2):
            items = items_of(postings, token, kind)
            for at in range(room):
                postings.entries[start + kind * room + at] = items[at] if at < len(items) else NONE
        token.start, token.room, postings.state.end = start, room, start + 2 * room


@routine
def add(m: Model, token: Record, kind: Any, item: int) -> None:
    at = token.lengths[kind]
    if at < token.room:
        token.lengths[kind] += 1
    else:
        at = token.next_dropped[kind] % token.room
        token.next_dropped[kind] = (at + 1) % token.room
    m.token_postings.entries[token.start + kind * token.room + at] = item


@routine
def remove(m: Model, token: Record, kind: Any, item: int) -> None:
    items = items_of(m.token_postings, token, kind)
    at = _position(items, item)
    if at != NONE:
        items[at] = items[len(items) - 1]
        items[len(items) - 1] = NONE
        token.lengths[kind] -= 1


@inline
def bring_back(m: Model, token: Record, item: int) -> None:
    """Adds a clicked item again if its list has dropped it."""
    items = items_of(m.token_postings, token, CLICKED)
    if token.items - token.unclicked > len(items) and _position(items, item) == NONE:
        add(m, token, CLICKED, item)
