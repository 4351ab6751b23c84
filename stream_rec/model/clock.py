"""Event time, in milliseconds, kept so that a few wrong dates do not move it."""

from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.model.layout import Record
from stream_rec.model.tables import Tables

DAY = 86_400_000
AGREEMENT = 16


@inline
def is_dated(m: Tables, time: int) -> Any:
    """A time before 1970, NO_TIME among them, or years ahead is no time."""
    return 0 <= time <= m.rules.latest_time


@inline
def advance(core: Record, time: int) -> None:
    """`now` is the median of the last three times. `clock`, which expires things, needs AGREEMENT events in a row."""
    times = core.last_times
    older, old = (times[1], times[2]) if core.timed else (time, time)
    times[1], times[2] = old, time
    core.now = max(min(older, old), min(max(older, old), time))
    core.earliest_lately = min(core.earliest_lately, time) if core.timed % AGREEMENT else time
    core.timed += 1
    if core.timed % AGREEMENT == 0:
        core.clock = max(core.clock, core.earliest_lately)
        if core.timed == AGREEMENT:
            core.clock_start = core.now
