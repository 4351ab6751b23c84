"""Tables of what is counted on each user. Their key is a hash of the user's id, so they outlast the user's eviction.

Otherwise a user who came back would count twice, and less often in a variant that keeps its users active.
"""

from typing import Any

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import GOLDEN_RATIO, scramble, u64
from stream_rec.outcomes.logs import ONE_AN_EVENT, compact
from stream_rec.store import slots
from stream_rec.store.component import USERS, hash_index, pool, scalars, transient
from stream_rec.store.tombstones import Tombstones

_KEY = {"hash": "u8", "time": "i8"}
"""`time` is that of the latest event, which expiry goes by."""
_HEADS = _KEY | {"impression": "i8", "event": "i8"}
_PARTICIPANT = _KEY | {
    "first_shown": "i8",
    "arm": "u2",  # of the list that was shown first
    "crossed": "?",  # was also shown another arm's
    **dict.fromkeys(("lists", "impressions", "clicks", "purchases", "credited_purchases"), "i4"),
    **dict.fromkeys(("revenue", "credited_revenue"), "f8"),
}


class Keyed(Tombstones):
    """Is stored and searched as tombstones are. Entries can also be removed."""

    side = USERS
    slots: Array = hash_index(ONE_AN_EVENT)
    blank: Record

    @property
    def held(self) -> Array:
        return self.entries[: len(self)]

    def keep(self, mask: Array) -> None:
        if not mask.all():
            self.state["count"] = compact(self.entries, mask)
            self.rebuild()


class LogHeads(Keyed):
    """The number of each user's latest entry in each log."""

    name = "log_heads"
    state: Record = scalars(count="i8", after_pruning="i8")
    entries: Array = pool(_HEADS, ONE_AN_EVENT)
    blank: Record = transient(_HEADS, None)


class Participants(Keyed):
    """An entry for each user in each run that has shown them a list."""

    name = "participants"
    entries: Array = pool(_PARTICIPANT, ONE_AN_EVENT)
    blank: Record = transient(_PARTICIPANT, None)


@inline
def participant_key(user: Any, run: int) -> Any:
    return scramble(user + u64(run) * GOLDEN_RATIO)


@routine
def remove(table: Keyed, at: int) -> None:
    """Moves the last entry into the place of this one."""
    entries, last = table.entries, table.state.count - 1
    slots.delete(table.slots, entries[at].hash, at)
    if at != last:
        slots.delete(table.slots, entries[last].hash, last)
        slots.insert(table.slots, entries[last].hash, at)
        entries[at] = entries[last]
    entries[last], table.state.count = table.blank, last
