"""The other clicks of a mini-batch. Its contexts share the slots, so scoring them is one matrix product."""

from stream_rec.kernels.jit import routine
from stream_rec.model.tables import Tables


@routine
def fill_slots(m: Tables, negatives: int) -> None:
    """Slot b is example b's item. The trend is the model's estimate of q, the chance that a click is on it."""
    for slot in range(negatives + 1):
        m.slot_items[slot] = m.examples[slot].item
        m.slot_draws[slot] = negatives * m.examples[slot].trend
