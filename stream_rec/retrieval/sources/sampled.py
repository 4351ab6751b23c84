"""Random items, which in training stand for the rest of the catalogue, and then the clicked item itself."""

from stream_rec.embeddings.samplers import mixed
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import load, store
from stream_rec.retrieval.query import enter
from stream_rec.retrieval.sources.source import CandidateSource
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

NEGATIVES = 32
SLOTS = NEGATIVES + 1
_POPULARITY_SHARE, _ADAPTIVE_SHARE = 0.5, 0.25


@inline
def _propose(m: Model, s: Scratch, history: Array, clicked: int) -> None:
    """Leaves the items and their m q in the first SLOTS slots of the batch."""
    batch = s.batch
    s.query.state.unsampled, batch.items[NEGATIVES] = s.query.state.count, clicked
    store(batch.embedded[0].vector, load(s.query.state.context))
    adaptive_share = _ADAPTIVE_SHARE if m.config.values.adaptive_share else 0.0
    mixed.draw_mixture(m, batch, NEGATIVES, 1, _POPULARITY_SHARE, adaptive_share, SLOTS)
    for slot in range(SLOTS):
        enter(m, s, batch.items[slot])


SOURCE = CandidateSource(_propose, in_serving=False)
