"""The items that trend most. In serving, `search` weighs them with the rest."""

from typing import Any

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.retrieval.query import enter
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

HOT_CANDIDATES = 40


@inline
def _propose(m: Model, s: Scratch, history: Array, request: Any) -> None:
    for index in range(min(HOT_CANDIDATES, m.hot.state.count)):
        enter(m, s, m.hot.state.items[index])


SOURCE = CandidateSource(_propose, in_serving=False)
