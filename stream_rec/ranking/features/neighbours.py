"""Features from the histories of users who clicked the same items. All are 0 where those were not read."""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.simd import Lanes, load
from stream_rec.kernels.simd_math import f32
from stream_rec.ranking.features.feature import feature
from stream_rec.retrieval.sources.neighbours import KINDS
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_USUAL_SHARE = 1 / 200
"""A share of the neighbours at which evidence begins to tell."""


@feature(width=KINDS, log=True, scale=0.5, initial_weights=(0.1,) * KINDS)
def neighbour_evidence(m: Model, s: Scratch, candidate: Record) -> Lanes:
    return 1 + load(candidate.from_neighbours) * (1 / _USUAL_SHARE)


@feature(log=True, scale=0.3)
def neighbours_read(m: Model, s: Scratch, candidate: Record) -> Any:
    return f32(1) + f32(s.neighbours.state.windows) * f32(0.2)
