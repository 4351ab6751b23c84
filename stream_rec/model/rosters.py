"""The items of each category, so that a filter need not read the whole catalogue. Never stored.

`members` lies beside `memberships`: each names its item, and links to the category's membership before it. Links count
from 1, and 0 ends a list. The first query that needs the lists makes them, and listings then keep them up.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.model.layout import NONE
from stream_rec.model.tables import Array, Tables, allocate


@lean_kernel
def _are_kept(m: Tables) -> bool:
    """They lapse when the catalogue's arrays grow."""
    return len(m.members) == len(m.memberships) and len(m.rosters) == len(m.categories)


def discard(m: Tables) -> None:
    m.rosters = allocate(0, m.rosters.dtype)


@inline
def _places(m: Tables, item: int) -> Any:
    start = m.shelf[item].categories_start
    return range(start, start + m.shelf[item].categories_size) if _are_kept(m) else range(start, start)


@inline
def enrol(m: Tables, item: int) -> None:
    for at in _places(m, item):
        roster = m.rosters[m.memberships[at]]
        m.members[at].item, m.members[at].link = item, roster.link
        roster.link, roster.size = at + 1, roster.size + 1


@inline
def strike_off(m: Tables, item: int) -> None:
    for at in _places(m, item):
        m.members[at].item = NONE
        m.rosters[m.memberships[at]].size -= 1


@lean_kernel
def _enrol_all(m: Tables) -> None:
    for item in range(m.core.items):
        enrol(m, item)


def _sizes(m: Tables, categories: Array) -> dict[int, int]:
    if not _are_kept(m):
        m.members = allocate(len(m.memberships), m.members.dtype)
        m.rosters = allocate(len(m.categories), m.rosters.dtype)
        _enrol_all(m)
    sizes = m.rosters["size"]
    return {category: sizes.item(category) for category in categories.tolist() if category != NONE}


def size_of(m: Tables, categories: Array) -> int:
    """An item counts once for each of these categories that it is in."""
    return sum(_sizes(m, categories).values())


@lean_kernel
def _collect(m: Tables, category: int, out: Array) -> None:
    """Also unlinks those struck off, or a listing that often changed would slow its categories down."""
    count, last, link = 0, 0, m.rosters[category].link
    while link:
        member = m.members[link - 1]
        if member.item != NONE:
            out[count], count, last = member.item, count + 1, link
        elif last:
            m.members[last - 1].link = member.link
        else:
            m.rosters[category].link = member.link
        link = member.link


def items_in(m: Tables, categories: Array) -> Array:
    """In order, as often as `size_of` counts them."""
    sizes = _sizes(m, categories)
    items, start = np.empty(sum(sizes.values()), np.int32), 0
    for category, size in sizes.items():
        _collect(m, category, items[start:])
        start += size
    items.sort()
    return items.astype(np.int64)
