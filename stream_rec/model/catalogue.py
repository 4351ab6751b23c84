"""What the catalogue says of items. A changed listing is written anew at the end, and the waste is cleared later."""

from typing import Any

import numpy as np

from stream_rec.events import MAX_ID_BYTES
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.model import categories, ids, room, rosters, rows
from stream_rec.model.ids import Text
from stream_rec.model.layout import AVAILABLE, JUST_LISTED, NONE
from stream_rec.model.tables import Array, Tables
from stream_rec.model.tombstones import grave_of
from stream_rec.model.trend import is_clicked

MAX_CATEGORIES = 256
MAX_TITLE = 4096
"""Bytes."""
_NAMES_ROOM = MAX_CATEGORIES * MAX_ID_BYTES + ids.PADDING


@lean_kernel
def _is_untidy(m: Tables) -> bool:
    core = m.core
    held = core.listings_end + 4 * core.memberships_end + core.categories * m.categories.itemsize
    untidy: bool = 2 * core.listings_waste > held + core.items + 65536
    return untidy


@inline
def needs_room(m: Tables) -> Any:
    """For the largest listing that may come next."""
    core = m.core
    return (
        (core.listings_end + MAX_TITLE > len(m.listings))
        | (core.memberships_end + MAX_CATEGORIES > len(m.memberships))
        | (core.categories + MAX_CATEGORIES > min(len(m.categories), len(m.category_id_offsets) - 1))
        | (m.category_id_offsets[core.categories] + _NAMES_ROOM > len(m.category_id_bytes))
        | room.crowded(m.category_id_slots, core.categories + MAX_CATEGORIES)
        | _is_untidy(m)
    )


def make_room(m: Tables) -> None:
    if _is_untidy(m):
        tidy(m)
    core, known = m.core, int(m.core["categories"])
    room.reserve(m, "listings", int(core["listings_end"]), MAX_TITLE)
    room.reserve(m, "memberships", int(core["memberships_end"]), MAX_CATEGORIES)
    room.reserve(m, "categories", known, MAX_CATEGORIES)
    room.reserve(m, "category_id_offsets", known + 1, MAX_CATEGORIES)
    room.reserve(m, "category_id_bytes", int(m.category_id_offsets[known]), _NAMES_ROOM)
    room.reserve_slots(m, "category_id_slots", known + MAX_CATEGORIES)


@inline
def _category_row(m: Tables, text: Array, start: int, stop: int) -> Any:
    core, hashed = m.core, ids.hash_of(text, start, stop)
    row = ids.find(ids.category_ids(m), hashed, text, start, stop)
    if row == NONE:
        row, core.categories = core.categories, core.categories + 1
        ids.add(ids.category_ids(m), row, hashed, text, start, stop)
        core.listings_waste += m.categories.itemsize + stop - start  # only tidying tells whether it stays in use
    return row


@inline
def _write_listing(m: Tables, row: int, text: Array, bounds: Array) -> None:
    core, shelf = m.core, m.shelf[row]
    rosters.strike_off(m, row)
    core.listings_waste += shelf.listing_size + 4 * shelf.categories_size
    shelf.listing_start, shelf.listing_size = core.listings_end, bounds[1] - bounds[0]
    for at in range(shelf.listing_size):
        m.listings[shelf.listing_start + at] = text[bounds[0] + at]
    shelf.categories_start, shelf.categories_size = core.memberships_end, len(bounds) - 2
    for at in range(shelf.categories_size):
        m.memberships[shelf.categories_start + at] = _category_row(m, text, bounds[at + 1], bounds[at + 2])
    core.listings_end += shelf.listing_size
    core.memberships_end += shelf.categories_size
    shelf.listed, shelf.seen_at = 1, max(core.now, core.clock)
    rosters.enrol(m, row)


@routine
def shelve(m: Tables, name: Text, text: Array, bounds: Array, status: int) -> None:
    """`bounds` cut the title, then the categories, out of `text`."""
    core, row = m.core, rows.item_row(m, *name)
    item, grave = m.items[row], grave_of(m.hidden, ids.hash_of(*name))
    if grave.hash:
        grave.time = -1  # the row speaks for the item again
    _write_listing(m, row, text, bounds)
    if status == AVAILABLE and (item.status != AVAILABLE or not is_clicked(item)):
        core.just_listed[core.listed % JUST_LISTED] = row
        core.listed += 1
    had_categories = item.has_categories
    item.status, item.has_categories = status, m.shelf[row].categories_size > 0
    if not is_clicked(item):
        item.tick = core.tick
        categories.stand_in(m, row)
    elif m.rules.train and item.has_categories and not had_categories:
        categories.catch_up(m, row)


def title_of(m: Tables, row: int) -> str | None:
    start, size = m.shelf[row]["listing_start"], m.shelf[row]["listing_size"]
    return m.listings[start : start + size].tobytes().decode() or None


def tidy(m: Tables) -> None:
    """Drops the titles, memberships and categories that no item uses."""
    core, shelf = m.core, m.shelf[: m.core["items"]]
    m.listings, shelf["listing_start"] = room.packed(m.listings, shelf["listing_start"], shelf["listing_size"])
    m.memberships, shelf["categories_start"] = room.packed(
        m.memberships, shelf["categories_start"], shelf["categories_size"]
    )
    core["listings_end"], core["memberships_end"] = shelf["listing_size"].sum(), shelf["categories_size"].sum()
    core["listings_waste"] = 0
    memberships = m.memberships[: core["memberships_end"]]
    used = np.bincount(memberships, minlength=int(core["categories"])) > 0
    memberships[:] = room.keep_rows(m, "category", used)[memberships]
    rosters.discard(m)
