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

TRIAL_EVERY = 5
_MEMORY = 10_000
"""Trials. No fewer may switch the neighbours off, as a new reranker has yet to learn their use."""
_WORTH = 0.008
"""Nats of loss that they must save on a click."""
_STANDARD_ERRORS, _LEAST_TRIALS = 2, 500


class NeighbourUse(Component):
    name = "neighbour_use"
    state: Record = scalars(
        on=Column("?", initial=lambda settings: settings.effort == "thorough"), trials="i8", gain="f4", variance="f4"
    )


@inline
def note_trial(m: Model, gain: Any) -> None:
    """Takes in the loss that the neighbours saved, and switches once its mean is clearly past _WORTH."""
    state = m.neighbour_use.state
    state.trials += 1
    rate, surprise = f32(1 / min(_MEMORY, state.trials)), gain - state.gain
    state.gain += rate * surprise
    state.variance += rate * (surprise * surprise - state.variance)
    is_clear = (state.gain - _WORTH) ** 2 > _STANDARD_ERRORS**2 * state.variance * rate
    if is_clear and state.trials >= (_MEMORY if state.on else _LEAST_TRIALS):
        state.on = state.gain > _WORTH
