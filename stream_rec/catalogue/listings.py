"""Item metadata: titles and categories. A changed listing is appended, and the garbage is compacted later."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, view
from stream_rec.store import ids
from stream_rec.store.clock import NEVER
from stream_rec.store.component import (
    CATEGORIES,
    ITEMS,
    NONE,
    Component,
    Growth,
    packed,
    per_row,
    pool,
    reference,
    scalars,
)
from stream_rec.store.eviction import keep_rows
from stream_rec.store.ids import Table
from stream_rec.store.model import Model

MAX_CATEGORIES = 256
MAX_TITLE = 4096
"""Bytes."""
_LEAST_WORTH_COMPACTING = 65536
"""Bytes."""


class Categories(Table):
    name = CATEGORIES
    rows_per_click, rows_per_change = 0, MAX_CATEGORIES
    filler = packed(CATEGORIES, unused="u1")  # a table needs a column


class Listings(Component):
    name = "listings"
    flags = packed(ITEMS, listed="u1")
    rows: Array = per_row(
        ITEMS,
        seen_at="i8",  # the time of the last click or listing, which expiry goes by
        first_seen="i8",  # the time of the earliest: 0 if no event had a time yet, and NEVER before any
        title_start="i8",
        categories_start="i8",
        title_size="i4",
        categories_size="u2",
    )
    titles: Array = pool("u1", Growth("titles_end", per_change=MAX_TITLE))
    memberships: Array = pool(reference(CATEGORIES), Growth("memberships_end", per_change=MAX_CATEGORIES))
    state: Record = scalars(titles_end="i8", memberships_end="i8", garbage="i8")

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        m.listings.rows[row].seen_at, m.listings.rows[row].first_seen = m.clock.state.present, NEVER

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            self.compact(m)

    def compact(self, m: Model) -> None:
        """Drops the titles, memberships and categories that no item uses."""
        state, rows = self.state, self.rows[: len(m.items)]
        self.titles, rows["title_start"] = ids.compacted(self.titles, rows["title_start"], rows["title_size"])
        self.memberships, rows["categories_start"] = ids.compacted(
            self.memberships, rows["categories_start"], rows["categories_size"]
        )
        state["titles_end"], state["memberships_end"] = rows["title_size"].sum(), rows["categories_size"].sum()
        state["garbage"] = 0
        used = np.bincount(self.memberships[: state["memberships_end"]], minlength=len(m.categories)) > 0
        keep_rows(m, CATEGORIES, used)

    def title_of(self, row: int) -> str | None:
        start, size = self.rows[row]["title_start"], self.rows[row]["title_size"]
        return self.titles[start : start + size].tobytes().decode() or None


@lean_kernel
def needs_compaction(m: Model) -> bool:
    """Tells whether about half of what the listings hold is garbage."""
    state, categories = m.listings.state, m.categories
    held = state.titles_end + m.listings.memberships.itemsize * state.memberships_end
    held += categories.state.count * categories.rows.itemsize
    due: bool = 2 * state.garbage > held + m.items.state.count + _LEAST_WORTH_COMPACTING
    return due


@view
def categories_of(listings: Listings, item: int) -> Array:
    row = listings.rows[item]
    return listings.memberships[row.categories_start : row.categories_start + row.categories_size]


@inline
def _category_row(m: Model, text: Array, start: int, stop: int) -> Any:
    row = ids.look_up(m.categories, (text, start, stop))
    if row == NONE:
        row = ids.add(m.categories, (text, start, stop))
        m.listings.state.garbage += m.categories.rows.itemsize + stop - start  # only compaction tells if it is in use
    return row


@inline
def write_listing(m: Model, item: int, text: Array, bounds: Array, keep_title: bool, keep_categories: bool) -> None:
    """Replaces what an item is not to keep. `bounds` cut the title, then the categories, out of `text`."""
    listings, state, row = m.listings, m.listings.state, m.listings.rows[item]
    if not keep_title:
        state.garbage += row.title_size
        row.title_start, row.title_size = state.titles_end, bounds[1] - bounds[0]
        for at in range(row.title_size):
            listings.titles[row.title_start + at] = text[bounds[0] + at]
        state.titles_end += row.title_size
    if not keep_categories:
        state.garbage += listings.memberships.itemsize * row.categories_size
        row.categories_start, row.categories_size = state.memberships_end, len(bounds) - 2
        for at in range(row.categories_size):
            listings.memberships[row.categories_start + at] = _category_row(m, text, bounds[at + 1], bounds[at + 2])
        state.memberships_end += row.categories_size
    m.items.rows[item].listed, row.seen_at = 1, max(m.clock.state.present, m.clock.state.agreed)
