"""Apache Kafka as one or more KRaft nodes on loopback, run from its Maven artifact with Java 17."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from filelock import FileLock

from tests.support.broker import Broker, eventually, free_ports

KAFKA_VERSION = "4.1.2"
JARS = Path(__file__).parents[2] / ".tools" / f"kafka-{KAFKA_VERSION}"
SASL_USER, SASL_PASSWORD = "shop", "loopback-only"
LIMITED_USER = "reader"
"""Has the same password, but only the rights that `KraftBroker.allow` grants."""
LISTENERS = {"PLAINTEXT": "PLAINTEXT", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL", "MTLS": "SSL"}
"""Names and protocols. The SASL ones take PLAIN and unsigned OAUTHBEARER tokens; MTLS wants a client certificate."""
# The quick compiler and the simplest collector leave the cores to the product.
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", f"{JARS}/*"]


class BrokerUnavailable(RuntimeError):
    """This machine cannot run the Maven artifact."""


def fetch_jars():
    if not shutil.which("java") or _java_version() < 17:
        raise BrokerUnavailable("Apache Kafka needs Java 17 or later on PATH")
    JARS.parent.mkdir(exist_ok=True)
    with FileLock(f"{JARS}.lock"):
        if JARS.exists():
            return
        if not shutil.which("mvn"):
            raise BrokerUnavailable("fetching Apache Kafka needs Maven (mvn) on PATH")
        partial = Path(f"{JARS}.partial")
        command = ["mvn", "-q", "-B", "-f", Path(__file__).with_name("broker.pom.xml")]
        command += ["org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"]
        command += [f"-Dkafka.version={KAFKA_VERSION}", f"-DoutputDirectory={partial}", "-DincludeScope=runtime"]
        maven = subprocess.run(command, capture_output=True, text=True)
        if maven.returncode:
            raise BrokerUnavailable(f"Maven could not fetch Apache Kafka {KAFKA_VERSION}: {maven.stdout[:500]}")
        partial.rename(JARS)


def _java_version():
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(\d+)', banner)
    return int(found[1]) if found else 0


class Node:
    """One process, both broker and controller."""

    def __init__(self, folder, ports, heap_mb):
        self.folder, self.ports, self.config = folder, ports, folder / "server.properties"
        self._heap_mb, self._process = heap_mb, None
        folder.mkdir()

    def address(self, listener):
        return f"127.0.0.1:{self.ports[listener]}"

    def launch(self):
        """Does nothing if it is running."""
        if self._process is None or self._process.poll() is not None:
            with (self.folder / "server.log").open("ab") as log:
                command = [*JAVA, f"-Xmx{self._heap_mb}m", "kafka.Kafka", self.config]
                self._process = subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)

    def stop(self, *, abruptly=False):
        if self._process is not None:
            self._process.kill() if abruptly else self._process.terminate()
            self._process.wait()

    def listens(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Apache Kafka exited: {(self.folder / 'server.log').read_text()[-2000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["PLAINTEXT"])) == 0


class KraftBroker(Broker):
    """Unlike the other brokers it can be stopped and started, has logins, TLS and ACLs, and comes with Kafka's tools.

    Every topic has a replica on every node.
    """

    def __init__(self, folder, port=None, nodes=1):
        names = [*LISTENERS, "CONTROLLER"]
        spare = iter(free_ports(nodes * len(names)))
        ports = [{name: next(spare) for name in names} for _ in range(nodes)]
        ports[0]["PLAINTEXT"] = port or ports[0]["PLAINTEXT"]
        heap_mb = 512 if nodes == 1 else 256
        self.nodes = {at: Node(folder / str(at), own, heap_mb) for at, own in enumerate(ports, 1)}
        super().__init__(self.addresses("PLAINTEXT"))
        self.certificate, self.key = self_signed_certificate(folder)
        self._keystore = folder / "keystore.pem"
        self._keystore.write_text(self.key.read_text() + self.certificate.read_text())
        for at, node in self.nodes.items():
            node.config.write_text("".join(f"{key}={value}\n" for key, value in self._settings(at).items()))
        formatting = "kafka.tools.StorageTool", "format", "-t", os.urandom(11).hex()[:21] + "A", "-c"
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: self.tool(*formatting, node.config), self.nodes.values()))

    def _settings(self, at):
        node, replicas = self.nodes[at], len(self.nodes)
        clients = ",".join(f"{name}://{node.address(name)}" for name in LISTENERS)
        protocols = LISTENERS | {"CONTROLLER": "PLAINTEXT"}
        users = " ".join(f'user_{user}="{SASL_PASSWORD}"' for user in (SASL_USER, LIMITED_USER))
        modules = {
            "plain": f"plain.PlainLoginModule required {users}",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
        }
        logins = {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": f"org.apache.kafka.common.security.{module};"
            for listener in ("sasl", "sasltls")
            for mechanism, module in modules.items()
        }
        return logins | {
            "process.roles": "broker,controller",
            "node.id": at,
            "log.dirs": node.folder / "data",
            "listeners": f"{clients},CONTROLLER://{node.address('CONTROLLER')}",
            "advertised.listeners": clients,
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.mtls.ssl.client.auth": "required",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{SASL_USER};User:CN={SASL_USER}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@{each.address('CONTROLLER')}" for n, each in self.nodes.items()),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": replicas // 2 + 1,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.heartbeat.interval.ms": 200,
            "broker.session.timeout.ms": 6000,
            "log.retention.ms": -1,  # Replayed logs carry old timestamps.
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.initial.task.delay.ms": 100,
        }

    def addresses(self, listener):
        return ",".join(node.address(listener) for node in self.nodes.values())

    def url(self, *topics, listener="PLAINTEXT"):
        return f"kafka://{self.addresses(listener)}/{','.join(topics)}"

    def tls_login(self, user=SASL_USER):
        """The client properties for the listener SASLTLS."""
        tls = {"security.protocol": "sasl_ssl", "ssl.ca.location": str(self.certificate)}
        return tls | {"sasl.mechanism": "PLAIN", "sasl.username": user, "sasl.password": SASL_PASSWORD}

    def allow(self, operation, resource, prefix):
        """Grants LIMITED_USER an operation, such as READ, on each TOPIC or GROUP whose name starts so."""
        pattern = ResourceType[resource], prefix, ResourcePatternType.PREFIXED
        binding = AclBinding(*pattern, f"User:{LIMITED_USER}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        self.admin.create_acls([binding])[binding].result(60)

    def leader(self, topic, partition=0):
        return eventually(lambda: self.nodes.get(self._replicas(topic)[partition].leader), 120)

    def await_in_sync(self, topic):
        eventually(lambda: all(len(each.isrs) == len(self.nodes) for each in self._replicas(topic).values()), 180)

    def _replicas(self, topic):
        return self.admin.list_topics(topic, timeout=60).topics[topic].partitions

    def tool(self, main_class, *arguments):
        """What one of Kafka's command-line tools prints."""
        command = [*JAVA, "-Xmx128m", main_class, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def start(self):
        """Starts the nodes that are not running."""
        for node in self.nodes.values():
            node.launch()
        eventually(lambda: all(node.listens() for node in self.nodes.values()), 240)
        eventually(lambda: self._brokers_up() == len(self.nodes), 120)

    def _brokers_up(self):
        try:
            return len(self.admin.list_topics(timeout=10).brokers)
        except KafkaException:  # a request fails at once on a connection that the outage broke
            return 0

    def stop(self, *, abruptly=False):
        for node in self.nodes.values():
            node.stop(abruptly=abruptly)


def self_signed_certificate(folder):
    """The paths of a certificate for 127.0.0.1 and of its key. It serves as authority, server and client."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={SASL_USER}"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, capture_output=True, check=True)
    return certificate, key


@contextmanager
def kraft_broker(port=None, nodes=1):
    fetch_jars()
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder:
        broker = KraftBroker(Path(folder), port, nodes)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop(abruptly=True)
