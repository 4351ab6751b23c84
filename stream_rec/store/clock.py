"""The stream's count of events and its time, in milliseconds, kept so that a few wrong dates do not move it."""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline
from stream_rec.store.component import Column, Component, scalars
from stream_rec.store.model import Model

DAY = 86_400_000
AGREEMENT = 16


class Clock(Component):
    name = "clock"
    state: Record = scalars(
        events="i8",
        now="i8",  # the median of the last three times
        last_times=Column("i8", 3),
        timed="i8",
        agreed="i8",  # the latest time that AGREEMENT events in a row have reached; expiry goes by it
        first_agreed="i8",
        earliest_lately="i8",
        expiry_due="i8",
    )


@inline
def is_dated(m: Model, time: int) -> Any:
    """Tells whether a time can be used. One before 1970, NO_TIME among them, or years ahead cannot."""
    return 0 <= time <= m.config.values.latest_time


@inline
def advance(clock: Record, time: int) -> None:
    """Takes an event's time into `now` and `agreed`."""
    times = clock.last_times
    older, old = (times[1], times[2]) if clock.timed else (time, time)
    times[1], times[2] = old, time
    clock.now = max(min(older, old), min(max(older, old), time))
    clock.earliest_lately = min(clock.earliest_lately, time) if clock.timed % AGREEMENT else time
    clock.timed += 1
    if clock.timed % AGREEMENT == 0:
        clock.agreed = max(clock.agreed, clock.earliest_lately)
        if clock.timed == AGREEMENT:
            clock.first_agreed = clock.now
