"""Asks the cluster which partitions exist and which offsets they hold."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from stream_rec.errors import InputError, StreamRecError
from stream_rec_consumers.kafka.client import Clients

_FIRST_TRY_SECONDS = 1.0
_REQUEST_SECONDS = 10.0
_EDGES = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"
"""What brokers before 2.8 give."""


class Key(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Unreachable(StreamRecError):
    """Asking again may help."""


@dataclass(frozen=True, slots=True)
class Survey:
    began: float
    """By the monotonic clock: all of it is at least as new as this."""
    cluster_id: str | None
    topic_ids: dict[str, str | None]
    """Of the topics that exist."""
    spans: dict[Key, range]
    """The offsets that can be read: from retention's edge to the first open transaction."""
    leaderless: list[Key]


class Cluster:
    """Every question blocks, and raises Unreachable or InputError."""

    def __init__(self, clients: Clients, topics: Iterable[str]) -> None:
        self._clients, self._topics = clients, tuple(topics)
        # Not a method as callback: in a cycle, the client's threads and sockets would outlive the source.
        self._errors: deque[KafkaError] = deque(maxlen=100)
        self._last_error: KafkaError | None = None
        callbacks = {"error_cb": self._errors.append}
        self._admin = clients.create(AdminClient, callbacks, {"allow.auto.create.topics": False})

    def first_survey(self, seconds: float, *, whole: bool) -> Survey:
        """Starts with short tries, so that a refused login is reported at once."""
        deadline, patience = time.monotonic() + seconds, _FIRST_TRY_SECONDS
        while True:
            try:
                survey = self.survey(max(min(patience, deadline - time.monotonic()), 0.1))
                if whole and survey.leaderless:
                    raise Unreachable(f"{survey.leaderless[0]} has no leader; check the brokers' health")
                return survey
            except Unreachable:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(0.1)
            patience *= 2

    def survey(self, seconds: float = _REQUEST_SECONDS) -> Survey:
        began = time.monotonic()
        try:
            cluster_id, topic_ids, leaders = self._describe(seconds)
            led = [key for key, leader in leaders.items() if leader >= 0]
            lows, highs = (self._offsets(led, edge, seconds) for edge in _EDGES)
        except KafkaException as error:
            raise self._failure(error) from None
        self._take_errors()
        self._last_error = None
        spans = {key: range(lows[key], highs[key]) for key in led}
        return Survey(began, cluster_id, topic_ids, spans, sorted(leaders.keys() - spans.keys()))

    def offsets_at(self, keys: Iterable[Key], milliseconds: int) -> dict[Key, int]:
        """The first offset stamped at or after that time; negative if there is none."""
        try:
            return self._offsets(keys, OffsetSpec.for_timestamp(max(milliseconds, 0)), _REQUEST_SECONDS)
        except KafkaException as error:
            raise self._failure(error) from None

    def _describe(self, seconds: float) -> tuple[str | None, dict[str, str | None], dict[Key, int]]:
        topic_ids: dict[str, str | None] = {}
        leaders: dict[Key, int] = {}
        for topic in self._topics:
            metadata = self._admin.list_topics(topic, timeout=seconds)
            found = metadata.topics[topic]
            if found.error is None:
                topic_ids[topic] = None
                leaders |= {Key(topic, number): partition.leader for number, partition in found.partitions.items()}
            elif found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise InputError(f"Kafka denies access to topic {topic}; grant this login Read and Describe on it")
            elif found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaException(found.error)
        # Only the controller is asked for ids, and the embedded cluster has none.
        if topic_ids and metadata.controller_id in metadata.brokers:
            answers = self._admin.describe_topics(TopicCollection(list(topic_ids)), request_timeout=seconds)
            for topic, answer in answers.items():
                topic_id = str(answer.result().topic_id)
                topic_ids[topic] = None if topic_id == _NO_TOPIC_ID else topic_id
        return metadata.cluster_id, topic_ids, leaders

    def _offsets(self, keys: Iterable[Key], spec: OffsetSpec, seconds: float) -> dict[Key, int]:
        if not (asked := {TopicPartition(*key): spec for key in keys}):
            return {}
        committed = IsolationLevel.READ_COMMITTED
        answers = self._admin.list_offsets(asked, isolation_level=committed, request_timeout=seconds)
        return {Key(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}

    def _take_errors(self) -> list[KafkaError]:
        self._admin.poll(0)
        errors = [error for error in self._errors.copy() if error.code() != KafkaError._ALL_BROKERS_DOWN]
        self._errors.clear()
        return errors

    def _failure(self, failure: KafkaException) -> StreamRecError:
        """A request only says that it timed out; the client's own errors say why."""
        errors, servers = self._take_errors(), self._clients.servers
        if refusal := next((error for error in errors if error.code() == KafkaError._AUTHENTICATION), None):
            cause = self._clients.explain(refusal)
            return InputError(f"Kafka at {servers} refused the login ({cause}); check the sasl.* Kafka properties")
        if errors:
            self._last_error = errors[-1]
        silent = failure.args[0].code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT)
        cause = self._clients.explain((silent and self._last_error) or failure)
        advice = "check the address, the brokers' advertised listeners and security.protocol"
        return Unreachable(f"cannot reach Kafka at {servers} ({cause}); {advice}")
