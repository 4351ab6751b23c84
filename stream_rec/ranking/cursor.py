"""Cursors. One holds the top half of the hash of each id on the earlier pages, so it means the same on any replica."""

import base64
import zlib
from collections.abc import Sequence
from itertools import compress

import numpy as np

from stream_rec.errors import InputError
from stream_rec.events.columns import ids_of
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.kernels.random import u64
from stream_rec.store import ids, slots
from stream_rec.store.ids import Table

MAX_PAGED = 1000
"""Items on the pages before a cursor. Its text then has 5,339 characters, which fits in a URL."""
HASH_BYTES = 4
_MAX_CHARACTERS = -(-4 * HASH_BYTES * (MAX_PAGED + 1) // 3)
_FORMAT = 1
"""Seeds the checksum, so that a cursor of another format is refused."""


def hashes_of(items: Sequence[str]) -> Array:
    hashes = np.empty(len(items), np.uint32)
    _write_hashes(*ids_of(items), hashes)
    return hashes


def encode(earlier: bytes, items: Sequence[str]) -> str | None:
    """Gives the cursor after a page, or None if that would be too long."""
    if len(earlier) // HASH_BYTES + len(items) > MAX_PAGED:
        return None
    hashes = earlier + hashes_of(items).tobytes()
    return base64.urlsafe_b64encode(hashes + _checksum(hashes)).rstrip(b"=").decode()


def decode(cursor: str) -> bytes:
    """Gives the hashes."""
    try:
        if isinstance(cursor, str) and len(cursor) <= _MAX_CHARACTERS:
            content = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
            hashes, checksum = content[:-HASH_BYTES], content[-HASH_BYTES:]
            if len(hashes) % HASH_BYTES == 0 and checksum == _checksum(hashes):
                return hashes
    except ValueError:
        pass
    raise InputError("the cursor is garbled or cut short: give an answer's `cursor` as it came, or none for page one")


def without(items: list[str], hashes: bytes) -> list[str]:
    return list(compress(items, ~np.isin(hashes_of(items), np.frombuffer(hashes, np.uint32))))


def rows_of(items: Table, hashes: bytes) -> Array:
    """Gives the row of every item that has one of the hashes."""
    wanted, rows = np.frombuffer(hashes, np.uint32), np.empty(0, np.int64)
    size = len(wanted) + 16
    while size > len(rows):
        rows = np.empty(size, np.int64)
        size = _write_rows(items, wanted, rows)
    return rows[:size]


def _checksum(hashes: bytes) -> bytes:
    return zlib.crc32(hashes, _FORMAT).to_bytes(HASH_BYTES, "little")


@lean_kernel
def _write_hashes(text: Array, offsets: Array, out: Array) -> None:
    for at in range(len(out)):
        out[at] = ids.hash_of(text, offsets[at], offsets[at + 1]) >> u64(32)


@lean_kernel
def _write_rows(items: Table, hashes: Array, out: Array) -> int:
    """Counts the rows, even those for which `out` has no room."""
    index, count = items.id_slots, 0
    for half in hashes:
        hashed = u64(half) << u64(32)
        at = slots.probe(index, hashed, slots.home(index, hashed))
        while index[at]:
            if count < len(out):
                out[count] = slots.row_in(index[at])
            count, at = count + 1, slots.probe(index, hashed, slots.following(index, at))
    return count
