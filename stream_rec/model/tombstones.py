"""What must not come back: a hash table from the hash of an id to a time."""

from typing import Any

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.model.ids import home
from stream_rec.model.layout import Record
from stream_rec.model.tables import Array

LEAST_KEPT = 1_000_000


@inline
def grave_of(table: Array, hashed: Any) -> Record:
    """This hash's entry or, with a hash of 0, the place for it."""
    at = home(table, hashed)
    while table[at].hash and table[at].hash != hashed:
        at = (at + 1) & (len(table) - 1)
    return table[at]


@inline
def engrave(table: Array, hashed: Any, time: int) -> bool:
    """Keeps the later time; true if the hash is new."""
    grave = grave_of(table, hashed)
    new: bool = grave.hash == 0
    grave.time = time if new else max(time, grave.time)
    grave.hash = hashed
    return new


@lean_kernel
def engrave_all(table: Array, tombstones: Array) -> int:
    added = 0
    for tombstone in tombstones:
        if tombstone.hash:
            added += engrave(table, tombstone.hash, tombstone.time)
    return added
