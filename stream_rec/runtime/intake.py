"""What stands between a delivery and the model, in a trainer and in a replica alike."""

import dataclasses

import msgspec
import numpy as np

from stream_rec.events import Kind
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery
from stream_rec.source.dedupe import Deduplicator


class Intake:
    """Drops duplicates and the activity that a rollback ruled out, and keeps the ledger. For one thread."""

    def __init__(self, ledger: Ledger, duplicate_window: int) -> None:
        self.ledger = ledger
        self.deduplicator = Deduplicator(duplicate_window)

    def admit(self, delivery: Delivery) -> Delivery:
        delivery = self.deduplicator.filter(delivery)
        self.ledger = self.ledger.after(delivery)
        for start, end in self.ledger.skipped:
            events = delivery.events
            # A deletion or a catalogue change in the stretch still has to happen.
            skipped = events.is_activity & (start <= events.times) & (events.times < end)
            if skipped.any():
                count = int(np.count_nonzero(events.kinds[skipped] == Kind.CLICK))
                delivery = dataclasses.replace(delivery, events=events.take(np.flatnonzero(~skipped)))
                self.ledger = msgspec.structs.replace(self.ledger, skipped_clicks=self.ledger.skipped_clicks + count)
        return delivery
