"""Fresh recommendations from a stream of clicks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_rec.engine.recommender import Recommender
    from stream_rec.errors import FilterError, InputError, StreamRecError, UnknownIdError
    from stream_rec.placements import Placements
    from stream_rec.ranking.answer import Answer, Reason, Recommendation
    from stream_rec.snapshot import Snapshot

__all__ = [
    "Answer",
    "FilterError",
    "InputError",
    "Placements",
    "Reason",
    "Recommendation",
    "Recommender",
    "Snapshot",
    "StreamRecError",
    "UnknownIdError",
]

_HOMES = {
    "Answer": "ranking.answer",
    "FilterError": "errors",
    "InputError": "errors",
    "Placements": "placements",
    "Reason": "ranking.answer",
    "Recommendation": "ranking.answer",
    "Recommender": "engine.recommender",
    "Snapshot": "snapshot",
    "StreamRecError": "errors",
    "UnknownIdError": "errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `stream-rec --help` does not wait for numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
