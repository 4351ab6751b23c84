"""Writes rejected messages whole to a topic, with where they came from and why in headers."""

import logging
from collections import deque

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_rec.errors import StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec_consumers.fields.messages import headers_of
from stream_rec_consumers.kafka.chunk import RejectedMessage
from stream_rec_consumers.kafka.client import Clients, count_partitions

log = logging.getLogger(__name__)

_LARGEST_MESSAGE = 100_000_000


class DeadLetters:
    """Writes at least once: after a crash, the messages since the last snapshot are written again."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        self._unsent: deque[RejectedMessage] = deque()
        self._failures = RateLimitedLog(log, f"{topic} refused a dead letter, which is only in the local rejection log")
        # The size limit is left to the broker, and an outage is waited out.
        defaults = {"on_delivery": self._note, "message.max.bytes": _LARGEST_MESSAGE, "message.timeout.ms": 0}
        self._producer = clients.create(Producer, defaults, {"transactional.id": None})

    def check(self) -> None:
        count_partitions(self._producer, self._clients, self._topic, "dead-letter topic")

    def add(self, rejected: list[RejectedMessage]) -> None:
        self._unsent += rejected

    def flush(self, seconds: float) -> bool:
        """Whether the broker has answered for all that were added."""
        try:
            while self._unsent:
                self._send(self._unsent[0])
                self._unsent.popleft()
        except BufferError:
            pass
        return self._producer.flush(seconds) == 0 and not self._unsent

    def close(self) -> None:
        """What is still queued belongs to messages that were never delivered, so it will be read again."""
        self._producer.purge()
        del self._producer  # its callback refers to this object, so it would linger

    def _send(self, rejected: RejectedMessage) -> None:
        message = rejected.message
        origin = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
        notes = origin | {"reason": rejected.reason, "detail": rejected.detail}
        headers = list((headers_of(message) and message.headers()) or ())
        headers += [(f"stream-rec.{name}", str(note).encode(errors="replace")) for name, note in notes.items()]
        try:
            self._producer.produce(self._topic, message.value(), message.key(), headers=headers)  # type: ignore[arg-type]
        except KafkaException as error:
            self._note(error.args[0], message)

    def _note(self, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            self._failures.report(StreamRecError(self._clients.explain(error)))
