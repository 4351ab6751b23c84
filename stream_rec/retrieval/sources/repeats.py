"""The user's own last items, where the `repeats` setting lets them come back."""

from typing import Any

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd_math import f32
from stream_rec.retrieval.query import OWN_RECENCY, OWN_TIMES, enter, own_clicks, place_of
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

OWN_CANDIDATES = 48
_RECENCY_SCALE, _PRIOR_CLICKS = f32(0.3), 4


@inline
def _clicks_read(m: Model, history: Array) -> int:
    return len(history) if m.config.values.repeats and m.config.values.rerank else 0


@inline
def _propose(m: Model, s: Scratch, history: Array, request: Any) -> None:
    for back in range(min(OWN_CANDIDATES, _clicks_read(m, history))):
        click = history[len(history) - 1 - back]
        place = enter(m, s, click.item)
        if place >= 0:
            s.query.candidates[place].own_clicks = own_clicks(m, click)


@inline
def _add_evidence(m: Model, s: Scratch, history: Array, request: Any) -> None:
    """Tells every candidate that is in the history how lately and how often it was clicked."""
    for back in range(_clicks_read(m, history)):
        click = history[len(history) - 1 - back]
        place = place_of(s, click.item)
        if place >= 0:
            evidence = s.query.candidates[place].evidence
            s.query.candidates[place].own_clicks = own_clicks(m, click)
            evidence[OWN_RECENCY] = _RECENCY_SCALE / f32(back + 1)
            evidence[OWN_TIMES] = f32(click.times) / f32(len(history) + _PRIOR_CLICKS)


SOURCE = CandidateSource(_propose, add_evidence=_add_evidence)
