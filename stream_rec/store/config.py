"""The settings as kernels read them, and the random state that all components draw from."""

from stream_rec.kernels.bundle import Record
from stream_rec.store.component import Column, Component, scalars, transient


class KernelConfig(Component):
    name = "config"
    values: Record = transient(
        {
            **dict.fromkeys(("loss", "sampler"), "i8"),  # numbers in their registries
            **dict.fromkeys(("negatives", "batch", "max_history", "latest_time"), "i8"),
            **dict.fromkeys(("popularity_share", "adaptive_share"), "f8"),
            **dict.fromkeys(("train", "repeats", "rerank"), "?"),
            "corrected": Column("?", initial=True),  # the softmax allows for the sampler; off only to measure that
            **dict.fromkeys(("absolute", "prior"), "?"),  # as the sampler and the loss declare
            "accumulator_decay": "f4",
        },
        None,
    )


class RandomState(Component):
    name = "random"
    state: Record = scalars(random=Column("u8", initial=lambda settings: settings.seed))
