"""The other clicks of a mini-batch. Its contexts share the slots, so scoring them is one matrix product."""

from stream_rec.embeddings.batch import OTHER, MiniBatch
from stream_rec.embeddings.samplers.sampler import Sampler
from stream_rec.kernels.jit import routine
from stream_rec.store.model import Model


@routine
def draw(m: Model, batch: MiniBatch) -> int:
    """Puts each example's item in a slot. Its trend, as before its own click, is the model's estimate of q."""
    negatives: int = m.config.values.negatives
    for slot in range(negatives + 1):
        example = batch.examples[slot]
        batch.items[slot], batch.kinds[slot] = example.item, OTHER
        batch.draws[slot], batch.offsets[slot] = negatives * example.trend, example.trend
    return negatives + 1


SAMPLER = Sampler("in-batch", draw, batch_size=lambda settings: settings.negatives + 1)
