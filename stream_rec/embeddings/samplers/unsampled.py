"""For the losses that sample nothing: every item is a negative, or none is."""

from stream_rec.embeddings.batch import OTHER, MiniBatch, read_trends
from stream_rec.embeddings.samplers import mixed
from stream_rec.kernels.jit import inline, routine
from stream_rec.store.model import Model


@routine
def _every_item(m: Model, batch: MiniBatch) -> int:
    for slot in range(m.items.state.count):
        batch.items[slot], batch.draws[slot], batch.kinds[slot] = slot, 1, OTHER
    return read_trends(m, batch, m.items.state.count)


@inline
def _no_item(m: Model, batch: MiniBatch) -> int:
    return 0


# The reranker still draws the usual mixture for itself.
ALL = mixed.MIXED._replace(name="all", draw=_every_item, batch_size=lambda settings: 1, exhaustive=True, costly=True)
NO_NEGATIVES = ALL._replace(name="none", draw=_no_item, exhaustive=False)
