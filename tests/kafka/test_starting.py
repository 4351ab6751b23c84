import math
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.kafka import KafkaSettings
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading
from stream_rec_consumers.kafka.client import Clients
from stream_rec_consumers.kafka.cluster import Cluster, MetadataRefresher
from stream_rec_consumers.kafka.offsets import StoredOffsets
from tests.support.broker import eventually, new_name
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end
from tests.support.faults import ask
from tests.support.service import FIRST_COMPILE_SECONDS, Command, local_settings, message

HOUR = 3600


def test_latest_is_pinned_by_the_first_position_and_yields_to_stored_offsets(broker):
    topic, latest = broker.create_topic(4), {"start": "latest"}
    broker.produce(topic, clicks(range(8)), partitions=[0, 1] * 4)
    first = read_to_end(broker.url(topic), source=latest)
    broker.produce(topic, clicks(range(8, 12)), partitions=[0, 1, 2, 3])
    assert first.items == []
    assert read_to_end(broker.url(topic), first.position, source=latest).numbers == [8, 9, 10, 11]


def test_latest_loses_nothing_from_a_partition_added_while_stopped(real_broker):
    topic, latest = real_broker.create_topic(), {"start": "latest"}
    first = read_to_end(real_broker.url(topic), source=latest)
    real_broker.add_partitions(topic, 2)
    real_broker.produce(topic, clicks([5]), partitions=[1])
    assert read_to_end(real_broker.url(topic), first.position, source=latest).numbers == [5]


@pytest.mark.parametrize(("start", "expected"), [(6, [6, 7, 8, 9]), (99, [])])
def test_a_start_time_skips_what_was_written_before_it(real_broker, start, expected):
    topic = real_broker.create_topic(2)
    real_broker.produce(topic, clicks(range(10)), partitions=[0, 1] * 5, timestamps=range(EPOCH, EPOCH + 10_000, 1000))
    when = datetime.fromtimestamp(EPOCH / 1000 + start, UTC).isoformat()
    assert read_to_end(real_broker.url(topic), source={"start": when}).numbers == expected


def test_messages_written_while_a_start_time_is_looked_up_are_not_taken_for_a_replaced_topic(real_broker):
    topic, settings = real_broker.create_topic(), SourceSettings(start=str(EPOCH + 2000))
    cluster = Cluster(Clients(real_broker.address, settings.kafka), [topic])
    watermarks = cluster.await_metadata(10, whole=True).watermarks
    real_broker.produce(topic, clicks(range(3)), timestamps=range(EPOCH, EPOCH + 3000, 1000))
    assert StoredOffsets(Reading(real_broker.url(topic), settings)).starts(watermarks, cluster) == {(topic, 0): 0}


def test_with_endless_refresh_seconds_metadata_is_still_refreshed_on_demand(broker):
    cluster = Cluster(Clients(broker.address, KafkaSettings()), [broker.create_topic()])
    with closing(MetadataRefresher(cluster, math.inf, None)) as refresher:
        time.sleep(0.05)
        refresher.request()
        assert eventually(lambda: refresher.latest).watermarks


def test_a_catalogue_topic_is_read_from_its_start_whatever_start_says(broker):
    topic = broker.create_topic()
    broker.produce(topic, [b'{"item_id": "1", "title": "Kettle"}'])
    source = {"start": "latest", "topics": {topic: {"role": "catalogue"}}}
    assert read_to_end(broker.url(topic), source=source).items == ["1"]


@pytest.mark.parametrize("written_after", [0, 30, -30, 99 * HOUR])
def test_after_a_history_file_the_overlap_is_not_learnt_twice(real_broker, written_after):
    topic, numbers = real_broker.create_topic(2), range(0, 4 * HOUR, 10)
    stamps = [EPOCH + 1000 * (number + written_after) for number in numbers]
    real_broker.produce(topic, clicks(numbers), partitions=[0, 1] * len(numbers), timestamps=stamps)
    read = read_to_end(real_broker.url(topic), {"history_end": EPOCH + 3 * HOUR * 1000})
    assert read.numbers == [number for number in numbers if number > 3 * HOUR]
    assert set(read.counts) == {"accepted", "in_history"}


def test_the_overlap_survives_a_restart_but_spares_deletions_and_late_clicks(real_broker):
    topic = real_broker.create_topic()
    real_broker.produce(topic, [*clicks(range(10)), message("u1", None, EPOCH, "forget")])
    with Tap(real_broker.url(topic), {"history_end": EPOCH + 7000}) as tap:
        tap.poll()
    assert tap.position["offsets"] == {topic: {"0": 0}}
    real_broker.produce(topic, clicks([3]))
    assert read_to_end(real_broker.url(topic), tap.position).items == ["8", "9", "", "3"]


def test_earliest_reads_the_overlap_with_a_history_file_too(broker):
    topic = broker.create_topic()
    broker.produce(topic, clicks(range(3)))
    read = read_to_end(broker.url(topic), {"history_end": EPOCH + 9000}, source={"start": "earliest"})
    assert read.numbers == [0, 1, 2]


def test_a_topic_created_after_the_start_is_waited_for_and_read_whole(real_broker, caplog):
    topic = new_name()
    with Tap(real_broker.url(topic), source={"start": "latest"}) as tap:
        assert not tap.idle(0.3).caught_up
        assert f"topic {topic} does not exist" in caplog.text
        real_broker.create_topic(2, name=topic)
        real_broker.produce(topic, clicks(range(4)), partitions=[0, 1] * 2)
        assert sorted(tap.take(4).numbers) == [0, 1, 2, 3]


def test_the_command_goes_on_from_a_history_file_and_counts_each_click_once(real_broker, tmp_path):
    topic, history, state = real_broker.create_topic(3), tmp_path / "history.jsonl", tmp_path / "state"
    history.write_bytes(b"\n".join(clicks(range(60))))
    real_broker.produce(topic, clicks(range(30, 100)))
    for source in (history, real_broker.url(topic)):
        with Command("run", source, "--state", state, "--until-end") as run:
            assert run.process.wait(FIRST_COMPILE_SECONDS) == 0, run.log()
    report = ask("inspect", state)
    assert (report["events"], report["items"]) == (100, 100)
    assert ask("recommend", state, "--user", "u1")["items"]


def test_the_rollback_advised_for_an_unknown_offset_learns_each_click_once(real_broker, tmp_path, monkeypatch):
    topic, position = real_broker.create_topic(2), StoredOffsets.position

    def train(numbers):
        real_broker.produce(topic, clicks(numbers), partitions=[0, 1] * 5)
        Sidecar(real_broker.url(topic), tmp_path, local_settings(), until_end=True).run()

    train(range(10))
    with monkeypatch.context() as first_release:
        first_release.setattr(StoredOffsets, "position", lambda self, at: position(self, at | {(topic, 0): -1001}))
        train(range(10, 20))
    with pytest.raises(StreamRecError, match="stream-rec rollback"):
        train(range(20, 30))
    subprocess.run([sys.executable, "-m", "stream_rec", "rollback", tmp_path], check=True)
    train(range(30, 40))
    report = ask("inspect", tmp_path)
    assert (report["events"], report["items"], report["missed"]) == (40, 40, 0)
