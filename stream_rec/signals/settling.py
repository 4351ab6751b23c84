"""Makes a model that will learn nothing more rank for some hours ahead, and not for its last minutes."""

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.signals.activity import MEMORIES
from stream_rec.store.model import Model

LEAST_TICKS, LARGEST_SHARE = 2048, 0.25
"""Bounds on the clicks that pass: a number, and a share of all so far."""
_MINUTES, _DAYS = 0, 2
"""Two spans of the counts by the clock."""
_CHANCE_DEVIATIONS, _RUSH_SHARE, _MOST_RUSHED = 3, 0.2, 1000


def rushed_rows(m: Model) -> Array:
    """Gives the items that owe much of the last days' clicks to a rush in the last minutes.

    Such clicks have gone into vectors, co-visits and neighbours too, where time does not fade them.
    """
    activity = m.activity.rows[: len(m.items)]
    idle = np.maximum(0, m.clock.state["now"] - activity["last_click"])
    lately, usually = (activity["clicks"][:, span] * np.exp(-idle / MEMORIES[span]) for span in (_MINUTES, _DAYS))
    expected = usually * lately.sum() / max(1, usually.sum())
    excess = lately - expected - _CHANCE_DEVIATIONS * np.sqrt(1 + expected)
    rows = np.flatnonzero(excess > _RUSH_SHARE * usually)
    return rows[np.argsort(-excess[rows])[:_MOST_RUSHED]]


def skip_ahead(m: Model, hours: float) -> None:
    """Lets so much time pass, with its usual number of other clicks: short trends fade, and every visit is over."""
    clock, users, span = m.clock.state, m.users.rows[: len(m.users)], int(hours * 3_600_000)
    # Those who last clicked before the span tell how many events there had been by then.
    before = users["arrival"][(users["last_time"] < clock["now"] - span) & (users["length"] > 0)]
    share = 1 - (np.quantile(before, 0.99) if len(before) else 0) / max(1, int(clock["events"]))
    m.trend.state["ticks"] += max(LEAST_TICKS, min(LARGEST_SHARE, share) * m.trend.state["ticks"])
    clock["now"] += span
