"""The consumer: fetches the partitions that it is told to, and sorts what arrives by partition."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import cast

from confluent_kafka import Consumer, Message, TopicPartition

from stream_rec.process.limits import memory_limit
from stream_rec.settings.kafka import KafkaSettings
from stream_rec_consumers.kafka.client import Clients, close_consumer
from stream_rec_consumers.kafka.cluster import Key

_LINGER_SECONDS = 0.005
_MEGABYTE = 1 << 20
_CLIENT_BYTES_A_MESSAGE = 400
_FETCHED_BYTES_A_MERGED_MESSAGE = 16
_RESPONSE_OVERHEAD_BYTES = 512
"""librdkafka wants `receive.message.max.bytes` to be this much above `fetch.max.bytes`."""
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
    "isolation.level": "read_committed",
}


class Fetcher:
    """Fetches without joining a group, since one model has to see every partition."""

    def __init__(
        self, clients: Clients, settings: KafkaSettings, topics: tuple[str, ...], partitions: int, group: str
    ) -> None:
        self._topics = topics
        prefetch = settings.prefetch_mb * _MEGABYTE
        # The merge waits until fetches have reached every partition, so they are large if memory allows. But the client
        # checks its limits only between them, and a compressed one can take fifty times its size as messages.
        fetch = max(min(prefetch, memory_limit() // 1024), _MEGABYTE, clients.given_number("message.max.bytes", 0))
        response = clients.given_number("receive.message.max.bytes", fetch + _RESPONSE_OVERHEAD_BYTES)
        # One round of fetches has to fit in the merge, but a partition whose batches exceed its limit is starved.
        each = settings.merge_events * _FETCHED_BYTES_A_MERGED_MESSAGE // max(partitions, 1)
        defaults = {
            "group.id": group,
            "queued.max.messages.kbytes": prefetch // 1024,
            "queued.min.messages": prefetch // _CLIENT_BYTES_A_MESSAGE,
            "fetch.max.bytes": min(fetch, response - _RESPONSE_OVERHEAD_BYTES),
            "max.partition.fetch.bytes": min(max(each, _MEGABYTE // 64), _MEGABYTE),
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": 100,
            "fetch.error.backoff.ms": 100,
        }
        self._consumer = clients.create(Consumer, defaults, _FIXED)

    def start(self, offsets: Mapping[Key, int]) -> None:
        self._consumer.incremental_assign([TopicPartition(*key, offset) for key, offset in offsets.items()])

    def stop(self, keys: list[Key]) -> None:
        """Drops what was prefetched. Unlike a pause, it leaves it to `start` to say where to go on."""
        self._consumer.incremental_unassign([TopicPartition(*key) for key in keys])

    def wait(self, seconds: float) -> Message | None:
        return self._consumer.poll(seconds)

    def gather(self, first: Message, most: int) -> tuple[dict[Key, list[Message]], list[Message]]:
        """`first` and what follows it at once: the records by partition, and the client's error events."""
        messages = self._consumer.consume(most - 1, _LINGER_SECONDS)
        messages.insert(0, first)
        errors = list(filter(Message.error, messages))
        if errors:
            messages = [message for message in messages if message.error() is None]
        records: dict[Key, list[Message]] = defaultdict(list)
        by_topic = groupby(messages, Message.topic) if len(self._topics) > 1 else [(self._topics[0], iter(messages))]
        for topic, of_topic in by_topic:
            for partition, run in groupby(of_topic, Message.partition):
                records[Key(cast(str, topic), cast(int, partition))] += run
        return records, errors

    def known_end(self, key: Key) -> int | None:
        """The high watermark as of the last fetch; None before it."""
        marks = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True)
        return marks[1] if marks and marks[1] >= 0 else None

    def close(self) -> None:
        close_consumer(self._consumer)
