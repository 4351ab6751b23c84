"""The consumer: fetches the partitions that it is told to, and sorts what arrives by partition."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_rec.errors import StreamRecError
from stream_rec.process.limits import memory_limit
from stream_rec.process.logs import RateLimitedLog
from stream_rec.settings.kafka import KafkaSettings
from stream_rec_consumers.kafka.client import Clients
from stream_rec_consumers.kafka.cluster import Key

log = logging.getLogger(__name__)

_LINGER_SECONDS = 0.005
_CLOSE_SECONDS = 3.0
_MEGABYTE = 1 << 20
_CLIENT_BYTES_A_MESSAGE = 400
_FETCHED_BYTES_A_MERGED_MESSAGE = 16
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
    "isolation.level": "read_committed",
}


class Fetcher:
    """It never joins the group: one model has to see every partition. `commit` is for any thread."""

    def __init__(self, clients: Clients, settings: KafkaSettings, topics: tuple[str, ...], partitions: int) -> None:
        self._clients, self._topics = clients, topics
        self._refused_commits = RateLimitedLog(log, "Kafka refused the offset commit, which only lag tools will miss")
        self._uncommitted: deque[Mapping[Key, int]] = deque(maxlen=1)
        prefetch = settings.prefetch_mb * _MEGABYTE
        # The merge waits until fetches have reached every partition, so they are large if memory allows. But the client
        # checks its limits only between them, and a compressed one can take fifty times its size as messages.
        fetch = max(min(prefetch, memory_limit() // 512), _MEGABYTE)
        # One round of fetches has to fit in the merge, but a partition whose batches exceed its limit is starved.
        each = settings.merge_events * _FETCHED_BYTES_A_MERGED_MESSAGE // max(partitions, 1)
        defaults = {
            "group.id": settings.group,
            "queued.max.messages.kbytes": prefetch // 1024,
            "queued.min.messages": prefetch // _CLIENT_BYTES_A_MESSAGE,
            "fetch.max.bytes": fetch,
            "max.partition.fetch.bytes": min(max(each, _MEGABYTE // 64), _MEGABYTE),
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": 100,
            "fetch.error.backoff.ms": 100,
            "on_commit": self._note_commit,
        }
        self._consumer = clients.create(Consumer, defaults, _FIXED)

    def start(self, offsets: Mapping[Key, int]) -> None:
        self._consumer.incremental_assign([TopicPartition(*key, offset) for key, offset in offsets.items()])

    def stop(self, keys: list[Key]) -> None:
        """Drops what was prefetched. Unlike a pause, it leaves it to `start` to say where to go on."""
        self._consumer.incremental_unassign([TopicPartition(*key) for key in keys])

    def wait(self, seconds: float) -> Message | None:
        self._send_commit()
        return self._consumer.poll(seconds)

    def gather(self, first: Message, most: int) -> tuple[dict[Key, list[Message]], list[Message]]:
        """`first` and what follows it at once: the records by partition, and the client's notices."""
        messages = self._consumer.consume(most - 1, _LINGER_SECONDS)
        messages.insert(0, first)
        notices = list(filter(Message.error, messages))
        if notices:
            messages = [message for message in messages if message.error() is None]
        records: dict[Key, list[Message]] = defaultdict(list)
        by_topic = groupby(messages, Message.topic) if len(self._topics) > 1 else [(self._topics[0], iter(messages))]
        for topic, of_topic in by_topic:
            for partition, run in groupby(of_topic, Message.partition):
                records[Key(cast(str, topic), cast(int, partition))] += run
        return records, notices

    def known_end(self, key: Key) -> int:
        """As of the last fetch; negative before it."""
        marks = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True)
        return marks[1] if marks else -1

    def commit(self, offsets: Mapping[Key, int]) -> None:
        """Leaves the offsets for the next `wait` or `close` to send.

        The client lets in one thread at a time, and in no order, so any other starves behind the one that polls.
        """
        if offsets:
            self._uncommitted.append(offsets)

    def close(self) -> None:
        """The client waits for its last commit, for ever if the broker is away."""
        closing = threading.Thread(target=self._close, name="kafka-close", daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)

    def _close(self) -> None:
        self._send_commit()
        with suppress(KafkaException):
            self._consumer.close()

    def _send_commit(self) -> None:
        if self._uncommitted:
            wanted = [TopicPartition(*key, offset) for key, offset in self._uncommitted.pop().items()]
            try:
                self._consumer.commit(offsets=wanted, asynchronous=True)
            except KafkaException as error:
                self._note_commit(error.args[0], [])

    def _note_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if error := error or next((partition.error for partition in partitions if partition.error), None):
            self._refused_commits.report(StreamRecError(self._clients.explain(error)))
