"""Writes messages to one topic, and counts what became of them."""

import logging
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from stream_rec.errors import InputError
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.kafka.client import Address, Clients, count_partitions
from stream_rec_consumers.kafka.cluster import Cluster

log = logging.getLogger(__name__)

_ANY_PARTITION = -1
_PATIENCE = 3
"""A message has so many times `wait_seconds` to be confirmed."""


class KafkaWriter:
    def __init__(self, url: str, settings: SourceSettings) -> None:
        address, self._wait_seconds = Address.parse(url), settings.kafka.wait_seconds
        if address.topics[1:]:
            raise InputError("messages can be written to only one topic")
        self._topic, self._clients = address.topics[0], Clients(address.servers, settings.kafka)
        self._partitions = self.delivered = self.failed = 0
        self.failure: str | None = None
        self.first_failed: bytes | None = None
        defaults = {
            "enable.idempotence": self._clients.given("acks") in (None, "all", "-1"),
            "partitioner": "murmur2_random",  # as Kafka's Java producer
            "compression.type": "lz4",
            "linger.ms": 20,
            "queue.buffering.max.kbytes": settings.kafka.prefetch_mb * 1024,
            "message.timeout.ms": max(round(1000 * _PATIENCE * self._wait_seconds), 100),
        }
        self._producer = self._clients.create(Producer, defaults, {"transactional.id": None, "on_delivery": self._note})

    def connect(self) -> None:
        # Unlike a producer, this says why the brokers cannot be reached.
        known = Cluster(self._clients, [self._topic]).await_metadata(self._wait_seconds, whole=False).topic_ids
        self._partitions = count_partitions(self._producer, self._clients, self._topic, "topic")
        if not known:
            log.warning("topic %s did not exist, and the brokers have created it", self._topic)

    def put(self, key: bytes, value: bytes, route: bytes | None = None) -> bool:
        partition = _ANY_PARTITION if route is None else murmur2(route, self._partitions)
        try:
            self._producer.produce(self._topic, value, key, partition)
        except BufferError:
            return False
        except KafkaException as error:
            self._fail(error.args[0], key)
        return True

    def flush(self, seconds: float) -> int:
        with suppress(KafkaException):  # after a fatal error, each message fails with it
            self._producer.flush(seconds) if seconds else self._producer.poll(0)
        return len(self._producer)

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
        self.flush(0)
        del self._producer  # its callback refers to this object, so it would linger

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.delivered += 1
        else:
            self._fail(error, message.key() or b"")

    def _fail(self, error: KafkaError, key: bytes) -> None:
        self.failed, self.first_failed = self.failed + 1, self.first_failed or key
        if error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self.failure = self._clients.explain(error)
