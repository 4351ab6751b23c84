"""From an address and settings to librdkafka clients that keep their secrets to themselves."""

import logging
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.settings.kafka import KafkaSettings
from stream_rec_consumers.kafka.login import is_login_failure, login_properties

log = logging.getLogger(__name__)

Properties = Mapping[str, Any]
Client = TypeVar("Client")

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_SECRET_NAME = re.compile(r"password|passphrase|secret|token|key|jaas|config|assertion")
_LONGEST_RECONNECT_MS = 2000
_CLOSE_SECONDS = 2.0
_CHECK_SECONDS = 10.0
_CHECKS, _SECONDS_BETWEEN_CHECKS = 10, 0.2


@dataclass(frozen=True, slots=True)
class Address:
    servers: str
    topics: tuple[str, ...]

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Errors do not repeat the address: it may hold a password."""
        if "@" in url or "?" in url:
            raise InputError("a kafka:// address takes no login or options; put them in source.kafka.properties")
        servers, _, names = url.removeprefix("kafka://").partition("/")
        topics = tuple(dict.fromkeys(names.removesuffix("/").split(",")))
        if not servers or not all(map(_TOPIC_NAME.fullmatch, topics)):
            raise InputError(
                "write the source as kafka://HOST:PORT/TOPIC[,TOPIC]; a topic's name has only letters, digits and . _ -"
            )
        return cls(servers, topics)


class Clients:
    """Makes the consumers, the admin client and the producer, all with the same login."""

    def __init__(self, servers: str, settings: KafkaSettings) -> None:
        self.servers = servers
        self.all_brokers_were_down = False
        """Set when a client has lost every connection. Whoever acts on it clears it."""
        self._given = {name: value.get_secret_value() for name, value in settings.properties.items()}
        secrets = (value for name, value in self._given.items() if value and _SECRET_NAME.search(name))
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._login = login_properties(settings, self._given)
        self._failed_logins = RateLimitedLog(log, f"a login to Kafka at {servers} failed")

    def given(self, name: str) -> str | None:
        return self._given.get(name)

    def given_number(self, name: str, default: int) -> int:
        """The user's value of a property that bounds one of ours. The client itself reports one that is no number."""
        try:
            return int(self._given[name], 0)
        except (KeyError, ValueError):
            return default

    def create(self, kind: Callable[[dict[str, Any]], Client], defaults: Properties, fixed: Properties) -> Client:
        """Makes a client. The user's properties win over `defaults`, but not over `fixed`, which correctness needs."""
        for name in fixed.keys() & self._given.keys():
            if self._given[name].lower() != str(fixed[name]).lower():
                needed = "unset" if fixed[name] is None else fixed[name]
                log.warning("the Kafka property %s is ignored: stream-rec needs it to be %s", name, needed)
        common = {
            "bootstrap.servers": self.servers,
            "client.id": "stream-rec",
            "reconnect.backoff.max.ms": max(_LONGEST_RECONNECT_MS, self.given_number("reconnect.backoff.ms", 0)),
            "socket.keepalive.enable": True,
            "logger": self,
            "error_cb": self._note_error,
        }
        try:
            return kind({**common, **defaults, **self._given, **self._login, **fixed})
        except (KafkaException, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"source.kafka.properties: {self.explain(error)}") from None

    def explain(self, problem: KafkaError | BaseException | str) -> str:
        """One line, without secrets."""
        if isinstance(problem, KafkaException):
            problem = problem.args[0]
        text = problem.str() if isinstance(problem, KafkaError) else str(problem)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())

    def log(self, level: int, template: str, *values: object) -> None:
        """librdkafka's own log repeats every failed attempt, so it shows only with the `debug` property."""
        log.log(logging.INFO if "debug" in self._given else logging.DEBUG, "%s", self.explain(template % values))

    def _note_error(self, error: KafkaError) -> None:
        self.all_brokers_were_down |= error.code() == KafkaError._ALL_BROKERS_DOWN
        if is_login_failure(error):
            self._failed_logins.report(InputError(self.explain(error)))


def count_partitions(producer: Producer, clients: Clients, topic: str, role: str) -> int:
    """Raises if the topic cannot be written to. Asking for it also creates it, on a cluster that allows that."""
    try:
        for _ in range(_CHECKS):
            found = producer.list_topics(topic, timeout=_CHECK_SECONDS).topics[topic]
            if found.partitions:
                return len(found.partitions)
            error = found.error
            producer.poll(_SECONDS_BETWEEN_CHECKS)
    except KafkaException as failure:
        error = failure.args[0]
    raise InputError(f"cannot use the {role} {topic} ({clients.explain(error or '')}); create it and grant Write on it")


def close_consumer(consumer: Consumer) -> None:
    """Closes against a deadline: a consumer waits for its last commit, for ever if the broker is away."""

    def close() -> None:
        with suppress(KafkaException):
            consumer.close()

    closing = threading.Thread(target=close, name="kafka-close", daemon=True)
    closing.start()
    closing.join(_CLOSE_SECONDS)
