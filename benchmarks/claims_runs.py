"""The configurations that the claims compare, and what one of them does on one log."""

import time
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import seconds
from stream_rec import Recommender
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.replay import ask
from stream_rec.evaluation.scores import Estimate, estimate
from stream_rec.settings.source import SourceSettings

K, WARM_UP = 20, 0.05
CHECKPOINTS, GRADIENT_POINTS = 8, 24
TIMINGS, TIMING_SECONDS = 5, 1.5


class Method(NamedTuple):
    """Settings of the model, but for `corrected`. The reranker is off, so that the embeddings alone are judged."""

    loss: str = "softmax"
    sampler: str = "mixed"
    negatives: int = 16
    popularity_share: float = 0.5
    adaptive_share: float = 0.25
    blend: bool = False
    corrected: bool = True

    def model(self) -> Recommender:
        options: dict[str, Any] = self._asdict()
        corrected = options.pop("corrected")
        model = Recommender(**options, index="exact", effort="fast")  # or a young model would draw more negatives
        model._model.config.values["corrected"] = corrected
        return model


DEFAULT = Method()
FULL = Method(loss="full-softmax")
SAMPLERS = {
    name: Method(sampler=name)
    for name in ("mixed", "uniform", "popularity", "adaptive", "geometric", "in-batch", "kernel")
}
BPR = {name: Method("bpr", name, 4) for name in ("uniform", "adaptive")}
MIXTURES = {
    "mixed": DEFAULT,
    "uniform": SAMPLERS["uniform"],
    "popularity": SAMPLERS["popularity"],
    "adaptive + uniform": Method(popularity_share=0, adaptive_share=0.5),
    "popularity + uniform": Method(popularity_share=0.75, adaptive_share=0),
}
NEGATIVES = (4, 16, 64)


@dataclass(frozen=True, eq=False)
class Trial:
    """One log and its questions. Each measurement is made once, when first asked for."""

    name: str
    log: Log
    questions: Questions

    @classmethod
    def read(cls, path: Path, events: int, questions: int) -> "Trial":
        log = Log.read(str(path), SourceSettings(), events)
        return cls(path.stem, log, Questions.choose(log, questions, K, WARM_UP, repeats=False))

    def _learn(self, model: Recommender, start: int, stop: int) -> None:
        for batch in self.log.between(start, stop):
            model.apply(batch)

    @cache  # noqa: B019
    def hits(self, method: Method) -> np.ndarray:
        """1 for each question whose click was listed just before it was learnt."""
        model, ranks = method.model(), []
        for learnt, click in pairwise([0, *self.questions.clicks.tolist()]):
            self._learn(model, learnt, click)
            ranks.append(ask(model, self.log, click, K).rank)
        return np.isfinite(ranks).astype(float)

    def hit_rate(self, method: Method) -> float:
        return float(self.hits(method).mean())

    def gain(self, hits: np.ndarray, over: np.ndarray) -> Estimate:
        """Paired by question, with the standard error clustered by user."""
        return estimate(hits - over, np.unique(self.log.clicks.users[self.questions.clicks], return_inverse=True)[1])

    def _checkpoints(self) -> np.ndarray:
        """Numbers of questions asked."""
        return np.linspace(0, len(self.questions.clicks), CHECKPOINTS + 1)[1:].astype(int)

    def clicks_learnt(self) -> np.ndarray:
        return self.questions.clicks[self._checkpoints() - 1]

    def hit_rates_so_far(self, method: Method) -> np.ndarray:
        return self.hits(method).cumsum()[self._checkpoints() - 1] / self._checkpoints()

    @cache  # noqa: B019
    def seconds_so_far(self, method: Method) -> np.ndarray:
        """CPU time of learning, with no queries: each stretch's least in a few passes, or in one if it is slow."""
        passes: list[list[float]] = []
        while len(passes) < TIMINGS and np.sum(passes) < TIMING_SECONDS:
            model, stretches = method.model(), pairwise([0, *self.clicks_learnt()])
            passes.append([seconds(partial(self._learn, model, *each), time.thread_time) for each in stretches])
        return np.min(passes, axis=0).cumsum()

    def cost(self, method: Method) -> float:
        """CPU seconds a click."""
        return float(self.seconds_so_far(method)[-1] / self.clicks_learnt()[-1])

    def hits_at_cost(self, method: Method, cost: float) -> np.ndarray:
        """Of the method with as many negatives as the cost pays for: interpolated in ln cost, flat past the ends."""
        methods = [method._replace(negatives=count) for count in NEGATIVES]
        # Fewer negatives are shared by fewer clicks, and can cost more. Nobody would choose such a count.
        methods = [each for at, each in enumerate(methods) if self.cost(each) == min(map(self.cost, methods[at:]))]
        costs = np.log([self.cost(each) for each in methods])
        shares = [np.interp(np.log(cost), costs, only) for only in np.eye(len(methods))]
        return np.array(shares) @ np.array([self.hits(each) for each in methods])

    @cache  # noqa: B019
    def gradient_sizes(self, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """Clicks learnt, and BPR's 1 - sigmoid(s_i - s_j) by then, as the model's health metric has it."""
        model, sizes = method.model(), []
        stops = np.geomspace(min(500, len(self.log) // 2), len(self.log) - 1, GRADIENT_POINTS).astype(int)
        for start, stop in pairwise([0, *stops]):
            self._learn(model, start, stop)
            sizes.append(model.stats().gradient.get(method.sampler, np.nan) * method.negatives)
        return stops, np.array(sizes)
