"""The table of users, with when and how often each has clicked."""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd_math import f32
from stream_rec.store import ids
from stream_rec.store.clock import DAY, LEEWAY, is_ahead_of_machine
from stream_rec.store.component import NONE, USERS, packed
from stream_rec.store.ids import Table, Text
from stream_rec.store.model import Model

RATE_TIME, RATE_EVENTS = DAY, 100_000
"""A user's click rate halves after this much time, or this many events of others."""
MUTED_RATE = 1000
"""A user with more clicks than this in about a day changes only their own history."""
TICKS_LOST_TO_RATE = f32(0.05)
"""A click counts for 1 / (1 + this times the user's other clicks of the day) in the trends."""
STRAY = 30 * DAY
"""One user's times that are so far ahead of everyone else's are wrong."""


class Users(Table):
    name = side = USERS
    rows_per_click, rows_per_change = 1, 2
    activity = packed(
        USERS,
        last_time="i8",  # of the click that arrived last
        latest_time="i8",  # of all the user's clicks and logins
        credible_time="i8",  # the latest that no stray date can explain
        seen_at="i8",  # the time that expiry goes by
        arrival="f4",  # the count of events at the last click
        click_rate="f4",
    )


@routine
def user_row(m: Model, name: Text) -> Any:
    """Gives the id's row, which is made if the id is new."""
    row = ids.look_up(m.users, name)
    if row == NONE:
        row = ids.add(m.users, name)
        user, clock = m.users.rows[row], m.clock.state
        user.owner, user.next_alias, user.arrival = NONE, NONE, clock.events
        user.seen_at = max(clock.present, clock.agreed)
    return row


@inline
def note_time(m: Model, user: Record, time: int, broker_time: int) -> None:
    """Records an event's date, for a later forget. One far ahead of the stream is credible only up to the stream's."""
    clock, now = m.clock.state, m.clock.state.now
    credible = min(broker_time, time if time <= max(now + LEEWAY, user.latest_time) else now)
    if not is_ahead_of_machine(m, credible) and (clock.witnesses < 2 or credible <= clock.present + STRAY):
        user.credible_time = max(user.credible_time, credible)
    user.latest_time = max(user.latest_time, time)


@inline
def count_in_click_rate(clock: Record, user: Record, time: int) -> Any:
    """Adds a click to the user's rate, which is about their clicks in the last day, and gives that."""
    days = f32(max(0, time - max(user.last_time, user.seen_at))) * f32(1 / RATE_TIME)
    rest = days + max(f32(0), f32(clock.events - 1) - user.arrival) * f32(1 / RATE_EVENTS)
    user.click_rate = user.click_rate / (f32(1) + rest) + f32(1)
    return user.click_rate
