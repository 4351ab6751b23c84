import pytest
from confluent_kafka import Consumer, TopicPartition

from stream_rec.errors import StreamRecError
from tests.support.broker import EmbeddedBroker, eventually, new_name
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end


def transact(producer, topic, numbers, end):
    producer.begin_transaction()
    for value in clicks(numbers):
        producer.produce(topic, value, partition=0)
    producer.flush(30)
    if end is not None:
        end(30)


@pytest.fixture
def transactional(real_broker):
    producer = real_broker.producer({"transactional.id": new_name()})
    producer.init_transactions(60)
    return producer


def expire(broker, topic, offset):
    for answer in broker.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        answer.result(30)


def make_again(broker, topic, numbers):
    broker.delete_topic(topic)
    broker.create_topic(name=topic)
    broker.produce(topic, clicks(numbers))


def test_partitions_added_while_reading_are_read_from_their_start(real_broker):
    topic = real_broker.create_topic()
    with Tap(real_broker.url(topic), source={"start": "latest"}) as tap:
        tap.catch_up()
        real_broker.add_partitions(topic, 3)
        real_broker.produce(topic, clicks(range(9)), partitions=[0, 1, 2] * 3)
        assert sorted(tap.take(9).numbers) == list(range(9))


def test_aborted_transactions_are_never_delivered_and_their_markers_leave_no_lag(real_broker, transactional):
    topic = real_broker.create_topic()
    transact(transactional, topic, [0, 1], transactional.commit_transaction)
    transact(transactional, topic, [-1, -2], transactional.abort_transaction)
    transact(transactional, topic, [2], transactional.commit_transaction)
    transact(transactional, topic, [-3], transactional.abort_transaction)
    eventually(lambda: read_to_end(real_broker.url(topic)).position["offsets"] == {topic: {"0": 10}})
    with Tap(real_broker.url(topic)) as tap:
        tap.catch_up()
        transact(transactional, topic, [3], transactional.commit_transaction)
        tap.until(lambda: tap.position["offsets"] == {topic: {"0": 12}})
        assert [lag.messages for lag in tap.source.lag()] == [0]
    assert tap.numbers == [0, 1, 2, 3]
    assert tap.counts == {"accepted": 4}


def test_an_open_transaction_ends_until_end_and_is_read_once_committed(real_broker, transactional):
    topic = real_broker.create_topic()
    real_broker.produce(topic, clicks([0]))
    transact(transactional, topic, [1, 2], None)
    first = read_to_end(real_broker.url(topic))
    transactional.commit_transaction(30)
    with Tap(real_broker.url(topic), first.position) as tap:
        assert (first.numbers, tap.take(2).numbers) == ([0], [1, 2])


def test_a_compacted_topic_is_read_across_its_gaps_with_none_counted_as_missed(real_broker):
    config = {"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}
    topic = real_broker.create_topic(config=config)
    keys = [str(number if number % 100 == 0 else -1) for number in range(300)]
    real_broker.produce(topic, [*clicks(range(299)), b"{"], keys=keys, timestamps=[EPOCH] * 300)
    real_broker.produce(topic, clicks([300]), keys=["rolls the segment"])
    read = eventually(lambda: (read := read_to_end(real_broker.url(topic))).counts.total() < 300 and read)
    assert (read.numbers, read.counts) == ([0, 100, 200, 300], {"accepted": 4, "malformed": 1})
    assert read.rejections[0].offset == 299
    assert read_to_end(real_broker.url(topic), {"offsets": {topic: {"0": 150}}}).numbers == [200, 300]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_compression_codec_is_read(real_broker, codec):
    topic = real_broker.create_topic(config={"compression.type": codec})
    real_broker.produce(topic, clicks(range(1000)), properties={"compression.type": codec})
    assert read_to_end(real_broker.url(topic)).numbers == list(range(1000))


def test_offsets_that_retention_overtook_while_stopped_are_counted_once(real_broker, caplog):
    topic = real_broker.create_topic()
    real_broker.produce(topic, clicks(range(10)))
    first = read_to_end(real_broker.url(topic))
    real_broker.produce(topic, clicks(range(10, 30)))
    expire(real_broker, topic, 25)
    second = read_to_end(real_broker.url(topic), first.position)
    assert second.counts == {"accepted": 5, "missed": 15}
    assert "retention removed 15 offsets" in caplog.text
    assert read_to_end(real_broker.url(topic), second.position).counts == {}
    assert read_to_end(real_broker.url(topic)).counts == {"accepted": 5}


def test_prefetch_is_bounded_so_retention_can_overtake_a_slow_reader_who_goes_on(real_broker):
    topic = real_broker.create_topic()
    real_broker.produce(topic, clicks(range(100_000)), properties={"batch.size": 100_000})
    with Tap(real_broker.url(topic), prefetch_mb=1, refresh_seconds=600) as tap:
        tap.take(1)
        read_to_end(real_broker.url(topic))  # time enough to prefetch it all
        expire(real_broker, topic, 99_000)
        tap.catch_up()
    before = tap.counts["accepted"] - 1000
    assert before < 50_000
    assert tap.numbers == [*range(before), *range(99_000, 100_000)]
    assert tap.counts["missed"] == 99_000 - before


@pytest.mark.parametrize("length", [3, 30])
def test_a_topic_made_again_while_stopped_is_refused_unless_told_to_restart(real_broker, length):
    topic = real_broker.create_topic()
    real_broker.produce(topic, clicks(range(10)))
    position = read_to_end(real_broker.url(topic)).position
    make_again(real_broker, topic, range(length))
    with pytest.raises(StreamRecError, match=r"deleted and made again.*if_replaced"):
        Tap(real_broker.url(topic), position)
    assert read_to_end(real_broker.url(topic), position, if_replaced="restart").numbers == list(range(length))


@pytest.mark.parametrize("length", [3, 30])
def test_a_topic_made_again_while_reading_is_noticed_before_any_of_it_is_delivered(real_broker, length):
    topic, new = real_broker.create_topic(), range(100, 100 + length)
    real_broker.produce(topic, clicks(range(10)))
    url = real_broker.url(topic)
    with Tap(url, refresh_seconds=600) as stopping, Tap(url, refresh_seconds=600, if_replaced="restart") as restarting:
        stopping.take(10), restarting.take(10)
        make_again(real_broker, topic, new)
        with pytest.raises(StreamRecError, match="deleted and made again"):
            stopping.idle(20)
        assert stopping.numbers == list(range(10))
        assert restarting.take(10 + length).numbers == [*range(10), *new]


def test_lag_is_unknown_while_the_topic_is_gone(real_broker):
    topic = real_broker.create_topic()
    with Tap(real_broker.url(topic)) as tap:
        assert tap.catch_up().source.lag()
        real_broker.delete_topic(topic)
        tap.until(lambda: tap.source.lag() is None)


def test_offsets_from_another_cluster_are_refused(real_broker):
    other, topic = EmbeddedBroker(), real_broker.create_topic(4)
    position = read_to_end(other.url(other.create_topic(name=topic))).position
    with pytest.raises(StreamRecError, match="stored offsets are from cluster"):
        Tap(real_broker.url(topic), position)


def test_an_offset_that_the_broker_has_lost_goes_on_from_its_end_with_a_warning(real_broker, caplog):
    topic = real_broker.create_topic()
    real_broker.produce(topic, clicks(range(5)))
    position = read_to_end(real_broker.url(topic)).position | {"offsets": {topic: {"0": 9}}}
    assert read_to_end(real_broker.url(topic), position).position["offsets"] == {topic: {"0": 5}}
    assert "the broker has lost offsets 5 to 8" in caplog.text


def test_a_refused_commit_is_only_a_warning(real_broker, caplog):
    topic, group = real_broker.create_topic(), new_name()
    member = Consumer({"bootstrap.servers": real_broker.address, "group.id": group})
    member.subscribe([topic])
    eventually(lambda: member.poll(0.05) or member.assignment())
    with Tap(real_broker.url(topic), group=group) as tap:
        tap.catch_up().source.commit(tap.position)
        tap.until(lambda: "refused the offset commit" in caplog.text)
        real_broker.produce(topic, clicks([1]))
        assert tap.take(1).numbers == [1]
    member.close()


def test_kafkas_own_tool_shows_the_lag_of_a_commit_made_just_before_closing(local_broker):
    topic, group = local_broker.create_topic(), new_name()
    local_broker.produce(topic, clicks(range(10)))
    with Tap(local_broker.url(topic), group=group) as tap:
        tap.catch_up().source.commit(tap.position)
    local_broker.produce(topic, clicks(range(3)))
    tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
    table = local_broker.tool(tool, "--bootstrap-server", local_broker.address, "--describe", "--group", group)
    assert f"{group} {topic} 0 10 13 3" in " ".join(table.split())


def test_an_unknown_offset_stored_by_the_first_release_is_refused_unless_told_where_to_restart(real_broker):
    topic = real_broker.create_topic(2)
    real_broker.produce(topic, clicks(range(10)), partitions=[0, 1] * 5, timestamps=range(EPOCH, EPOCH + 10_000, 1000))
    url, position = real_broker.url(topic), {"offsets": {topic: {"0": -1001, "1": 4}}}
    with pytest.raises(StreamRecError, match=rf"how far {topic}\[0\] had been read.*rollback.*if_replaced"):
        Tap(url, position)
    again = read_to_end(url, position, if_replaced="restart")
    assert (again.numbers, again.counts, min(again.offsets_seen)) == ([0, 2, 4, 6, 8, 9], {"accepted": 6}, 0)
    assert read_to_end(url, position, if_replaced="restart", source={"start": str(EPOCH + 5000)}).numbers == [6, 8, 9]
