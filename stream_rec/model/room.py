"""Room in the tables: how much the memory limit allows, when it runs out, and how more is made."""

from typing import Any

import numpy as np

from stream_rec.events import MAX_ID_BYTES
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.model import ids, layout, tombstones
from stream_rec.model.losses.choice import FULL_SOFTMAX
from stream_rec.model.tables import Array, Tables, allocate, resized, slot_arrays
from stream_rec.process.limits import memory_limit

ROW_TABLES = {"user": ("users",), "item": ("items", "contexts", "covisits", "shelf"), "category": ("categories",)}
"""The arrays with one element a row. The first one's name is also that of the count."""
_LEADERS = {"user_id_offsets": "users"} | dict.fromkeys(("contexts", "covisits", "shelf", "item_id_offsets"), "items")
"""These grow with another array, as kernels watch the length of that one alone."""
ID_ROOM = 2 * MAX_ID_BYTES + ids.PADDING
ROW_ROOM = 2
GROWTH, LEAST_SPARE = 16, 1024
CLICK_BYTES = layout.CLICK.itemsize
USER_BYTES = layout.USER.itemsize + 24
"""With its share of the id table, but without the id's text and the history."""
ITEM_BYTES = layout.COVISITS.itemsize + layout.SHELF.itemsize + 26
"""Likewise, and without the vectors."""
USUAL_USER_EXTRA, USUAL_ITEM_EXTRA = 100, 200
PROGRAM_BYTES = 350 << 20
STATE_SHARE = 0.42
"""Of what the program leaves: a snapshot copies the state, and builds an index beside the copy."""


def item_bytes(dim: int) -> int:
    return layout.item(dim).itemsize + layout.vector(dim).itemsize + ITEM_BYTES


def budget(memory: int) -> int:
    """Bytes for the users, and as many for the items."""
    return max(16 << 20, int((memory - PROGRAM_BYTES) * STATE_SHARE / 2))


@inline
def _users_hold(m: Tables) -> Any:
    core = m.core
    return core.users * USER_BYTES + core.history_end * CLICK_BYTES + m.user_id_offsets[core.users]


@inline
def _items_hold(m: Tables) -> Any:
    core, vector_bytes = m.core, m.contexts.itemsize
    rows = core.items * (m.items.itemsize + vector_bytes + ITEM_BYTES) + m.item_id_offsets[core.items]
    categories = core.categories * (vector_bytes + 24) + m.category_id_offsets[core.categories]
    return rows + categories + core.listings_end + 4 * core.memberships_end


@inline
def _users_full(m: Tables) -> Any:
    return (m.core.users >= m.rules.max_users) | (_users_hold(m) > m.rules.user_bytes)


@inline
def _items_full(m: Tables) -> Any:
    return (m.core.items >= m.rules.max_items) | (_items_hold(m) > m.rules.item_bytes)


@inline
def crowded(table: Any, entries: int) -> Any:
    return 3 * (entries + ROW_ROOM) > 2 * len(table)


@inline
def needs_attention(m: Tables) -> Any:
    """Whether Python must grow, evict or sort something before the next event."""
    core = m.core
    return (
        (core.users + ROW_ROOM >= len(m.users))
        | (core.items + ROW_ROOM >= len(m.items))
        | (core.history_end + 4 * m.rules.max_history > len(m.histories))
        | (m.user_id_offsets[core.users] + ID_ROOM > len(m.user_id_bytes))
        | (m.item_id_offsets[core.items] + ID_ROOM > len(m.item_id_bytes))
        | crowded(m.user_id_slots, core.users)
        | crowded(m.item_id_slots, core.items)
        | _users_full(m)
        | _items_full(m)
        | (m.rules.train & ((core.counted >= core.sort_due) | (core.clock > core.expiry_due)))
    )


@lean_kernel
def fullness(m: Tables) -> tuple[bool, bool, bool]:
    return needs_attention(m), _users_full(m), _items_full(m)


def lengths_in_use(m: Tables) -> dict[str, tuple[int, int]]:
    """For each array that grows at its end: how much is in use, and how much more the next event may need."""
    core = m.core
    lengths = {
        "histories": (int(core["history_end"]), 4 * int(m.rules["max_history"])),
        "listings": (int(core["listings_end"]), 0),
        "memberships": (int(core["memberships_end"]), 0),
    }
    for kind, tables in ROW_TABLES.items():
        count = int(core[tables[0]])
        lengths |= dict.fromkeys(tables, (count, ROW_ROOM + 1))
        lengths[f"{kind}_id_offsets"] = count + 1, ROW_ROOM + 1
        lengths[f"{kind}_id_bytes"] = int(getattr(m, f"{kind}_id_offsets")[count]), ID_ROOM
    return lengths


def reserve(m: Tables, name: str, used: int, more: int) -> None:
    """Queries wait while an array is copied, so the large ones take few steps, the last of them to their limit."""
    if (needed := used + more) > len(array := getattr(m, name)):
        longest = _longest(m, name)
        size = longest + 2 * more if used < longest else 4 * needed + LEAST_SPARE
        while size // GROWTH >= needed + LEAST_SPARE:
            size //= GROWTH
        setattr(m, name, resized(array, size, used))


def _longest(m: Tables, name: str) -> int:
    """What the limits allow; 0 for an array that has no limit of its own."""
    rules = m.rules
    limits = {"users": rules["max_users"], "items": rules["max_items"], "histories": rules["user_bytes"] // CLICK_BYTES}
    return min(int(limits.get(name, 0)), memory_limit() // 4 // int(getattr(m, name).itemsize))


def reserve_slots(m: Tables, name: str, entries: int) -> None:
    """Room in an id table or a table of tombstones."""
    table = getattr(m, name)
    size = len(table)
    while 3 * (entries + ROW_ROOM) > 2 * size:
        size *= 2
    if size > len(table):
        fresh = allocate(size, table.dtype)
        if table.dtype == layout.TOMBSTONE:
            tombstones.engrave_all(fresh, table)
        else:
            ids.rehash(table, np.empty(0, np.int32), fresh)
        setattr(m, name, fresh)


def grow(m: Tables) -> None:
    """Makes room for one more event. When the arrays grow has no effect on what is learnt."""
    for name, (used, more) in lengths_in_use(m).items():
        if name not in _LEADERS:
            reserve(m, name, used, more)
        elif len(getattr(m, name)) < (size := len(getattr(m, _LEADERS[name]))):
            setattr(m, name, resized(getattr(m, name), size, used))
    reserve_slots(m, "user_id_slots", int(m.core["users"]))
    reserve_slots(m, "item_id_slots", int(m.core["items"]))
    if len(m.marks) <= len(m.items):
        m.marks = allocate(len(m.items) + 1, m.marks.dtype)  # the last one takes the writes to NONE
    if m.rules["loss"] == FULL_SOFTMAX and len(m.slot_items) <= len(m.items):
        for name, array in slot_arrays(len(m.items) + 1, 1).items():
            setattr(m, name, array)


def bytes_held(m: Tables) -> int:
    """Without the text of ids, whose arrays another thread may be replacing."""
    core = m.core
    users = core["users"] * USER_BYTES + core["history_end"] * CLICK_BYTES + m.forgotten.nbytes
    items = core["items"] * item_bytes(len(core["factor_spread"])) + m.hidden.nbytes
    listings = core["listings_end"] + 4 * core["memberships_end"] + core["categories"] * m.categories.itemsize
    return int(users + items + listings)


def packed(source: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The stretches of `source` end to end in a new array of its length, and where each starts there."""
    target, sizes = allocate(len(source), source.dtype), sizes.astype(np.int64)
    width = source.itemsize
    ids.gather(source.view(np.uint8), starts * width, sizes * width, target.view(np.uint8))
    return target, np.cumsum(sizes) - sizes


def keep_rows(m: Tables, kind: str, keep: Array) -> Array:
    """Drops users, items or categories, and moves the last rows into the gaps. Gives each old row's new one."""
    count = int(np.count_nonzero(keep))
    gaps, movers = np.flatnonzero(~keep[:count]), count + np.flatnonzero(keep[count:])
    old_rows, new_rows = np.arange(count, dtype=np.int32), np.full(len(keep), layout.NONE, np.int32)
    old_rows[gaps] = movers
    new_rows[old_rows] = np.arange(count, dtype=np.int32)
    for name in ROW_TABLES[kind]:
        table = getattr(m, name)
        records = table.view(np.uint8).reshape(len(table), table.itemsize)
        records[gaps] = records[movers]
        records[count : len(keep)] = 0
    m.core[ROW_TABLES[kind][0]] = count

    slots, offsets, text = (getattr(m, f"{kind}_id_{part}") for part in ("slots", "offsets", "bytes"))
    sizes = np.diff(offsets[: len(keep) + 1])[old_rows]
    setattr(m, f"{kind}_id_bytes", packed(text, offsets[old_rows], sizes)[0])
    offsets[1 : count + 1], offsets[count + 1 : len(keep) + 1] = np.cumsum(sizes), 0
    setattr(m, f"{kind}_id_slots", fresh := allocate(len(slots), slots.dtype))
    ids.rehash(slots, new_rows, fresh)
    return new_rows
