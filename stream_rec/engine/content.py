"""Gives tokens to the items of a model that was stored before there were any."""

import numpy as np

from stream_rec.content import tokens
from stream_rec.content.keys import PackedKeys
from stream_rec.content.postings import LONGEST
from stream_rec.embeddings import tokens as token_vectors
from stream_rec.events import Listing
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.store.model import Model

_ITEMS_AT_ONCE = 256


def tokenise_stored_listings(m: Model) -> None:
    """Reads the stored titles and categories. No item's vector changes, so the next query scores as the last did."""
    if len(m.tokens) or not (m.listings.state["titles_end"] or m.listings.state["memberships_end"]):
        return
    listed = np.flatnonzero(m.items.rows["listed"][: len(m.items)])
    for start in range(0, len(listed), _ITEMS_AT_ONCE):
        tokenise(m, listed[start : start + _ITEMS_AT_ONCE])
    m.content.rows["listed_at"], m.content.state["newly_listed"], m.content.state["as_stored"] = 0, 0, True
    m.capacity.reserve(m)


def tokenise(m: Model, rows: Array) -> None:
    keys = PackedKeys.of([_stored_listing(m, row) for row in rows.tolist()])
    most = {m.tokens: tokens.KEY_BYTES, m.content: 1, m.token_vectors: 1, m.token_postings: 2 * LONGEST}
    for component, per_key in most.items():
        m.capacity.reserve_in(m, component, per_key * len(keys.keys))
    _write_all(m, rows, keys)


def _stored_listing(m: Model, row: int) -> Listing:
    start, size = m.listings.rows[row][["categories_start", "categories_size"]].tolist()
    categories = m.listings.memberships[start : start + size]
    return Listing(m.listings.title_of(row), tuple(map(m.categories.id_of, categories)))


@lean_kernel
def _write_all(m: Model, rows: Array, keys: PackedKeys) -> None:
    for at in range(len(rows)):
        tokens.write_tokens(m, rows[at], keys, at)
        token_vectors.add_item(m, rows[at], True)
