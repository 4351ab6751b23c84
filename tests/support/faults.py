"""The fault suite: the real command on Apache Kafka, killed and cut off, beside a run that was left alone."""

import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from stream_rec import Snapshot
from stream_rec.simulator import Shop
from stream_rec.snapshot.contents import load_snapshot
from stream_rec.snapshot.folder import Folder
from tests.support.broker import eventually
from tests.support.broker_kraft import LIMITED_USER
from tests.support.outcomes import counted_in, counted_in_sql, site_events
from tests.support.service import FIRST_COMPILE_SECONDS, Command, get, metric

MAPPING = "--set=source.mapping.event_id=id"
_PARTS = 12
"""The messages for one life are produced in this many parts, so that it is learning when it dies."""
_MOMENTS = ("before the start", "during start-up", "while reading")
_CONNECTING_SECONDS = 1.0
"""About how long a sidecar takes from opening its ports to its first fetch."""


def ask(*arguments):
    """The answer of a `stream-rec` command, from another process."""
    command = [sys.executable, "-m", "stream_rec", *arguments, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def simulated_stream(count, seed):
    """(key, value) pairs: clicks and an experiment's events, with a few retries, deletions and broken messages."""
    chance, clicks = random.Random(seed), Shop(seed, users=max(count // 50, 1), items=2000).clicks(count)
    stream, (first, last) = [], clicks.times[[0, -1]].tolist()
    site = site_events(count // 20, seed, start=first, span=last - first)
    site = {number * count // len(site): event for number, event in enumerate(site)}
    for user, item, when in zip(clicks.users.to_pylist(), clicks.items.to_pylist(), clicks.times.tolist(), strict=True):
        (kind,) = chance.choices(["click", "retry", "impression", "broken", "forget"], [960, 15, 15, 9, 1])
        value = json.dumps({"id": len(stream), "user_id": user, "item_id": item, "timestamp": when, "event_type": kind})
        if event := site.get(len(stream)):
            user, kind = event["user_id"].replace("device", "person"), "of the site"  # a person's ids share a key
            value = json.dumps({"id": len(stream), **{name: each for name, each in event.items() if each is not None}})
        stream.append(stream[-1] if kind == "retry" and stream else (user, value[: 20 if kind == "broken" else None]))
    return stream


@dataclass
class Result:
    """What a run to the end of the topic left in its newest snapshot."""

    counts: dict
    histories: dict
    arrays: dict
    """The bytes of each of the model's arrays."""
    outcomes: dict
    """The report's counts."""

    @classmethod
    def of_run_to_end(cls, url, state, users):
        with Command("run", url, "--state", state, "--until-end", MAPPING) as run:
            assert run.process.wait(FIRST_COMPILE_SECONDS) == 0, run.log()
        report = ask("inspect", state)
        counts = {key: report[key] for key in ("events", "ignored", "rejected", "missed", "users", "items", "offsets")}
        snapshot = Snapshot.open(state)
        stored = load_snapshot(Folder(state), snapshot.manifest, train=True).model
        arrays = {name: array.tobytes() for name, array in stored.arrays.items()}
        return cls(counts, {user: snapshot.history(user) for user in users}, arrays, counted_in(ask("report", state)))


@dataclass
class Comparison:
    undisturbed: Result
    disturbed: Result
    outcomes_in_sql: dict

    @classmethod
    def finish(cls, url, folder, stream):
        users = {user for user, _ in stream}
        results = (Result.of_run_to_end(url, folder / name, users) for name in ("undisturbed", "disturbed"))
        return cls(*results, counted_in_sql(_raw_events(url, len(stream))))

    @property
    def same_counts(self):
        return self.undisturbed.counts == self.disturbed.counts and self.disturbed.outcomes == self.outcomes_in_sql

    @property
    def differing_histories(self):
        return [user for user, seen in self.undisturbed.histories.items() if self.disturbed.histories[user] != seen]

    @property
    def differing_arrays(self):
        return sorted({name for name, _ in self.undisturbed.arrays.items() ^ self.disturbed.arrays.items()})


@dataclass
class KillReport:
    half_written: int
    """Kills that left a half-written snapshot."""
    resumed_from: int
    """Different snapshots that a kill left as the newest."""
    comparison: Comparison


def kill_repeatedly(broker, folder, *, partitions, kills, messages_a_kill, seed=0):
    """One SIGKILL in five comes during start-up or replay. Of the rest, which come after a new snapshot has been
    saved, half aim at the write of a later one and half fall at any moment."""
    topic, state, chance = broker.create_topic(partitions), folder / "disturbed", random.Random(seed)
    stream = simulated_stream(kills * messages_a_kill, seed)
    producer = broker.producer({"linger.ms": 0})
    half_written, newest, start_up = 0, set(), 0.0
    for kill in range(kills):
        share = stream[kill * messages_a_kill : (kill + 1) * messages_a_kill]
        parts = [share[part * len(share) // _PARTS : (part + 1) * len(share) // _PARTS] for part in range(_PARTS)]
        began, early = time.monotonic(), kill % 5 == 4
        _produce(producer, topic, parts.pop(0))
        with Command("run", broker.url(topic), "--state", state, "--snapshot-every", 0.02, MAPPING) as run:
            if early:
                time.sleep(chance.uniform(0, start_up))
            else:
                _await_snapshot(run, state, newest)
                start_up = min(time.monotonic() - began, 3)
                for _ in range(chance.randrange(1, _PARTS - 1)):
                    _produce(producer, topic, parts.pop(0))
                    time.sleep(chance.uniform(0, 0.04))
                if kill % 5 in (0, 2):
                    _produce(producer, topic, parts.pop(0))
                    _await_write(state, chance)
            assert run.process.poll() is None, run.log()
        half_written += not early and _is_writing(state)
        newest.update(_snapshots(state)[-1:])
        for part in parts:
            _produce(producer, topic, part)
    assert producer.flush(60) == 0
    return KillReport(half_written, len(newest), Comparison.finish(broker.url(topic), folder, stream))


def take_broker_away(broker, folder, *, seconds, messages, abruptly, seed=0):
    """One sidecar sits the outage out. Another is stopped and started during it. Both must serve throughout."""
    topic, stream = broker.create_topic(), simulated_stream(messages, seed)
    keys, values = zip(*stream, strict=True)
    url, half, deadline = broker.url(topic), messages // 2, "--set=source.kafka.wait_seconds=0.5"
    broker.produce(topic, values[:half], keys=keys[:half])

    def sidecar(name):
        return Command("run", url, "--state", folder / name, MAPPING, deadline)

    with sidecar("patient") as patient, sidecar("disturbed") as stopped:
        for run in (patient, stopped):
            _await_count(run.wait_ready(), half)
        broker.stop(abruptly=abruptly)
        try:
            back_at = time.monotonic() + seconds
            assert stopped.terminate() == 0, stopped.log()
            with sidecar("disturbed") as restarted:
                restarted.wait_ready()
                while True:
                    for run in (patient, restarted):
                        assert get(run.metrics_address, "/healthz").is_success, run.log()
                        assert get(run.address, "/v1/recommend", user=keys[0]).json()["items"]
                    if time.monotonic() > back_at and "waiting for Kafka" in restarted.log():
                        break
                    time.sleep(0.25)
                broker.start()
                broker.produce(topic, values[half:], keys=keys[half:])
                _await_count(patient, messages)
                _await_count(restarted, messages - half)
                assert (patient.terminate(), restarted.terminate()) == (0, 0)
        finally:
            broker.start()
    comparison = Comparison.finish(url, folder, stream)
    patient = Result.of_run_to_end(url, folder / "patient", comparison.undisturbed.histories)
    return [replace(comparison, disturbed=patient), comparison]


def disturb_cluster(cluster, folder, *, partitions, kills, rolling_restarts, messages_a_fault, seed=0):
    """Kills partition leaders, then restarts every node in turn, under a sidecar that logs in over TLS.

    The sidecar may read the topic but not its group. A leader dies just before it starts, during its start-up and
    while it reads, in turn.
    """
    topic, state, chance = cluster.create_topic(partitions), folder / "disturbed", random.Random(seed)
    cluster.allow("READ", "TOPIC", topic)
    faults = kills + rolling_restarts * len(cluster.nodes)
    stream = simulated_stream((1 + 2 * faults) * (messages_a_fault // 2), seed)
    producer, produced = cluster.producer(), 0
    login = [f"--set=source.kafka.properties.{name}={value}" for name, value in cluster.tls_login(LIMITED_USER).items()]

    def sidecar():
        url = cluster.url(topic, listener="SASLTLS")
        return Command("run", url, "--state", state, "--snapshot-every", 0.2, MAPPING, *login)

    def produce():
        nonlocal produced
        _produce(producer, topic, stream[produced : produced + messages_a_fault // 2])
        produced += messages_a_fault // 2

    def await_saved(run):
        eventually(lambda: run.process.poll() is not None or _saved_messages(state) == produced, FIRST_COMPILE_SECONDS)
        assert run.process.poll() is None, run.log()

    def heal():
        cluster.start()
        cluster.await_in_sync(topic)

    produce()
    with sidecar() as run:
        await_saved(run)
    for kill in range(kills):
        leader, moment = cluster.leader(topic, chance.randrange(partitions)), _MOMENTS[kill % len(_MOMENTS)]
        produce()
        if moment == "before the start":
            leader.stop(abruptly=True)
        with sidecar() as run:
            if moment == "during start-up":
                eventually(lambda: '"metrics_listen"' in run.log(), FIRST_COMPILE_SECONDS)
                time.sleep(chance.uniform(0, _CONNECTING_SECONDS))
            elif moment == "while reading":
                await_saved(run)
            produce()
            time.sleep(chance.uniform(0, 0.05))
            leader.stop(abruptly=True)
            await_saved(run)
        heal()
    with sidecar() as run:
        for node in [*cluster.nodes.values()] * rolling_restarts:
            produce()
            node.stop()
            produce()
            heal()
        await_saved(run)
    assert producer.flush(60) == 0
    return Comparison.finish(cluster.url(topic), folder, stream)


def _raw_events(url, count):
    """The topic's messages that are JSON, each id once, read with none of the product's code."""
    address, topic = url.removeprefix("kafka://").split("/")
    consumer, messages, events = Consumer({"bootstrap.servers": address, "group.id": "unused"}), [], {}
    partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    eventually(lambda: messages.extend(consumer.consume(100_000, 0.2)) or len(messages) >= count, 120)
    consumer.close()
    for message in messages:
        with suppress(ValueError):
            event = json.loads(message.value())
            events[event["id"]] = event
    return list(events.values())


def _saved_messages(state):
    """The sum of the newest snapshot's offsets, none of which may be negative."""
    with suppress(IndexError, FileNotFoundError):  # there is none yet, or it has just been pruned
        position = json.loads((_snapshots(state)[-1] / "manifest.json").read_text())["snapshot"]["ledger"]["position"]
        offsets = [offset for topic in position.get("offsets", {}).values() for offset in topic.values()]
        assert min(offsets, default=0) >= 0, position
        return sum(offsets)
    return 0


def _produce(producer, topic, pairs):
    for key, value in pairs:
        producer.produce(topic, value, key)
    producer.poll(0)


def _await_count(run, messages):
    eventually(lambda: metric(run.metrics_address, "events_total") >= messages, FIRST_COMPILE_SECONDS)


def _await_snapshot(run, state, known):
    eventually(lambda: run.process.poll() is not None or set(_snapshots(state)[-1:]) - known, FIRST_COMPILE_SECONDS)


def _await_write(state, chance):
    """Until a random file of a snapshot has appeared, or for a while if the write went by unseen."""
    files, deadline = chance.randrange(1, 16), time.monotonic() + 2
    while time.monotonic() < deadline and len(list(state.glob("snapshots/*.partial/*"))) < files:
        time.sleep(0.0005)


def _is_writing(state):
    """An old snapshot that is being pruned looks the same, but for its number."""
    partial, whole = sorted(state.glob("snapshots/*.partial")), _snapshots(state)
    return bool(partial) and (not whole or partial[-1].name > whole[-1].name)


def _snapshots(state):
    return sorted(path for path in state.glob("snapshots/*") if not path.suffix)
