"""When a snapshot is taken, and the work that it leaves to a background thread."""

import logging
import threading
import time
from collections.abc import Callable

from stream_rec.errors import StreamRecError
from stream_rec.metrics import Metrics
from stream_rec.process.allocator import trim_heap
from stream_rec.runtime import rollback
from stream_rec.runtime.feed import Feed
from stream_rec.runtime.learner import Learner
from stream_rec.runtime.rejections import RejectionLog
from stream_rec.runtime.state import State
from stream_rec.runtime.workers import Workers
from stream_rec.snapshot.lease import LeaseError

logger = logging.getLogger(__name__)


class Snapshotter:
    """For the training thread. One snapshot is under way at most, so there is one copy of the model at most."""

    def __init__(
        self,
        every: float,
        learner: Learner,
        feed: Feed,
        state: State,
        rejections: RejectionLog,
        workers: Workers,
        metrics: Metrics,
    ) -> None:
        self._every, self._learner, self._feed, self._state = every, learner, feed, state
        self._rejections, self._workers, self._metrics = rejections, workers, metrics
        self._was_caught_up = learner.ledger.caught_up
        self._due = time.monotonic() + every
        self._writing = threading.Lock()
        unsaved = state.saved is None and learner.ledger.messages > 0
        # The last run may have ended before it had published or pruned.
        self._thread = workers.start("snapshot", lambda: self._round_in_background(save=unsaved))

    def tick(self) -> None:
        """Starts a snapshot if it is time, or if the model has just caught up for the first time."""
        if self._feed.ends_soon:  # `finish` does it with less
            return
        caught_up = self._learner.ledger.caught_up
        if (time.monotonic() >= self._due or caught_up != self._was_caught_up) and not self._thread.is_alive():
            self._due, self._was_caught_up = time.monotonic() + self._every, caught_up
            self._thread = self._workers.start("snapshot", self._round_in_background)

    def finish(self) -> None:
        """Saves what is not saved yet, or raises. A rollback may be the cure, so no failure stands in its way."""
        # Before the wait for an upload, which may outlast the grace period.
        problems = _attempt(save=lambda: self._save(last=True))
        self.close()
        if not self._rollback_waits():
            if problems := problems + self._round(save=False):
                raise problems[0]
        elif problems:
            logger.error("%s; rolling back all the same", problems[0])
            self._state.unsaved_tombstones = self._learner.model.tombstones()

    def close(self) -> None:
        self._thread.join()

    def _round_in_background(self, save: bool = True) -> None:
        for problem in self._round(save):
            if isinstance(problem, LeaseError):
                raise problem
            logger.error("%s; will try again in %g s", problem, self._every)

    def _round(self, save: bool) -> list[StreamRecError]:
        problems = _attempt(save=self._save) if save else []
        return problems + _attempt(publish=self._state.publish, prune=self._prune)

    def _save(self, last: bool = False) -> None:
        with self._writing:
            now, ledger = time.time(), self._learner.ledger
            untouched = not (ledger.messages or ledger.position or ledger.caught_up)
            if untouched or self._state.holds(ledger):
                self._metrics.saved_up_to(now)
                return
            trim_heap()  # for the copy
            with self._metrics.stage("export"):
                checkpoint = self._learner.checkpoint(last)
            use_index = self._learner.model.use_index
            self._state.save(checkpoint, use_index, may_remove=not self._rollback_waits(), spare_core=last)
            self._feed.commit(checkpoint.ledger.position)

    def _prune(self) -> None:
        self._rejections.prune()
        with self._writing:
            if not self._rollback_waits():
                self._state.prune()

    def _rollback_waits(self) -> bool:
        """No snapshot is removed meanwhile, as its target may be the next to go."""
        return rollback.is_requested(self._state.folder)


def _attempt(**steps: Callable[[], None]) -> list[StreamRecError]:
    """A step that fails does not keep the others from running: pruning may be what frees the disk."""
    problems = []
    for verb, step in steps.items():
        try:
            step()
        except StreamRecError as error:
            problems.append(type(error)(f"cannot {verb} snapshots: {error}"))
    return problems
