"""Keeps the counts within their memory, and records each day's totals."""

import logging
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.outcomes.arms import FOLLOW_UP, MOST_ARMS, TOTALS, Arms, DailyTotals
from stream_rec.outcomes.keyed import LogHeads, Participants
from stream_rec.outcomes.logs import EventLog, ImpressionLog, compact
from stream_rec.settings.model import ModelSettings
from stream_rec.store.clock import DAY, NEVER
from stream_rec.store.component import USERS, Component, allocate, transient
from stream_rec.store.model import Model

logger = logging.getLogger(__name__)

_PARTICIPANTS_SHARE = 1 / 4
"""Of the users' memory."""
_LEFT_AFTER_DROPPING = 3 / 4
_FEWEST_HEADS, _HEADS_GROWTH = 4096, 1.25
_MOST_DAILY_TOTALS = 4096


class OutcomeLimits(Component):
    name, side = "outcome_limits", USERS
    most: Record = transient({"participants": "i8", "log_heads": "i8"}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        entry_bytes = sum(array.element_bytes for array in m.capacity.growing if array.counted_by is m.participants)
        self.most["participants"] = m.capacity.own_bytes(USERS) * _PARTICIPANTS_SHARE // entry_bytes
        self.limit_heads(m)
        # With less memory than before, the tables must shrink first: evicting users would never do it.
        is_over = len(m.participants) >= self.most["participants"] or len(m.log_heads) >= self.most["log_heads"]
        m.arms.state["maintenance_due"] |= is_over

    def limit_heads(self, m: Model) -> None:
        logged = m.impression_log.limits["size"] + m.event_log.limits["size"]
        self.most["log_heads"] = max(_FEWEST_HEADS, min(logged, m.log_heads.state["after_pruning"]) * _HEADS_GROWTH)


COMPONENTS = (Arms, DailyTotals, Participants, LogHeads, ImpressionLog, EventLog, OutcomeLimits)


@inline
def is_due(arms: Record, clock: Record) -> Any:
    """Takes the states of those components. Python calls its `py_func`."""
    return arms["maintenance_due"] | (clock["agreed"] >= arms["day_end"])


def maintain(m: Model) -> None:
    state, most = m.arms.state, m.outcome_limits.most
    if m.clock.state["agreed"] >= state["day_end"] > DAY:  # at 0, the stream's time was not known yet
        _record_day(m)
    if len(m.arms):
        state["day_end"] = (m.clock.state["agreed"] // DAY + 1) * DAY
    if len(m.arms) >= MOST_ARMS:
        _drop_least_used_runs(m)
    if is_short := len(m.participants) >= most["participants"]:
        _free_participants(m)
    if is_short or len(m.log_heads) >= most["log_heads"]:
        heads = m.log_heads.held
        m.log_heads.keep((heads["impression"] >= m.impression_log.oldest) | (heads["event"] >= m.event_log.oldest))
        m.log_heads.state["after_pruning"] = len(m.log_heads)
        m.outcome_limits.limit_heads(m)
    state["maintenance_due"] = False
    if not len(m.arms):
        state["day_end"] = NEVER


def expire(m: Model, cutoff: float) -> None:
    """Drops the entries of users who have been idle since `cutoff`. The totals keep what they did."""
    for table in (m.participants, m.log_heads):
        table.keep(table.held["time"] >= cutoff)


def _has_ended(m: Model) -> Array:
    """Tells of each run whether it has."""
    ended: Array = m.arms.held_runs["until"] + FOLLOW_UP < m.clock.state["agreed"]
    return ended


def _record_day(m: Model) -> None:
    arms, runs = m.arms, m.arms.held_runs
    is_counting = ~runs["closed"] & (runs["until"] + FOLLOW_UP >= arms.state["day_end"] - DAY)
    chosen = np.flatnonzero(is_counting[arms.run_of[: len(arms)]])
    today = allocate(len(chosen), m.daily_totals.days.dtype)
    today["arm"], today["day"] = arms.hashes[chosen], arms.state["day_end"] // DAY - 1
    for name in TOTALS:
        today[name] = arms.totals[name][chosen]
    m.daily_totals.days = np.concatenate([m.daily_totals.days, today])[-_MOST_DAILY_TOTALS:]


def _drop_least_used_runs(m: Model) -> None:
    """Drops the runs that have ended, and then those with the fewest users, which is where forged ids go."""
    run_of, runs = m.arms.run_of[: len(m.arms)], len(m.arms.held_runs)
    users = np.bincount(run_of, m.arms.totals["users"][: len(m.arms)], runs)
    order = np.lexsort((-users, _has_ended(m)))
    keep = np.zeros(runs, bool)
    keep[order] = np.cumsum(np.bincount(run_of, minlength=runs)[order]) <= MOST_ARMS * _LEFT_AFTER_DROPPING
    _keep_runs(m, keep)


def _free_participants(m: Model) -> None:
    """Closes whole runs, since dropping some of a run's users would bias it: ended ones, then plain, then the largest.

    A closed experiment keeps its result. A placement with no experiment starts counting again.
    """
    runs, run_of = m.arms.held_runs, m.arms.run_of[m.participants.held["arm"]]
    sizes, excess = np.bincount(run_of, minlength=len(runs)), len(run_of)
    excess -= int(m.outcome_limits.most["participants"] * _LEFT_AFTER_DROPPING)
    for run in np.lexsort((-sizes, runs["is_experiment"], ~(ended := _has_ended(m)))):
        if excess > 0 and sizes[run]:
            runs["closed"][run], excess = True, excess - sizes[run]
            if runs["is_experiment"][run] and not ended[run]:
                logger.warning("an experiment is closed at %s users, as no more fit in memory", f"{sizes[run]:,}")
    m.participants.keep(~runs["closed"][run_of])
    _keep_runs(m, runs["is_experiment"] | ~runs["closed"])


def _keep_runs(m: Model, keep: Array) -> None:
    arms, count = m.arms, len(m.arms)
    keep_arms = keep[arms.run_of[:count]]
    m.participants.keep(keep_arms[m.participants.held["arm"]])
    m.participants.held["arm"] = (np.cumsum(keep_arms) - 1)[m.participants.held["arm"]]
    arms.run_of[:count] = (np.cumsum(keep) - 1)[arms.run_of[:count]]
    m.daily_totals.days = m.daily_totals.days[np.isin(m.daily_totals.days["arm"], arms.hashes[:count][keep_arms])]
    for records in (arms.hashes, arms.run_of, arms.labels, arms.totals):
        arms.state["count"] = compact(records, keep_arms)
    for records in (arms.run_hashes, arms.runs):
        arms.state["run_count"] = compact(records, keep)
