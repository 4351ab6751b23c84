"""q(j) proportional to exp(-popularity rank / lambda), with lambda a fixed share of the catalogue."""

import math

import numpy as np

from stream_rec.kernels.jit import routine
from stream_rec.model.chance import fraction
from stream_rec.model.tables import Tables
from stream_rec.model.trend import trends_of

LAMBDA_SHARE = 0.25


@routine
def fill_slots(m: Tables, negatives: int) -> None:
    items = len(m.popularity_order)
    scale, mass = LAMBDA_SHARE * items, 1 - math.exp(-1 / LAMBDA_SHARE)
    for slot in range(negatives):
        rank = min(items - 1, int(-scale * math.log(1 - fraction(m.core) * mass)))
        m.slot_items[slot] = m.popularity_order[rank]
        m.slot_draws[slot] = negatives * math.exp(-rank / scale) * (1 - math.exp(-1 / scale)) / mass


def sort(m: Tables) -> None:
    trends = trends_of(m, np.arange(m.core["items"]))
    m.popularity_order = np.argsort(-trends, kind="stable").astype(np.int32)
