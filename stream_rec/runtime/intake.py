"""What stands between a delivery and the model, in a trainer and in a replica alike."""

import dataclasses
from collections import Counter

import msgspec
import numpy as np

from stream_rec.events import Kind
from stream_rec.snapshot.manifest import Ledger
from stream_rec.source import Delivery
from stream_rec.source.dedupe import Deduplicator


class Intake:
    """Drops duplicates and the clicks that a rollback ruled out, and keeps the ledger. For one thread."""

    def __init__(self, ledger: Ledger, duplicate_window: int) -> None:
        self.ledger = ledger
        self.deduplicator = Deduplicator(duplicate_window)

    def admit(self, delivery: Delivery) -> Delivery:
        delivery = _counted_in_messages(self.deduplicator.filter(delivery))
        self.ledger = self.ledger.after(delivery)
        for start, end in self.ledger.skipped:
            events = delivery.events
            # Only clicks: a deletion or a catalogue change in the stretch still has to happen.
            skipped = (events.kinds == Kind.CLICK) & (start <= events.times) & (events.times < end)
            if count := int(skipped.sum()):
                delivery = dataclasses.replace(delivery, events=events.take(np.flatnonzero(~skipped)))
                self.ledger = msgspec.structs.replace(self.ledger, skipped_clicks=self.ledger.skipped_clicks + count)
        return delivery


def _counted_in_messages(delivery: Delivery) -> Delivery:
    """Duplicates are counted by id, and a message may hold several ids. No more count than there were messages."""
    tally = delivery.tally
    if tally.accepted >= 0:
        return delivery
    ignored = tally.ignored - Counter(duplicate=-tally.accepted)
    return dataclasses.replace(delivery, tally=dataclasses.replace(tally, accepted=0, ignored=ignored))
