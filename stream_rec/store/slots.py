"""An open-addressing hash index. A slot is a word: the top half of a key's hash, then its row + 1."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.random import u64
from stream_rec.store.component import NONE, allocate

_FEWEST_SLOTS = 1024


def capacity_of(slots: int) -> int:
    """Gives the number of keys that so many slots can take and still be quick."""
    return 2 * slots // 3


def empty_slots(keys: int) -> Array:
    size = _FEWEST_SLOTS
    while capacity_of(size) < keys:
        size *= 2
    return allocate(size, np.uint64)


@inline
def home(slots: Array, hashed: Any) -> Any:
    return np.int64(((hashed >> u64(32)) * u64(len(slots))) >> u64(32))


@inline
def following(slots: Array, at: int) -> int:
    return (at + 1) & (len(slots) - 1)


@inline
def row_in(slot: Any) -> Any:
    return np.int64(slot & u64(0xFFFFFFFF)) - 1


@inline
def probe(slots: Array, hashed: Any, at: int) -> int:
    """Finds the next slot that is empty or may hold this hash."""
    while slots[at] and (slots[at] ^ hashed) >> u64(32):
        at = following(slots, at)
    return at


@inline
def insert(slots: Array, hashed: Any, row: int) -> None:
    at = home(slots, hashed)
    while slots[at]:
        at = following(slots, at)
    slots[at] = (hashed >> u64(32) << u64(32)) | u64(row + 1)


@inline
def delete(slots: Array, hashed: Any, row: int) -> None:
    """Frees a row's slot. The words after it are placed anew, or the gap would hide them."""
    at = home(slots, hashed)
    while row_in(slots[at]) != row:
        at = following(slots, at)
    slots[at], at = 0, following(slots, at)
    while slots[at]:
        word, slots[at] = slots[at], 0
        insert(slots, word, row_in(word))
        at = following(slots, at)


@lean_kernel
def rehash(slots: Array, new_rows: Array, fresh: Array) -> None:
    """Fills `fresh` with the keys that stay. With `new_rows` empty, all stay where they are."""
    for slot in slots:
        if slot:
            row = new_rows[row_in(slot)] if len(new_rows) else row_in(slot)
            if row != NONE:
                insert(fresh, slot, row)
