"""Features from the evidence that the candidate sources gathered: co-visits, and the user's own clicks."""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.simd import Lanes, load
from stream_rec.kernels.simd_math import exp, f32, zeros_like
from stream_rec.ranking.features.feature import feature
from stream_rec.retrieval.query import EVIDENCE, RECENT_NEAR, RECENT_NEXT
from stream_rec.signals.trend import SLOWEST
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

_USUAL_SHARE = 1 / 80
"""A share of a co-visit row at which evidence begins to tell."""
_TRUST_IN_EMBEDDINGS = f32(0.6)
_REPEAT_SCALE, _PRIOR_CLICKS = f32(2), f32(8)
_LIFT_WEIGHTS = {RECENT_NEXT: 0.4, RECENT_NEAR: 0.8}


@feature(width=EVIDENCE, log=True, scale=0.5)
def evidence_strength(m: Model, s: Scratch, candidate: Record) -> Lanes:
    return 1 + load(candidate.evidence) * (1 / _USUAL_SHARE)


@feature(width=EVIDENCE, log=True, scale=0.5, initial_weights=tuple(_LIFT_WEIGHTS.get(at, 0) for at in range(EVIDENCE)))
def evidence_lift(m: Model, s: Scratch, candidate: Record) -> Lanes:
    """Gives the evidence against what the embeddings and the trend expect."""
    evidence, product = (
        load(candidate.evidence),
        abs(candidate.product) if m.config.values.absolute else candidate.product,
    )
    score = (product + m.items.rows[candidate.row].bias) * _TRUST_IN_EMBEDDINGS
    return 1 + evidence * (exp(zeros_like(evidence) - score) * (f32(1000) / candidate.trend_per_mille))


@feature(initial_weights=(1,))
def repeat_rate(m: Model, s: Scratch, candidate: Record) -> Any:
    """Gives 0 for an item that is new to the user. For a repeat, it grows with the other clickers' clicks on it."""
    if not candidate.own_clicks:
        return f32(0)
    others: Any = max(0, np.int64(m.clickers.heads[candidate.row].added) - 1)
    return f32(2) + _REPEAT_SCALE * math.log(
        (candidate.clicks[SLOWEST] + _PRIOR_CLICKS) / (f32(others) + _PRIOR_CLICKS)
    )
