"""The short form of the fault suite; `python -m scripts.faults` is the long one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.broker_kraft import kraft_broker
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end
from tests.support.faults import disturb_cluster, kill_repeatedly, take_broker_away


@pytest.fixture(scope="module")
def three_nodes(local_broker):
    """Skipped wherever one node is."""
    with kraft_broker(nodes=3) as started:
        yield started


@pytest.fixture
def cluster(three_nodes):
    three_nodes.start()
    return three_nodes


def assert_nothing_lost_or_repeated(comparison):
    counts = comparison.undisturbed.counts
    assert counts["events"] and counts["ignored"] and counts["rejected"]
    assert comparison.disturbed.counts == counts
    assert all(comparison.outcomes_in_sql["home", "own"].values())
    assert comparison.disturbed.outcomes == comparison.undisturbed.outcomes == comparison.outcomes_in_sql
    assert any(comparison.undisturbed.histories.values())
    assert comparison.differing_histories == []


def test_kills_on_one_partition_leave_bit_identical_weights(real_broker, tmp_path):
    report = kill_repeatedly(real_broker, tmp_path, partitions=1, kills=10, messages_a_kill=3000)
    assert report.half_written and report.resumed_from >= 8
    assert_nothing_lost_or_repeated(report.comparison)
    assert report.comparison.undisturbed.arrays
    assert report.comparison.differing_arrays == []


def test_kills_on_twelve_partitions_keyed_by_user_leave_equal_counts_and_histories(real_broker, tmp_path):
    report = kill_repeatedly(real_broker, tmp_path, partitions=12, kills=5, messages_a_kill=3000, seed=1)
    assert report.resumed_from >= 4
    assert_nothing_lost_or_repeated(report.comparison)


def test_sidecars_serve_through_a_broker_restart_and_then_learn_the_rest_once(local_broker, tmp_path):
    for comparison in take_broker_away(local_broker, tmp_path, seconds=1, messages=10_000, abruptly=False):
        assert_nothing_lost_or_repeated(comparison)
        assert comparison.differing_arrays == []


def test_leader_kills_and_a_rolling_restart_under_tls_and_acls_leave_equal_counts_and_histories(cluster, tmp_path):
    faults = {"kills": 3, "rolling_restarts": 1, "messages_a_fault": 2000}
    assert_nothing_lost_or_repeated(disturb_cluster(cluster, tmp_path, partitions=3, **faults))


def test_every_kind_of_start_between_a_leaders_death_and_the_election_reads_each_message_once(cluster):
    topic = cluster.create_topic(3)
    url = cluster.url(topic)

    def produce(numbers):
        stamps = [EPOCH + 1000 * number for number in numbers]
        cluster.produce(topic, clicks(numbers), partitions=[number % 3 for number in numbers], timestamps=stamps)

    def read(position, options):
        with Tap(url, position, wait_seconds=120, **options) as tap:
            tap.until(lambda: tap.caught_up, 180)
        assert min(tap.offsets_seen) >= 0 and not tap.counts["missed"]
        assert tap.position["offsets"] == {topic: {"0": 20, "1": 20, "2": 20}}
        return sorted(tap.numbers)

    produce(range(30))
    stored = read_to_end(url).position
    produce(range(30, 60))
    starts = [
        (None, {}, 0),
        (None, {"until_end": True}, 0),
        (stored, {}, 30),
        (stored, {"until_end": True}, 30),
        (None, {"source": {"start": "latest"}}, 60),
        (None, {"source": {"start": str(EPOCH + 40_000)}}, 40),
        ({"history_end": EPOCH + 49_000}, {}, 50),
    ]
    cluster.leader(topic).stop(abruptly=True)
    with ThreadPoolExecutor(len(starts)) as pool:
        reads = [(pool.submit(read, position, options), first) for position, options, first in starts]
    for numbers, first in reads:
        assert numbers.result() == list(range(first, 60))
