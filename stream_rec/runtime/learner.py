"""The live model, with everything that has to be saved in step with it."""

from typing import Self

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.live import LiveScorer
from stream_rec.process.fair_lock import FairLock
from stream_rec.recommender import Recommender
from stream_rec.runtime.intake import Intake
from stream_rec.settings.loading import overlaid
from stream_rec.settings.model import FIXED_FOR_LIFE
from stream_rec.settings.root import Settings
from stream_rec.snapshot.contents import Checkpoint, Loaded
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery


class Learner:
    """Thread-safe. `ledger` accounts for exactly the deliveries that have been learnt."""

    def __init__(self, model: Recommender, intake: Intake) -> None:
        self.model, self.ledger = model, intake.ledger
        self._intake, self._turns = intake, FairLock()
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
        with self._turns:
            delivery = self._intake.admit(delivery)
            if len(delivery.events):
                self.scorer.apply(delivery.events)
            self.ledger = self._intake.ledger
        return delivery

    def checkpoint(self, last: bool = False) -> Checkpoint:
        """A private copy, made between two deliveries: the only pause that a snapshot costs. The last needs no copy."""
        blank = None if last else self.model.blank_export()
        with self._turns:
            if self.ledger is not self._intake.ledger:
                raise StreamRecError("learning failed in the middle of a batch")
            state = self.model.lend() if last else self.model.export(blank)
            return Checkpoint.of(self.model, state, self._intake.deduplicator.arrays(), self.ledger)
