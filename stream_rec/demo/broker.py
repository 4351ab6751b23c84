"""librdkafka's embedded cluster, and a producer that writes events to it."""

from collections import deque

from confluent_kafka import Producer

from stream_rec.events import EventBatch
from stream_rec.source.own import encode, own_messages

TOPIC = "events"

_MOST_UNREAD_BYTES = 2_000_000
"""The cluster drops a partition's oldest messages beyond about 5 MB, read or not."""
_BYTES_AROUND_A_MESSAGE = 20


class EmbeddedBroker:
    """Listens on loopback for as long as this object lives."""

    def __init__(self) -> None:
        self._producer = Producer({"test.mock.num.brokers": 1, "enable.idempotence": True, "log_level": 0})
        (node,) = self._producer.list_topics(TOPIC, timeout=30).brokers.values()  # asking creates the topic
        self.url = f"kafka://{node.host}:{node.port}/{TOPIC}"
        self.sent = 0
        self._unread: deque[tuple[int, int]] = deque()

    def produce(self, events: EventBatch) -> None:
        """One message an event or a shown list. Call it with a few hundred at a time, and only while `has_room`."""
        size = 0
        for message in own_messages(events) if len(events) else ():
            key, value = (message.user or message.items[0]).encode(), encode(message)
            self._producer.produce(TOPIC, value, key)
            size += len(key) + len(value) + _BYTES_AROUND_A_MESSAGE
            self.sent += 1
        self._unread.append((self.sent, size))
        self._producer.poll(0)

    def has_room(self, read: int) -> bool:
        """Whether more can be produced without loss, given how many messages the consumer has read."""
        while self._unread and self._unread[0][0] <= read:
            self._unread.popleft()
        return sum(size for _, size in self._unread) < _MOST_UNREAD_BYTES
