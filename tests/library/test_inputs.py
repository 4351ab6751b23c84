"""Ids, times and weights in the shapes that callers have them."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from stream_rec import InputError, Recommender
from stream_rec.events import Kind, Listing
from stream_rec.events.missing import NO_IDS
from tests.support.library import START, Event, batch_of, clubs, differing_arrays, fast_model, names

NUMBERS = [(number * 7) % 23 - 3 for number in range(100)]
TEXTS = list(map(str, NUMBERS))
ITEMS = [str(number % 17) for number in range(100)]
SECONDS = START // 1000 + 900 * np.arange(100) ** 2
MOMENTS = [datetime.fromtimestamp(second, UTC) for second in SECONDS.tolist()]
AWKWARD = ["7", "007", "7.0", " 7", "a", "A", "a\0", "a\0b", "a\0c", "\0", "\u00e9", "e\u0301", "🛒", "\n", "x" * 1024]


class SeriesLike:
    """As Arrow sees a pandas or Polars column."""

    def __init__(self, values):
        self._values = values

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return iter(self._values)

    def __arrow_array__(self, type=None):
        return pa.array(self._values, type)


def learnt(users=TEXTS, items=ITEMS, timestamps=None, weights=None):
    model = Recommender()
    model.learn(users, items, timestamps, weights)
    return model


@pytest.mark.parametrize(
    "users",
    [
        NUMBERS,
        tuple(TEXTS),
        NUMBERS[:50] + TEXTS[50:],
        TEXTS[:50] + NUMBERS[50:],
        list(np.array(NUMBERS)),
        np.array(NUMBERS, np.int8),
        np.repeat(NUMBERS, 2)[::2],
        np.array(TEXTS),
        np.array(TEXTS, object),
        np.array(TEXTS, np.dtypes.StringDType()),
        pa.array(NUMBERS),
        pa.array(["before", *TEXTS])[1:],
        pa.array(TEXTS, pa.large_string()),
        pa.array(TEXTS, pa.string_view()),
        pa.array(TEXTS).dictionary_encode(),
        pa.chunked_array([TEXTS[:30], TEXTS[30:]]),
        SeriesLike(TEXTS),
    ],
    ids=lambda users: type(users).__name__,
)
def test_every_kind_of_column_teaches_what_a_list_of_text_does(users):
    model = learnt(users)
    assert differing_arrays(model, learnt()) == []
    assert model.recommend_many(users, 3) == [model.recommend(user, 3) for user in TEXTS]


def test_generators_and_empty_columns_are_learnt():
    model = learnt(iter(TEXTS), map(int, ITEMS))
    model.learn([], np.array([]), [], [])
    assert differing_arrays(model, learnt()) == []


@pytest.mark.parametrize("number", [42, -1, 2**63, 2**64 - 1, -(2**63), 10**30])
@pytest.mark.parametrize("count", [1, 50])
def test_an_integer_is_its_text(number, count):
    model = learnt([number] * count, [number] * count)
    assert model.history(str(number)) == model.history(number) == [str(number)]


@pytest.mark.parametrize("column", [list, pa.array, lambda ids: np.array(ids, object)])
def test_ids_that_look_alike_stay_apart(column):
    model = learnt(column(AWKWARD * 2), column(AWKWARD * 2))
    assert list(map(model.history, AWKWARD)) == [[name] for name in AWKWARD]
    assert sorted(names(model.trending())) == sorted(AWKWARD)


def test_a_numpy_text_column_keeps_what_follows_a_nul():
    assert learnt(np.array(["a\0b", "a\0c"] * 20), ["x"] * 40).stats().users == 2


def test_ids_never_collide_though_their_hashes_do():
    """The table keeps 32 bits of a hash, so some twenty pairs of these share theirs."""
    users = np.arange(400_000)
    model = fast_model(max_users=500_000)
    model.learn(users, users % 7)
    assert model.stats().users == len(users)


def test_the_longest_ids_fill_the_tables_and_come_back_whole():
    ids = [f"{number:é>512}"[-512:] for number in range(300)]
    model = learnt(ids, ids)
    assert list(map(model.history, ids)) == [[name] for name in ids]


@pytest.mark.parametrize(
    "timestamps",
    [
        SECONDS,
        SECONDS.astype(float).tolist(),
        SECONDS * 10**6,
        SECONDS * 10**9,
        SECONDS.astype("datetime64[s]"),
        SECONDS.astype("datetime64[s]").astype("datetime64[ns]"),
        list(SECONDS.astype("datetime64[s]")),
        MOMENTS,
        [moment.replace(tzinfo=None) for moment in MOMENTS],
        [moment.astimezone(timezone(timedelta(hours=9))) for moment in MOMENTS],
        pa.array(SECONDS, pa.timestamp("s", "Asia/Tokyo")),
    ],
    ids=lambda column: type(column[0]).__name__,
)
def test_every_kind_of_time_teaches_what_milliseconds_do(timestamps):
    assert differing_arrays(learnt(timestamps=timestamps), learnt(timestamps=SECONDS * 1000)) == []


@pytest.mark.parametrize("missing", [[None] * 100, np.full(100, np.nan), np.full(100, "NaT", "datetime64[s]")])
def test_missing_times_are_no_times(missing):
    assert differing_arrays(learnt(timestamps=missing), learnt()) == []


@pytest.mark.parametrize("column", [list, np.array, pa.array])
def test_weights_reach_the_embeddings(column):
    assert differing_arrays(learnt(weights=column([1] * 100)), learnt()) == []
    assert "embeddings.contexts" in differing_arrays(learnt(weights=column([3] * 100)), learnt())


def last_is(value, good=TEXTS):
    return [*good[:-1], value]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"users": last_is(None)}, "position 99 is missing"),
        ({"users": last_is("")}, "user at position 99"),
        ({"items": last_is("null")}, "item at position 99"),
        ({"items": last_is("undefined")}, "is missing"),
        ({"items": last_is("é" * 513)}, "longer than 1024 bytes"),
        ({"items": last_is("\ud800")}, "not valid Unicode"),
        ({"items": last_is(1.5)}, "text or an integer"),
        ({"items": last_is(True, NUMBERS)}, "text or an integer"),
        ({"items": np.array(NUMBERS, float)}, "text or integers"),
        ({"items": np.zeros((100, 2), int)}, "200 items"),
        ({"items": "abc"}, "single value"),
        ({"items": None}, "single value"),
        ({"items": 1.5}, "single value"),
        ({"items": TEXTS[1:]}, "100 users but 99 items"),
        ({"timestamps": SECONDS[1:]}, "99 timestamps"),
        ({"timestamps": ["yesterday"] * 100}, "timestamps must be"),
        ({"timestamps": 5}, "timestamps must be"),
        ({"weights": [1]}, "1 weights"),
        ({"weights": ["heavy"] * 100}, "must be numbers"),
        *(({"weights": last_is(bad, [1] * 100)}, "position 99") for bad in (0, -1, np.nan, np.inf, 1001, None)),
    ],
)
def test_a_bad_column_is_named_and_nothing_is_learnt(arguments, message):
    model = Recommender()
    with pytest.raises(InputError, match=message):
        model.learn(**{"users": TEXTS, "items": TEXTS} | arguments)
    assert differing_arrays(model, Recommender()) == []


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (Event(Kind.CLICK, "", "item"), "row 1 of a batch needs ids"),
        (Event(Kind.CLICK, "user", "x" * 5000), "1 to 1024 bytes"),
        (Event(Kind.CLICK, "user", "item", weight=np.nan), "a weight in"),
        (Event(Kind.MERGE, "user", ""), "needs ids"),
        (Event(Kind.DESCRIBE, "", "item"), "holds no listing"),
        (Event(Kind.DESCRIBE, "", "item", listing=Listing("", ("a",) * 257)), "256 categories"),
    ],
)
def test_a_batch_with_a_bad_row_is_refused_whole(event, message):
    model = Recommender()
    with pytest.raises(InputError, match=message):
        model.apply(batch_of([Event(Kind.CLICK, "user", "item"), event]))
    assert differing_arrays(model, Recommender()) == []


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("describe", {"item": "a", "title": "x" * 4097}, "4096 bytes"),
        ("describe", {"item": "a", "title": 5}, "title must be text"),
        ("describe", {"item": "a", "categories": ["x" * 1025]}, "a category 1024"),
        ("describe", {"item": "a", "categories": ["\ud800"]}, "not valid Unicode"),
        ("describe", {"item": "a", "categories": range(257)}, "256 categories"),
        ("remove", {"item": ""}, "is missing"),
        ("forget", {"user": None}, "text or an integer"),
        ("forget", {"user": 1, "timestamp": "now"}, "timestamps must be"),
        ("merge", {"anonymous": "null", "user": 1}, "anonymous id"),
        *(("recommend", {"k": k}, "k must be") for k in (0, -1, 1001, 2.0, "5", None, True)),
        ("recommend", {"user": 1.5}, "text or an integer"),
        ("recommend", {"recent": "abc"}, "recent must be a list"),
        ("recommend", {"deny": 1.5}, "deny must be a list"),
        ("recommend", {"deny": range(10_001)}, "10000 at most"),
        ("recommend", {"categories": range(257)}, "256 at most"),
        ("recommend", {"long_tail": 2}, "from 0 to 1"),
        ("recommend", {"long_tail": np.nan}, "from 0 to 1"),
        ("recommend", {"category": "a"}, "no filter 'category'"),
        ("recommend_many", {"users": range(100_001)}, "100000 at most"),
        ("rank", {"candidates": [None]}, "text or an integer"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(method, arguments, message):
    model = clubs(Recommender(), 60)
    with pytest.raises(InputError, match=message):
        getattr(model, method)(**arguments)
    assert differing_arrays(model, clubs(Recommender(), 60)) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dims": 64}, "dims: no such option"), ({"dim": 50}, "dim: .*multiple of 16"), ({"loss": "warp"}, "loss: ")],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Recommender(**options)


@pytest.mark.parametrize("word", NO_IDS)
def test_what_is_no_id_to_a_source_is_none_here_and_a_near_miss_is_one(word):
    model = Recommender()
    for padding in ([], ["u"] * 50):
        with pytest.raises(InputError, match="missing"):
            model.learn([*padding, word], ["a"] * (len(padding) + 1))
    model.learn([word + "x", word[:-1] + "x"], ["a", "a"])
    assert model.stats().events == 2
