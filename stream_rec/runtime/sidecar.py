"""The trainer: reads a source, learns, answers queries from the live model and takes snapshots."""

import gc
import os
import sys
from contextlib import ExitStack, closing
from math import nan
from pathlib import Path

from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import LiveScorer, LiveSummary
from stream_rec.runtime import rollback
from stream_rec.runtime.feed import Feed
from stream_rec.runtime.learner import Learner, resume
from stream_rec.runtime.ownership import open_state
from stream_rec.runtime.rejections import RejectionLog
from stream_rec.runtime.reporting import start_reporting
from stream_rec.runtime.served import with_served_topic
from stream_rec.runtime.service import Service, load_kernels
from stream_rec.runtime.snapshotter import Snapshotter
from stream_rec.runtime.state import State
from stream_rec.settings.root import Settings
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery, Reading, Source

_UNSCORED = LiveSummary(0, nan, nan, nan, nan, nan)


class Sidecar(Service):
    """`model`, `scorer` and `ledger` are there once `ready` is set."""

    def __init__(
        self,
        source_url: str,
        state_dir: str | os.PathLike[str],
        settings: Settings,
        until_end: bool = False,
        show_progress: bool = False,
    ) -> None:
        super().__init__(settings)
        self._source_url, self._path = with_served_topic(source_url, settings.http.served_to), Path(state_dir)
        self._until_end, self._show_progress = until_end, show_progress
        self._learner: Learner | None = None
        self._rejections = RejectionLog(
            self._path / "rejections", int(settings.runtime.rejections_mb * 2**20), settings.snapshot.keep_hours * 3600
        )
        self.metrics.expect_snapshots(settings.snapshot.every)
        self.metrics.watch_quality(lambda: _UNSCORED if (now := self._learner) is None else now.scorer.summary())

    @property
    def model(self) -> Recommender:
        return self._loaded().model

    @property
    def scorer(self) -> LiveScorer:
        return self._loaded().scorer

    @property
    def ledger(self) -> Ledger:
        return self._loaded().ledger

    def run(self) -> None:
        workers = self.workers
        with (
            workers.watching("trainer"),
            open_state(self._path, self.settings.snapshot, workers, self.metrics) as state,
            self._listen(),
        ):
            start_reporting(self._answering, self.placements, self.metrics, workers.stopping)
            stored = next(readable_manifests(state.folder), None)
            # Before the model and the source take the memory that compiling needs.
            load_kernels(self.settings.model.dim if stored is None else stored.model["settings"]["dim"])
            self._train(state)
            while rollback.is_requested(state.folder) and not workers.stopping.is_set():
                self._train(state)

    def _train(self, state: State) -> None:
        """Until the source ends, or a stop or a rollback is asked for."""
        learner, workers, metrics = self._load(state), self.workers, self.metrics
        reading = Reading(
            self._source_url,
            self.settings.source,
            learner.ledger.position,
            self._until_end,
            model_id=learner.ledger.model_id,
            broker_times=self.settings.model.user_days is not None or self.settings.model.item_days is not None,
        )
        every = self.settings.snapshot.every
        with (
            closing(Feed(reading, workers, metrics)) as feed,
            closing(Snapshotter(every, learner, feed, state, self._rejections, workers, metrics)) as snapshots,
        ):
            load_kernels(learner.model.settings.dim)  # a model from the published place may have another
            if feed.wait_until_open():
                self.ready.set()
            with closing(CatchUpBar(self._show_progress)) as bar:
                while not feed.exhausted:
                    workers.beat()
                    if (delivery := feed.take()) is not None:
                        self._learn(learner, delivery)
                        bar.update(feed.source, delivery.caught_up)
                    if rollback.is_requested(state.folder):
                        feed.halt()
                    snapshots.tick()
            snapshots.finish()
        workers.raise_failure()

    def _learn(self, learner: Learner, delivery: Delivery) -> None:
        with self.metrics.stage("train"):
            delivery = learner.learn(delivery)
        self.metrics.count(delivery.tally)
        self._rejections.add(delivery.rejections)

    def _load(self, state: State) -> Learner:
        self.ready.clear()
        if self._learner is not None:
            self._learner = None  # two models may not fit in memory
            gc.collect()
        rollback.obey_request(state)
        learner = resume(state, self.settings)
        self.metrics.model_loaded(learner.model.stats())
        self._learner = learner
        return learner

    def _loaded(self) -> Learner:
        if self._learner is None:
            raise RuntimeError("the model is not loaded; wait for `ready`")
        return self._learner

    def _answering(self) -> Recommender | None:
        return None if (learner := self._learner) is None else learner.model


class CatchUpBar:
    """A progress bar for the catch-up, when standard error is a terminal."""

    def __init__(self, wanted: bool) -> None:
        self._shown = ExitStack()
        self._bar = None
        if wanted and sys.stderr.isatty():
            from tqdm.contrib.logging import tqdm_logging_redirect

            self._bar = self._shown.enter_context(
                tqdm_logging_redirect(desc="learning", unit=" messages", unit_scale=True, dynamic_ncols=True)
            )

    def update(self, source: Source | None, caught_up: bool) -> None:
        if self._bar is None or source is None:
            return
        delivered, self._bar.total = source.progress()
        self._bar.update(delivered - self._bar.n)
        if caught_up:
            self.close()

    def close(self) -> None:
        self._bar = None
        self._shown.close()
