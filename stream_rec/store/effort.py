"""The extra training that a young model gets. It goes by counts of work, never by the clock, and so is repeatable."""

from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.settings.model import ModelSettings
from stream_rec.store.model import Model

YOUTH = 2_000_000
"""Clicks that have counted."""
_FIRST_ALLOWANCE, _CLICKS_TO_HALVE = 30_000, 150_000
"""Over the whole of YOUTH, the reranker's allowances add up to 8.4 seconds."""
_NEGATIVES_FACTOR, _MOST_ADDED_NEGATIVES = 6, 80


@inline
def is_young(m: Model) -> Any:
    return m.config.values.thorough and m.recent.state.count < YOUTH


def _allowance(clicks: int) -> float:
    return _FIRST_ALLOWANCE * (1 - clicks / YOUTH) / (1 + clicks / _CLICKS_TO_HALVE)


reranker_allowance = inline(_allowance)
"""Gives the nanoseconds of counted work that a young model's reranker may have for its next click."""


def young_negatives(settings: ModelSettings) -> int:
    """Gives a young model's negatives. Only the corrected softmax is the same loss with any number of them."""
    more = min(_NEGATIVES_FACTOR * settings.negatives, settings.negatives + _MOST_ADDED_NEGATIVES)
    return more if settings.loss == "softmax" else settings.negatives


def clicks_a_millisecond(m: Model) -> int | None:
    """Gives about how many clicks a young model learns in that time, and None for any other."""
    clicks, config = int(m.recent.state["count"]), m.config.values
    return int(1e6 / _allowance(clicks)) if clicks < YOUTH and config["thorough"] and config["train"] else None
