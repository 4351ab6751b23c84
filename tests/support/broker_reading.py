"""Reading a broker through the Kafka source, and adding up what it delivers."""

import time
from collections import Counter

from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
from tests.support.broker import eventually
from tests.support.service import message

EPOCH = 1_700_000_000_000


def clicks(numbers):
    """Click n is on item n, n seconds after EPOCH."""
    return [message(f"u{number % 7}", str(number), EPOCH + 1000 * number) for number in numbers]


class Tap:
    """Keyword arguments are fields of `Reading` or Kafka settings; `source` has those of the section above."""

    def __init__(self, url, position=None, *, until_end=False, source=None, **kafka):
        asked = {name: kafka.pop(name) for name in ("passive", "model_id", "broker_times") if name in kafka}
        settings = SourceSettings.model_validate({"kafka": {"refresh_seconds": 0.2} | kafka} | (source or {}))
        self.source = open_source(Reading(url, settings, position or {}, until_end, **asked))
        self.position, self.caught_up = position, False
        self.items, self.rejections, self.counts = [], [], Counter()
        self.received, self.offsets_seen = [], set()

    @property
    def numbers(self):
        return list(map(int, self.items))

    def poll(self, seconds=0.05):
        if (delivery := self.source.poll(seconds)) is not None:
            self.items += delivery.events.items.to_pylist()
            self.received += [] if delivery.events.received is None else delivery.events.received.tolist()
            self.offsets_seen.update(*(topic.values() for topic in delivery.position.get("offsets", {}).values()))
            self.rejections += delivery.rejections
            tally = delivery.tally
            self.counts += Counter(accepted=tally.accepted, missed=tally.missed) + tally.ignored + tally.rejected
            self.position, self.caught_up = delivery.position, delivery.caught_up
        return delivery

    def until(self, condition, seconds=30):
        def met():
            while self.poll() is not None and not condition():
                pass
            return condition()

        eventually(met, seconds)
        return self

    def take(self, items):
        return self.until(lambda: len(self.items) >= items)

    def catch_up(self):
        return self.until(lambda: self.caught_up)

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        return self.until(lambda: time.monotonic() > deadline, seconds + 30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.close()


def read_to_end(url, position=None, **options):
    with Tap(url, position, until_end=True, **options) as tap:
        return tap.until(lambda: tap.source.finished)
