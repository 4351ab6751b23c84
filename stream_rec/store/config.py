"""The settings as kernels read them, and the random state that all components draw from."""

from stream_rec.kernels.bundle import Record
from stream_rec.store.component import Column, Component, scalars, transient


class KernelConfig(Component):
    name = "config"
    values: Record = transient(
        {
            **dict.fromkeys(("loss", "sampler"), "i8"),  # numbers in their registries
            **dict.fromkeys(("negatives", "young_negatives", "batch", "max_history", "witness_leeway"), "i8"),
            "machine_time": "i8",  # as of the present call, in milliseconds
            **dict.fromkeys(("popularity_share", "adaptive_share"), "f8"),
            **dict.fromkeys(("train", "repeats", "rerank", "thorough"), "?"),
            "corrected": Column("?", initial=True),  # the softmax allows for the sampler; off only to measure that
            **dict.fromkeys(("absolute", "prior"), "?"),  # see `Embeddings.state` and `Loss.prior`
            "accumulator_decay": "f4",
        },
        None,
    )


class RandomState(Component):
    name = "random"
    state: Record = scalars(random=Column("u8", initial=lambda settings: settings.seed))
