"""The last items that each user was shown, and how often they ignored each.

Only users who are sent impressions have a log. The logs lie densely in one pool, which has a limit of its own, so
that impressions cannot push the histories out.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load, store
from stream_rec.kernels.simd_math import f32, first_true, lowest, zeros_like
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import (
    ITEMS,
    NONE,
    USERS,
    Column,
    Component,
    Growth,
    per_row,
    pool,
    reference,
    scalars,
    transient,
)
from stream_rec.store.model import Model

SLOTS = 64
"""Items in a log. Later places of a list are not remembered, so that no list pushes out its own start."""
FATIGUE_SECONDS, BRIEF_FATIGUE_SECONDS = 3 * 86_400, 1800
_UNIT, _MOST_UNITS = 64, 2**16 - 1
"""Fatigue is stored in so many parts of one impression."""
_MOST_LISTS = 2**23
"""A log starts again before its stamps, or those of two merged logs, could overflow."""
_BUDGET_SHARE, _CONSIDERED = 0.25, 8
_WORTH_OF_A_HISTORY = 2**32


class Impressions(Component):
    name, side = "impressions", USERS
    rows: Array = per_row(USERS, log="i4")
    """The number of the user's log + 1, or 0."""
    logs: Array = pool(
        {
            "items": reference(ITEMS, SLOTS),
            # Of each item's last impression:
            "stamps": Column("i4", SLOTS),  # see `stamp_of`; 0 in an empty slot
            "seconds": Column("u4", SLOTS),
            "weights": Column("u1", SLOTS),  # what it counted for in the item's click rate, in 255ths
            # Its impressions since the user last clicked it, decayed to the last one:
            "ignored": Column("u2", SLOTS),
            "just_ignored": Column("u2", SLOTS),
            "user": reference(USERS),
            "lists": "i4",
            "last_place": "i4",
            "last_seconds": "u4",
            "unclicked": "i4",  # impressions since the user's last click on anything
        },
        Growth("count", per_change=1),
    )
    state: Record = scalars(count="i8", hand="i8", total="i8")
    limit: Record = transient({"logs": "i8"}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        self.limit["logs"] = max(1, m.capacity.own_bytes(USERS) * _BUDGET_SHARE // self.logs.itemsize)

    def of(self, user: int) -> list[tuple[int, int, int, float]]:
        """Gives each item's row, seconds, place and fatigue, in the order shown."""
        if not (number := self.rows["log"][user]):
            return []
        log = self.logs[number - 1]
        lists, after = np.divmod(log["stamps"], SLOTS)
        slots = [slot for slot in np.lexsort((-after, lists)) if log["items"][slot] != NONE]
        columns = log["items"], log["seconds"], SLOTS - after, log["ignored"] / _UNIT
        return list(zip(*(column[slots].tolist() for column in columns), strict=True))

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == USERS:
            logs = self.logs[: self.state["count"]]
            keep = logs["user"] != NONE
            self.state["count"] = count = np.count_nonzero(keep)
            gaps = np.flatnonzero(~keep[:count])
            logs[gaps] = logs[count:][keep[count:]]
            logs[count:] = 0
            self.rows["log"][logs["user"][gaps]] = gaps + 1


@inline
def log_number(m: Model, user: int) -> Any:
    """Gives the number of the user's log, or NONE."""
    return NONE if user == NONE else m.impressions.rows[user].log - 1


@inline
def stamp_of(list_number: int, place: int) -> int:
    """Orders impressions by how much they are worth keeping: the latest list first, and its top first."""
    return list_number * SLOTS + SLOTS - place


@inline
def list_and_place(stamp: int) -> tuple[int, int]:
    return stamp // SLOTS, SLOTS - stamp % SLOTS


@inline
def slot_of(log: Record, item: int) -> Any:
    """Gives the item's slot, or SLOTS."""
    return first_true(load(log.items) == item)


@inline
def _least_worth(log: Record) -> Any:
    stamps = load(log.stamps)
    return first_true(stamps == lowest(stamps))


@inline
def _units(impressions: Any) -> Any:
    return min(_MOST_UNITS, int(impressions * f32(_UNIT) + f32(0.5)))


@inline
def fatigue(log: Record, slot: int, now: Any, less: Any) -> tuple[Any, Any]:
    """Gives how often the item was ignored in about the last days and the last minutes, `less` its last impression."""
    ago = f32(max(0, now - log.seconds[slot]))
    return (
        max(f32(0), f32(log.ignored[slot]) * f32(1 / _UNIT) - less) * math.exp(ago * f32(-1 / FATIGUE_SECONDS)),
        max(f32(0), f32(log.just_ignored[slot]) * f32(1 / _UNIT) - less)
        * math.exp(max(f32(-30), ago * f32(-1 / BRIEF_FATIGUE_SECONDS))),
    )


@inline
def remember(log: Record, slot: int, item: int, place: int, now: int, attention: Any) -> tuple[Any, Any]:
    """Adds an impression to the latest list. Gives the item's slot, and how often it had been ignored before."""
    ignored = just_ignored = f32(0)
    if slot == SLOTS:
        slot = _least_worth(log)
    else:
        ignored, just_ignored = fatigue(log, slot, now, f32(0))
    log.items[slot], log.stamps[slot], log.seconds[slot] = item, stamp_of(log.lists, place), now
    log.ignored[slot], log.just_ignored[slot] = _units(ignored + attention), _units(just_ignored + attention)
    return slot, ignored


@inline
def note_click(log: Record, slot: int) -> None:
    log.ignored[slot], log.just_ignored[slot], log.weights[slot] = 0, 0, 0


@routine
def _wipe(log: Record, user: int) -> None:
    """Empties a log, and gives it to a user. One that is NONE's is left all zeros, like those never used."""
    store(log.stamps, zeros_like(load(log.stamps)))
    for slot in range(SLOTS):
        log.items[slot], log.seconds[slot] = 0 if user == NONE else NONE, 0
        note_click(log, slot)
    log.user, log.lists, log.last_place, log.last_seconds, log.unclicked = max(0, user), 0, 0, 0, 0


@inline
def note_place(log: Record, place: int, now: int) -> None:
    """Begins a new list, unless the place follows the last one."""
    if place <= log.last_place or not log.lists:
        if log.lists >= _MOST_LISTS:
            _wipe(log, log.user)
        log.lists += 1
    log.last_place, log.last_seconds, log.unclicked = place, now, min(log.unclicked + 1, _MOST_LISTS)


@routine
def open_log(m: Model, user: int) -> Any:
    """Gives a user an empty log. At the limit it is the idlest of a few, and first that of one who never clicked."""
    own, state = m.impressions, m.impressions.state
    number = state.count
    if number < own.limit.logs:
        state.count += 1
    else:
        least = 2 * _WORTH_OF_A_HISTORY
        for _ in range(_CONSIDERED):
            state.hand = (state.hand + 1) % state.count
            log = own.logs[state.hand]
            worth = np.int64(log.last_seconds) + _WORTH_OF_A_HISTORY * (m.users.rows[log.user].length > 0)
            if worth < least:
                least, number = worth, state.hand
        own.rows[own.logs[number].user].log = 0
    _wipe(own.logs[number], user)
    own.rows[user].log = number + 1
    return number


@routine
def erase(m: Model, user: int) -> None:
    """Drops the user's log, if any, and moves the last one into its place."""
    own, number = m.impressions, log_number(m, user)
    if number != NONE:
        own.state.count -= 1
        own.logs[number] = own.logs[own.state.count]
        own.rows[own.logs[number].user].log = number + 1
        own.rows[user].log = 0
        _wipe(own.logs[own.state.count], NONE)


@inline
def _join(given: Record, log: Record) -> None:
    """Adds one log's items to another. Its lists count as the later ones, as those just before a login are."""
    if log.lists + given.lists >= _MOST_LISTS:
        _wipe(log, log.user)
    for at in range(SLOTS):
        if given.items[at] == NONE:
            continue
        stamp, slot = given.stamps[at] + log.lists * SLOTS, slot_of(log, given.items[at])
        now, ours = np.int64(given.seconds[at]), (f32(0), f32(0))
        if slot == SLOTS:
            slot = _least_worth(log)
        else:
            now = max(now, np.int64(log.seconds[slot]))
            ours = fatigue(log, slot, now, f32(0))
        theirs = fatigue(given, at, now, f32(0))
        log.items[slot], log.stamps[slot], log.seconds[slot] = given.items[at], stamp, now
        log.ignored[slot], log.just_ignored[slot] = _units(ours[0] + theirs[0]), _units(ours[1] + theirs[1])
        log.weights[slot] = given.weights[at]
    log.lists, log.last_place = log.lists + given.lists, given.last_place
    log.last_seconds, log.unclicked = max(log.last_seconds, given.last_seconds), max(log.unclicked, given.unclicked)


@routine
def merge(m: Model, giver: int, taker: int) -> None:
    """Gives one user's impressions to another."""
    own, given, number = m.impressions, log_number(m, giver), log_number(m, taker)
    if given != NONE and number == NONE:
        own.logs[given].user, own.rows[taker].log, own.rows[giver].log = taker, given + 1, 0
    elif given != NONE:
        _join(own.logs[given], own.logs[number])
        erase(m, giver)
