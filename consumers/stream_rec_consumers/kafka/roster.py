"""Keeps the partitions that are read in step with what the cluster has."""

import logging
import time

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec_consumers.kafka.bookmarks import Bookmarks
from stream_rec_consumers.kafka.cluster import Cluster, Survey
from stream_rec_consumers.kafka.partition import Partition
from stream_rec_consumers.kafka.reader import Reader

log = logging.getLogger(__name__)


class Roster:
    def __init__(
        self, topics: tuple[str, ...], cluster: Cluster, bookmarks: Bookmarks, reader: Reader, until_end: bool
    ) -> None:
        self._topics, self._cluster, self._bookmarks, self._reader = topics, cluster, bookmarks, reader
        self._until_end = until_end
        self._absences = {topic: RateLimitedLog(log, "waiting for a topic") for topic in topics}
        self.complete = False
        """There is something to read, and every partition is on the roster."""

    def update(self, survey: Survey) -> None:
        reader = self._reader
        replaced = self._bookmarks.verify(survey)
        for topic in self._topics:
            if topic not in survey.topic_ids:
                self._miss(topic)
        for partition in reader.partitions.values():
            if partition.key.topic in replaced:
                reader.interrupt(partition)
                self._bookmarks.await_topic(partition.key.topic)
        reader.partitions = {key: each for key, each in reader.partitions.items() if key.topic not in replaced}
        self._adopt(survey)
        for key, partition in reader.partitions.items():
            if (span := survey.spans.get(key)) is not None:
                partition.end = max(partition.end, span.stop)
                if partition.lost_since is not None and partition.lost_since <= survey.began:
                    self._recover(partition, span, survey.topic_ids[key.topic])
        self.complete = bool(reader.partitions) and all(key in reader.partitions for key in survey.leaderless)

    def _miss(self, topic: str) -> None:
        problem = InputError(f"topic {topic} does not exist; check its spelling, or create it")
        if self._until_end:
            raise problem
        self._absences[topic].report(problem)
        self._bookmarks.await_topic(topic)

    def _adopt(self, survey: Survey) -> None:
        known = self._reader.partitions
        new = {key: span for key, span in sorted(survey.spans.items()) if key not in known}
        if not new or (self._until_end and self.complete and known):
            return
        adopted = {}
        for key, start in self._bookmarks.starts(new, self._cluster).items():
            span = new[key]
            adopted[key] = partition = Partition(key, start, span.stop, span.stop, self._until_end, stamp=time.time())
            if not span.start <= start <= span.stop:
                self._recover(partition, span, survey.topic_ids[key.topic])
        self._reader.partitions = known | adopted
        waiting = sum(each.to_goal for each in adopted.values())
        topics = ", ".join(dict.fromkeys(key.topic for key in adopted))
        log.info("reading %d partitions of %s, with %d offsets to catch up on", len(adopted), topics, waiting)

    def _recover(self, partition: Partition, span: range, topic_id: str | None) -> None:
        """The partition's offset may be outside what the broker has."""
        key, offset = partition.key, partition.fetched
        if offset < span.start:
            log.warning("%s: retention removed %d offsets before they were read", key, span.start - offset)
            partition.gaps.append(range(offset, span.start))
            partition.fetched = span.start
        elif offset > span.stop and topic_id is None:
            self._bookmarks.report_replaced(f"{key} ends at {span.stop}, before its stored offset {offset}")
            partition.fetched = span.start
        elif offset > span.stop:
            log.warning("%s: the broker has lost offsets %d to %d; going on from its end", key, span.stop, offset - 1)
            partition.fetched = span.stop
        partition.goal, partition.end, partition.lost_since = min(partition.goal, span.stop), span.stop, None
