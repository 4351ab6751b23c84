import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder, PlainMessage
from stream_rec_consumers.kafka.chunk import Chunk
from stream_rec_consumers.kafka.merge import MOST_MESSAGES, NO_HORIZON, Backlog, merge
from tests.support.broker_reading import EPOCH, Tap, clicks, read_to_end
from tests.support.service import message

YEAR_1970, YEAR_2099 = 1, 4_070_908_800_000
DECODER = Decoder(SourceSettings(), "clicks")


def chunk(values):
    messages = [PlainMessage(value) for value in values]
    return Chunk(messages, np.arange(len(messages)), DECODER.decode(messages))


def merged(partitions, size):
    """Fetches a chunk of each partition in turn, as the client does, and delivers what is due after each."""
    backlogs, items = [Backlog() for _ in partitions], []
    unread = [[values[at : at + size] for at in range(0, len(values), size)] for values in partitions]
    while any(unread):
        for backlog, chunks in zip(backlogs, unread, strict=True):
            if chunks:
                backlog.append(chunk(chunks.pop(0)))
            reached = (each.time_reached for each, rest in zip(backlogs, unread, strict=True) if rest)
            horizon = min(reached, default=NO_HORIZON)
            while (due := merge(backlogs, horizon)).messages:
                items += due.events.items.to_pylist()
    assert not any(backlog.cost for backlog in backlogs)
    return items


def skewed(count, partitions):
    shares = 1 / np.arange(1, partitions + 1) ** 1.5
    return np.random.default_rng(0).choice(partitions, count, p=shares / shares.sum())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=150), st.integers(1, 60))
def test_merging_ordered_partitions_equals_a_sort(homes, size):
    partitions = [clicks(np.flatnonzero(np.array(homes) == number).tolist()) for number in range(4)]
    assert merged(partitions, size) == [str(number) for number in range(len(homes))]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.none() | st.integers(0, 50), max_size=60), min_size=1, max_size=3), st.integers(1, 40))
def test_merging_any_times_keeps_each_partitions_order_and_loses_nothing(times, size):
    partitions = [
        [message("u", f"{home} {at}", time and EPOCH + time) for at, time in enumerate(own)]
        for home, own in enumerate(times)
    ]
    items = merged(partitions, size)
    for home, own in enumerate(times):
        assert [item for item in items if item.startswith(f"{home} ")] == [f"{home} {at}" for at in range(len(own))]


@pytest.mark.parametrize("stray", [YEAR_1970, YEAR_2099])
@pytest.mark.parametrize("places", [[0], [499], [500], [250], range(490, 500), range(0, 2000, 100)])
def test_merging_with_stray_dates_moves_no_message_far(stray, places):
    partitions = [clicks(range(home, 6000, 3)) for home in range(3)]
    for place in places:
        partitions[0][place] = message("u", str(3 * place), stray)
    numbers = np.array(merged(partitions, 500), int)
    assert np.abs(numbers - np.arange(6000)).max() < 100


def test_merging_a_large_backlog_of_equal_times_gives_bounded_deliveries():
    backlogs = [Backlog() for _ in range(8)]
    for backlog in backlogs * 2:
        backlog.append(chunk(clicks([0]) * 8000))
    sizes = list(iter(lambda: merge(backlogs, NO_HORIZON).messages, 0))
    assert sum(sizes) == 128_000 and max(sizes) < 3 * MOST_MESSAGES


@pytest.fixture(scope="module")
def skewed_topic(real_broker):
    topic = real_broker.create_topic(13)  # the last stays idle
    homes = skewed(150_000, 12).tolist()
    real_broker.produce(topic, clicks(range(150_000)), partitions=homes, properties={"batch.size": 16384})
    return real_broker.url(topic)


def test_a_skewed_backlog_arrives_in_time_order_within_the_memory_limit(skewed_topic):
    small_fetches = {"max.partition.fetch.bytes": 32768}
    with Tap(skewed_topic, merge_events=30_000, merge_wait_seconds=600, properties=small_fetches) as tap:
        held = []
        while not tap.caught_up:
            tap.poll(0)
            held.append(sum(partition.backlog.cost for partition in tap.source._reader.partitions.values()))
    assert_array_equal(tap.numbers, np.arange(150_000))
    assert 15_000 < max(held) < 45_000


def test_resuming_in_the_middle_of_a_merge_gives_exactly_the_rest(skewed_topic):
    numbers, position = [], None
    for _ in range(3):
        with Tap(skewed_topic, position, prefetch_mb=1) as tap:
            numbers, position = numbers + tap.take(1).numbers, tap.position
    assert len(numbers) < 150_000
    assert_array_equal(numbers + read_to_end(skewed_topic, position).numbers, np.arange(150_000))


def test_a_partition_that_sends_nothing_holds_the_others_up_only_for_a_while(real_broker):
    topic = real_broker.create_topic(2)
    real_broker.produce(topic, clicks(range(10)), partitions=[0, 1] * 5)
    with Tap(real_broker.url(topic), merge_wait_seconds=0.3) as tap:
        # The source now believes that partition 1 is being fetched, as when its leader is down.
        list(tap.source._reader.partitions.values())[1].fetching = True
        assert tap.take(5).numbers == [0, 2, 4, 6, 8]
        assert not tap.caught_up
