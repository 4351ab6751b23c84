"""The runs and arms that request ids have named, with the sums over each arm's users.

A run is one experiment on a placement, or the placement outside any experiment. An arm is one variant of a run.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.outcomes.request_ids import ALL_USERS, LONGEST_LABEL, is_intact, run_of, share_of
from stream_rec.store.clock import DAY, NEVER
from stream_rec.store.component import NONE, USERS, Column, Component, Growth, pool, scalars, whole
from stream_rec.store.ids import Text, hash_of

MOST_ARMS = 256
FOLLOW_UP = 7 * DAY
"""Purchases count for so long after a run's last list. Then it has ended."""
BANDS, LOWEST_BAND = 40, -4
"""Band b has the users whose revenue is under 2 ** (b + LOWEST_BAND), and not in a lower band. The last has no end."""
TOTALS: dict[str, Column | str] = {
    **dict.fromkeys(("users", "crossed_users", "lists", "impressions", "clicks", "clickers"), "f8"),
    **dict.fromkeys(("impressions_squared", "clicks_squared", "clicks_by_impressions"), "f8"),
    **dict.fromkeys(("buyers", "purchases", "credited_purchases", "credited_revenue"), "f8"),
    **dict.fromkeys(("spenders", "revenue", "revenue_squared"), Column("f8", BANDS)),
}
_ARMS, _RUNS = (Growth(counter, per_change=1, budgeted=False) for counter in ("count", "run_count"))


class Arms(Component):
    name, side = "arms", USERS
    state: Record = scalars(
        count="i8",
        run_count="i8",
        last_serial="i8",
        unreadable="i8",  # lists, clicks and purchases with a request id that is not ours
        active_until=Column("i8", initial=-1),  # when the last run will have ended
        day_end=Column("i8", initial=NEVER),
        maintenance_due="?",
    )
    hashes: Array = pool("u8", _ARMS)
    run_of: Array = pool("i8", _ARMS)
    labels: Array = pool({"text": Column("u1", LONGEST_LABEL)}, _ARMS)
    totals: Array = pool(TOTALS, _ARMS)
    run_hashes: Array = pool("u8", _RUNS)
    runs: Array = pool(
        {
            **dict.fromkeys(("serial", "since", "until", "shares"), "i8"),
            **dict.fromkeys(("is_experiment", "closed"), "?"),  # a closed run counts nothing more
        },
        _RUNS,
    )

    def __len__(self) -> int:
        return int(self.state["count"])

    @property
    def held_runs(self) -> Array:
        return self.runs[: int(self.state["run_count"])]


class DailyTotals(Component):
    """Each arm's totals as they stood at the end of each day."""

    name, side = "daily_totals", USERS
    days: Array = whole({"arm": "u8", "day": "i8", **TOTALS})


@inline
def _find(hashes: Array, count: int, hashed: Any) -> int:
    for at in range(count):
        if hashes[at] == hashed:
            return at
    return NONE


@inline
def find_arm(arms: Arms, label: Text) -> int:
    return _find(arms.hashes, arms.state.count, hash_of(*label))


@routine
def add_arm(arms: Arms, label: Text, time: int) -> int:
    """Adds the arm that a label names. Gives NONE if it is damaged, or if its run's shares have no room for it."""
    if not is_intact(label):
        return NONE
    state, (text, start, stop), share = arms.state, label, share_of(label)
    run_hash, is_experiment = run_of(label)
    at = _find(arms.run_hashes, state.run_count, run_hash)
    if not 0 < share <= ALL_USERS - (0 if at == NONE else arms.runs[at].shares):
        return NONE
    if at == NONE:
        at, state.run_count, state.last_serial = state.run_count, state.run_count + 1, state.last_serial + 1
        run, arms.run_hashes[at] = arms.runs[at], run_hash
        run.serial, run.since, run.is_experiment = state.last_serial, time, is_experiment
    arms.runs[at].shares += share
    arm: int = state.count
    arms.hashes[arm], arms.run_of[arm] = hash_of(*label), at
    for place in range(stop - start):
        arms.labels[arm].text[place] = text[start + place]
    state.count += 1
    state.maintenance_due |= state.count >= MOST_ARMS or state.day_end == NEVER
    return arm


@inline
def tally_lists(arms: Arms, participant: Record, sign: int) -> None:
    """Adds a user's impressions and clicks to their arm's totals, or with a sign of -1 takes them out."""
    totals, shown, clicks = arms.totals[participant.arm], np.float64(participant.impressions), participant.clicks
    totals.lists += sign * participant.lists
    totals.impressions += sign * shown
    totals.clicks += sign * clicks
    totals.clickers += sign * (clicks > 0)
    totals.impressions_squared += sign * shown * shown
    totals.clicks_squared += sign * clicks * clicks
    totals.clicks_by_impressions += sign * clicks * shown


@routine
def tally(arms: Arms, participant: Record, sign: int) -> None:
    """Does so with all that is counted on the user."""
    totals, revenue = arms.totals[participant.arm], participant.revenue
    tally_lists(arms, participant, sign)
    totals.users += sign
    totals.crossed_users += sign * participant.crossed
    totals.buyers += sign * (participant.purchases > 0)
    totals.purchases += sign * participant.purchases
    totals.credited_purchases += sign * participant.credited_purchases
    totals.credited_revenue += sign * participant.credited_revenue
    if revenue > 0:
        band = min(BANDS - 1, max(0, math.frexp(revenue)[1] - LOWEST_BAND))
        totals.spenders[band] += sign
        any_left = totals.spenders[band] > 0  # an empty band keeps no rounding error
        totals.revenue[band] = (totals.revenue[band] + sign * revenue) * any_left
        totals.revenue_squared[band] = (totals.revenue_squared[band] + sign * revenue * revenue) * any_left
