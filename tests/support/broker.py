"""A Kafka cluster for tests and benchmarks, and what they do with one."""

import secrets
import socket
import time
import uuid
from contextlib import closing, suppress
from itertools import repeat

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

QUIET = {"log_level": 0}


def eventually(condition, seconds=30.0):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} s")
        time.sleep(0.02)
    return result


def free_ports(count):
    """Ports below the range from which the system numbers connections, so none is taken while its server is down."""
    ports = set()
    while len(ports) < count:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


def new_name():
    return f"t{uuid.uuid4().hex[:12]}"


class Broker:
    def __init__(self, address):
        self.address = address
        self.admin = AdminClient({"bootstrap.servers": address, "reconnect.backoff.max.ms": 200} | QUIET)

    def url(self, *topics):
        return f"kafka://{self.address}/{','.join(topics)}"

    def create_topic(self, partitions=1, *, name=None, config=None):
        name = name or new_name()
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(30)
        eventually(lambda: self._partitions(name) == partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result(30)
        eventually(lambda: self._partitions(topic) == total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(30)
        eventually(lambda: self._partitions(topic) == 0)

    def producer(self, properties=None):
        defaults = {"enable.idempotence": True, "linger.ms": 20, "retry.backoff.ms": 20}
        return Producer({"bootstrap.servers": self.address} | defaults | QUIET | (properties or {}))

    def produce(self, topic, values, *, keys=None, partitions=None, timestamps=None, properties=None):
        """Returns once the broker has them all. `keys`, `partitions` and `timestamps` give one entry a value."""
        failures = []
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        producer = self.producer(reports | (properties or {}))
        columns = values, keys or repeat(None), partitions or repeat(-1), timestamps or repeat(0)
        for value, key, partition, timestamp in zip(*columns, strict=False):
            while True:
                try:
                    producer.produce(topic, value, key, partition, timestamp=timestamp)
                    break
                except BufferError:
                    producer.poll(0.01)
        assert producer.flush(60) == 0 and not failures, failures[:1]

    def committed(self, group, topic):
        """The group's offset on the first partition; negative if it has none."""
        with closing(Consumer({"bootstrap.servers": self.address, "group.id": group} | QUIET)) as onlooker:
            return onlooker.committed([TopicPartition(topic, 0)], timeout=20)[0].offset

    def _partitions(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return 0 if found is None else sum(partition.leader >= 0 for partition in found.partitions.values())


class EmbeddedBroker(Broker):
    """librdkafka's own cluster. It has no admin API, and keeps only about 5 MB a partition."""

    def __init__(self):
        self._host = Producer({"test.mock.num.brokers": 1} | QUIET)
        (node,) = self._host.list_topics(timeout=10).brokers.values()
        super().__init__(f"{node.host}:{node.port}")

    def create_topic(self, partitions=1, *, name=None, config=None):
        """Every topic has four partitions."""
        name = name or new_name()
        self._host.list_topics(name, timeout=10)
        return name
