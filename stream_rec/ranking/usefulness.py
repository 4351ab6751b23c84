"""Switches the neighbours off on a stream where they earn less than they cost, and on again if that changes.

Some training steps are trials, which score their click both with the neighbours' features and without. A trial trains
the case that is not in use, so that the reranker stays fit for both and the comparison is fair.
"""

from typing import Any

from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd_math import f32
from stream_rec.store.component import Column, Component, scalars
from stream_rec.store.model import Model

TRIAL_EVERY = 8
_LEAST_TRIALS, _MEMORY = 500, 2000
_WORTH_STARTING, _WORTH_KEEPING = 0.015, 0.008
"""Nats of loss that a click saves."""


class NeighbourUse(Component):
    name = "neighbour_use"
    state: Record = scalars(on=Column("?", initial=True), trials="i8", gain="f4")


@inline
def note_trial(m: Model, gain: Any) -> None:
    state = m.neighbour_use.state
    state.trials += 1
    state.gain += (gain - state.gain) / f32(min(_MEMORY, state.trials))
    if state.trials >= _LEAST_TRIALS:
        state.on = state.gain > (_WORTH_KEEPING if state.on else _WORTH_STARTING)
