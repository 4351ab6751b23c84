"""No bytes crash the decoder, and a message becomes the same whatever its neighbours are."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stream_rec.events import MAX_ID_BYTES, MAX_WEIGHT
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder
from tests.support.decoding import by_message, click, message

NAMES = ["user_id", "item_id", "timestamp", "event_type", "anonymous_id", "w", "title", "tags", "available", "op"]
TELLING = ["click", "forget", "merge", "null", "0x10", "1e3", "d", "2024-05-01", "2024-05-01T12:00:00Z", "0000-01-01"]
TELLING += ["9999-12-31T23:59:59.123456789Z", "2024-02-30 12:00", "2024-05-01T12", "2024-05-01T24:00:00", "1_0", " 1"]

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.sampled_from(TELLING)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.sampled_from(NAMES), scalars, max_size=2)
objects = st.dictionaries(st.sampled_from(NAMES), values, max_size=4).map(
    lambda odd: json.dumps(click() | odd).encode()
)
cut = st.builds(lambda whole, at, other: whole[:at] + other, objects, st.integers(0, 60), st.binary(max_size=3))
columns = st.lists(st.text(max_size=3) | objects.map(bytes.decode), max_size=3).map(lambda row: "\t".join(row).encode())
bodies = st.one_of(objects, objects, cut, columns, st.binary(max_size=30), st.none())
messages = st.builds(message, bodies, st.none() | st.binary(max_size=9) | objects)

GOOD = json.dumps(click()).encode()
SPILLING = [GOOD + b"\n" + GOOD, GOOD + GOOD, GOOD[:-1], b',"x":1}', b"\n" + GOOD + b"\n", b'{"user_id":"a\nb"}', GOOD]

MAPPINGS = {
    "default": {},
    "rich": {
        "user": ["user_id", "user_id.w", "@key"],
        "item": ["item_id[]", "tags[op=d].w"],
        "time": ["timestamp", "title"],
        "weight": "w",
        "event_id": "available",
        "operation": "op",
    },
    "lists": {
        "user": ["tags[].user_id", "user_id"],
        "item": ["w", "tags[].item_id[]", "tags[]", "item_id[]"],
        "type": ["tags[].event_type", "event_type"],
        "weight": "item_id[]",
        "event_id": ["tags[].op", "available"],
    },
    "catalogue": {"role": "catalogue", "operation": "op"},
    "tsv": {"format": "tsv", "user": 0, "item": ["1.item_id[]", 1], "time": "2.timestamp"},
}


@pytest.mark.parametrize("mapping", MAPPINGS)
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.lists(messages, max_size=8))
@example([message(body) for body in SPILLING])
def test_a_message_becomes_the_same_in_any_batch_as_alone(mapping, batch):
    decoder = Decoder(SourceSettings(mapping=MAPPINGS[mapping]), "topic", resumed=True)
    decoded = decoder.decode(batch)
    assert by_message(decoded) == [by_message(decoder.decode([alone]))[0] for alone in batch]

    tally, events = decoded.tally(), decoded.events
    assert tally.accepted + tally.ignored.total() + tally.rejected.total() == len(batch)
    assert tally.accepted == len(set(decoded.origins))
    assert tally.rejected.total() == len(decoded.rejections())
    assert ((events.weights > 0) & (events.weights <= MAX_WEIGHT)).all()
    assert all(len(id.encode()) <= MAX_ID_BYTES for id in events.users.to_pylist() + events.items.to_pylist())


def test_only_a_whole_single_object_is_a_message():
    decoded = Decoder(SourceSettings(), "topic").decode([message(body) for body in SPILLING])
    assert decoded.origins.tolist() == [4, 6]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(messages, min_size=1, max_size=4))
def test_no_bytes_crash_the_diagnosis(batch):
    assert len(Decoder(SourceSettings(explain=True), "topic", resumed=True).decode(batch).outcomes) == len(batch)
