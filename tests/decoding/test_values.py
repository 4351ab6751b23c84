import numpy as np
import pyarrow as pa
import pytest

from stream_rec.errors import InputError
from stream_rec.events import MAX_ID_BYTES, MAX_WEIGHT, NO_TIME
from stream_rec.events.missing import NO_IDS
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.formats.json import MAX_DEPTH
from tests.support.decoding import ARRIVAL, NOON, click, decode, meanings, message, outcomes, pairs


@pytest.mark.parametrize("number", [0, 42, -7, 2**63 - 1, -(2**63), 2**64 - 1, 10**30])
def test_an_integer_id_equals_its_text_alone_and_among_text(number):
    assert pairs(decode([click(number, number)]).events) == [(str(number), str(number))]
    assert pairs(decode([click(number), click(str(number))]).events) == [(str(number), "i")] * 2


def test_text_ids_are_opaque_and_a_whole_float_is_its_integer():
    decoded = decode([click("007", 'a\n"é'), click(42.0, 1.5)])
    assert pairs(decoded.events) == [("007", 'a\n"é'), ("42", "1.5")]


@pytest.mark.parametrize("blank", [None, "", "null", "undefined", "None", False, {}, [1], "[object Object]"])
def test_a_blank_id_never_becomes_a_user_or_an_item(blank):
    assert outcomes(decode([click(user=blank), click(item=blank), click()])) == ["no_user", "no_item", "accepted"]


SPELLINGS_OF_NOON = [
    *(NOON // 1000, NOON / 1000, NOON, NOON * 1000, NOON * 10**6, str(NOON), str(NOON * 10**6), f"{NOON // 1000}.0"),
    *("2024-05-01T12:00:00Z", "2024-05-01T12:00:00.000Z", "2024-05-01 12:00:00", "2024-05-01T14:00:00+02:00"),
    *("2024-05-01T07:00-0500", "2024-05-01T12:00:00.000000123Z", "2024-05-01 12:00:00 UTC", "20240501T120000Z"),
]


@pytest.mark.parametrize("time", SPELLINGS_OF_NOON)
def test_each_spelling_of_a_time_gives_milliseconds(time):
    assert decode([click(timestamp=time)] * 100).events.times.tolist() == [NOON] * 100


def test_spellings_may_be_mixed_in_one_batch_and_a_bad_one_rejects_only_its_message():
    decoded = decode([click(timestamp=time) for time in [*SPELLINGS_OF_NOON * 20, "2024-13-01", "soon", {}, 1e300]])
    assert set(decoded.events.times) == {NOON}
    assert decoded.tally().rejected == {"bad_time": 4}


def test_fractions_of_a_second_keep_their_milliseconds():
    times = [NOON / 1000 + milliseconds / 1000 for milliseconds in range(1000)]
    assert decode([click(timestamp=time) for time in times]).events.times.tolist() == [*range(NOON, NOON + 1000)]


@pytest.mark.parametrize("absent", [None, "", 0, "0001-01-01T00:00:00Z"])
def test_an_event_with_no_time_takes_the_kafka_timestamp(absent):
    assert decode([click(timestamp=absent), click(timestamp=NOON)]).events.times.tolist() == [ARRIVAL, NOON]


def test_an_event_with_no_time_at_all_has_none():
    assert decode([message(click(), time=-1)]).events.times.tolist() == [NO_TIME]


def test_late_and_absurdly_dated_events_are_accepted():
    assert decode([click(timestamp=time) for time in (NOON, 1, "2099-01-01", NOON - 10**9)]).tally().accepted == 4


def test_time_format_reads_other_spellings_and_fixes_the_unit():
    assert decode([click(timestamp="01/05/2024 12:00")], time_format="%d/%m/%Y %H:%M").events.times == [NOON]
    assert decode([click(timestamp=5000)], time_format="ms").events.times == [5000]
    with pytest.raises(InputError, match="time_format"):
        decode([click(timestamp="x")], time_format="%Q")


def test_a_weight_multiplies_the_types_and_is_bounded():
    weights = [2, "0.5", None, 1e300, 0, -1, "heavy", "inf"]
    decoded = decode([click(w=weight, event_type="purchase") for weight in weights], weight="w")
    assert decoded.events.weights.tolist() == [6, 1.5, 3, MAX_WEIGHT]
    assert outcomes(decoded)[4:] == ["zero_weight"] * 2 + ["bad_weight"] * 2


def nested(depth):
    return b'{"user_id":1,"item_id":2,"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("within", "beyond", "reason"),
    [
        (click("u" * MAX_ID_BYTES), click("é" * (MAX_ID_BYTES // 2 + 1)), "id_too_long"),
        (click(item=[*range(1000)]), click(item=[*range(1001)]), "too_many_items"),
        (click("u" * 256, [*range(500)]), click("u" * 256, [*range(501)]), "too_many_items"),
        (click(pad="x" * 10**6), click(pad="x" * 2**20), "too_large"),
        (nested(MAX_DEPTH), nested(MAX_DEPTH + 1), "too_deep"),
        (click(note='\\"[' * 5000), b"[" * 10**6, "too_deep"),
    ],
    ids=["id", "fan-out", "fan-out of a long id", "size", "depth", "brackets in text"],
)
def test_each_limit_admits_up_to_its_bound_and_rejects_beyond(within, beyond, reason):
    assert outcomes(decode([within, beyond, within], item="item_id[]")) == ["accepted", reason, "accepted"]


def test_counts_and_rejections_can_be_had_for_any_part_of_a_batch():
    decoded = decode([click(), b"{", None, click(event_type="hover"), click(user=None), click()])
    tally = decoded.part(1, 5).tally()
    assert (tally.accepted, tally.ignored) == (0, {"tombstone": 1, "event_type": 1})
    assert tally.rejected == {"malformed": 1, "no_user": 1}
    assert decoded.part(2, 6).rejections() == [(2, "no_user", "no id at user_id")]
    assert decoded.origins.tolist() == [0, 5]


def test_an_empty_message_is_counted_although_it_is_falsy():
    assert outcomes(decode([b"", None])) == ["malformed", "tombstone"]
    assert len(decode([]).events) == 0


def test_only_the_very_words_for_a_missing_id_are_missing():
    near = [text for word in NO_IDS for text in (word, word + "x", word[:-1] + "~", word + "x" * 256)]
    column = pa.array(["first", None, *near])[1:]
    found = find(TableValues(column), [()], np.ones(len(column), bool), NO_IDS)
    assert found.values.to_pylist() == [text for text in near if text not in NO_IDS]


@pytest.mark.parametrize(
    "id",
    [
        "1.23457E+11",
        "1,23457E+11",
        "4E+12",
        "1.23457e+06",
        "1.23457E11",
        "1.234567890123456768e+18",
        1.2345678901234567e19,
    ],
)
def test_a_rounded_id_is_rejected_and_no_other_path_stands_in(id):
    decoded = decode([click(user=id, guest="g"), click(item=id), click()], user=["user_id", "guest"])
    assert outcomes(decoded) == ["rounded_id", "rounded_id", "accepted"]


def test_an_exponent_with_every_digit_is_its_integer_and_a_lookalike_stays():
    whole = {"5.010000000000000000e+02": "501", "0.000000e+00": "0", "-1.2e+01": "-12", "1.2345678E7": "12345678"}
    whole["1e+05"] = "100000"
    others = ["12e4567", "1e10", "1E5", "2.5e3", "1.55e+01", "a1.5E+11", "1.5E+11b", "1.2", "+49301234", "1.2.3e+10"]
    assert decode([click(id) for id in [*whole, *others]]).events.users.to_pylist() == [*whole.values(), *others]


def test_a_rounded_event_id_makes_no_duplicates():
    assert decode([click(id="1.23457E+11")] * 2, event_id="id").events.event_ids.tolist() == [0, 0]


@pytest.mark.parametrize(
    "name", ["return", "Returned", "refund", "Order Refunded", "com.shop.refund.order", "shop.returns.purchase"]
)
def test_a_return_is_never_a_sign_of_interest(name):
    decoded = decode([click(event_type=name, n=-2), click(n=-2), click(n="-1,5")], weight="n")
    assert outcomes(decoded)[1:] == ["zero_weight"] * 2
    assert meanings(decoded.events) == ([] if "." in name else ["return"])


def test_nan_is_a_missing_value_and_an_infinity_is_no_value_that_can_be_used():
    nan, inf = float("nan"), float("inf")
    values = [
        click('NaN "Infinity', price=nan, more=[inf, {"x": -inf}]),
        click(w=nan),
        click(nan),
        click(inf),
        click(w=inf),
    ]
    decoded = decode([*values, b'{"user_id": 1, "item_id": 2, "x": NaNa}'], weight="w")
    assert outcomes(decoded) == ["accepted", "accepted", "no_user", "no_user", "bad_weight", "malformed"]
    assert pairs(decoded.events)[0] == ('NaN "Infinity', "i")
    assert pairs(decode([b'u\t{"sku": 5, "price": NaN}'], format="tsv", user=0, item="1.sku").events) == [("u", "5")]
