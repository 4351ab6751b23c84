from collections import deque

import numpy as np
import pytest

from stream_rec.settings.source import SourceSettings
from stream_rec.source import Delivery
from stream_rec.source.dedupe import Deduplicator
from stream_rec_consumers.decoder import Decoder
from tests.support.decoding import click, message, pairs


def delivery(values, topic="topic"):
    settings = SourceSettings(mapping={"event_id": "id", "item": "item_id[]"})
    decoded = Decoder(settings, topic).decode([message(value) for value in values])
    return Delivery(decoded.events, decoded.tally(), {})


def test_a_repeated_message_is_ignored_once_with_all_its_items():
    order = click(item=["a", "b"], id="order-1")
    kept = Deduplicator(10).filter(delivery([order, order, click(item="c"), click(item="c"), click(id=2), order]))
    assert [item for _, item in pairs(kept.events)] == ["a", "b", "c", "c", "i"]
    assert (kept.tally.accepted, kept.tally.ignored) == (4, {"duplicate": 2})


def test_two_topics_may_use_the_same_id():
    duplicates = Deduplicator(10)
    assert [len(duplicates.filter(delivery([click(id=1)], topic)).events) for topic in "aba"] == [1, 1, 0]


@pytest.mark.parametrize("window", [0, 1, 7, 64])
def test_the_window_is_exact_across_batches_and_restarts(window):
    random = np.random.default_rng(window)
    ids = random.integers(0, 100, 2000).tolist()
    recent, expected = deque(maxlen=window), []
    for number, id in enumerate(ids):
        if id not in recent:
            recent.append(id)
            expected.append(str(number))

    kept, arrays = [], {}
    for numbers in np.split(np.arange(len(ids)), np.sort(random.integers(0, len(ids), 40))):
        duplicates = Deduplicator(window)
        duplicates.restore(arrays)
        values = [click(number, id=ids[number]) for number in numbers.tolist()]
        kept += duplicates.filter(delivery(values)).events.users.to_pylist()
        arrays = duplicates.arrays()
    assert kept == expected


def test_a_smaller_window_keeps_the_newest_ids():
    before, after = Deduplicator(10), Deduplicator(2)
    before.filter(delivery([click(id=id) for id in "abc"]))
    after.restore(before.arrays())
    assert after.filter(delivery([click(id, id=id) for id in "cba"])).events.users.to_pylist() == ["a"]
