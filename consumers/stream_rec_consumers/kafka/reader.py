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
from stream_rec.settings.kafka import KafkaSettings
from stream_rec_consumers.decoder import Decoder, DecoderPaused
from stream_rec_consumers.kafka.bookmarks import Bookmarks
from stream_rec_consumers.kafka.chunk import Chunk, Numbers, offsets_of, without_overlap
from stream_rec_consumers.kafka.cluster import Key
from stream_rec_consumers.kafka.fetcher import Fetcher
from stream_rec_consumers.kafka.merge import NO_HORIZON
from stream_rec_consumers.kafka.partition import Partition

log = logging.getLogger(__name__)

OFFSET_REFUSED = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_BATCH = 4096
"""Python gives the memory of a larger one back to the system, and has to fault it in again for the next."""
_BURST = 256
"""A batch this large may be part of a backlog on other partitions too."""


class _Run(NamedTuple):
    """One partition's messages in a batch, and the offset to go on from."""

    partition: Partition
    messages: list[Message]
    offsets: Numbers
    fetched: int


class Reader:
    def __init__(
        self, fetcher: Fetcher, decoders: Mapping[str, Decoder], bookmarks: Bookmarks, settings: KafkaSettings
    ) -> None:
        self.partitions: dict[Key, Partition] = {}
        """Replaced, never changed, so that other threads can look at it."""
        self._fetcher, self._decoders, self._bookmarks, self._settings = fetcher, decoders, bookmarks, settings
        self._records: dict[Key, list[Message]] = {}
        self._notices: list[Message] = []
        self._paused = RateLimitedLog(log, "reading is paused")

    def read(self, seconds: float) -> list[Message]:
        """Decodes one batch, waiting that long for it. Returns the errors that the client gave with it."""
        batch = self._steer()
        first = None if self._records else self._wait(seconds)
        with _collector_paused():
            if first is not None:
                self._records, self._notices = self._fetcher.gather(first, batch)
                burst = sum(map(len, self._records.values())) >= _BURST
                self._update_ends(list(self.partitions if burst else self._records))
            try:
                for topic in dict.fromkeys(key.topic for key in self._records):
                    self._decode(topic)
            except DecoderPaused as cause:
                self._paused.report(cause)
                time.sleep(seconds)
                return []
        return self._heed_notices()

    def horizon(self) -> int:
        """No message older than this is still to come, from partitions that are worth waiting for."""
        if len(self.partitions) == 1:
            return NO_HORIZON
        patience = self._settings.merge_wait_seconds
        awaited = (each for each in self.partitions.values() if each.behind and each.silence < patience)
        return min((each.backlog.frontier for each in awaited), default=NO_HORIZON)

    def interrupt(self, partition: Partition) -> None:
        """Discards what is on its way, so that the partition can be moved or dropped."""
        if partition.fetching:
            self._fetcher.stop([partition.key])
            partition.fetching = False
        self._records.pop(partition.key, None)
        self._notices = [notice for notice in self._notices if (notice.topic(), notice.partition()) != partition.key]

    def _steer(self) -> int:
        """Once half the limit is held, stops the partitions that have run ahead until the others catch up.

        Returns how many messages to take next: few enough that one batch cannot carry a partition far past its share.
        """
        partitions, half = self.partitions.values(), self._settings.merge_events // 2
        crowded = sum(each.backlog.cost for each in partitions) > half
        share, horizon = half // max(len(partitions), 1), self.horizon()
        starts = {}
        for each in partitions:
            ahead = each.backlog.frontier > horizon and len(each.backlog.chunks) > 1
            full = (crowded and each.backlog.cost > share) if each.fetching else each.backlog.cost > share // 2
            if each.done or each.lost_since is not None or (ahead and full):
                self.interrupt(each)
            elif not each.fetching:
                each.fetching, starts[each.key] = True, each.fetched
        if starts:
            self._fetcher.start(starts)
        return min(max(share // 2, _BURST), _BATCH) if crowded else _BATCH

    def _wait(self, seconds: float) -> Message | None:
        """Only time spent waiting counts as silence: a slow trainer is not a partition's fault."""
        began = time.monotonic()
        first = self._fetcher.wait(seconds)
        waited, now = time.monotonic() - began, time.time()
        for each in self.partitions.values():
            if each.behind and (each.fetching or each.lost_since is not None):
                each.silence += waited
            else:
                each.silence = 0.0
            if each.fetched >= each.end:
                each.stamp = now
        return first

    def _update_ends(self, keys: list[Key]) -> None:
        for partition in filter(None, map(self.partitions.get, keys)):
            if (end := self._fetcher.known_end(partition.key)) > partition.end:
                partition.end, partition.drained = end, False

    def _decode(self, topic: str) -> None:
        """All its partitions in one call, which has a fixed cost. The records stay if the decoder is paused."""
        keys = [key for key in self._records if key.topic == topic]
        runs = [run for key in keys if (run := self._wanted(key)) is not None]
        self._append([run for run in runs if run.messages], self._decoders[topic])
        for partition, _, _, fetched in runs:
            partition.fetched, partition.drained, partition.silence = fetched, False, 0.0
        for key in keys:
            self._records.pop(key, None)

    def _append(self, runs: list[_Run], decoder: Decoder) -> None:
        if not runs:
            return
        decoded, start = decoder.decode(list(chain.from_iterable(run.messages for run in runs))), 0
        for partition, messages, offsets, _ in runs:
            part = decoded.part(start, start + len(messages))
            part = without_overlap(part, offsets, self._bookmarks.overlap(partition.key))
            partition.backlog.append(Chunk(messages, offsets, part))
            partition.stamp = messages[-1].timestamp()[1] / 1000
            start += len(messages)

    def _wanted(self, key: Key) -> _Run | None:
        partition, messages = self.partitions.get(key), self._records[key]
        if partition is None or not partition.fetching:
            return None
        offsets = offsets_of(messages)
        if offsets[0] < partition.fetched:  # the client has gone back, so this may be another topic of the same name
            self._lose(partition)
            return None
        if partition.stops_at_goal and offsets[-1] >= partition.goal:
            count = int(offsets.searchsorted(partition.goal))
            return _Run(partition, messages[:count], offsets[:count], partition.goal)
        return _Run(partition, messages, offsets, int(offsets[-1]) + 1)

    def _lose(self, partition: Partition) -> None:
        """It is not read again until a survey has said where from."""
        self.interrupt(partition)
        partition.lost_since = time.monotonic()

    def _heed_notices(self) -> list[Message]:
        notices, self._notices, errors = self._notices, [], []
        for notice in notices:
            error = notice.error()
            partition = self.partitions.get(Key(notice.topic(), notice.partition()))  # type: ignore[arg-type]
            if error and error.code() == KafkaError._PARTITION_EOF:
                if partition and partition.fetching:
                    partition.reach_end(notice.offset() or 0)
                continue
            if error and partition and error.code() in OFFSET_REFUSED:
                self._lose(partition)
            errors.append(notice)
        return errors


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Scanning thousands of short-lived messages for cycles would double the cost of consuming them."""
    if enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
