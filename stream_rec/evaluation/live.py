"""Scores a sample of the trainer's clicks just before they are learnt."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.scores import Ranked, judge, score
from stream_rec.events import EventBatch, EventType, Kind

K = 20
WINDOW = 2000
"""Questions that the summary covers: enough for a standard error of about 0.01."""

_TYPICAL_SECONDS = 200e-6
_MOST_SAVED_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 10.0


@dataclass(frozen=True)
class LiveSummary:
    """`scored` is a total. The rest cover the latest questions, and are NaN before the first."""

    scored: int
    hit_rate: float
    mrr: float
    trending_hit_rate: float
    trending_mrr: float
    coverage: float


class LiveScorer:
    """Spends `time_share` of the clock on questions: every click of a slow stream, and a few of a fast one."""

    def __init__(self, model: Recommender, time_share: float = 0.015) -> None:
        self._model = model
        self.time_share = time_share
        self.applied = 0
        """Events that the model has been given, and has finished with."""
        self._seconds_saved = _MOST_SAVED_SECONDS
        self._saved_at = time.monotonic()
        self._random = np.random.default_rng(0)
        self._outcomes: deque[tuple[Ranked, Ranked]] = deque(maxlen=WINDOW)
        self._scored = 0
        self._summary: LiveSummary | None = None

    def apply(self, batch: EventBatch) -> None:
        """Learns the batch exactly as the model's own `apply` would. Call it from one thread."""
        learnt = 0
        for row in self._affordable_rows(np.flatnonzero(batch.kinds == Kind.CLICK)):
            if self._seconds_saved <= 0:
                break
            if row > learnt:
                self._model.apply(batch[learnt:row])
            learnt = row
            began = time.thread_time()
            if batch.types is None or batch.types[row] < EventType.CART_REMOVAL:
                self._ask(batch.users[row].as_py(), batch.items[row].as_py())
            self._seconds_saved -= time.thread_time() - began
        self._model.apply(batch[learnt:] if learnt else batch)
        self.applied += len(batch)

    def summary(self) -> LiveSummary:
        """For any thread."""
        if self._summary is None or self._summary.scored != self._scored:
            scored, outcomes, items = self._scored, self._outcomes.copy(), self._model.stats().items
            ours = score([pair[0] for pair in outcomes], items)
            trending = score([pair[1] for pair in outcomes], items)
            self._summary = LiveSummary(
                scored, ours.hit_rate.value, ours.mrr.value, trending.hit_rate.value, trending.mrr.value, ours.coverage
            )
        return self._summary

    def _affordable_rows(self, clicks: NDArray[np.intp]) -> list[int]:
        now = time.monotonic()
        # A first query may compile for many seconds, and that debt must not silence the scorer for an hour.
        saved = max(self._seconds_saved, -_LONGEST_PAUSE_SECONDS * self.time_share)
        self._seconds_saved = min(saved + (now - self._saved_at) * self.time_share, _MOST_SAVED_SECONDS)
        self._saved_at = now
        questions = min(len(clicks), int(self._seconds_saved / _TYPICAL_SECONDS))
        return sorted(self._random.choice(clicks, questions, replace=False).tolist()) if questions > 0 else []

    def _ask(self, user: str, item: str) -> None:
        model = self._model
        if model.settings.repeats or not model.has_seen(user, item):
            ours, trending = model.recommend(user, K), model.trending(K, user=user)
            self._outcomes.append(
                (judge([found.item for found in ours], item), judge([found.item for found in trending], item))
            )
            self._scored += 1
