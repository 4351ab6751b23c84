"""What the report has counted on one user."""

from datetime import datetime

import numpy as np
from msgspec import Struct

from stream_rec.events.columns import Id, ids_from_list
from stream_rec.experiments.report import Counts, moment
from stream_rec.outcomes.crediting import locate_user
from stream_rec.store.component import NONE
from stream_rec.store.model import Model


class Participation(Struct):
    placement: str
    variant: str
    first_shown: datetime
    lists: int
    impressions: int
    clicks: int
    purchases: int
    revenue: float
    credited_purchases: int
    credited_revenue: float


class UserOutcomes(Struct):
    placements: list[Participation]
    logged_impressions: int
    logged_events: int
    """Kept for crediting, each as a time, any revenue, and hashes of its item and request id."""


_FIGURES = Participation.__struct_fields__[3:]


def outcomes_of(m: Model, user: Id) -> UserOutcomes:
    """Takes the id that owns the history. The user may have been evicted."""
    (text, offsets), labels = ids_from_list([user]), Counts.of(m).labels
    places = np.empty(len(m.arms.held_runs), np.int64)
    at = locate_user(m, text, int(offsets[1]), places)
    placements = [
        Participation(label.placement, label.variant, moment(entry["first_shown"]), *entry[list(_FIGURES)].item())
        for entry in m.participants.entries[places[places != NONE]]
        if (label := labels[entry["arm"]])
    ]
    impression, event = (0, 0) if at == NONE else m.log_heads.entries[["impression", "event"]][at].item()
    return UserOutcomes(placements, m.impression_log.length_from(impression), m.event_log.length_from(event))
