"""The live model, with everything that has to be saved in step with it."""

import logging
from typing import Self

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.live import LiveScorer
from stream_rec.process.fair_lock import FairLock
from stream_rec.runtime.intake import Intake
from stream_rec.runtime.state import State
from stream_rec.settings.loading import overlaid
from stream_rec.settings.model import FIXED_FOR_LIFE
from stream_rec.settings.root import Settings
from stream_rec.snapshot.contents import Checkpoint, Loaded
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery

logger = logging.getLogger(__name__)


class Learner:
    """Thread-safe. `ledger` accounts for exactly the deliveries that have been learnt."""

    def __init__(self, model: Recommender, intake: Intake) -> None:
        self.model, self.ledger = model, intake.ledger
        self._intake, self._lock = intake, FairLock()
        self.scorer = LiveScorer(model)

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        model = Recommender(**settings.model.model_dump())
        model.use_index(None)  # or a query would stop to build one; they come with the snapshots
        return cls(model, Intake(Ledger(), settings.source.duplicate_window))

    @classmethod
    def restored(cls, loaded: Loaded, settings: Settings) -> Self:
        """What is fixed for a model's life and not set stays as stored, so a changed default breaks no one."""
        stored = {key: loaded.model.meta["settings"][key] for key in FIXED_FOR_LIFE}
        model = Recommender.restore(loaded.model, overlaid(stored, settings.model), index=loaded.index)
        intake = Intake(loaded.manifest.ledger, settings.source.duplicate_window)
        intake.deduplicator.restore(loaded.recent_event_ids)
        return cls(model, intake)

    def learn(self, delivery: Delivery) -> Delivery:
        """Returns what was left of the delivery once duplicates were dropped."""
        with self._lock:
            delivery = self._intake.admit(delivery)
            if len(delivery.events):
                self.scorer.apply(delivery.events)
            self.ledger = self._intake.ledger
        return delivery

    def checkpoint(self, last: bool = False) -> Checkpoint:
        """A private copy, made between two deliveries: the only pause that a snapshot costs. The last needs no copy."""
        blank = None if last else self.model.blank_export()
        with self._lock:
            if self.ledger is not self._intake.ledger:
                raise StreamRecError("learning failed in the middle of a batch")
            state = self.model.lend() if last else self.model.export(blank)
            return Checkpoint.of(self.model, state, self._intake.deduplicator.arrays(), self.ledger)


def resume(state: State, settings: Settings) -> Learner:
    """Gives the model that a trainer starts with."""
    loaded = state.load_newest()
    if loaded is None:
        return Learner.empty(settings)
    if _accepted_nothing(loaded.manifest.ledger) and settings.source.start != "latest":
        logger.info("no message has been accepted so far, so all are read again")
        return Learner.empty(settings)
    learner = Learner.restored(loaded, settings)
    erased, stats = state.erase_forgotten(learner.model, loaded.manifest), learner.model.stats()
    if erased or (stats.users, stats.items) != (loaded.manifest.users, loaded.manifest.items):  # or limits were lowered
        state.saved = None  # it still holds those who have gone, so it must be saved anew and not be published
    return learner


def _accepted_nothing(ledger: Ledger) -> bool:
    """A first run with the wrong mapping must not use up the stream."""
    return ledger.messages > 0 and ledger.accepted == 0
