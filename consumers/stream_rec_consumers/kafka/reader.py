"""Fills the partitions' backlogs from the consumer, within the memory limit."""

import gc
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from confluent_kafka import KafkaError, Message

from stream_rec.process.logs import RateLimitedLog
from stream_rec.source import Reading
from stream_rec_consumers.decoder import Decoder, DecoderPaused
from stream_rec_consumers.fields.values import Integers
from stream_rec_consumers.kafka.chunk import Chunk, offsets_of, with_broker_times, without_overlap
from stream_rec_consumers.kafka.cluster import Key
from stream_rec_consumers.kafka.fetcher import Fetcher
from stream_rec_consumers.kafka.merge import NO_HORIZON
from stream_rec_consumers.kafka.offsets import StoredOffsets
from stream_rec_consumers.kafka.partition import Partition

log = logging.getLogger(__name__)

OFFSET_REFUSED = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_BATCH = 4096
"""Python gives the memory of a larger one back to the system, and has to fault it in again for the next."""
_BURST = 256
"""A batch this large may be part of a backlog on other partitions too."""


class _Fetched(NamedTuple):
    """One partition's messages in a batch, and the offset to go on from."""

    partition: Partition
    messages: list[Message]
    offsets: Integers
    fetched: int


class Reader:
    def __init__(
        self, fetcher: Fetcher, decoders: Mapping[str, Decoder], stored: StoredOffsets, reading: Reading
    ) -> None:
        self.partitions: dict[Key, Partition] = {}
        """Replaced, never changed, so that other threads can look at it."""
        self._fetcher, self._decoders, self._stored = fetcher, decoders, stored
        self._settings, self._broker_times = reading.settings.kafka, reading.broker_times
        self._records: dict[Key, list[Message]] = {}
        self._errors: list[Message] = []
        self._paused = RateLimitedLog(log, "reading is paused")

    def read(self, seconds: float) -> list[Message]:
        """Decodes one batch, waiting that long for it. Returns the errors that the client gave with it."""
        batch = self._apply_backpressure()
        first = None if self._records else self._wait(seconds)
        with _collector_paused():
            if first is not None:
                self._records, self._errors = self._fetcher.gather(first, batch)
                burst = sum(map(len, self._records.values())) >= _BURST
                self._update_ends(list(self.partitions if burst else self._records))
            try:
                for topic in dict.fromkeys(key.topic for key in self._records):
                    self._decode(topic)
            except DecoderPaused as cause:
                self._paused.report(cause)
                time.sleep(seconds)
                return []
        return self._handle_errors()

    def horizon(self) -> int:
        """No message older than this is still to come, from partitions that are worth waiting for."""
        if len(self.partitions) == 1:
            return NO_HORIZON
        limit = self._settings.merge_wait_seconds
        awaited = (each for each in self.partitions.values() if each.behind and each.waited_seconds < limit)
        return min((each.backlog.time_reached for each in awaited), default=NO_HORIZON)

    def interrupt(self, partition: Partition) -> None:
        """Discards what is on its way, so that the partition can be moved or dropped."""
        if partition.fetching:
            self._fetcher.stop([partition.key])
            partition.fetching = False
        self._records.pop(partition.key, None)
        self._errors = [event for event in self._errors if (event.topic(), event.partition()) != partition.key]

    def _apply_backpressure(self) -> int:
        """Once half the limit is held, stops the partitions that have run ahead until the others catch up.

        Returns how many messages to take next: few enough that one batch cannot carry a partition far past its share.
        """
        partitions, half = self.partitions.values(), self._settings.merge_events // 2
        half_full = sum(each.backlog.cost for each in partitions) > half
        share, horizon = half // max(len(partitions), 1), self.horizon()
        starts = {}
        for each in partitions:
            ahead = each.backlog.time_reached > horizon and len(each.backlog.chunks) > 1
            full = (half_full and each.backlog.cost > share) if each.fetching else each.backlog.cost > share // 2
            if each.done or each.invalid_since is not None or (ahead and full):
                self.interrupt(each)
            elif not each.fetching:
                each.fetching, starts[each.key] = True, each.fetched
        if starts:
            self._fetcher.start(starts)
        return min(max(share // 2, _BURST), _BATCH) if half_full else _BATCH

    def _wait(self, seconds: float) -> Message | None:
        """Waits for a message, and charges the wait to the partitions that are behind. Training time is not charged."""
        began = time.monotonic()
        first = self._fetcher.wait(seconds)
        waited, now = time.monotonic() - began, time.time()
        for each in self.partitions.values():
            if each.behind and (each.fetching or each.invalid_since is not None):
                each.waited_seconds += waited
            else:
                each.waited_seconds = 0.0
            if each.fetched >= each.end:
                each.timestamp = now
        return first

    def _update_ends(self, keys: list[Key]) -> None:
        for partition in filter(None, map(self.partitions.get, keys)):
            if (end := self._fetcher.known_end(partition.key)) is not None and end > partition.end:
                partition.end, partition.at_eof = end, False

    def _decode(self, topic: str) -> None:
        """Decodes a topic's partitions in one call, which has a fixed cost. The records stay if the decoder pauses."""
        keys = [key for key in self._records if key.topic == topic]
        runs = [run for key in keys if (run := self._wanted(key)) is not None]
        self._append([run for run in runs if run.messages], self._decoders[topic])
        for partition, _, _, fetched in runs:
            partition.fetched, partition.at_eof, partition.waited_seconds = fetched, False, 0.0
        for key in keys:
            self._records.pop(key, None)

    def _append(self, runs: list[_Fetched], decoder: Decoder) -> None:
        if not runs:
            return
        batch = list(chain.from_iterable(run.messages for run in runs))
        decoded, start = decoder.decode(batch), 0
        if self._broker_times:
            decoded = with_broker_times(decoded, batch)
        for partition, messages, offsets, _ in runs:
            part = decoded.part(start, start + len(messages))
            part = without_overlap(part, offsets, self._stored.overlap(partition.key))
            partition.backlog.append(Chunk(messages, offsets, part))
            partition.timestamp = messages[-1].timestamp()[1] / 1000
            start += len(messages)

    def _wanted(self, key: Key) -> _Fetched | None:
        partition, messages = self.partitions.get(key), self._records[key]
        if partition is None or not partition.fetching:
            return None
        offsets = offsets_of(messages)
        if offsets[0] < partition.fetched:  # the client has gone back, so this may be another topic of the same name
            self._invalidate(partition)
            return None
        if partition.until_end and offsets[-1] >= partition.initial_end:
            count = int(offsets.searchsorted(partition.initial_end))
            return _Fetched(partition, messages[:count], offsets[:count], partition.initial_end)
        return _Fetched(partition, messages, offsets, int(offsets[-1]) + 1)

    def _invalidate(self, partition: Partition) -> None:
        """Stops reading a partition until newer metadata has said where to go on."""
        self.interrupt(partition)
        partition.invalid_since = time.monotonic()

    def _handle_errors(self) -> list[Message]:
        events, self._errors, errors = self._errors, [], []
        for event in events:
            error = event.error()
            partition = self.partitions.get(Key(event.topic(), event.partition()))  # type: ignore[arg-type]
            if error and error.code() == KafkaError._PARTITION_EOF:
                if partition and partition.fetching and (end := event.offset()) is not None:
                    partition.reach_end(end)
                continue
            if error and partition and error.code() in OFFSET_REFUSED:
                self._invalidate(partition)
            errors.append(event)
        return errors


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, whose scans of short-lived messages would double the cost of consuming them."""
    if enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
