"""The items of each category, so that a filter need not read the whole catalogue.

`entries` lies beside the listings' `memberships`: each names its item, and links to the category's entry before it.
Links count from 1, and 0 ends a list. The first query that needs the lists makes them, and listings then keep them up.
"""

from threading import Lock
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import CATEGORIES, NONE, Component, allocate, transient
from stream_rec.store.model import Model


class Postings(Component):
    name = "postings"
    heads: Array = transient({"link": "i8", "size": "i8"})
    entries: Array = transient({"link": "u4", "item": "i4"})

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self._building = Lock()  # the queries of a snapshot run side by side

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == CATEGORIES:
            self.heads = allocate(0, self.heads.dtype)

    def reset_after_fork(self) -> None:
        """Drops lists that a thread of the parent was building."""
        if self._building.locked():
            self._building, self.heads = Lock(), allocate(0, self.heads.dtype)

    def size_of(self, m: Model, categories: Array) -> int:
        """Counts the items of these categories, each once for every one that it is in."""
        return sum(self._sizes(m, categories).values())

    def items_in(self, m: Model, categories: Array) -> Array:
        """Gives the items of these categories in order, as often as `size_of` counts them."""
        sizes = self._sizes(m, categories)
        items, start = np.empty(sum(sizes.values()), np.int32), 0
        for category, size in sizes.items():
            _collect(self, category, items[start:])
            start += size
        items.sort()
        return items.astype(np.int64)

    def _sizes(self, m: Model, categories: Array) -> dict[int, int]:
        with self._building:
            if not _are_built(m):
                self.entries = allocate(len(m.listings.memberships), self.entries.dtype)
                self.heads = allocate(len(m.categories.rows), self.heads.dtype)
                _add_all(m)
        sizes = self.heads["size"]
        return {category: sizes.item(category) for category in categories.tolist() if category != NONE}


@lean_kernel
def _are_built(m: Model) -> bool:
    """Tells whether the lists are up to date. They lapse when the catalogue's arrays grow."""
    return len(m.postings.entries) == len(m.listings.memberships) and len(m.postings.heads) == len(m.categories.rows)


@inline
def _places(m: Model, item: int) -> Any:
    row = m.listings.rows[item]
    return range(row.categories_start, row.categories_start + (row.categories_size if _are_built(m) else 0))


@inline
def add(m: Model, item: int) -> None:
    for at in _places(m, item):
        head, entry = m.postings.heads[m.listings.memberships[at]], m.postings.entries[at]
        entry.item, entry.link = item, head.link
        head.link, head.size = at + 1, head.size + 1


@inline
def remove(m: Model, item: int) -> None:
    for at in _places(m, item):
        m.postings.entries[at].item = NONE
        m.postings.heads[m.listings.memberships[at]].size -= 1


@lean_kernel
def _add_all(m: Model) -> None:
    for item in range(m.items.state.count):
        add(m, item)


@lean_kernel
def _collect(postings: Postings, category: int, out: Array) -> None:
    """Writes out a category's items. It unlinks removed entries, or a listing that often changed would slow it down."""
    count, last, link = 0, 0, postings.heads[category].link
    while link:
        entry = postings.entries[link - 1]
        if entry.item != NONE:
            out[count], count, last = entry.item, count + 1, link
        elif last:
            postings.entries[last - 1].link = entry.link
        else:
            postings.heads[category].link = entry.link
        link = entry.link
