import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest
from confluent_kafka import Consumer, TopicPartition

from benchmarks.decode import AVRO, avro
from stream_rec.errors import InputError, StreamRecError
from tests.support.broker import EmbeddedBroker, eventually, free_ports, new_name
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end
from tests.support.registry import running_registry
from tests.support.service import message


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
    onlooker = Consumer({"bootstrap.servers": broker.address, "group.id": group})

    def committed():
        return onlooker.committed([TopicPartition(topic, 0)], timeout=20)[0].offset

    with Tap(broker.url(topic), group=group, passive=True) as replica:
        replica.catch_up().source.commit(replica.position)
    assert committed() < 0
    with Tap(broker.url(topic), group=group) as first:
        first.catch_up().source.commit(first.position)
        first.until(lambda: committed() == 25)
        with Tap(broker.url(topic), group=group) as second:
            broker.produce(topic, clicks(range(100, 104)), partitions=[0, 1, 2, 3])
            assert sorted(first.take(104).numbers) == sorted(second.take(104).numbers) == list(range(104))
    onlooker.close()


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
            read_to_end(broker.url(topic), dead_letter_topic=dead)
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
