"""Commits a snapshot's offsets to a consumer group, for lag tools."""

import logging
import threading
from collections.abc import Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_rec.errors import StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec_consumers.kafka.client import Clients, close_consumer
from stream_rec_consumers.kafka.cluster import Key

log = logging.getLogger(__name__)


class Committer:
    """Commits through a consumer of its own. No method waits for the broker but `close`.

    The consumer that fetches would start no partition while a commit waits for its coordinator. The admin client
    aborts the process (librdkafka 2.16) if the brokers return after such a request has timed out.
    """

    def __init__(self, clients: Clients, group: str) -> None:
        self._clients = clients
        self._failures = RateLimitedLog(log, f"Kafka refused the offset commit to {group}, which only lag tools miss")
        self._lock, self._closed = threading.Lock(), False
        defaults = {"group.id": group, "on_commit": self._report}
        self._consumer = clients.create(Consumer, defaults, {"enable.auto.commit": False})
        log.info("offsets are committed to the consumer group %s", group)

    def commit(self, offsets: Mapping[Key, int]) -> None:
        """Sends the offsets. Safe on any thread."""
        known = [TopicPartition(*key, offset) for key, offset in offsets.items() if offset >= 0]
        with self._lock:
            if known and not self._closed:
                try:
                    self._consumer.commit(offsets=known, asynchronous=True)
                except KafkaException as error:
                    self._report(error.args[0], [])

    def poll(self) -> None:
        """Logs what the broker has refused."""
        with self._lock:
            while (event := self._consumer.poll(0)) is not None:
                self._report(event.error(), [])

    def close(self) -> None:
        with self._lock:
            self._closed = True
        close_consumer(self._consumer)

    def _report(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if error := error or next((partition.error for partition in partitions if partition.error), None):
            self._failures.report(StreamRecError(self._clients.explain(error)))
