import gc
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from stream_rec.errors import InputError, StreamRecError
from stream_rec.runtime.learner import Learner
from stream_rec.runtime.sidecar import Sidecar
from tests.support.avro_clicks import AVRO, avro
from tests.support.broker import EmbeddedBroker, eventually, free_ports, new_name
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end
from tests.support.registry import running_registry
from tests.support.service import local_settings, message


def test_reading_two_topics_gives_every_message_of_every_partition_once(broker):
    first, second = broker.create_topic(4), broker.create_topic(4)
    broker.produce(first, clicks(range(0, 600, 2)), partitions=[0, 1, 2] * 100)
    broker.produce(second, clicks(range(1, 600, 2)), partitions=[3] * 300)
    read = read_to_end(broker.url(first, second))
    assert read.numbers == list(range(600))
    assert read.position["offsets"] == {
        first: {"0": 100, "1": 100, "2": 100, "3": 0},
        second: {"0": 0, "1": 0, "2": 0, "3": 300},
    }
    assert read.source.progress() == (600, 600)


def test_the_embedded_cluster_is_read_like_apache_kafka():
    embedded = EmbeddedBroker()
    topic = embedded.create_topic()
    embedded.produce(topic, clicks(range(400)), partitions=[0, 1, 2, 3] * 100)
    with Tap(embedded.url(topic)) as tap:
        tap.catch_up()
        embedded.produce(topic, clicks([400]))
        assert tap.take(401).numbers == list(range(401))


def test_bad_empty_and_null_messages_are_counted_and_cost_their_neighbours_nothing(broker):
    topic = broker.create_topic()
    broker.produce(topic, [*clicks([0]), b"{", b"", None, *clicks([1])], partitions=[0] * 5)
    read = read_to_end(broker.url(topic))
    assert read.numbers == [0, 1]
    assert read.counts.total() == 5
    broken = read.rejections[0]
    assert (broken.topic, broken.partition, broken.offset, broken.value) == (topic, 0, 1, b"{")


def test_a_message_without_a_time_gets_its_kafka_timestamp(broker):
    topic = broker.create_topic()
    broker.produce(topic, [message("u", "a")], timestamps=[EPOCH])
    with Tap(broker.url(topic)) as tap:
        events = eventually(lambda: (delivery := tap.poll()) and delivery.events)
    assert events.times.tolist() == [EPOCH]


def test_until_end_leaves_later_messages_for_the_next_run(broker):
    topic = broker.create_topic()
    broker.produce(topic, clicks(range(10)), partitions=[0] * 10)
    with Tap(broker.url(topic), until_end=True) as tap:
        broker.produce(topic, clicks(range(10, 20)), partitions=[0] * 10)
        tap.until(lambda: tap.source.finished)
    assert tap.numbers == list(range(10))
    assert read_to_end(broker.url(topic), tap.position).numbers == list(range(10, 20))


def test_an_empty_topic_is_caught_up_at_once_and_keeps_other_sources_keys(broker):
    read = read_to_end(broker.url(broker.create_topic()), {"files": {"a": 1}, "offsets": {"other": {"0": 5}}})
    assert read.caught_up
    assert (read.position["files"], read.position["offsets"]["other"]) == ({"a": 1}, {"0": 5})


def test_a_live_click_ends_the_wait_though_other_partitions_are_idle(broker):
    topic = broker.create_topic(4)
    with Tap(broker.url(topic), merge_wait_seconds=86400) as tap:
        tap.catch_up()
        broker.produce(topic, clicks([1]), partitions=[2])
        assert len(tap.poll(600).events) == 1


def test_lag_counts_undelivered_messages_and_is_never_negative(broker):
    topic = broker.create_topic(4)
    broker.produce(topic, clicks(range(50)), partitions=[1] * 50)
    with Tap(broker.url(topic)) as tap:
        assert [lag.messages for lag in tap.source.lag()] == [0, 50, 0, 0]
        assert {(lag.messages, lag.seconds) for lag in tap.catch_up().source.lag()} == {(0, 0)}


def test_two_sources_in_one_group_each_read_everything_whatever_it_has_committed(broker):
    topic, group = broker.create_topic(4), new_name()
    broker.produce(topic, clicks(range(100)), partitions=[0, 1, 2, 3] * 25)
    with Tap(broker.url(topic), group=group, passive=True) as replica:
        replica.catch_up().source.commit(replica.position)
    assert broker.committed(group, topic) < 0
    with Tap(broker.url(topic), group=group) as first:
        first.catch_up().source.commit(first.position)
        eventually(lambda: broker.committed(group, topic) == 25)
        with Tap(broker.url(topic), group=group) as second:
            broker.produce(topic, clicks(range(100, 104)), partitions=[0, 1, 2, 3])
            assert sorted(first.take(104).numbers) == sorted(second.take(104).numbers) == list(range(104))


def test_a_commit_does_not_wait_for_the_thread_that_polls(broker):
    topic = broker.create_topic()
    broker.produce(topic, clicks(range(3)))
    with Tap(broker.url(topic)) as tap, ThreadPoolExecutor(2) as pool:
        polling = pool.submit(tap.catch_up().source._fetcher.wait, 60)
        # What is left of the catch-up, such as the end of the partition, ends a wait at once.
        while wait([polling], 0.5).done:
            polling = pool.submit(tap.source._fetcher.wait, 60)
        try:
            pool.submit(tap.source.commit, tap.position).result(20)
            assert not polling.done()
        finally:
            broker.produce(topic, clicks([3]))


def test_closed_sources_leave_no_threads_behind_without_the_collector(broker):
    topic, dead = broker.create_topic(), broker.create_topic()
    threads = psutil.Process().num_threads
    read_to_end(broker.url(topic))
    gc.collect()
    gc.disable()
    try:
        before = threads()
        for _ in range(4):
            read_to_end(broker.url(topic), dead_letter_topic=dead, model_id="any")
        eventually(lambda: threads() <= before + 2, 10)
    finally:
        gc.enable()


def test_a_pasted_offset_reset_property_is_ignored_with_a_warning(broker, caplog):
    topic = broker.create_topic()
    broker.produce(topic, clicks([0]))
    assert read_to_end(broker.url(topic), properties={"auto_offset_reset": "latest"}).numbers == [0]
    assert "auto.offset.reset is ignored" in caplog.text


def test_an_unreachable_broker_is_one_line_from_the_command():
    (port,) = free_ports(1)
    command = ["check", f"kafka://127.0.0.1:{port}/clicks", "--set=source.kafka.wait_seconds=0.5"]
    ended = subprocess.run([sys.executable, "-m", "stream_rec", *command], capture_output=True, text=True, timeout=60)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert f"cannot reach Kafka at 127.0.0.1:{port}" in line and "refused" in line


def test_reading_a_missing_topic_to_its_end_names_it_and_does_not_create_it(real_broker):
    with pytest.raises(InputError, match="topic clcks does not exist"):
        read_to_end(real_broker.url("clcks"))
    assert "clcks" not in real_broker.admin.list_topics(timeout=10).topics


@pytest.mark.parametrize(
    "url", ["kafka://127.0.0.1:1", "kafka:///a", "kafka://127.0.0.1:1/a,", "kafka://me:hunter2@127.0.0.1:1/a"]
)
def test_a_malformed_address_is_refused_without_being_repeated(url):
    with pytest.raises(InputError, match="kafka://") as refusal:
        Tap(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("properties", "named"),
    [({"sasl.pasword": "hunter2"}, "sasl.pasword"), ({"socket.keepalive.enable": "hunter2"}, "socket.keepalive")],
)
def test_a_bad_property_is_named_without_its_secret(broker, properties, named):
    with pytest.raises(StreamRecError, match=named) as refusal:
        Tap(broker.url("any"), properties=properties)
    assert "hunter2" not in str(refusal.value)


def test_a_registry_outage_pauses_reading_and_rejects_nothing(broker, caplog):
    topic = broker.create_topic(4)
    broker.produce(topic, [avro("u", str(number), EPOCH + number) for number in range(8)], partitions=[0, 1] * 4)
    with running_registry() as registry:
        registry.add("clicks-value", {"schema": json.dumps(AVRO)})
        registry.outage = "hang up"
        with Tap(broker.url(topic), source={"registry": {"url": registry.url}}, until_end=True) as tap:
            tap.until(lambda: "reading is paused" in caplog.text)
            assert tap.counts == {}
            registry.outage = None
            tap.until(lambda: tap.source.finished)
    assert (tap.numbers, tap.counts) == (list(range(8)), {"accepted": 8})


@pytest.mark.parametrize(
    "properties",
    [
        {"message.max.bytes": 10_485_760},
        {"message.max.bytes": 1_000_000_000},
        {"message.max.bytes": 52_428_800, "receive.message.max.bytes": 60_000_000},
        {"receive.message.max.bytes": 1_000_512},
        {"fetch.max.bytes": 200_000_000},
        {"fetch.message.max.bytes": 50_000_000, "queued.max.messages.kbytes": 64},
        {"reconnect.backoff.ms": 5000},
        {"linger.ms": 100, "enable.idempotence": True},
        {"transactional.id": "pasted"},
        {"group.protocol": "consumer"},
    ],
    ids=",".join,
)
def test_a_valid_property_never_clashes_with_those_that_we_derive(real_broker, caplog, properties):
    topic, dead = real_broker.create_topic(), real_broker.create_topic()
    real_broker.produce(topic, [b"{", *clicks([1])])
    settings = {"dead_letter_topic": dead, "prefetch_mb": 4}  # fetches as small as under a memory limit of 2 GiB
    assert read_to_end(real_broker.url(topic), properties=properties, **settings).numbers == [1]
    assert "refused a dead letter" not in caplog.text


def train_to_end(url, state, overrides=None):
    sidecar = Sidecar(url, state, local_settings(overrides), until_end=True)
    sidecar.run()
    return sidecar


def test_each_model_commits_to_a_group_of_its_own_that_survives_a_restart(real_broker, tmp_path):
    topic = real_broker.create_topic()

    def group_after_training(name, numbers):
        real_broker.produce(topic, clicks(numbers))
        return f"stream-rec-{train_to_end(real_broker.url(topic), tmp_path / name).ledger.model_id}"

    first, other = group_after_training("first", range(3)), group_after_training("other", range(3, 5))
    assert group_after_training("first", range(5, 9)) == first != other
    eventually(lambda: [real_broker.committed(group, topic) for group in (first, other)] == [9, 5])
    assert real_broker.committed("stream-rec", topic) < 0


def test_a_group_given_as_a_client_property_gets_the_commits(broker):
    topic, group = broker.create_topic(), new_name()
    broker.produce(topic, clicks(range(3)), partitions=[0] * 3)
    with Tap(broker.url(topic), model_id="any", properties={"group.id": group}) as tap:
        tap.catch_up().source.commit(tap.position)
        eventually(lambda: broker.committed(group, topic) == 3)


@pytest.mark.parametrize("prefetch_mb", [1, 16])
def test_each_event_is_received_at_its_own_messages_timestamp_whatever_the_batches(real_broker, prefetch_mb):
    topic, numbers = real_broker.create_topic(3), range(12_000)
    stamps = [EPOCH + number * 7919 % 10_007 for number in numbers]  # in no order, and unlike the events' times
    orders = ({"user_id": "u", "items": [n] * (1 + n % 2), "timestamp": EPOCH + n} for n in numbers)
    values = [json.dumps(order) if n % 5 else "{" for n, order in enumerate(orders)]
    real_broker.produce(topic, values, partitions=[n % 3 for n in numbers], timestamps=stamps)
    url, source = real_broker.url(topic), {"mapping": {"item": "items[]"}}
    read = read_to_end(url, source=source, broker_times=True, prefetch_mb=prefetch_mb)
    assert (read.counts["accepted"], len(read.numbers)) == (9600, 14_400)
    assert read.received == [stamps[number] for number in read.numbers]
    assert read_to_end(url, source=source).received == []


def test_on_a_topic_with_log_append_time_the_producers_clock_does_not_reach_received(real_broker):
    topic = real_broker.create_topic(config={"message.timestamp.type": "LogAppendTime"})
    before = time.time() * 1000 - 1
    real_broker.produce(topic, clicks([0]), timestamps=[2 * EPOCH])
    (received,) = read_to_end(real_broker.url(topic), broker_times=True).received
    assert before <= received <= time.time() * 1000


@pytest.mark.parametrize("setting", ["model.user_days", "model.item_days"])
def test_a_sidecar_that_expires_by_age_learns_with_the_brokers_times(broker, tmp_path, monkeypatch, setting):
    topic, received, learn = broker.create_topic(), [], Learner.learn

    def watched(learner, delivery):
        received.extend(delivery.events.received.tolist() if len(delivery.events) else [])
        return learn(learner, delivery)

    monkeypatch.setattr(Learner, "learn", watched)
    broker.produce(topic, clicks([0]), timestamps=[EPOCH + 5])
    train_to_end(broker.url(topic), tmp_path, {setting: 30})
    assert received == [EPOCH + 5]
