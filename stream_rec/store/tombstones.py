"""Tombstones say what must not come back: each has the hash of an id, and a time."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.store import slots
from stream_rec.store.component import NONE, Component, Growth, hash_index, pool, scalars
from stream_rec.store.eviction import all_but_the_least

LEAST_KEPT = 1_000_000
MOST_AT_ONCE = 256
"""Tombstones that one event may add."""
GROWTH = Growth("count", per_change=MOST_AT_ONCE, budgeted=False)


class Tombstones(Component):
    state: Record = scalars(count="i8")
    entries: Array = pool({"hash": "u8", "time": "i8"}, GROWTH)
    slots: Array = hash_index(GROWTH)

    def __len__(self) -> int:
        return int(self.state["count"])

    def rebuild(self) -> None:
        self.slots = slots.empty_slots(len(self) + MOST_AT_ONCE)
        if len(self):
            _index_all(np.array(self.entries["hash"][: len(self)]), self.slots)

    def trim(self, limit: int) -> None:
        """Drops the oldest, if there are more than `limit`."""
        if (count := len(self)) > limit:
            kept = self.entries[:count][all_but_the_least(self.entries["time"][:count], limit)]
            self.entries[:count].view(np.uint8).fill(0)
            self.entries[: len(kept)], self.state["count"] = kept, len(kept)
            self.slots[:] = 0
            _index_all(np.array(kept["hash"]), self.slots)


@lean_kernel
def _index_all(hashes: Array, index: Array) -> None:
    for row in range(len(hashes)):
        slots.insert(index, hashes[row], row)


@inline
def find(tombstones: Tombstones, hashed: Any) -> Any:
    """Gives this hash's place in `entries`, or NONE."""
    index = tombstones.slots
    at = slots.probe(index, hashed, slots.home(index, hashed))
    while index[at] and tombstones.entries[slots.row_in(index[at])].hash != hashed:
        at = slots.probe(index, hashed, slots.following(index, at))
    return slots.row_in(index[at])


@inline
def add(tombstones: Tombstones, hashed: Any, time: int) -> Any:
    """Adds a tombstone, or keeps the later time in the one that is there. Gives its place."""
    at = find(tombstones, hashed)
    if at == NONE:
        at, tombstones.state.count = tombstones.state.count, tombstones.state.count + 1
        tombstones.entries[at].hash, tombstones.entries[at].time = hashed, time
        slots.insert(tombstones.slots, hashed, at)
    tombstones.entries[at].time = max(time, tombstones.entries[at].time)
    return at
