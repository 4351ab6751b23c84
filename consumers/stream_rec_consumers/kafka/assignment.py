"""Keeps the partitions that are read in step with what the cluster has."""

import logging
import time

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec_consumers.kafka.cluster import Cluster, Metadata
from stream_rec_consumers.kafka.offsets import StoredOffsets
from stream_rec_consumers.kafka.partition import Partition
from stream_rec_consumers.kafka.reader import Reader

log = logging.getLogger(__name__)


class Assignment:
    """Adds partitions to the reader, and moves those whose offset the broker does not have."""

    def __init__(
        self, topics: tuple[str, ...], cluster: Cluster, stored: StoredOffsets, reader: Reader, until_end: bool
    ) -> None:
        self._topics, self._cluster, self._stored, self._reader = topics, cluster, stored, reader
        self._until_end = until_end
        self._absences = {topic: RateLimitedLog(log, "waiting for a topic") for topic in topics}
        self.complete = False
        """There is something to read, and every partition is assigned."""

    def update(self, metadata: Metadata) -> None:
        reader = self._reader
        replaced = self._stored.verify(metadata)
        for topic in self._topics:
            if topic not in metadata.topic_ids:
                self._await_topic(topic)
        for partition in reader.partitions.values():
            if partition.key.topic in replaced:
                reader.interrupt(partition)
                self._stored.await_topic(partition.key.topic)
        reader.partitions = {key: each for key, each in reader.partitions.items() if key.topic not in replaced}
        self._assign_new(metadata)
        for key, partition in reader.partitions.items():
            if (held := metadata.watermarks.get(key)) is not None:
                partition.end = max(partition.end, held.stop)
                if partition.invalid_since is not None and partition.invalid_since <= metadata.began:
                    self._recover(partition, held, metadata.topic_ids[key.topic])
        self.complete = bool(reader.partitions) and all(key in reader.partitions for key in metadata.unavailable)

    def _await_topic(self, topic: str) -> None:
        problem = InputError(f"topic {topic} does not exist; check its spelling, or create it")
        if self._until_end:
            raise problem
        self._absences[topic].report(problem)
        self._stored.await_topic(topic)

    def _assign_new(self, metadata: Metadata) -> None:
        known = self._reader.partitions
        # A new topic starts with all its partitions at once: a later one would count as added, and ignore `start`.
        postponed = {key.topic for key in metadata.unavailable if not self._stored.has_topic(key.topic)}
        watermarks = sorted(metadata.watermarks.items())
        new = {key: held for key, held in watermarks if key not in known and key.topic not in postponed}
        if not new or (self._until_end and self.complete and known):
            return
        assigned = {}
        for key, start in self._stored.starts(new, self._cluster).items():
            held = new[key]
            partition = Partition(key, start, held.stop, held.stop, self._until_end, timestamp=time.time())
            assigned[key] = partition
            if not held.start <= start <= held.stop:
                self._recover(partition, held, metadata.topic_ids[key.topic])
        self._reader.partitions = known | assigned
        waiting = sum(each.initial_lag for each in assigned.values())
        topics = ", ".join(dict.fromkeys(key.topic for key in assigned))
        log.info("reading %d partitions of %s, with %d offsets to catch up on", len(assigned), topics, waiting)

    def _recover(self, partition: Partition, held: range, topic_id: str | None) -> None:
        """Moves the partition into the offsets that the broker holds, if it is outside them."""
        key, offset = partition.key, partition.fetched
        if offset < held.start:
            log.warning("%s: retention removed %d offsets before they were read", key, held.start - offset)
            partition.gaps.append(range(offset, held.start))
            partition.fetched = held.start
        elif offset > held.stop and topic_id is None:
            self._stored.report_replaced(f"{key} ends at {held.stop}, before its stored offset {offset}")
            partition.fetched = held.start
        elif offset > held.stop:
            log.warning("%s: the broker has lost offsets %d to %d; going on from its end", key, held.stop, offset - 1)
            partition.fetched = held.stop
        partition.initial_end = min(partition.initial_end, held.stop)
        partition.end, partition.invalid_since = held.stop, None
