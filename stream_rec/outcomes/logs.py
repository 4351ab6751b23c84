"""The latest impressions, clicks and purchases, kept so that each can be matched with one that arrives later.

A log is a ring. Its entries are numbered from 1 as they arrive, and those of one user are linked, the latest first.
"""

from typing import Any, ClassVar

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import USERS, Component, Growth, allocate, pool, scalars, transient
from stream_rec.store.model import Model

ONE_AN_EVENT = Growth("count", per_click=1, per_change=1)
_MOST_ENTRIES = 1 << 23
_SPARE = 1024
"""Past a full ring. Without it, the loops would check for room at every event."""
_ENTRY = {
    "back": "u4",  # how many entries earlier the user's previous one is; 0 if there is none
    "reach": "u4",  # in seconds: neither this entry nor the user's earlier ones bear on a later time
    "time": "i8",
    "item": "u4",  # of the hash of its id
    "request": "u4",  # of the hash of its id; 0 for none
    "run": "u4",  # the serial number of the run that showed it, or that it is credited to; 0 for none
}
_IMPRESSION = _ENTRY | {"clicks": "i4"}
_EVENT = _ENTRY | {"impression": "i8", "revenue": "f8", "is_purchase": "?"}


class Log(Component):
    side = USERS
    budget_share: ClassVar[float]
    """The most that it takes of the users' memory."""
    state: Record = scalars(count="i8", written="i8", size="i8")
    limits: Record = transient({"size": "i8"}, None)
    entries: Array
    blank: Record

    @property
    def oldest(self) -> int:
        """Gives the number of the oldest entry that is still there."""
        return max(0, int(self.state["written"] - self.state["size"])) + 1

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        fitting = int(m.capacity.own_bytes(USERS) * self.budget_share) // self.entries.itemsize
        self.limits["size"] = size = min(_MOST_ENTRIES, 1 << fitting.bit_length() - 1)
        if m.config.values["train"] and (former := int(self.state["size"])) not in (0, size):
            written, entries = int(self.state["written"]), allocate(size + _SPARE, self.entries.dtype)
            kept = np.arange(max(0, written - min(size, former)), written)
            _as_bytes(entries)[kept % size] = _as_bytes(self.entries)[kept % former]
            self.entries, self.state["size"], self.state["count"] = entries, size, min(size, written)

    def length_from(self, number: int) -> int:
        """Counts a user's entries."""
        length = 0
        while number >= self.oldest:
            back = int(self.entries["back"][(number - 1) % int(self.state["size"])])
            length, number = length + 1, number - back if back else 0
        return length


class ImpressionLog(Log):
    name, budget_share = "impression_log", 1 / 8
    entries: Array = pool(_IMPRESSION, ONE_AN_EVENT)
    blank: Record = transient(_IMPRESSION, None)


class EventLog(Log):
    name, budget_share = "event_log", 1 / 32
    entries: Array = pool(_EVENT, ONE_AN_EVENT)
    blank: Record = transient(_EVENT, None)


def _as_bytes(records: Array) -> Array:
    """Gives a row of bytes for each record, since numpy does not copy the padding between fields."""
    return records.view(np.uint8).reshape(-1, records.itemsize)


def compact(records: Array, keep: Array) -> int:
    """Moves the records that are kept to the front, wipes the others, and gives how many are kept."""
    rows, count = _as_bytes(records[: len(keep)]), int(np.count_nonzero(keep))
    rows[:count], rows[count:] = rows[keep], 0
    return count


@inline
def holds(log: Log, number: int) -> Any:
    return number > max(0, log.state.written - log.state.size)


@inline
def _place(log: Log, number: int) -> Any:
    return (number - 1) & (log.state.size - 1)


@inline
def entry(log: Log, number: int) -> Record:
    return log.entries[_place(log, number)]


@inline
def before(log: Log, number: int) -> Any:
    """Gives the number of the same user's previous entry, or 0."""
    back = np.int64(entry(log, number).back)
    return number - back if back else 0


@inline
def reaches(log: Log, number: int, time: int) -> Any:
    """Tells whether this entry, or an earlier one of the user, may bear on `time` or later."""
    return holds(log, number) and entry(log, number).reach >= time // 1000


@inline
def extend_reach(added: Record, time: int) -> None:
    added.reach = max(np.int64(added.reach), time // 1000)


@inline
def append(log: Log, previous: int, time: int, item: Any, request: Any) -> Any:
    """Adds an entry after a user's previous one, and gives its number."""
    state = log.state
    state.size, state.written = state.size or log.limits.size, state.written + 1
    state.count = min(state.size, state.written)
    log.entries[_place(log, state.written)] = log.blank
    added = entry(log, state.written)
    added.time, added.item, added.request = time, item, request
    if holds(log, previous):
        added.back, added.reach = state.written - previous, entry(log, previous).reach
    extend_reach(added, time)
    return state.written


@routine
def wipe(log: Log, number: int) -> None:
    """Erases all of a user's entries."""
    while holds(log, number):
        following = before(log, number)
        log.entries[_place(log, number)], number = log.blank, following


@routine
def join(log: Log, one: int, other: int) -> int:
    """Links two users' entries as one's, in the order of their numbers. Gives the latest."""
    latest = max(one, other)
    one, other = latest, min(one, other)
    while holds(log, other):
        later, following = entry(log, one), before(log, one)
        later.reach = max(later.reach, entry(log, other).reach)
        later.back = one - max(following, other)
        one, other = max(following, other), min(following, other)
    return latest
