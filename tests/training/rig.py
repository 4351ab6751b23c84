"""A small trained model whose weights a test sets, and on which it runs single training steps."""

from dataclasses import dataclass

import numpy as np

from stream_rec import Recommender
from stream_rec.embeddings import encoder, step
from stream_rec.embeddings.batch import CONTEXT
from stream_rec.kernels.jit import lean_kernel
from stream_rec.signals.trend import trends_of
from stream_rec.store.component import NONE


@lean_kernel
def _train(m, batch):
    step.train(m, batch)


def long_tailed(count, items, seed=0):
    shares = 1 / (np.arange(items) + 3)
    return np.random.default_rng(seed).choice(items, count, p=shares / shares.sum())


@dataclass
class Click:
    """A training example, with items as rows. The context is latest first."""

    item: int
    context: np.ndarray
    context_weights: np.ndarray
    weight: float = 1.0


@dataclass
class Weights:
    vectors: np.ndarray
    contexts: np.ndarray
    biases: np.ndarray
    accumulators: np.ndarray
    context_accumulators: np.ndarray
    trends: np.ndarray
    fixed_lengths: np.ndarray
    """The length at which each item's vector is kept, or 0 where it is free."""

    def phi(self, click):
        return click.context_weights @ (self.contexts + self.vectors)[click.context]


@dataclass
class Step:
    """What one step drew and found. The gradients have a row for each click of the batch."""

    drawn: np.ndarray
    stated_draws: np.ndarray
    by_negative: np.ndarray
    by_phi: np.ndarray
    loss: float
    """The first click's, unweighted."""
    after: Weights


class Rig:
    def __init__(self, stream=None, *, spread=0.35, absolute=False, **options):
        """Each click of the stream is by another user, so it makes trends and windows, and trains nothing."""
        self.stream = np.append(np.arange(60), long_tailed(2000, 60)) if stream is None else stream
        self.model = Recommender(blend=False, effort="fast", **options)
        self.model.learn(np.arange(len(self.stream)), self.stream)
        self.m = m = self.model._model
        m.config.values["absolute"] = absolute
        self.size, self.random = len(m.items), np.random.default_rng(1)
        self.items = m.items.rows[: self.size]
        shape = self.items["vector"].shape
        # The factors differ in mean and in scale, so that a standard deviation is no variance and no root mean square.
        scales, means = self.random.uniform(0.2, 1.6, shape[1]), self.random.normal(0, 0.6, shape[1])
        self.items["vector"] = spread * (self.random.normal(size=shape) * scales + means)
        m.embeddings.contexts["context"][: self.size] = self.random.normal(0, spread, shape)
        self.items["bias"] = self.random.normal(0, 0.3, self.size)
        self.items["accumulator"], self.items["context_accumulator"] = self.random.uniform(0, 50, (2, self.size))
        m.sampler.refresh(m)
        ids, clicks = np.unique(self.stream, return_counts=True)
        self.fixed_lengths = np.zeros(self.size)
        self.fixed_lengths[self.rows(ids)] = (clicks < encoder._FEW_CLICKS) * m.embeddings.state["radius"]
        self.before = self.weights()
        self.clicks = [
            self.any_click(length=1 + 5 * index % CONTEXT) for index in range(2, 2 + len(m.training.examples))
        ]

    def any_click(self, length):
        item, *context = self.random.choice(self.size, length + 1, replace=False)
        return Click(item, np.array(context), 0.3 * 0.7 ** np.arange(length), self.random.uniform(0.3, 3))

    def rows(self, ids):
        return self.model._live.item_rows([str(each) for each in ids])

    def weights(self):
        fields = (self.items[name] for name in ("bias", "accumulator", "context_accumulator"))
        arrays = self.items["vector"], self.m.embeddings.contexts["context"][: self.size], *fields
        trends = trends_of(self.m, np.arange(self.size))
        return Weights(*(array.astype(float) for array in arrays), trends, self.fixed_lengths)

    def steps(self, count):
        """Each from the same weights and the same clicks, with new draws."""
        m, batch = self.m, self.model._scratch.batch
        for example, click in zip(m.training.examples, self.clicks, strict=True):
            length = len(click.context)
            example["context"], example["context_weights"] = NONE, 0
            example["context"][:length], example["context_weights"][:length] = click.context, click.context_weights
            example["length"], example["item"], example["weight"] = length, click.item, click.weight
            example["trend"] = self.before.trends[click.item]
        settings = self.model.settings
        sampled = settings.negatives + (settings.sampler == "in-batch")
        slots = {"full-softmax": self.size, "gramian": 0}.get(settings.loss, sampled)
        live = [array.view(np.uint8) for array in (self.items, m.embeddings.contexts[: self.size])]
        saved = [array.copy() for array in live]
        for _ in range(count):
            m.training.state["steps"] = 0  # the first step's loss is the whole running mean
            _train(m, batch)
            yield Step(
                batch.items[:slots].copy(),
                batch.draws[:slots].astype(float),
                batch.gradients.reshape(len(self.clicks), -1)[:, :slots].astype(float),
                batch.embedded["gradient"].astype(float),
                float(m.training.state["loss"]),
                self.weights() if count == 1 else None,
            )
            for array, copy in zip(live, saved, strict=True):
                array[:] = copy

    def step(self):
        (only,) = self.steps(1)
        return only
