"""The items that a query has chances for from elsewhere than the reranker: see `ranking/mixture.py`."""

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.retrieval.query import enter, enter_unfiltered, passes, place_of
from stream_rec.retrieval.sources.search import ALLOWED, Search
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.signals.covisits import COVISIT_SLOTS
from stream_rec.store import scratch
from stream_rec.store.component import NONE, Column, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.store.tally import Tally

_HOT_ANCHORS, _SHORTLIST_MARGIN = 16, 40


class Chances(Tally):
    """By item."""

    name = "chances"
    mixture: Record = transient(
        {
            "share": "f4",  # of the reranker's own chances
            "anchors": Column("i4", _HOT_ANCHORS + COVISIT_SLOTS),
            "anchor_count": "i8",
        },
        None,
    )


@inline
def _anchor(m: Model, s: Scratch, item: int) -> None:
    mixture = s.chances.mixture
    if item != NONE and enter_unfiltered(m, s, item) >= 0:
        for other in mixture.anchors[: mixture.anchor_count]:
            if other == place_of(s, item):
                return
        mixture.anchors[mixture.anchor_count] = place_of(s, item)
        mixture.anchor_count += 1


@routine
def _enter_likeliest(m: Model, s: Scratch, history: Array, search: Search) -> None:
    """Enters the likeliest that pass, and some anchors: likely next clicks that do not depend on the filter."""
    if search.among < ALLOWED:
        for entry in s.chances.entries[: s.chances.state.count]:
            if place_of(s, entry.key) >= -1 and passes(m, entry.key, search.where, True):
                scratch.offer(s.top, 2 * search.k + _SHORTLIST_MARGIN, entry.key, entry.sum)
        for at in range(scratch.finish(s.top)):
            enter(m, s, s.top.items[at])
    s.chances.mixture.anchor_count = 0
    for at in range(min(_HOT_ANCHORS, m.hot.state.count)):
        _anchor(m, s, m.hot.state.items[at])
    for slot in range(COVISIT_SLOTS if len(history) else 0):
        _anchor(m, s, m.covisits.rows[history[len(history) - 1].item].items[slot])


@inline
def _propose(m: Model, s: Scratch, history: Array, search: Search) -> None:
    if s.chances.state.count:
        _enter_likeliest(m, s, history, search)


SOURCE = CandidateSource(_propose, in_training=False)
