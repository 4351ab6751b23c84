import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_rec.errors import InputError
from stream_rec.events import Kind, Listing
from stream_rec.source import Tally
from tests.support.decoding import NOON, click, decode, deliveries, events_of, listings, meanings, pairs
from tests.support.exports import lines, spelled, table

DAY = 86_400_000
ROWS = [click("007", "a,b", timestamp=NOON), click("é", "0042", timestamp=NOON + 20 * DAY)]
CSV = f'user_id,item_id,timestamp\n007,"a,b",{NOON}\né,0042,{NOON + 20 * DAY}\n'
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


def read(tmp_path, content, name="clicks.csv", **settings):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(deliveries(path, **settings))


def parquet(rows, **types):
    table = pa.Table.from_pylist(rows)
    for name, kind in types.items():
        table = table.set_column(table.schema.get_field_index(name), name, table[name].cast(kind))
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def dated(format):
    times = [datetime.fromtimestamp(row["timestamp"] / 1000, UTC).strftime(format) for row in ROWS]
    return f'user_id,item_id,timestamp\n007,"a,b","{times[0]}"\né,0042,"{times[1]}"\n'


DATE_FORMATS = ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d %H:%M"]
DATE_FORMATS += ["%b %d, %Y %H:%M", "%Y%m%d%H%M%S", "%a, %d %b %Y %H:%M:%S GMT"]
SAME_CLICKS = {
    "csv": CSV,
    "tsv": CSV.replace('"a,b"', "X").replace(",", "\t").replace("X", "a,b"),
    "semicolons": CSV.replace('"a,b"', "X").replace(",", ";").replace("X", "a,b"),
    "spaces": CSV.replace('"a,b"', "X").replace(",", " ").replace("X", '"a,b"'),
    "a line break in the header": CSV.replace("user_id", '"user_id\n"'),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 1),
    "mixed and packed": gzip.compress(CSV.replace("\n", "\r", 2).encode()),
    "joined files": CSV.replace("é,", "\ufeffuser_id,item_id,timestamp\né,"),
    "headers": CSV.replace("user_id,item_id,timestamp", "User ID, itemId ,TIMESTAMP"),
    "blank rows": CSV.replace("\n", "\n\n,,\n  \n"),
    "title": "Clicks, by day; exported\n\n" + CSV,
    "padded": CSV.replace("007,", " 007 ,"),
    "a NUL in another column": CSV.replace("\n", ",x\0\n"),
    "more columns": CSV.replace("\n", ",x,x,\n"),
    "jsonl": LINES,
    "untidy jsonl": "\ufeff\n" + LINES.replace("\n", "\r\n\n").rstrip(),
    "json array": json.dumps(ROWS, indent=2),
    "indented json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "gzip": gzip.compress(CSV.encode()),
    "zstd": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(LINES.encode()),
    "parquet": parquet(ROWS),
    "parquet types": parquet(ROWS, timestamp=pa.timestamp("ms", "Asia/Tokyo"), item_id=pa.binary()),
    **{format: dated(format) for format in DATE_FORMATS},
}


@pytest.mark.parametrize("form", SAME_CLICKS)
def test_every_form_of_a_file_gives_the_same_clicks(tmp_path, form):
    delivered = read(tmp_path, SAME_CLICKS[form], "it's [a] file")
    events = events_of(delivered)
    assert pairs(events) == [("007", "a,b"), ("é", "0042")]
    assert events.times.tolist() == [NOON, NOON + 20 * DAY]
    assert not any(delivery.tally.rejected or delivery.tally.ignored for delivery in delivered)


def test_dates_that_could_be_read_two_ways_are_refused_until_a_format_is_given(tmp_path):
    content = "user_id,item_id,timestamp\nu,i,01/05/2024 12:00\n"
    with pytest.raises(InputError, match=r"'01/05/2024 12:00'.*time_format to '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"):
        read(tmp_path, content)
    assert events_of(read(tmp_path, content, mapping={"time_format": "%d/%m/%Y %H:%M"})).times == [NOON]


def in_format(format, rows):
    if format == "csv":
        return table(",".join(rows[0]), [row.values() for row in rows])
    return parquet(rows) if format == "parquet" else lines(rows)


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_date_far_down_the_file_settles_day_or_month(tmp_path, format):
    rows = [click(timestamp="05/01/2024 12:00")] * 70_000 + [click(timestamp="05/21/2024 12:00")]
    assert events_of(read(tmp_path, in_format(format, rows))).times[0] == NOON


@pytest.mark.parametrize("spelling", [*DATE_FORMATS, "%Y%m%d"])
@pytest.mark.parametrize("format", ["jsonl", "parquet", "topic"])
def test_times_are_read_as_in_csv(tmp_path, format, spelling):
    rows = [click(timestamp=spelled(row["timestamp"] // 1000, spelling)) for row in ROWS]
    expected = events_of(read(tmp_path, in_format("csv", rows))).times.tolist()
    assert expected[1] - expected[0] == 20 * DAY
    if format != "topic":
        assert events_of(read(tmp_path, in_format(format, rows))).times.tolist() == expected
    elif spelling.startswith(("%d/", "%m/")) or spelling == "%Y%m%d":
        with pytest.raises(InputError, match="time_format"):
            decode(rows)
    else:
        assert decode(rows).events.times.tolist() == expected


def test_a_spreadsheets_day_numbers_are_refused_until_a_format_is_given(tmp_path):
    content = "user_id,item_id,timestamp\nu,i,45413.5\nu,j,45413.50069\n"
    with pytest.raises(InputError, match="time_format to 'spreadsheet'"):
        read(tmp_path, content)
    delivered = read(tmp_path, content, mapping={"time_format": "spreadsheet"})
    assert events_of(delivered).times.tolist() == [NOON, NOON + 60_000]


def test_the_setting_to_add_is_named_in_the_files_own_table(tmp_path):
    with pytest.raises(InputError, match=r'Add type = "action" under \[source.topics."clicks\*"\]'):
        read(tmp_path, json.dumps(click(action="dislike")), topics={"clicks*": {}})


def test_a_file_may_change_its_spelling_of_times(tmp_path):
    times = ["2024-05-01T12:00:00Z", "1 May 2024 12:00", "2024/05/01 12:00", "2024/05/01 12:00:00"]
    for count in (1, 9):
        rows = [click(timestamp=time) for time in times[:1] * count + times]
        assert events_of(read(tmp_path, in_format("csv", rows))).times.tolist() == [NOON] * len(rows)


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("rows", "setting", "path"),
    [
        ([click(feedback_type="like"), click(item="no", feedback_type="dislike")], "type", "feedback_type"),
        ([click(created_at="2024-05-01 12:00:00")], "time", "created_at"),
        ([click(qty=1)] * 500 + [click(item="no", qty=-1)], "negative", "qty"),
    ],
    ids=["type", "time", "a late return"],
)
def test_a_column_that_is_not_mapped_stops_the_run_until_it_is_or_is_turned_down(tmp_path, format, rows, setting, path):
    with pytest.raises(InputError, match=rf"--set source.mapping.{setting}={path}, or.*{setting}=\[\]"):
        read(tmp_path, in_format(format, rows))
    events = events_of(read(tmp_path, in_format(format, rows), mapping={setting: path}))
    assert [meaning == "view" for meaning in meanings(events)] == [row["item_id"] == "i" for row in rows]
    assert len(events_of(read(tmp_path, in_format(format, rows), mapping={setting: []}))) == len(rows)


def test_a_cut_last_line_is_one_rejection_and_no_warning(tmp_path, caplog):
    delivered = read(tmp_path, "user_id,item_id,timestamp\n" + f"u,i,{NOON}\n" * 40 + "u,i")
    assert (sum(len(each.rejections) for each in delivered), len(events_of(delivered)), caplog.text) == (1, 40, "")


@pytest.mark.parametrize("separator", ["\t", "::"])
def test_columns_by_number_mean_no_header(tmp_path, separator):
    content = separator.join(["1", "2", "5", f"{NOON}\n"])
    with pytest.raises(InputError, match="no header; give its columns by number"):
        read(tmp_path, content)
    delivered = read(tmp_path, content, mapping={"user": 0, "item": 1, "weight": 2, "time": 3})
    assert (pairs(events_of(delivered)), events_of(delivered).weights) == ([("1", "2")], [5])


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1", "cp1252"])
def test_another_encoding_is_read_when_named(tmp_path, encoding):
    assert events_of(read(tmp_path, CSV.encode(encoding), encoding=encoding)).users.to_pylist() == ["007", "é"]


def test_parquet_numbers_are_ids_and_nested_columns_follow_a_preset(tmp_path):
    numbers = parquet([click(-5, 42.0), click(2**63 - 1, None), click(1, float("nan"))])
    assert pairs(events_of(read(tmp_path, numbers))) == [("-5", "42")]
    ga4 = [
        {"event_name": name, "event_timestamp": NOON * 1000, "user_pseudo_id": "u", "items": items}
        for name, items in [("page_view", None), ("purchase", [{"item_id": "a"}, {"item_id": "b"}])]
    ]
    assert pairs(events_of(read(tmp_path, parquet(ga4), mapping={"preset": "ga4"}))) == [("u", "a"), ("u", "b")]


def test_a_whole_number_is_one_id_however_a_data_frame_or_a_database_wrote_it(tmp_path):
    content = "user_id,item_id\n17850.0,1.50\nNA,a\n#N/A,a\n007.0,2.0.0\n"
    assert pairs(events_of(read(tmp_path, content))) == [("17850", "1.50"), ("007.0", "2.0.0")]
    assert pairs(events_of(read(tmp_path, parquet([click(Decimal("10.000"), Decimal("1.5"))])))) == [("10", "1.5")]


def test_ids_that_a_spreadsheet_rounded_are_rejected(tmp_path):
    (delivery,) = read(tmp_path, "user_id,item_id\nu,4.00638E+12\nu,5.010000000000000000e+02\n")
    assert (pairs(delivery.events), delivery.tally.rejected) == ([("u", "501")], {"rounded_id": 1})


def test_a_decimal_comma_is_read_unless_it_could_mark_thousands(tmp_path):
    content = "user_id;item_id;stars\nu;a;1,5\nu;b;0,125\nu;c;2\nu;d;1,234\n"
    (delivery,) = read(tmp_path, content, mapping={"weight": "stars"})
    assert delivery.events.weights.tolist() == [1.5, 0.125, 2]
    assert [(found.offset, "two readings" in found.detail) for found in delivery.rejections] == [(3, True)]


def test_quotes_are_ordinary_characters_in_the_tsv_format(tmp_path):
    delivered = read(tmp_path, 'user_id,item_id\nu,"a\nu,b\n', mapping={"format": "tsv"})
    assert pairs(events_of(delivered)) == [("u", '"a'), ("u", "b")]


def test_a_folder_written_by_spark_gives_its_columns_and_not_its_scratch_files(tmp_path):
    for folder in ("event_type=hover", "event_type=view", "_temporary/0"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part-0.csv").write_text(f"user_id,item_id\nu,{folder[-4:]}\n")
    assert pairs(events_of(deliveries(tmp_path))) == [("u", "view")]


def test_bad_rows_are_counted_and_kept_with_their_place(tmp_path):
    content = b"user_id,item_id,event_type\nu,i,\n,i,\nu,i,hover\n1,2,3,4\nu,\xe9,\nu,j,view\n"
    broken, rows = read(tmp_path, content)
    assert (broken.tally, rows.tally) == (Tally(0, {}, {"malformed": 2}), Tally(2, {"event_type": 1}, {"no_user": 1}))
    found = {(each.topic, each.offset, each.detail.partition(";")[0]) for each in broken.rejections + rows.rejections}
    details = [(1, "no id at user_id"), (-1, "line 5: too many columns"), (-1, "line 6: invalid encoding")]
    assert found == {("clicks.csv", *detail) for detail in details}


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_parquet_time_past_the_year_9999_spoils_only_its_own_row(tmp_path, zone):
    times = pa.array([NOON * 1000, NOON * 10**6], pa.timestamp("us", zone))
    nested = pa.MapArray.from_arrays([0, 1, 2], ["a", "b"], pa.ListArray.from_arrays([0, 1, 2], times))
    table = pa.table({"user_id": ["u", "far"], "item_id": ["i", "j"], "timestamp": times, "unmapped": nested})
    pq.write_table(table, path := tmp_path / "clicks.parquet")
    (delivery,) = deliveries(path)
    assert delivery.events.times.tolist() == [NOON]
    assert [(found.reason, json.loads(found.value)["user_id"]) for found in delivery.rejections] == [
        ("bad_time", "far")
    ]


def test_a_bad_json_line_is_kept_whole_and_spoils_no_other(tmp_path):
    (delivery,) = read(tmp_path, 'oops\n{"user_id":\n' + LINES, "clicks.jsonl")
    assert [(found.offset, found.value) for found in delivery.rejections] == [(0, b"oops"), (1, b'{"user_id":')]
    assert delivery.tally.accepted == 2


def test_a_catalogue_file_is_told_from_clicks_by_name_and_comes_first(tmp_path):
    (tmp_path / "clicks.csv").write_text(CSV)
    (tmp_path / "products.csv").write_text("item_id,title,tags,available\n0042,Boots,shoes|sale,No\n")
    (tmp_path / "_SUCCESS").write_text("done")
    events = events_of(deliveries(tmp_path, topics={"products*": {"role": "catalogue"}}))
    assert events.kinds.tolist() == [Kind.DESCRIBE, Kind.CLICK, Kind.CLICK]
    assert listings(events)[0] == Listing.update(title="Boots", categories=("shoes", "sale"), available=False)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "has no rows"),
        ("user_id,item_id\n", "has no rows"),
        ("who,what\n1,2\n", r"no row .* can be learnt \(1 no_user\): no id at user_id"),
        (CSV.encode("utf-16"), "source.encoding=utf-16"),
        (CSV + 'u,"12 inch,1\n' + "u,i,1\n" * 1000, "line 4 of clicks.csv opens a quote"),
        (CSV + 'u,"12 inch,1\nu,i,1\nu,14",1\n', "an id in clicks.csv opens a quote"),
        (b"PK\x03\x04", "zip archive"),
        (parquet(ROWS)[:-20], "cannot use"),
        (gzip.compress(CSV.encode() + b"".join(b"%d,2,3\n" % n for n in range(200_000)))[:-5000], "cannot use"),
    ],
    ids=[
        "empty",
        "header only",
        "other names",
        "utf-16",
        "open quote",
        "two stray quotes",
        "zip",
        "cut parquet",
        "cut gzip",
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line_that_says_why(tmp_path, content, said):
    with pytest.raises(InputError, match=said) as refused:
        read(tmp_path, content)
    assert "\n" not in str(refused.value)


def test_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="no file at"):
        next(deliveries(tmp_path / "*.csv"))


def test_standard_input_is_read_and_leaves_no_copy(tmp_path):
    command = [sys.executable, "-c", "from stream_rec.cli.main import main; main()", "check", "-", "--json"]
    done = subprocess.run(
        command, input=SAME_CLICKS["gzip"], capture_output=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert [event["user"] for event in json.loads(done.stdout)["events"]] == ["007", "é"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_too_many_broken_lines_are_refused_but_blank_lines_and_long_cells_are_not(tmp_path, monkeypatch, end):
    monkeypatch.setattr("stream_rec_consumers.files.rows._MOST_BROKEN_LINES", 10)
    path, good = tmp_path / "log.csv", "user_id,item_id,note\n" + 'u,i,"two\nlines"\n\n' * 50
    path.write_text(good + "broken\n" * 10, newline=end)
    assert sum(each.tally.rejected["malformed"] for each in deliveries(path)) == 10
    path.write_text(good + "broken\n" * 20, newline=end)
    with pytest.raises(InputError, match=r"over 10 lines of log\.csv"):
        list(deliveries(path))


def test_a_dash_is_no_id(tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id\n-,a\n-1,b\n")
    assert pairs(events_of(deliveries(tmp_path))) == [("-1", "b")]
