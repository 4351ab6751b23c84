"""q(j) proportional to exp(-popularity rank / lambda), with lambda a fixed share of the catalogue."""

import math

import numpy as np

from stream_rec.embeddings.batch import OTHER, MiniBatch, read_trends
from stream_rec.embeddings.samplers import mixed
from stream_rec.embeddings.samplers.sampler import Sampler
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import routine
from stream_rec.kernels.random import fraction
from stream_rec.signals.trend import trends_of
from stream_rec.store.component import Component, whole
from stream_rec.store.model import Model

LAMBDA_SHARE = 0.25


class PopularityOrder(Component):
    name = "geometric"
    order: Array = whole("i4", training_only=True)


@routine
def draw(m: Model, batch: MiniBatch) -> int:
    items, negatives = len(m.geometric.order), m.config.values.negatives
    if not items:
        return mixed.draw(m, batch)
    scale, mass = LAMBDA_SHARE * items, 1 - math.exp(-1 / LAMBDA_SHARE)
    for slot in range(negatives):
        rank = min(items - 1, int(-scale * math.log(1 - fraction(m.random.state) * mass)))
        batch.items[slot], batch.kinds[slot] = m.geometric.order[rank], OTHER
        batch.draws[slot] = negatives * math.exp(-rank / scale) * (1 - math.exp(-1 / scale)) / mass
    return read_trends(m, batch, negatives)


def refresh(m: Model) -> None:
    m.geometric.order = np.argsort(-trends_of(m, np.arange(len(m.items))), kind="stable").astype(np.int32)


SAMPLER = Sampler("geometric", draw, refresh, components=(PopularityOrder,))
