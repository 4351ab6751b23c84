"""The stream's count of events and its time, in milliseconds, kept so that wrong clocks do no harm.

`now` follows the events closely, and gives the pauses. Expiry and forgetting go by `present` and `agreed`, which only
witnesses move: events of different users in a row, whose times pass neither the broker's nor this machine's.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import Column, Component, scalars
from stream_rec.store.model import Model

DAY = 86_400_000
LEEWAY = 3_600_000
"""How far a sound time may be ahead of this machine: as far as Kafka lets a message be ahead of its broker."""
CHECKS_A_LIFETIME = 32
"""How often expiry looks, within `user_days` or `item_days`."""
BELIEVABLE_FUTURE = 5 * 365 * DAY
NEVER = 2**62
AGREEMENT = 16


class Clock(Component):
    name = "clock"
    state: Record = scalars(
        events="i8",
        now="i8",  # the median of the last three times
        last_times=Column("i8", 2),
        timed="i8",
        present="i8",  # the median of the last three witnesses' times
        witnessed=Column("i8", 2),
        witnesses="i8",
        last_witness="i8",  # a few bits of the hash of that user's id
        agreed="i8",  # the latest time that AGREEMENT witnesses in a row have reached
        first_agreed="i8",
        earliest_lately="i8",
        expiry_due="i8",
    )


def expiry_period(settings: ModelSettings) -> float:
    """Gives the milliseconds between two looks of expiry: infinity if nothing expires."""
    return min(settings.user_days or math.inf, settings.item_days or math.inf) * DAY / CHECKS_A_LIFETIME


def witness_leeway(settings: ModelSettings) -> int:
    """Gives how far a witness may be ahead of this machine. Expiry waits as much longer, and so is never early.

    With none, an event just ahead of this machine would be a witness in a replay but not in the first reading.
    """
    return int(min(LEEWAY, expiry_period(settings)))


@inline
def is_dated(m: Model, time: int) -> Any:
    """Tells whether a time can be used. One before 1970, NO_TIME among them, or years ahead cannot."""
    return 0 <= time <= m.config.values.machine_time + BELIEVABLE_FUTURE


@inline
def is_ahead_of_machine(m: Model, time: int) -> Any:
    return time > m.config.values.machine_time + LEEWAY


@inline
def bound_by_broker(received: int) -> int:
    """Gives the latest that an event can have happened, from its message's timestamp if it has one."""
    return received if received > 0 else NEVER


@inline
def later_of(m: Model, seen_at: int, time: int) -> int:
    """Moves a row's time of last activity. A late event does not age the row, and a stray date does not stick."""
    return time if is_ahead_of_machine(m, seen_at) else max(seen_at, time)


@inline
def _median_with(last_two: Array, count: int, time: int) -> Any:
    """Gives the median of a time and the two before it, and keeps it among those."""
    older, old = (last_two[0], last_two[1]) if count else (time, time)
    last_two[0], last_two[1] = old, time
    return max(min(older, old), min(max(older, old), time))


@inline
def advance(clock: Record, time: int) -> None:
    clock.now = _median_with(clock.last_times, clock.timed, time)
    clock.timed += 1


@inline
def witness(m: Model, user_hash: Any, time: int) -> None:
    """Takes an event's time into `present` and `agreed`, unless it is ahead or the same user gave the last one."""
    clock, user = m.clock.state, 1 + np.int64(user_hash >> np.uint64(48))
    if user == clock.last_witness or time > m.config.values.machine_time + m.config.values.witness_leeway:
        return
    clock.last_witness, clock.present = user, _median_with(clock.witnessed, clock.witnesses, time)
    clock.earliest_lately = min(clock.earliest_lately, time) if clock.witnesses % AGREEMENT else time
    clock.witnesses += 1
    if clock.witnesses % AGREEMENT == 0:
        clock.agreed = max(clock.agreed, clock.earliest_lately)
        if clock.witnesses == AGREEMENT:
            clock.first_agreed = clock.present
