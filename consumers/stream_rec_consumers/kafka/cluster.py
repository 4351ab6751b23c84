"""Asks the cluster which partitions exist and which offsets they hold."""

import threading
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from stream_rec.errors import InputError, StreamRecError
from stream_rec_consumers.kafka.client import Clients
from stream_rec_consumers.kafka.login import is_login_failure

_FIRST_TRY_SECONDS = 1.0
_PAUSE_SECONDS = 0.1
_REQUEST_SECONDS = 10.0
_SECONDS_BETWEEN_REFRESHES = 0.5
_ELECTION_SECONDS = 60.0
"""Kafka misses a dead broker after 9 s by default (18 s with ZooKeeper), and later if it was the controller too."""
_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
_NO_SUCH_OFFSET = -1
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"
"""What brokers before 2.8 give."""


class Key(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Unavailable(StreamRecError):
    """A failure that may pass, so that asking again may help."""


class NoToken(Unavailable):
    """The source of OAuth tokens gave none."""


class NoLeader(Unavailable):
    def __init__(self, key: Key) -> None:
        super().__init__(f"{key} has no leader that answers; check the brokers' health and advertised listeners")


@dataclass(frozen=True, slots=True)
class Metadata:
    began: float
    """By the monotonic clock: all of it is at least as new as this."""
    cluster_id: str | None
    topic_ids: dict[str, str | None]
    """Of the topics that exist."""
    watermarks: dict[Key, range]
    """The offsets that can be read: from retention's edge to the first open transaction. Never negative."""
    unavailable: list[Key]
    """The other partitions, which have no leader or one that did not answer."""

    @property
    def partitions(self) -> int:
        return len(self.watermarks) + len(self.unavailable)

    def require_leaders(self) -> None:
        if self.unavailable:
            raise NoLeader(self.unavailable[0])


class Cluster:
    """The admin client. Every question blocks, and raises Unavailable or InputError."""

    def __init__(self, clients: Clients, topics: Iterable[str]) -> None:
        self._clients, self._topics = clients, tuple(topics)
        # No method is a callback: in a cycle, the client's threads and sockets would outlive the source.
        self._errors: deque[KafkaError] = deque(maxlen=100)
        self._cause: KafkaError | None = None
        callbacks = {"error_cb": self._errors.append}
        self._admin = clients.create(AdminClient, callbacks, {"allow.auto.create.topics": False})

    def await_metadata(self, seconds: float, *, whole: bool) -> Metadata:
        """Tries for that long, and if `whole` also sits out an election. Short first tries show a failed login soon."""
        began, timeout = time.monotonic(), _FIRST_TRY_SECONDS
        while True:
            try:
                metadata = self.metadata(max(min(timeout, began + seconds - time.monotonic()), _PAUSE_SECONDS))
                if whole:
                    seconds = max(seconds, _ELECTION_SECONDS)
                    metadata.require_leaders()
                return metadata
            except Unavailable:
                if time.monotonic() >= began + seconds:
                    raise
            time.sleep(_PAUSE_SECONDS)
            timeout = min(2 * timeout, _REQUEST_SECONDS)

    def metadata(self, seconds: float = _REQUEST_SECONDS) -> Metadata:
        began = time.monotonic()
        try:
            cluster_id, topic_ids, leaders = self._describe(seconds)
            lows = self._list_offsets([key for key, leader in leaders.items() if leader >= 0], _EARLIEST, seconds)
            highs = self._list_offsets(lows, _LATEST, seconds)
        except KafkaException as error:
            raise self._failure(error) from None
        watermarks = {key: range(lows[key], high) for key, high in highs.items() if 0 <= lows[key] <= high}
        unavailable = sorted(leaders.keys() - watermarks.keys())
        self._cause = None
        if unavailable and isinstance(failure := self._failure(NoLeader(unavailable[0])), InputError):
            raise failure
        self._take_errors()
        return Metadata(began, cluster_id, topic_ids, watermarks, unavailable)

    def offsets_at(self, keys: Collection[Key], milliseconds: int) -> dict[Key, int | None]:
        """The first offset stamped at or after that time; None if the leader says that there is none."""
        try:
            found = self._list_offsets(keys, OffsetSpec.for_timestamp(max(milliseconds, 0)), _REQUEST_SECONDS)
        except KafkaException as error:
            raise self._failure(error) from None
        if unanswered := set(keys) - found.keys():
            raise NoLeader(min(unanswered))
        return {key: None if offset == _NO_SUCH_OFFSET else offset for key, offset in found.items()}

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

    def _list_offsets(self, keys: Iterable[Key], spec: OffsetSpec, seconds: float) -> dict[Key, int]:
        """The offsets that leaders gave. For a leader that did not answer, the client gives -1001 and no error."""
        if not (asked := {TopicPartition(*key): spec for key in keys}):
            return {}
        committed = IsolationLevel.READ_COMMITTED
        answers = self._admin.list_offsets(asked, isolation_level=committed, request_timeout=seconds)
        found = {
            Key(at.topic, at.partition): each.result().offset for at, each in answers.items() if not each.exception()
        }
        return {key: offset for key, offset in found.items() if offset >= _NO_SUCH_OFFSET}

    def _take_errors(self) -> list[KafkaError]:
        self._admin.poll(0)
        errors = list(self._errors.copy())
        self._errors.clear()
        return errors

    def _failure(self, failure: Exception) -> StreamRecError:
        """Says why a request failed. The request only says that it timed out; the client's error events say more."""
        errors, kafka = self._take_errors(), f"Kafka at {self._clients.servers}"
        specific = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        # The client does not repeat itself, so a cause stands until there is a newer one or an answer.
        causes = [*filter(is_login_failure, specific), *reversed(specific), self._cause, *errors]
        self._cause = cause = next((each for each in causes if each is not None), None)
        why = self._clients.explain(failure if cause is None else cause)
        if cause is not None and is_login_failure(cause):
            if "Failed to acquire" in why:  # the token endpoint may only be away
                return NoToken(f"the login to {kafka} failed ({why}); check the source of the tokens")
            if cause.code() == KafkaError._AUTHENTICATION:
                return InputError(f"{kafka} refused the login ({why}); check the sasl.* Kafka properties")
            return InputError(f"the TLS login to {kafka} failed ({why}); check the ssl.* Kafka properties")
        if cause is not None and (cause.code() == KafkaError._ALL_BROKERS_DOWN or "Disconnected" in why):
            return Unavailable(f"{kafka} closed the connection before a login ({why}); check security.protocol")
        return Unavailable(f"cannot reach {kafka} ({why}); check the address and the brokers' advertised listeners")


class MetadataRefresher:
    """Asks for metadata on a thread of its own, so that a slow answer never holds up messages."""

    def __init__(self, cluster: Cluster, seconds: float, first: Metadata | None) -> None:
        self._cluster, self._seconds = cluster, min(seconds, threading.TIMEOUT_MAX)
        self.latest = first
        """None while the cluster does not answer."""
        self._update: list[Metadata | Exception] = []
        self._requested, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="kafka-metadata", daemon=True).start()

    def take(self) -> Metadata | Exception | None:
        """The newest answer, once."""
        return self._update.pop() if self._update else None

    def request(self) -> None:
        """Asks for a refresh before the next one is due."""
        self._requested.set()

    def close(self) -> None:
        self._closed.set()
        self._requested.set()

    def _run(self) -> None:
        while True:
            self._requested.wait(self._seconds)
            self._requested.clear()
            if self._closed.is_set():
                self._update.clear()
                return
            try:
                self.latest = self._cluster.metadata()
                self._update[:] = [self.latest]
            except Exception as error:
                self.latest = None
                self._update[:] = [error]
            self._closed.wait(min(self._seconds, _SECONDS_BETWEEN_REFRESHES))
