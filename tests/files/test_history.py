import json
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_rec import Recommender
from stream_rec.events.dedupe import Deduplicator
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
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


def test_a_file_is_learnt_once_even_if_renamed_or_copied_and_a_new_one_beside_it_is_learnt(tmp_path):
    first = write_lines(tmp_path / "monday.jsonl", [click(item="a", timestamp=NOON)])
    *_, learnt = deliveries(first, {"offsets": {"clicks": {"0": 5}}})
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


def test_a_log_exported_again_gets_a_warning_and_a_later_one_does_not(tmp_path, caplog):
    position = {}
    for name, days, warned in [("first", [1, 2], False), ("later", [3, 4], False), ("all", [1, 2, 3, 4, 5], True)]:
        path = write_lines(tmp_path / name, [click(timestamp=f"2024-05-0{day}") for day in days])
        position = stored(list(deliveries(path, position))[-1])
        assert ("3 clicks are older" in caplog.text) == warned == bool(caplog.records)


def test_a_file_after_a_topic_gets_a_warning_of_their_overlap(tmp_path, caplog):
    list(deliveries(write_lines(tmp_path / "log.jsonl", [click(timestamp=NOON)]), {"offsets": {"clicks": {"0": 5}}}))
    assert "follows a topic" in caplog.text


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


def test_a_file_larger_than_the_sorts_memory_is_put_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_rec_consumers.files.source.memory_limit", lambda: 0)
    count = 1_500_000  # 250 MB once decoded, twice the least memory that the sort is given
    times = np.random.default_rng(0).permutation(count)
    users = pa.compute.utf8_lpad(pa.array(times).cast(pa.string()), 100, "0")
    table = pa.table({"user_id": users, "item_id": times, "timestamp": NOON + times})
    pq.write_table(table, tmp_path / "log.parquet")
    expected = NOON
    for delivery in deliveries(tmp_path / "log.parquet"):
        assert np.array_equal(delivery.events.times, np.arange(expected, expected + len(delivery.events)))
        expected += len(delivery.events)
    assert expected == NOON + count


def test_closing_midway_leaves_no_temporary_file(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    ids = np.arange(400_000)
    pq.write_table(pa.table({"user_id": ids, "item_id": ids, "timestamp": NOON - ids}), tmp_path / "log.parquet")
    with closing(open_source(Reading(str(tmp_path / "log.parquet"), SourceSettings()))) as source:
        first = source.poll(60)
        assert source.progress() == (len(first.events), len(ids))
    assert not list(scratch.iterdir())
