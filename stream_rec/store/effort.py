"""The extra training that a young model gets. It goes by counts of work, never by the clock, and so is repeatable."""

from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.store.model import Model

YOUTH = 2_000_000
"""Clicks that have counted."""
_FIRST_ALLOWANCE, _CLICKS_TO_HALVE = 30_000, 100_000
"""Over the whole of YOUTH, the allowances add up to 9 seconds."""


@inline
def is_young(m: Model) -> Any:
    return m.config.values.thorough and m.recent.state.count < YOUTH


@inline
def reranker_allowance(m: Model) -> Any:
    """Gives the nanoseconds of counted work that a young model's reranker may have for each click."""
    return _FIRST_ALLOWANCE / (1 + m.recent.state.count / _CLICKS_TO_HALVE)


def clicks_a_millisecond(m: Model) -> int | None:
    """Gives about how many clicks a young model learns in that time, and None for any other."""
    clicks = int(m.recent.state["count"])
    young = m.settings.effort == "thorough" and m.settings.blend and m.config.values["train"] and clicks < YOUTH
    return int(1e6 / _FIRST_ALLOWANCE * (1 + clicks / _CLICKS_TO_HALVE)) if young else None
