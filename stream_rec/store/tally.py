"""Scratch space that sums numbers by key, for keys too many to give each a place."""

from typing import Any

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.store.component import Component, transient

MOST_KEYS = 8192
_SLOTS_LOG2 = 14


class Tally(Component):
    """A hash table of positive sums. Its first `count` entries are in use."""

    entries: Array = transient({"key": "i4", "slot": "i4", "sum": "f4"}, MOST_KEYS)
    slots: Array = transient("i2", 1 << _SLOTS_LOG2)
    """An entry's place + 1, or 0."""
    state: Record = transient({"count": "i8"}, None)


@inline
def _slot_of(tally: Tally, key: int) -> int:
    slot = (key * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - _SLOTS_LOG2)
    while tally.slots[slot] and tally.entries[tally.slots[slot] - 1].key != key:
        slot = (slot + 1) & ((1 << _SLOTS_LOG2) - 1)
    return slot


@inline
def add(tally: Tally, key: int, amount: Any) -> None:
    """Adds to the key's sum. A new key is left out once there are MOST_KEYS."""
    slot = _slot_of(tally, key)
    if tally.slots[slot]:
        tally.entries[tally.slots[slot] - 1].sum += amount
    elif tally.state.count < MOST_KEYS:
        entry = tally.entries[tally.state.count]
        entry.key, entry.slot, entry.sum = key, slot, amount
        tally.slots[slot] = tally.state.count = tally.state.count + 1


@inline
def sum_of(tally: Tally, key: int) -> Any:
    place = tally.slots[_slot_of(tally, key)]
    return tally.entries[place - 1].sum if place else 0


@routine
def clear(tally: Tally) -> None:
    for entry in tally.entries[: tally.state.count]:
        tally.slots[entry.slot] = 0
    tally.state.count = 0
