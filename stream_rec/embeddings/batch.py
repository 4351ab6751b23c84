"""A mini-batch: the examples that wait to be trained on, and the slots that hold the negatives which they share."""

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, view
from stream_rec.kernels.simd import LINE
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.trend import trend_of
from stream_rec.store.component import (
    ITEMS,
    NONE,
    VECTOR,
    Column,
    Component,
    allocate,
    reference,
    resized,
    scalars,
    transient,
    whole,
)
from stream_rec.store.model import Model

CONTEXT = 16
"""The last clicks that a context is made of."""
EXAMPLE: dict[str, Column | str] = {
    "context": reference(ITEMS, CONTEXT),
    "context_weights": Column("f4", CONTEXT),
    "length": "i4",
    "item": reference(ITEMS),
    **dict.fromkeys(("weight", "trend"), "f4"),
    # The clicked item's score and <phi, V>; later in a step, the gradients by them.
    **dict.fromkeys(("score", "product"), "f4"),
}
MASKED = -1e30
"""The score of a slot that is no negative for an example."""
NEGATIVE_KINDS = ("popularity", "adaptive", "uniform", "other")
POPULARITY, ADAPTIVE, UNIFORM, OTHER = range(len(NEGATIVE_KINDS))
WATCH_EVERY = 8
"""Steps between two that report their loss and other signs of health."""
LEAST_SLOTS = 64
"""The reranker borrows this many at most for its own draws."""


class Training(Component):
    name = "training"
    examples: Array = whole(EXAMPLE, training_only=True)
    state: Record = scalars(
        pending="i8",
        steps="i8",
        refresh_due="i8",  # the count of clicks at which the sampler's tables are next renewed
        gradient=Column("f4", len(NEGATIVE_KINDS)),
        **dict.fromkeys(("loss", "effective_sample_size", "item_norm", "context_norm"), "f4"),
    )

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        state, before, size = self.state, len(self.examples), int(m.config.values["batch"])
        if before != size:
            state["steps"] = state["steps"] * (before or size) // size  # so that the count of examples stays
            state["pending"] = min(int(state["pending"]), size - 1, before)
            self.examples = resized(self.examples, size, int(state["pending"]))

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        """Drops the waiting examples that named an evicted item."""
        if table == ITEMS:
            examples = self.examples[: self.state["pending"]]
            in_use = np.arange(CONTEXT) < examples["length"][:, None]
            kept = examples[(examples["item"] != NONE) & ~(in_use & (examples["context"] == NONE)).any(axis=1)]
            self.examples[: len(kept)], self.state["pending"] = kept, len(kept)
            if not len(m.items):
                self.state["refresh_due"] = 0


class MiniBatch(Component):
    """The scratch space of a training step. Most arrays have an element for each slot."""

    name = "batch"
    examples: Array = transient(EXAMPLE)
    # For each example: phi, dL/dphi, and the adaptive sampler's cumulative p(f|c).
    embedded: Array = transient({"vector": VECTOR, "gradient": VECTOR, "factor_bounds": VECTOR})
    items: Array = transient("i4")
    kinds: Array = transient("i4")
    draws: Array = transient("f4")
    """m q(j|c): how often the sampler expects to draw the item."""
    offsets: Array = transient("f4")
    """The item's trend; later in a step, bias + ln(n trend)."""
    biases: Array = transient("f4")
    """The item's bias; later, the gradient by it."""
    squares: Array = transient("f4")
    gradients: Array = transient("f4")
    """A row of slots for each example."""
    state: Record = transient({"top_chances": VECTOR, "bottom_chances": VECTOR}, None)

    def prepare(self, m: Model, settings: ModelSettings) -> None:
        size = int(m.config.values["batch"])
        most_negatives = max(settings.negatives, int(m.config.values["young_negatives"]))
        slots = max(LEAST_SLOTS, len(m.items.rows) if m.sampler.exhaustive else most_negatives) + size + LINE
        slots += -slots % LINE
        if len(self.items) != slots:
            for name in ("items", "kinds", "draws", "offsets", "biases", "squares"):
                setattr(self, name, allocate(slots, getattr(self, name).dtype))
            self.gradients = allocate(slots * size, self.gradients.dtype)
            self.embedded = allocate(size, self.embedded.dtype)


@view
def gradients_of(batch: MiniBatch, example: int) -> Array:
    """Gives an example's row of slots: first their scores, and then dL/d<phi, V_j>."""
    return batch.gradients[example * len(batch.items) :]


@inline
def read_trends(m: Model, batch: MiniBatch, slots: int) -> int:
    """Fills `offsets` with the drawn items' trends, and gives the number of slots back."""
    for slot in range(slots):
        batch.offsets[slot] = trend_of(m.trend.state, m.items.rows[batch.items[slot]])
    return slots
