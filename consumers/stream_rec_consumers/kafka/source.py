"""Every partition of some topics, as one stream in time order."""

import logging
import time
from collections import defaultdict

from confluent_kafka import KafkaError, Message

from stream_rec.errors import InputError, StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.source import Delivery, Lag, Position, Reading, Rejection
from stream_rec_consumers.click_span import stored_span, widened
from stream_rec_consumers.decoder import Decoder
from stream_rec_consumers.kafka.assignment import Assignment
from stream_rec_consumers.kafka.chunk import RejectedMessage
from stream_rec_consumers.kafka.client import Address, Clients
from stream_rec_consumers.kafka.cluster import Cluster, Key, Metadata, MetadataRefresher, Unavailable
from stream_rec_consumers.kafka.commits import Committer
from stream_rec_consumers.kafka.dead_letters import DeadLetters
from stream_rec_consumers.kafka.fetcher import Fetcher
from stream_rec_consumers.kafka.merge import merge
from stream_rec_consumers.kafka.offsets import StoredOffsets
from stream_rec_consumers.kafka.reader import OFFSET_REFUSED, Reader
from stream_rec_consumers.kafka.writer import KafkaWriter

log = logging.getLogger(__name__)

_GROUP_PREFIX = "stream-rec"
_FATAL = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._NOT_IMPLEMENTED)


class KafkaSource:
    writer = KafkaWriter

    def __init__(self, reading: Reading) -> None:
        address, settings = Address.parse(reading.url), reading.settings.kafka
        if settings.dead_letter_topic in address.topics:
            raise InputError(f"{settings.dead_letter_topic} cannot be both a source and the dead-letter topic")
        self._reading, self._topics = reading, address.topics
        self._clients = clients = Clients(address.servers, settings)
        self._span = stored_span(reading.position)
        resumed = reading.position.get("offsets", {}) if self._span else {}
        self._decoders = {name: Decoder(reading.settings, name, resumed=name in resumed) for name in address.topics}
        self._stored = StoredOffsets(reading)
        self._outages: dict[type, RateLimitedLog] = defaultdict(lambda: RateLimitedLog(log, "waiting for Kafka"))
        self._transient_errors = RateLimitedLog(log, "Kafka reported an error, and the client will try again")
        self._held: Delivery | None = None
        self._reached: dict[Key, int] = {}
        self._delivered, self._caught_up = 0, False
        self.finished = False

        self._stored.drop_unknown(address.topics)
        cluster = Cluster(clients, address.topics)
        metadata = self._first_metadata(cluster)
        self._dead_letters = self._open_dead_letters(reachable=metadata is not None)
        own_group = reading.model_id and f"{_GROUP_PREFIX}-{reading.model_id}"
        group = clients.given("group.id") or settings.group or own_group
        self._committer = Committer(clients, group) if group and not reading.passive else None
        partitions = metadata.partitions if metadata else self._stored.count(address.topics)
        self._fetcher = Fetcher(clients, settings, address.topics, partitions, group or _GROUP_PREFIX)
        self._reader = Reader(self._fetcher, self._decoders, self._stored, reading)
        self._assignment = Assignment(address.topics, cluster, self._stored, self._reader, reading.until_end)
        self._refresher = MetadataRefresher(cluster, settings.refresh_seconds, metadata)
        try:
            self._apply(metadata)
        except BaseException:
            self.close()
            raise
        lags = (each.initial_lag for each in self._reader.partitions.values())
        self._total = sum(lags) if self._assignment.complete else None

    def poll(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        if self._committer is not None:
            self._committer.poll()
        while not self.finished:
            if self._held is None:
                if (update := self._refresher.take()) is not None:
                    self._apply(update)
                self._held = self._next_delivery()
            left = max(deadline - time.monotonic(), 0.0)
            if self._held is not None:
                return self._after_dead_letters(self._held, left)
            for event in self._reader.read(left):
                self._handle_error(event)
            if self._clients.all_brokers_were_down:  # a refresh would tell only when it timed out
                self._clients.all_brokers_were_down, self._refresher.latest = False, None
                self._refresher.request()
            if any(each.invalid_since is not None for each in self._reader.partitions.values()):
                self._refresher.request()
            if time.monotonic() >= deadline:
                break
        return None

    def lag(self) -> list[Lag] | None:
        """None while the brokers, a leader or every topic is away, which tells an outage from a quiet night."""
        metadata, now = self._refresher.latest, time.time()
        if metadata is None or metadata.unavailable or not metadata.watermarks:
            return None
        return [partition.lag(now) for key, partition in self._reader.partitions.items() if key in metadata.watermarks]

    def progress(self) -> tuple[int, int | None]:
        return self._delivered, self._total

    def commit(self, position: Position) -> None:
        if self._committer is not None:
            stored = position.get("offsets", {})
            self._committer.commit(
                {Key(topic, int(at)): offset for topic in self._topics for at, offset in stored.get(topic, {}).items()}
            )

    def close(self) -> None:
        self._refresher.close()
        for decoder in self._decoders.values():
            decoder.conclude()
        if self._dead_letters is not None:
            self._dead_letters.close()
            self._dead_letters = None
        self._fetcher.close()
        if self._committer is not None:
            self._committer.close()

    def _first_metadata(self, cluster: Cluster) -> Metadata | None:
        """None if Kafka is away but has been read before: a restart during an outage must go on serving."""
        until_end = self._reading.until_end
        try:
            return cluster.await_metadata(self._reading.settings.kafka.wait_seconds, whole=until_end)
        except Unavailable as error:
            if until_end or not self._stored.count(self._topics):
                raise
            self._report_outage(error)
            return None

    def _open_dead_letters(self, reachable: bool) -> DeadLetters | None:
        if self._reading.passive or not (topic := self._reading.settings.kafka.dead_letter_topic):
            return None
        dead_letters = DeadLetters(self._clients, topic)
        if reachable:
            dead_letters.check()
        return dead_letters

    def _apply(self, update: Metadata | Exception | None) -> None:
        """Brings the assignment in step with the cluster's answer, and asks again soon if that was not whole."""
        if isinstance(update, Metadata):
            try:
                self._assignment.update(update)
                update.require_leaders()
                return
            except Unavailable as error:
                update = error
        if isinstance(update, StreamRecError):
            self._report_outage(update)
        elif update is not None:
            raise update
        self._refresher.request()

    def _report_outage(self, error: StreamRecError) -> None:
        """Logs each kind of error on its own, so that an outage does not hide a failed login after it."""
        self._outages[type(error)].report(error)

    def _handle_error(self, event: Message) -> None:
        """Raises a fatal error. The others pass by themselves, but may mean that the topic has changed."""
        error = event.error()
        assert error is not None
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return  # the consumer looks for its group's coordinator, but needs none
        problem = StreamRecError(f"{event.topic() or self._clients.servers}: {self._clients.explain(error)}")
        if error.fatal() or error.code() in _FATAL:
            raise problem
        if error.code() not in OFFSET_REFUSED:
            self._transient_errors.report(problem)
        self._refresher.request()

    def _next_delivery(self) -> Delivery | None:
        """What is due, or None if no message is and no offset has moved."""
        partitions = self._reader.partitions.values()
        merged = merge([each.backlog for each in partitions if each.backlog.chunks], self._reader.horizon())
        reached = {each.key: each.position for each in partitions}
        caught_up = self._caught_up or (
            self._assignment.complete and all(reached[each.key] >= each.initial_end for each in partitions)
        )
        if not merged.messages and reached == self._reached and caught_up == self._caught_up:
            return None
        self._reached, self._caught_up = reached, caught_up
        self._delivered += merged.messages
        merged.tally.missed = sum(each.take_missed() for each in partitions if each.gaps)
        if self._dead_letters is not None:
            self._dead_letters.add(merged.rejected)
        rejections = list(map(_as_rejection, merged.rejected))
        self._span = widened(self._span, merged.events)
        position = self._stored.position(reached) | {"topic_span": self._span}
        return Delivery(merged.events, merged.tally, position, rejections, caught_up)

    def _after_dead_letters(self, delivery: Delivery, seconds: float) -> Delivery | None:
        """Gives the delivery once its dead letters are written, so that no snapshot passes an unwritten one."""
        if delivery.rejections and self._dead_letters is not None and not self._dead_letters.flush(seconds):
            return None
        self._held = None
        self.finished = self._reading.until_end and delivery.caught_up
        return delivery


def _as_rejection(rejected: RejectedMessage) -> Rejection:
    message = rejected.message
    place = message.topic() or "", message.partition() or 0, message.offset() or 0
    return Rejection(*place, rejected.reason, rejected.detail, message.value() or b"")
