"""A catalogue's other fields become typed attributes, and a message changes only what it names."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from stream_rec import Recommender
from stream_rec.cli.main import main
from stream_rec.events import Listing, Time
from tests.support.decoding import NOON, by_message, decode, deliveries, events_of, listings, outcomes
from tests.support.exports import table

MAY_21 = Time(1_716_249_600_000)


def described(fields, **mapping):
    return listings(decode([{"item_id": "a"} | fields], role="catalogue", **mapping).events)[0]


def typed(attributes):
    """True is equal to 1."""
    return {name: (type(value) is bool, value) for name, value in attributes.items()}


@pytest.mark.parametrize(
    ("fields", "attributes"),
    [
        ({"price": 29.9, "brand": "acme", "organic": True, "regions": ["de", "fr"], "gone": None}, None),
        ({"zip": "01067", "model": "1.10", "size": "42", "note": "[sic] 1|2", "region": "NA"}, None),
        ({"price": "29.90 EUR", "stock": "3", "ratio": "0.5"}, {"price": 29.9, "stock": 3, "ratio": 0.5}),
        ({"sku": 4711, "big": 2**70, "sale": "TRUE"}, {"sku": "4711", "big": str(2**70), "sale": True}),
        (
            {"from": "2024-05-01T14:00:00+02:00", "createdAt": NOON * 1000},
            {"from": Time(NOON), "createdAt": Time(NOON)},
        ),
        ({"box": {"size": {"cm": 3}}, "attributes": {"brand": "acme"}}, {"box.size.cm": 3, "brand": "acme"}),
        ({"variants": [{"fit": "M"}, {"fit": "L"}]}, {"variants.fit": ["M", "L"]}),
        ({"attributes": [{"name": "colour", "value": "red"}]}, {"colour": "red"}),
        ({"extra": '{"a": [1]}', "__op": "u", "timestamp": NOON}, {"extra.a": [1]}),
        ({"cost": {"scale": 2, "value": "EGg="}, "long": "__debezium_unavailable_value"}, {"cost": 42}),
    ],
)
def test_a_messages_other_fields_get_their_types(fields, attributes):
    expected = {name: tuple(each) if type(each) is list else each for name, each in (attributes or fields).items()}
    assert typed(described(fields).attributes) == typed(expected)


def test_an_update_names_only_what_it_has():
    assert described({"price": 5}) == Listing.update(attributes={"price": 5})
    assert described({"title": None, "available": ""}) == Listing.update()
    emptied = Listing.update(categories=(), description="", vector=())
    assert described({"tags": [], "description": None, "vector": None}) == emptied
    assert described({"price": 5}, partial=False) == Listing(attributes={"price": 5})


@pytest.mark.parametrize("vector", [[1, -0.5], "[1, -0.5]", "1 -5e-1", "{1,-0.5}"])
def test_a_description_and_a_vector_are_no_attributes(vector):
    expected = Listing.update(description="Warm.", vector=(1, -0.5))
    assert described({"description": "Warm.", "embedding": vector}) == expected


@pytest.mark.parametrize("vector", [[1, "x"], [0] * 5000, {"a": 1}])
def test_a_vector_that_is_no_list_of_numbers_rejects_its_message(vector):
    values = [{"item_id": "a", "vector": each} for each in ([1.5], vector)]
    assert outcomes(decode(values, role="catalogue")) == ["accepted", "bad_listing"]


def test_a_setting_gives_types_and_leaves_fields_out(caplog):
    fields = {"item_id": "a", "size": 42, "regions": "de, fr", "n": "7", "bad": "many", "cost": 3, "day": "21.05.2024"}
    types = {"size": "text", "regions": "list", "n": "number", "bad": "number", "day": "time", "*": "skip"}
    decoded = decode([fields], role="catalogue", attributes=types)
    assert listings(decoded.events)[0].attributes == {"size": "42", "regions": ("de", "fr"), "n": 7, "day": MAY_21}
    assert decoded.tally().skipped == 1 and "bad is a number, and 'many' is not" in caplog.text


def test_a_change_logs_envelope_gives_no_attribute():
    row = {"id": 7, "price": 5, "release_date": 19_864}
    change = {"op": "u", "before": row | {"old": 1}, "after": row, "source": {"db": "shop", "ts_ms": NOON}}
    values = [change, {"schema": {"type": "struct"}, "payload": change}, row | {"__op": "u", "__table": "products"}]
    found = listings(decode(values, preset="debezium", role="catalogue", item="id").events)
    assert [each.attributes for each in found] == [{"price": 5, "release_date": MAY_21}] * 3


def test_each_variant_has_its_own_fields_and_its_products():
    variants = [{"sku": f"s{n}", "price": n, "left": n} for n in range(100)]
    product = {"title": "Boots", "body_html": "x" * 3000, "vendor": "acme", "price": -1, "variants": variants}
    found = listings(decode([product], role="catalogue", item="variants[].sku", available="variants[].left").events)
    assert [each.attributes for each in found] == [{"vendor": "acme", "price": n, "left": n} for n in range(100)]


NAMES = ["price", "zip", "created_at", "a", "attributes", "name", "value", "scale", "title", "description", "vector"]
TEXTS = ["", "1,5", "2024-13-45", "0001-01-01T00:00+23:00", "[", "[]", "{}", '[{"a":[[1]]}]', "1e999", "é" * 2000, "\0"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(TEXTS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*NAMES, "", "@x"]), inner, max_size=3),
    max_leaves=8,
)


@settings(
    max_examples=150, deadline=None, derandomize=True, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=5), min_size=1, max_size=4),
    st.sampled_from([{}, *({"*": type} for type in ("number", "text", "boolean", "time", "list"))]),
)
def test_the_model_takes_any_listing_and_no_message_changes_its_neighbours(fields, types):
    values, mapping = [each | {"item_id": "a"} for each in fields], {"role": "catalogue", "attributes": types}
    decoded = decode(values, **mapping)
    assert by_message(decoded) == [by_message(decode([each], **mapping))[0] for each in values]
    (model := Recommender()).apply(decoded.events)
    assert (model.item("a") is None) == (not len(decoded.events))


def read(path, **mapping):
    return listings(events_of(deliveries(path, mapping={"role": "catalogue"} | mapping)))


COLUMNS = {
    "price": (["29.90", "30", ""], [29.9, 30, None]),
    "Sale Price": (["$1,299.50", "$5.00", "n/a"], [1299.5, 5, None]),
    "preis": (["1.299,50 €", "1.299", "0,5"], [1299.5, 1299, 0.5]),
    "list_price": (["1", "call us", "3"], [1, ..., 3]),
    "organic": (["true", "FALSE", "Yes"], [True, False, True]),
    "published": (["2024-05-21", "2024-05-01T12:00:00Z", ""], [MAY_21, Time(NOON), None]),
    "first_sold": (["5/1/2024 12:00", "5/21/2024", ""], [Time(NOON), MAY_21, None]),
    "sold_on": (["45433", "45413.5", ""], [MAY_21, Time(NOON), None]),
    "created": (["1714564800", "1714564800000", ""], [Time(NOON), Time(NOON), None]),
    "unclear_day": (["01/02/2024", "03/04/2024", "01/02/2024"], None),
    "unclear_number": (["1,234", "5", "6"], None),
    "store": (["10115", "01067", "80331"], None),
    "zip": (["10115", "20095", "80331"], None),
    "size": (["42", "M", "9.5"], None),
    "maker": (["Acme, Inc.", "NA", "7"], None),
    "regions": (["de|fr", "de", ""], [("de", "fr"), ("de",), None]),
    "colours": (["red, blue", "red", "red;green"], [("red", "blue"), ("red",), ("red", "green")]),
    "widths": (["[1, 2.5]", "[3]", "[]"], [(1, 2.5), (3,), ()]),
    "fit": (["['a', 'b']", '["c"]', "{d,e}"], [("a", "b"), ("c",), ("d", "e")]),
}


def test_a_tables_column_has_one_type_that_all_its_cells_decide(tmp_path, caplog):
    rows = zip("abc", *(cells for cells, _ in COLUMNS.values()), strict=True)
    (path := tmp_path / "feed.csv").write_text(table(",".join(["Item ID", *COLUMNS]), rows))
    found = read(path)
    for column, (cells, values) in COLUMNS.items():
        name = column.lower().replace(" ", "_")
        assert repr([each.attributes.get(name, ...) for each in found]) == repr(values or cells), column
    assert "set decimal_mark" in caplog.text and "unclear_day stays text" in caplog.text
    settled = read(path, decimal_mark=".", time_format="%d/%m/%Y")[0].attributes
    assert (settled["unclear_number"], settled["unclear_day"]) == (1234, Time(1_706_745_600_000))


@pytest.mark.parametrize("row", ["a;5,25;1.200", "a;5.25;1,200"])
def test_one_column_settles_the_decimal_mark_of_another_and_one_with_no_name_is_left_out(tmp_path, row):
    (path := tmp_path / "feed.csv").write_text(f";item_id;price;stock\n0;{row}\n")
    assert read(path)[0].attributes == {"price": 5.25, "stock": 1200}


def test_a_cell_far_down_a_file_decides_for_the_first_too(tmp_path):
    (path := tmp_path / "feed.csv").write_text("item_id,store\n" + "a,10115\n" * 70_000 + "b,01067\n")
    first = next(deliveries(path, mapping={"role": "catalogue"})).events[:1]
    assert listings(first)[0].attributes == {"store": "10115"}


def test_a_file_whose_quotes_are_ordinary_has_attributes_and_one_with_no_header_has_none(tmp_path):
    (path := tmp_path / "feed.tsv").write_text('item_id\tscreen\na\t"15 inch\n')
    assert read(path, format="tsv")[0].attributes == {"screen": '"15 inch'}
    assert [each.attributes for each in read(path, format="tsv", item=0)] == [{}, {}]


def test_parquet_keeps_its_types(tmp_path):
    columns = {"item_id": ["a"], "price": pa.array([29.9], pa.float32()), "box": [{"grams": 5}], "regions": [["de"]]}
    columns |= {"day": pa.array([19_864], pa.date32()), "at": pa.array([NOON * 10**6 + 1], pa.timestamp("ns"))}
    pq.write_table(pa.table(columns | {"vector": [[0.5, 1]]}), path := tmp_path / "feed.parquet")
    attributes = {"price": 29.9, "box.grams": 5, "regions": ("de",), "day": MAY_21, "at": Time(NOON)}
    assert read(path) == [Listing.update(attributes=attributes, vector=(0.5, 1))]


def test_check_shows_the_attributes_and_their_types(tmp_path):
    (path := tmp_path / "feed.csv").write_text(
        "id,title,price,zip,regions\na,Hat,29.90,01067,de|fr\nb,Cap,5,10115,de\n"
    )
    shown = [line.split("  ") for line in CliRunner().invoke(main, ["check", str(path)]).output.splitlines()]
    rows = [[cell.strip() for cell in line if cell] for line in shown]
    for row in (
        ["price", "number", "2", "29.9"],
        ["zip", "text", "2", "01067"],
        ["regions", "list of text", "2", "de, fr"],
    ):
        assert row in rows
    report = json.loads(
        CliRunner().invoke(main, ["check", str(path), "--json", "--set=source.mapping.role=catalogue"]).stdout
    )
    assert report["suggestions"]["feed.csv"]["attributes"]["price"]["type"] == "number"
