"""Each item's tokens, and their TF-IDF weights. A changed list is appended, and the garbage is compacted later."""

import math
from typing import Any

import numpy as np

from stream_rec.content import freshness, postings
from stream_rec.content.keys import ALL_ATTRIBUTES, DESCRIPTION, FIELD_MASK, PackedKeys
from stream_rec.content.postings import CLICKED, MAX_TOKENS, TOKENS, UNCLICKED
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine, view
from stream_rec.kernels.simd import word_at
from stream_rec.kernels.simd_math import f32
from stream_rec.signals import Click
from stream_rec.signals.trend import all_clicks, is_clicked
from stream_rec.store import ids
from stream_rec.store.component import (
    ITEMS,
    NONE,
    Column,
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
from stream_rec.store.scratch import Scratch

KEY_BYTES = 8
DESCRIPTION_WEIGHT = 0.5
_LEAST_IDF = 0.1
_NORMS_RENEWED = 3
"""Other items' norms, with each changed listing, so that they follow the IDF while a catalogue loads."""
_FOLLOWED_CLICKS, _THEN_ONE_IN = 32, 8
_COLD_SHARE_RATE = 5e-4
_LEAST_WORTH_COMPACTING = 16384
_ENTRIES_A_TOKEN = 16
"""A row of `Tokens` takes about as much memory as so many entries."""


class Tokens(Table):
    """A token's id is its key."""

    name = TOKENS
    rows_per_click, rows_per_change = 0, MAX_TOKENS
    counts = packed(TOKENS, items="i4", unclicked="i4", clicks="f4", log_items="f4", field_weight="f4")


class Content(Component):
    name = "content"
    rows: Array = per_row(ITEMS, start="i8", inverse_norm="f4", listed_at="f4", size="u1", kind="u1")
    """`kind` says which of its tokens' postings the item is in. `listed_at` is the tick at which it first had any."""
    entries: Array = pool(reference(TOKENS), Growth("end", per_change=MAX_TOKENS))
    state: Record = scalars(
        end="i8",
        garbage="i8",  # in entries
        items="i8",  # that have a token
        log_items="f4",
        next_renewed="i8",
        cold_share=Column("f4", initial=0.1),  # of recent clicks, those that were an item's first
        newly_listed="f8",
        as_stored="?",  # the tokens were made from a stored model's listings, and nothing has happened since
    )

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        if has_tokens(m, click.item):
            _count_click(m, click.item, click.ticks)

    def before_eviction(self, m: Model, table: str, keep: Array) -> None:
        if table == ITEMS and len(m.tokens):
            _drop_items(m, np.flatnonzero(~keep))

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS and len(m.tokens):
            self.compact(m)

    def compact(self, m: Model) -> None:
        """Drops the entries and tokens that no item uses."""
        rows = self.rows[: len(m.items)]
        self.entries, rows["start"] = ids.compacted(self.entries, rows["start"], rows["size"])
        self.state["end"], self.state["garbage"] = rows["size"].sum(), 0
        keep_rows(m, TOKENS, m.tokens.rows["items"][: len(m.tokens)] > 0)
        m.token_postings.compact(m.tokens.rows[: len(m.tokens)])


@lean_kernel
def needs_compaction(m: Model) -> bool:
    state = m.content.state
    held = state.end + m.tokens.state.count * _ENTRIES_A_TOKEN
    due: bool = 2 * state.garbage > held + m.items.state.count + _LEAST_WORTH_COMPACTING
    return due


@inline
def has_tokens(m: Model, item: int) -> Any:
    return m.tokens.state.count > 0 and m.content.rows[item].size > 0


@view
def tokens_of(content: Content, item: int) -> Array:
    row = content.rows[item]
    return content.entries[row.start : row.start + row.size]


@inline
def weight_of(m: Model, token: Record) -> Any:
    """Gives the field's weight times the IDF, ln(items / the token's items)."""
    return token.field_weight * (m.content.state.log_items - token.log_items + f32(_LEAST_IDF))


@inline
def coldness(m: Model, item: int) -> Any:
    return f32(1) / (f32(1) + all_clicks(m.items.rows[item]))


@inline
def clicks_stood_for(m: Model, item: int) -> Any:
    """Gives 1, or for a popular item 0 but at every so many clicks, so that most clicks need not touch its tokens."""
    if all_clicks(m.items.rows[item]) < _FOLLOWED_CLICKS:
        return 1
    return _THEN_ONE_IN * (int(all_clicks(m.items.rows[item])) % _THEN_ONE_IN == 0)


@routine
def renew_norm(m: Model, item: int) -> None:
    squared = f32(1e-9)
    for token in tokens_of(m.content, item):
        squared += weight_of(m, m.tokens.rows[token]) ** 2
    m.content.rows[item].inverse_norm = 1 / math.sqrt(squared)


@routine
def _count_click(m: Model, item: int, ticks: Any) -> None:
    row, state = m.content.rows[item], m.content.state
    first, clicks = row.kind == UNCLICKED, clicks_stood_for(m, item)
    state.cold_share += f32(_COLD_SHARE_RATE) * (f32(first) - state.cold_share + f32(1e-9))
    state.as_stored = False
    freshness.note_click(state)
    if clicks or first:
        for number in tokens_of(m.content, item):
            token = m.tokens.rows[number]
            token.clicks += ticks * clicks
            if first:
                token.unclicked -= 1
                postings.remove(m, token, UNCLICKED, item)
            postings.bring_back(m, token, item)
        row.kind = CLICKED


@routine
def _count_in(m: Model, number: int, item: int, change: int) -> None:
    """Adds the item to a token's counts and postings or, with a change of -1, takes it out of them."""
    token, kind = m.tokens.rows[number], np.int64(m.content.rows[item].kind)
    token.items += change
    token.unclicked += change * (kind == UNCLICKED)
    token.clicks = max(0, token.clicks + change * all_clicks(m.items.rows[item]))
    token.log_items = math.log(max(1, token.items))
    if change > 0:
        postings.make_room(m, token)
        postings.add(m, token, kind, item)
    else:
        postings.remove(m, token, kind, item)
        m.content.state.garbage += _ENTRIES_A_TOKEN * (token.items == 0)


@inline
def _set_tokens(m: Model, item: int, size: int) -> None:
    """Gives the item the entries that were just written past the end."""
    row, state = m.content.rows[item], m.content.state
    state.items += int(size > 0) - int(row.size > 0)
    state.garbage, state.log_items = state.garbage + row.size, math.log(max(1, state.items))
    row.start, row.size, state.end = state.end, size, state.end + size


@lean_kernel
def _drop_items(m: Model, items: Array) -> None:
    for item in items:
        for token in tokens_of(m.content, item):
            _count_in(m, token, item, -1)
        _set_tokens(m, item, 0)


@inline
def _key_of(m: Model, token: int) -> Any:
    return np.int64(word_at(m.tokens.id_bytes, KEY_BYTES * token))


@inline
def _holds(values: Array, wanted: Any) -> Any:
    found = False
    for at in range(len(values)):
        found |= values[at] == wanted
    return found


@inline
def _token_row(m: Model, text: Array, at: int, key: int) -> Any:
    name = text, KEY_BYTES * at, KEY_BYTES * (at + 1)
    row = ids.look_up(m.tokens, name)
    if row == NONE:
        row = ids.add(m.tokens, name)
        m.tokens.rows[row].field_weight = DESCRIPTION_WEIGHT if key & FIELD_MASK == DESCRIPTION else 1
    return row


@routine
def write_tokens(m: Model, item: int, packed_keys: PackedKeys, listing: int) -> bool:
    """Replaces the tokens of the fields that the listing names, and tells whether any changed."""
    first = packed_keys.firsts[listing]
    keys = packed_keys.keys[first : packed_keys.firsts[listing + 1]]
    state, row, old = m.content.state, m.content.rows[item], tokens_of(m.content, item)
    new, size = m.content.entries[state.end :], 0
    if not len(old):
        row.kind = CLICKED if is_clicked(m.items.rows[item]) else UNCLICKED
    for token in old:
        key = _key_of(m, token)
        field = key & FIELD_MASK
        if _holds(keys, key) or not (_holds(keys, field) or (field > ALL_ATTRIBUTES and _holds(keys, ALL_ATTRIBUTES))):
            new[size], size = token, size + 1
        else:
            _count_in(m, token, item, -1)
    kept = size
    for at in range(len(keys)):
        if keys[at] & ~FIELD_MASK and size < MAX_TOKENS:
            token = _token_row(m, packed_keys.text, first + at, keys[at])
            if not _holds(new[:size], token):
                new[size], size = token, size + 1
                _count_in(m, token, item, 1)
    if size == kept == len(old):
        for at in range(size):
            new[at] = 0
        return False
    if not len(old) and row.kind == UNCLICKED:
        row.listed_at, state.newly_listed = m.trend.state.ticks, state.newly_listed + (m.trend.state.ticks > 0)
    state.as_stored = False
    _set_tokens(m, item, size)
    renew_norm(m, item)
    for _ in range(_NORMS_RENEWED):
        state.next_renewed = (state.next_renewed + 1) % m.items.state.count
        renew_norm(m, state.next_renewed)
    return True
