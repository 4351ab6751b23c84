"""Every partition of some topics, as one stream in time order."""

import logging
import time

from confluent_kafka import KafkaError, Message

from stream_rec.errors import InputError, StreamRecError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.source import Delivery, Lag, Position, Reading, Rejection
from stream_rec_consumers.decoder import Decoder
from stream_rec_consumers.kafka.bookmarks import Bookmarks
from stream_rec_consumers.kafka.chunk import Refused
from stream_rec_consumers.kafka.client import Address, Clients
from stream_rec_consumers.kafka.cluster import Cluster, Key, Survey, Unreachable
from stream_rec_consumers.kafka.dead_letters import DeadLetters
from stream_rec_consumers.kafka.fetcher import Fetcher
from stream_rec_consumers.kafka.merge import merge
from stream_rec_consumers.kafka.reader import OFFSET_REFUSED, Reader
from stream_rec_consumers.kafka.roster import Roster
from stream_rec_consumers.kafka.watcher import Watcher

log = logging.getLogger(__name__)

_BEYOND_REPAIR = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._NOT_IMPLEMENTED)


class KafkaSource:
    def __init__(self, reading: Reading) -> None:
        address, settings = Address.parse(reading.url), reading.settings.kafka
        if settings.dead_letter_topic in address.topics:
            raise InputError(f"{settings.dead_letter_topic} cannot be both a source and the dead-letter topic")
        self._reading, self._topics = reading, address.topics
        self._clients = clients = Clients(address.servers, settings)
        self._decoders = {topic: Decoder(reading.settings, topic) for topic in address.topics}
        self._bookmarks = Bookmarks(reading)
        self._outage = RateLimitedLog(log, "waiting for Kafka")
        self._hiccups = RateLimitedLog(log, "Kafka reported an error, and the client will try again")
        self._held: Delivery | None = None
        self._reached: dict[Key, int] = {}
        self._delivered, self._caught_up = 0, False
        self.finished = False

        cluster = Cluster(clients, address.topics)
        survey = self._first_survey(cluster)
        self._dead_letters = self._open_dead_letters(reachable=survey is not None)
        partitions = len(survey.spans) if survey else self._bookmarks.count(address.topics)
        self._fetcher = Fetcher(clients, settings, address.topics, partitions)
        self._reader = Reader(self._fetcher, self._decoders, self._bookmarks, settings)
        self._roster = Roster(address.topics, cluster, self._bookmarks, self._reader, reading.until_end)
        self._watcher = Watcher(cluster, settings.refresh_seconds, survey)
        try:
            if survey:
                self._roster.update(survey)
            else:
                self._watcher.hurry()
        except BaseException:
            self.close()
            raise
        self._total = sum(each.to_goal for each in self._reader.partitions.values()) if survey else None

    def poll(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        while not self.finished:
            if self._held is None:
                self._heed_watcher()
                self._held = self._release()
            left = max(deadline - time.monotonic(), 0.0)
            if self._held is not None:
                return self._hand_over(self._held, left)
            for notice in self._reader.read(left):
                self._heed_error(notice)
            if any(each.lost_since is not None for each in self._reader.partitions.values()):
                self._watcher.hurry()
            if time.monotonic() >= deadline:
                break
        return None

    def lag(self) -> list[Lag] | None:
        """None while the brokers, a leader or every topic is away, which tells an outage from a quiet night."""
        survey, now = self._watcher.latest, time.time()
        if survey is None or survey.leaderless or not survey.spans:
            return None
        return [partition.lag(now) for key, partition in self._reader.partitions.items() if key in survey.spans]

    def progress(self) -> tuple[int, int | None]:
        return self._delivered, self._total

    def commit(self, position: Position) -> None:
        if not self._reading.passive:
            stored = position.get("offsets", {})
            self._fetcher.commit(
                {Key(topic, int(at)): offset for topic in self._topics for at, offset in stored.get(topic, {}).items()}
            )

    def close(self) -> None:
        self._watcher.close()
        for decoder in self._decoders.values():
            decoder.conclude()
        if self._dead_letters is not None:
            self._dead_letters.close()
            self._dead_letters = None
        self._fetcher.close()

    def _first_survey(self, cluster: Cluster) -> Survey | None:
        """None if Kafka is away but has been read before: a restart during an outage must go on serving."""
        can_wait = not self._reading.until_end and self._bookmarks.count(self._topics) > 0
        try:
            return cluster.first_survey(self._reading.settings.kafka.wait_seconds, whole=not can_wait)
        except Unreachable as error:
            if not can_wait:
                raise
            self._outage.report(error)
            return None

    def _open_dead_letters(self, reachable: bool) -> DeadLetters | None:
        if self._reading.passive or not (topic := self._reading.settings.kafka.dead_letter_topic):
            return None
        dead_letters = DeadLetters(self._clients, topic)
        if reachable:
            dead_letters.check()
        return dead_letters

    def _heed_watcher(self) -> None:
        news = self._watcher.take()
        if isinstance(news, Survey):
            try:
                return self._roster.update(news)
            except Unreachable as error:
                news = error
        if isinstance(news, StreamRecError):
            self._outage.report(news)
            self._watcher.hurry()
        elif news is not None:
            raise news
        return None

    def _heed_error(self, notice: Message) -> None:
        """Most errors pass by themselves. Any of them may mean that the topic has changed."""
        error = notice.error()
        assert error is not None
        problem = StreamRecError(f"{notice.topic() or self._clients.servers}: {self._clients.explain(error)}")
        if error.fatal() or error.code() in _BEYOND_REPAIR:
            raise problem
        if error.code() not in OFFSET_REFUSED:
            self._hiccups.report(problem)
        self._watcher.hurry()

    def _release(self) -> Delivery | None:
        """What is due, or None if there is no news, not even of offsets that were skipped."""
        partitions = self._reader.partitions.values()
        merged = merge([each.backlog for each in partitions if each.backlog.chunks], self._reader.horizon())
        reached = {each.key: each.position for each in partitions}
        caught_up = self._caught_up or (
            self._roster.complete and all(reached[each.key] >= each.goal for each in partitions)
        )
        if not merged.messages and reached == self._reached and caught_up == self._caught_up:
            return None
        self._reached, self._caught_up = reached, caught_up
        self._delivered += merged.messages
        merged.tally.missed = sum(each.take_missed() for each in partitions if each.gaps)
        if self._dead_letters is not None:
            self._dead_letters.add(merged.refused)
        rejections = list(map(_as_rejection, merged.refused))
        return Delivery(merged.events, merged.tally, self._bookmarks.position(reached), rejections, caught_up)

    def _hand_over(self, delivery: Delivery, seconds: float) -> Delivery | None:
        """No snapshot may pass a rejected message before its dead letter is written."""
        if delivery.rejections and self._dead_letters is not None and not self._dead_letters.settle(seconds):
            return None
        self._held = None
        self.finished = self._reading.until_end and delivery.caught_up
        return delivery


def _as_rejection(refused: Refused) -> Rejection:
    message = refused.message
    place = message.topic() or "", message.partition() or 0, message.offset() or 0
    return Rejection(*place, refused.reason, refused.detail, message.value() or b"")
