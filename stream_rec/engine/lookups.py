"""Finds items by title, and lists users. Each holds the model for about a millisecond at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.catalogue.items import REMOVED
from stream_rec.catalogue.listings import Listings
from stream_rec.errors import InputError
from stream_rec.kernels.bundle import Array
from stream_rec.ranking.ranker import Ranker
from stream_rec.signals.trend import SLOWEST

MAX_SEARCH_CHARACTERS, MAX_SEARCH_WORDS = 200, 16
_ROWS_AT_ONCE = 4096
_ENOUGH_CLICKS = 5


def find_items(ranker: Ranker, text: str, count: int) -> list[tuple[str, str]]:
    """Gives ids and titles of items whose titles hold all the words in any case, the most clicked first."""
    words, m = text.split(), ranker.model
    if len(text) > MAX_SEARCH_CHARACTERS or len(words) > MAX_SEARCH_WORDS:
        raise InputError(f"a search may have {MAX_SEARCH_CHARACTERS} characters and {MAX_SEARCH_WORDS} words at most")
    found: list[tuple[float, str, str]] = []
    for start in range(0, len(m.items), _ROWS_AT_ONCE):
        with ranker.reading:
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(m.items)))
            rows = rows[(m.listings.rows["title_size"][rows] > 0) & (m.items.rows["status"][rows] != REMOVED)]
            titles = _titles(m.listings, rows)
            for word in words:
                matches = pc.match_substring(titles, word, ignore_case=True)
                rows, titles = rows[matches.to_numpy(zero_copy_only=False)], titles.filter(matches)
            clicks = m.items.rows["clicks"][rows, SLOWEST]
            best = np.argsort(-clicks, kind="stable")[:count].tolist()
            found += [(-clicks[at], m.items.id_of(rows[at]), titles[at].as_py()) for at in best]
    return [(item, title) for _, item, title in sorted(found)[:count]]


def _titles(listings: Listings, rows: Array) -> pa.LargeStringArray:
    starts, sizes = listings.rows["title_start"][rows], listings.rows["title_size"][rows]
    offsets = np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
    text = listings.titles[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])]
    return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(text))


def example_users(ranker: Ranker, count: int) -> list[str]:
    """Gives some users who clicked lately, if possible with enough of a history to judge a list by."""
    with ranker.reading:
        m = ranker.model
        rows = np.arange(0, len(m.users), 1 + len(m.users) // _ROWS_AT_ONCE)
        lengths, arrivals = m.users.rows["length"][rows], m.users.rows["arrival"][rows]
        best = np.lexsort((arrivals, np.minimum(lengths, _ENOUGH_CLICKS)))[::-1][:count]
        return [m.users.id_of(row) for row in rows[best[lengths[best] > 0]].tolist()]
