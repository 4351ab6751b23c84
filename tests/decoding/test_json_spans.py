"""Fields picked straight from JSON's bytes, against the objects that a JSON library builds."""

import json
import random

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.settings.paths import parse_path
from stream_rec_consumers.fields.json_spans import JsonValues
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.search import find

PATHS = list(map(parse_path, ["a", "b", "ab", "a.b", "a[]", "a[].b", "b[0]", "a[b=1].a", "b[][]", "a.a.a"]))
NAMES = st.sampled_from(["a", "b", "ab", "", "other"])

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([0, 1, -1, 10**18 - 1, 10**18, -(2**63), 2**64, "1", "x" * 31, "x" * 32, "x" * 70, "a/b", "\\"]),
    st.floats(-1e90, 1e90).filter(lambda number: not 0 < abs(number) < 1e-90),
    st.text(max_size=5),
)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8)
styles = st.sampled_from(
    [{}, {"ensure_ascii": False}, {"separators": ",:"}, {"indent": "\t", "separators": (" ,", " :\r")}]
)
bodies = st.builds(lambda value, style: json.dumps(value, **style).encode(), st.dictionaries(NAMES, values), styles)


def found(messages):
    results = [find(messages, [path], np.ones(len(messages), bool)).text() for path in PATHS]
    return [(each.rows.tolist(), each.values.to_pylist()) for each in results]


def sure_ones(batch):
    """Those that are read straight from their bytes, after a check that each means what the library says."""
    picked, sure = JsonValues.of_objects(Packed.of(batch), PATHS)
    objects = [msgspec.json.decode(body, type=dict) if ok else None for body, ok in zip(batch, sure, strict=True)]
    assert found(picked) == found(DictValues(objects))
    return [body for body, ok in zip(batch, sure, strict=True) if ok]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(bodies, max_size=6))
def test_json_as_producers_write_it_is_picked_from_its_bytes(batch):
    assert sure_ones(batch) == batch


def test_of_damaged_messages_none_passes_that_the_library_refuses():
    whole = rb'{"a": [{"b":1, "a":"x\n\u00e9\ud83d\ude00"}, {}, [], -0.5e+10], "b":[true,false,null,0], "ab":{"c":-12}}'
    chance, batch = random.Random(0), []
    for _ in range(30_000):
        body = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(body) + 1)
            body[at : at + chance.choice([0, 1, 1, 2, 9, 99])] = chance.sample(b'{}[]",:\\ \0\n-+.0179eEdun', at % 3)
        batch.append(bytes(body))
    assert 1000 < len(sure_ones(batch)) < 10_000


@pytest.mark.parametrize(
    "body",
    [
        rb'{"\u0061":1}',
        rb'{"a":"\ud83d"}',
        b'{"a":1e999}',
        b'{"a":1%b}' % (b"0" * 400),
        b'{"a":%b}' % (b"[" * 70 + b"]" * 70),
    ],
)
def test_json_that_parsers_disagree_on_is_left_to_the_library(body):
    assert sure_ones([body]) == []


def test_no_message_is_completed_by_the_next():
    whole = rb'{"a":[1.5e3,"x\u00e9",true,{"b":null}],"b":-20} '
    halves = [half for at in range(1, len(whole) - 1) for half in (whole[:at], whole[at:])]
    assert sure_ones([*halves, None, b"", b"  "]) == []


def test_repeated_names_and_negative_zero_mean_what_the_library_says():
    batch = [b'{"a":{"b":1},"a":{"a":2}}', b'{"a":1,"a":null}', b'{"a":-0,"b":-0.0}', b'{"a":4.0,"b":1E2}']
    assert sure_ones(batch) == batch
