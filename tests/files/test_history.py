import json
import lzma
import os
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_128_hexdigest

from stream_rec import Recommender
from stream_rec.errors import InputError
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
from stream_rec.source.dedupe import Deduplicator
from tests.support.decoding import NOON, click, deliveries, events_of, pairs


def write_lines(path, rows):
    with path.open("a") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def stored(delivery):
    return json.loads(json.dumps(delivery.position))


def messages_in(delivered):
    return sum(each.tally.accepted + each.tally.ignored.total() + each.tally.rejected.total() for each in delivered)


def items_in(delivered):
    return "".join(events_of(delivered).items.to_pylist())


def test_rows_come_in_time_order_and_equal_or_missing_times_keep_the_files(tmp_path):
    times = [NOON + 5, None, NOON, NOON + 5, NOON]
    write_lines(
        tmp_path / "1.jsonl", [click(item=item, timestamp=time) for item, time in zip("deafb", times, strict=True)]
    )
    write_lines(tmp_path / "2.jsonl", [click(item="g", timestamp=NOON + 5), click(item="c", timestamp=NOON)])
    assert items_in(deliveries(tmp_path / "*.jsonl")) == "abcdefg"


@pytest.mark.parametrize("shuffled", [False, True])
def test_resuming_at_any_delivery_gives_exactly_the_rest(tmp_path, shuffled):
    random, count = np.random.default_rng(0), 45_000
    for part in range(2):
        times = random.integers(0, 500, count) if shuffled else part * 250 + np.arange(count) // 180
        rows = {
            "user_id": pa.array(np.arange(count) + part * count, mask=random.random(count) < 0.01),
            "item_id": [[*range(size)] for size in random.integers(1, 4, count)],
            "timestamp": NOON + times,
        }
        pq.write_table(pa.table(rows), tmp_path / f"{part}.parquet")
    mapping = {"item": "item_id[]"}
    whole = list(deliveries(tmp_path, mapping=mapping))
    assert len(whole) > 2
    assert messages_in(whole) == 2 * count
    assert (np.diff(events_of(whole).times) >= 0).all()
    assert [delivery.caught_up for delivery in whole] == [False] * (len(whole) - 1) + [True]
    for done, delivery in enumerate(whole, 1):
        rest = list(deliveries(tmp_path, stored(delivery), mapping=mapping))
        assert pairs(events_of(rest)) == pairs(events_of(whole[done:]))
        assert messages_in(rest) == messages_in(whole[done:])
        assert stored(rest[-1]) == stored(whole[-1])


def test_the_events_of_sessions_come_in_time_order_and_once_from_any_delivery(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_rec_consumers.files.spool._DELIVERY_ROWS", 37)
    random = np.random.default_rng(0)
    sessions = [[{"aid": at, "ts": NOON + int(random.integers(40))} for at in range(size % 7)] for size in range(99)]
    write_lines(tmp_path / "log.jsonl", [{"user_id": at, "events": events} for at, events in enumerate(sessions)])
    mapping = {"item": "events[].aid", "time": "events[].ts"}
    whole = list(deliveries(tmp_path, mapping=mapping))
    expected = sorted((each["ts"], at, each["aid"]) for at, events in enumerate(sessions) for each in events)
    assert pairs(events_of(whole)) == [(str(user), str(item)) for _, user, item in expected]
    assert (messages_in(whole), len(whole) > 3) == (len(sessions), True)
    for done, delivery in enumerate(whole, 1):
        rest = list(deliveries(tmp_path, stored(delivery), mapping=mapping))
        assert (pairs(events_of(rest)), messages_in(rest)) == (
            pairs(events_of(whole[done:])),
            messages_in(whole[done:]),
        )


def test_a_file_is_learnt_once_even_if_renamed_or_copied_and_a_new_one_beside_it_is_learnt(tmp_path):
    first = write_lines(tmp_path / "monday.jsonl", [click(item="a", timestamp=NOON)])
    *_, learnt = deliveries(first, {"offsets": {"clicks": {"0": 5}}, "topic_span": []})
    first.rename(tmp_path / "renamed.jsonl")
    for name in ("tuesday.jsonl", "tuesday copy.jsonl"):
        write_lines(tmp_path / name, [click(item="b", timestamp=NOON - 1)])
    again = list(deliveries(tmp_path, stored(learnt)))
    assert items_in(again) == "b"
    assert (again[-1].position["offsets"], again[-1].position["history_end"]) == ({"clicks": {"0": 5}}, NOON)
    assert messages_in(deliveries(tmp_path, stored(again[-1]))) == 0


def test_only_the_new_rows_of_a_file_that_has_grown_are_learnt(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(f"user_id,item_id,timestamp\nu,a,{NOON}\nbroken\n")
    *_, learnt = deliveries(path)
    path.write_text(path.read_text() + f"u,b,{NOON - 5}\nbroken again\n")
    again = list(deliveries(path, stored(learnt)))
    assert (items_in(again), [found.value.strip() for found in again[0].rejections]) == ("b", [b"broken again"])


def test_a_line_that_was_half_written_is_learnt_once_it_is_whole(tmp_path):
    whole = "".join(f"{json.dumps(click(item=item))}\n" for item in "abc")
    path, position, learnt = tmp_path / "log.jsonl", {}, []
    for end in (len(whole) // 2, len(whole) * 2 // 3 - 1, len(whole)):
        path.write_text(whole[:end])
        delivered = list(deliveries(path, position))
        position = stored(delivered[-1])
        learnt.append(items_in(delivered))
    assert learnt == ["a", "b", "c"]


def test_an_event_id_that_two_files_share_is_a_duplicate_only_for_the_same_user(tmp_path):
    write_lines(tmp_path / "monday.jsonl", [click("ann", "a", id=1)])
    (tmp_path / "tuesday.csv").write_text("user_id,item_id,id\nann,a,1\nbob,b,1\n")
    duplicates = Deduplicator(10)
    assert items_in(map(duplicates.filter, deliveries(tmp_path, mapping={"event_id": "id"}))) == "ab"


def log_of(numbers, user="u"):
    return [click(f"{user}{number % 7}", str(number), timestamp=NOON + 1500 * number) for number in numbers]


def after(tmp_path, rows, name="log.jsonl", position=None, **settings):
    """The position after a file of these rows has been learnt, and the items that were."""
    (tmp_path / name).unlink(missing_ok=True)
    delivered = list(deliveries(write_lines(tmp_path / name, rows), position, **settings))
    return stored(delivered[-1]), sorted(map(int, events_of(delivered).items.to_pylist()))


@pytest.mark.parametrize("name", ["log.jsonl", "export.jsonl"])
def test_of_a_whole_log_exported_again_only_the_new_clicks_are_learnt(tmp_path, name):
    position, _ = after(tmp_path, log_of(range(100)))
    for end in (2000, 3000, 3000):
        rows = [row | {"page": end} for row in log_of(range(end))[::-1]]
        last, (position, learnt) = position["history_end"], after(tmp_path, rows, name, position)
        assert learnt == [number for number in range(end) if NOON + 1500 * number > last]


EDITS = {
    "a row removed": ("log.jsonl", log_of([*range(40), *range(41, 110)])),
    "a row corrected": ("log.jsonl", [*log_of(range(41)), *log_of([41], "v"), *log_of(range(42, 110))]),
    "a type corrected": (
        "next.jsonl",
        [*log_of(range(41)), log_of([41])[0] | {"event_type": "buy"}, *log_of(range(42, 110))],
    ),
    "other ids": ("log.jsonl", log_of(range(110), "v")),
    "the last few again": ("next.jsonl", log_of(range(98, 3000))),
    "an excerpt": ("next.jsonl", log_of([2, 3])),
    "times cut to seconds": (
        "next.jsonl",
        [row | {"timestamp": row["timestamp"] // 1000} for row in log_of(range(1, 110))],
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_file_that_may_repeat_clicks_stops_the_run_until_overlap_is_set(tmp_path, edit):
    position, (name, rows) = after(tmp_path, log_of(range(100)))[0], EDITS[edit]
    with pytest.raises(InputError, match=r"source.overlap=skip .* from 2024-05-01T12:00:00Z to 2024-05-01T12:02:28Z"):
        after(tmp_path, rows, name, position)
    numbers = [int(row["item_id"]) for row in rows]
    assert after(tmp_path, rows, name, position, overlap="skip")[1] == [number for number in numbers if number >= 100]
    assert after(tmp_path, rows, name, position, overlap="learn")[1] == numbers


@pytest.mark.parametrize("numbers", [range(100, 200), range(-100, 0), range(100), range(95, 200)], ids=str)
def test_other_clicks_are_learnt_whenever_they_happened(tmp_path, numbers):
    position, _ = after(tmp_path, log_of(range(100)))
    assert after(tmp_path, log_of(numbers, "v"), "app.jsonl", position)[1] == [*numbers]


def test_an_edited_file_with_no_times_stops_the_run(tmp_path):
    position, _ = after(tmp_path, [click(item=number) for number in range(50)])
    with pytest.raises(InputError, match=r"log.jsonl has changed.*source.overlap=learn"):
        after(tmp_path, [click(item=number) for number in range(1, 60)], position=position)
    assert len(after(tmp_path, [click(item=number) for number in range(50, 60)], position=position)[1]) == 10


def test_two_exports_in_one_folder_give_each_click_once_even_across_a_stop(tmp_path):
    for name, end in (("1.jsonl", 40_000), ("2.jsonl", 50_000)):
        write_lines(tmp_path / name, log_of(range(end)))
    first, *_ = whole = list(deliveries(tmp_path))
    for delivered in (whole, [first, *deliveries(tmp_path, stored(first))]):
        assert events_of(delivered).items.to_pylist() == list(map(str, range(50_000)))
        assert sum(each.tally.ignored["in_history"] for each in delivered) == 40_000


def test_a_file_after_a_topic_gives_no_click_twice(tmp_path, broker):
    broker.produce(topic := broker.create_topic(), [json.dumps(row).encode() for row in log_of(range(50, 100))])
    with closing(open_source(Reading(broker.url(topic), SourceSettings(), until_end=True))) as source:
        while not source.finished:
            position = stored(delivery) if (delivery := source.poll(1)) else None
    assert after(tmp_path, log_of(range(50)), position=position)[1] == [*range(50)]
    with pytest.raises(InputError, match=r"learnt from a topic. Set source.overlap=skip"):
        after(tmp_path, log_of(range(60)), position=position)
    assert after(tmp_path, log_of(range(60)), position=position, overlap="skip")[1] == [*range(50)]


def test_a_corrected_mapping_stops_the_run_and_one_that_changes_no_event_does_not(tmp_path):
    rows = [row | {"sku": 7} for row in log_of(range(3))]
    position, _ = after(tmp_path, rows)
    assert after(tmp_path, rows, position=position, mapping={"type": []})[1] == []
    assert after(tmp_path, rows + log_of([3]), position=position, mapping={"type": []})[1] == [3]
    for content in (rows, rows + log_of([3])):
        with pytest.raises(InputError, match=r"learnt with other settings.*new state folder.*source.overlap=skip"):
            after(tmp_path, content, position=position, mapping={"item": "sku"})
    kept, learnt = after(tmp_path, rows, position=position, mapping={"item": "sku"}, overlap="skip")
    assert learnt == after(tmp_path, rows, position=kept, mapping={"item": "sku"})[1] == []


def test_a_catalogue_is_applied_again_under_a_corrected_mapping(tmp_path):
    rows = [{"item_id": 1, "label": "Boots"}]
    position, _ = after(tmp_path, rows, mapping={"role": "catalogue"})
    assert after(tmp_path, rows, position=position, mapping={"role": "catalogue", "title": "label"})[1] == [1]


def test_the_positions_of_release_0_1_0_are_honoured(tmp_path):
    rows = log_of(range(10))
    content = write_lines(tmp_path / "log.jsonl", rows).read_bytes()

    def released(**entry):
        entry |= {"name": "log.jsonl", "size": len(content), "rows": 10}
        return {"files": {xxh3_128_hexdigest(content): entry}, "history_end": rows[-1]["timestamp"]}

    assert after(tmp_path, rows, position=released(), mapping={"type": []})[1] == []
    assert after(tmp_path, rows, position=released(reached=[rows[6]["timestamp"], 6]))[1] == [7, 8, 9]
    assert after(tmp_path, log_of(range(12)), position=released())[1] == [10, 11]
    assert after(tmp_path, log_of(range(10, 12)), "next.jsonl", released())[1] == [10, 11]
    assert after(tmp_path, rows, position=released(catalogue=True), mapping={"role": "catalogue"})[1] == []
    for position in (released(), {"offsets": {"clicks": {"0": 5}}}):
        with pytest.raises(InputError, match=r"source.overlap"):
            after(tmp_path, log_of(range(1, 12)), "export.jsonl", position)


def test_a_file_of_lists_that_release_0_1_0_left_half_read_stops_the_run(tmp_path):
    rows = [{"user_id": at, "events": [{"aid": n, "ts": NOON + at + 10 * n} for n in range(2)]} for at in range(4)]
    content = write_lines(tmp_path / "log.jsonl", rows).read_bytes()
    entry = {"name": "log.jsonl", "size": len(content), "rows": 4, "reached": [NOON + 1, 1]}
    position, mapping = {"files": {xxh3_128_hexdigest(content): entry}}, {"item": "events[].aid", "time": "events[].ts"}
    with pytest.raises(InputError, match="learnt only part of log"):
        list(deliveries(tmp_path, position, mapping=mapping))


def test_a_history_with_no_times_says_that_a_topic_needs_a_start(tmp_path, caplog):
    list(deliveries(write_lines(tmp_path / "log.jsonl", [click()])))
    assert "has no times" in caplog.text and "--start" in caplog.text


def test_going_back_to_an_earlier_catalogue_file_applies_it_again(tmp_path):
    position, applied = {}, []
    for name in "aaba":
        (tmp_path / "products.csv").write_text(f"item_id,title\n1,{name}\n")
        *_, last = deliveries(tmp_path, position, mapping={"role": "catalogue"})
        position = stored(last)
        applied.append(len(last.events))
    assert applied == [1, 0, 1, 1]
    assert "history_end" not in position


def test_a_file_that_taught_nothing_is_read_again_only_under_another_mapping(tmp_path):
    write_lines(tmp_path / "clicks.jsonl", [click(item="a")])
    write_lines(tmp_path / "products.jsonl", [{"item_id": "b"}])
    *_, learnt = deliveries(tmp_path)
    assert messages_in(deliveries(tmp_path, stored(learnt))) == 0
    assert items_in(deliveries(tmp_path, stored(learnt), topics={"products*": {"role": "catalogue"}})) == "b"


def test_the_model_obeys_the_catalogue_merges_and_erasures_of_files(tmp_path):
    write_lines(tmp_path / "products.jsonl", [{"item_id": "new", "title": "New"}, {"item_id": "b", "available": False}])
    clicks = [click("guest", "a"), click("bob", "b"), click("bob", "c")]
    changes = [{"event_type": "merge", "user_id": "ann", "anonymous_id": "guest"}, click("bob", event_type="forget")]
    write_lines(tmp_path / "clicks.jsonl", [row | {"timestamp": NOON + at} for at, row in enumerate(clicks + changes)])
    model = Recommender()
    model.apply(events_of(deliveries(tmp_path, topics={"products*": {"role": "catalogue"}})))
    assert (model.history("ann"), model.knows_user("bob"), model.titles(["new"])) == (["a"], False, ["New"])
    assert {found.item for found in model.recommend("ann")} == {"c", "new"}


@pytest.mark.parametrize("together", [True, False])
def test_a_user_in_a_list_of_undated_erasures_does_not_come_back_through_a_history(tmp_path, together):
    erasures = write_lines(tmp_path / "erasures.jsonl", [{"event_type": "forget", "user_id": "ann"}])
    history = write_lines(tmp_path / "history.jsonl", [click(user, timestamp=NOON) for user in ("ann", "bob")])
    model = Recommender()
    for source in [tmp_path] if together else [erasures, history]:
        model.apply(events_of(deliveries(source)))
    assert (model.knows_user("ann"), model.knows_user("bob")) == (False, True)


def test_a_click_dated_2099_does_not_move_the_end_of_history(tmp_path):
    path = write_lines(tmp_path / "log.jsonl", [click(timestamp=time) for time in ("2099-01-01", NOON, 1)])
    (delivery,) = deliveries(path)
    assert (delivery.tally.accepted, delivery.position["history_end"]) == (3, NOON)


@pytest.mark.parametrize("distinct_times", [3, 10**6])
def test_many_sorted_runs_merge_into_the_order_of_a_stable_sort(tmp_path, monkeypatch, distinct_times):
    for name, size in {"_RUN_BYTES": 1, "_BLOCK_BYTES": 20_000, "_DELIVERY_BYTES": 50_000}.items():
        monkeypatch.setattr(f"stream_rec_consumers.files.spool.{name}", size)
    rows, times = np.arange(20_000), np.random.default_rng(0).integers(0, distinct_times, 20_000)
    monkeypatch.setattr("stream_rec_consumers.files.rows._BATCH_ROWS", 1000)
    times[:2000].sort()
    table = pa.table({"user_id": rows, "item_id": [[1, 2, 3]] * len(rows), "timestamp": NOON + times})
    pq.write_table(table, tmp_path / "log.parquet")
    events = events_of(deliveries(tmp_path, mapping={"item": "item_id[]"}))
    assert pairs(events) == [(str(row), item) for row in times.argsort(kind="stable") for item in "123"]


def test_long_ids_make_deliveries_shorter_and_not_larger(tmp_path):
    times = np.random.default_rng(0).permutation(40_000)
    ids = pa.compute.utf8_lpad(pa.array(times).cast(pa.string()), 1000, "0")
    pq.write_table(pa.table({"user_id": ids, "item_id": ids, "timestamp": NOON + times}), tmp_path / "log.parquet")
    del ids
    before, count = pa.total_allocated_bytes(), 0
    for delivery in deliveries(tmp_path):
        count += len(delivery.events)
        assert delivery.events.users.nbytes < 2 << 20 and pa.total_allocated_bytes() - before < 48 << 20
    assert count == len(times)


@pytest.mark.parametrize("form", ["plain", "xz", "utf-16"])
def test_no_file_of_users_data_has_a_name_that_a_kill_would_leave(tmp_path, monkeypatch, form):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    text = "user_id,item_id,timestamp\n" + "".join(f"u,i,{NOON - row}\n" for row in range(300_000))
    encoding = "utf-16" if form == "utf-16" else "utf-8"
    content = lzma.compress(text.encode(), preset=0) if form == "xz" else text.encode(encoding)
    os.mkfifo(pipe := tmp_path / "pipe")
    with closing(open_source(Reading(str(pipe), SourceSettings(encoding=encoding)))) as source:
        with pipe.open("wb") as writer:
            writer.write(content)
            assert not list(scratch.iterdir())
        while not source.finished:
            source.poll(0.001)
            assert not list(scratch.iterdir())
        assert source.progress() == (300_000, 300_000)


def test_closing_midway_leaves_no_temporary_file(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    ids = np.arange(400_000)
    pq.write_table(pa.table({"user_id": ids, "item_id": ids, "timestamp": NOON - ids}), tmp_path / "log.parquet")
    with closing(open_source(Reading(str(tmp_path / "log.parquet"), SourceSettings()))) as source:
        first = source.poll(60)
        assert source.progress() == (len(first.events), len(ids))
    assert not list(scratch.iterdir())
