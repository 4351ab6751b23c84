"""`check --save` finds the settings with which `run` learns the right events."""

import re
import shlex
import tomllib

import pytest
from click.testing import CliRunner

from stream_rec import Snapshot
from stream_rec.cli.main import main
from stream_rec.evaluation.reading import events_of
from stream_rec.events import EventBatch, EventType, Kind
from stream_rec.settings.loading import load_settings
from stream_rec_consumers.suggestions.names import type_weight
from tests.support import exports
from tests.support.decoding import listings, meanings, pairs
from tests.support.exports import LOG, POSITIVE, lines, spelled, table
from tests.support.service import ANY_PORTS

UNDOING = ("cart_removal", "dislike", "return")


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def config(tmp_path_factory):
    return tmp_path_factory.mktemp("settings") / "stream-rec.toml"


def written(folder, content, name="export"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read_with(config, source):
    return EventBatch.concat(list(events_of(str(source), load_settings(config).source)))


def clicks_of(events):
    columns = events.users.to_pylist(), events.items.to_pylist(), events.times // 1000, events.weights
    rows = zip(zip(*columns, strict=True), meanings(events), strict=True)
    return sorted(row for row, meaning in rows if meaning in ("view", "cart", "purchase"))


def saved(config, source, *options):
    result = command("check", source, "--save", config, *options)
    assert result.exit_code == 0, result.output
    return tomllib.loads(config.read_text())["source"], result.output


@pytest.mark.parametrize("shape", exports.SHAPES)
def test_the_saved_settings_make_run_learn_an_export(tmp_path, config, shape, monkeypatch):
    content, expected = shape()
    source = written(tmp_path, content)
    saved(config, source)
    events = read_with(config, source)
    assert clicks_of(events) == sorted(expected)

    monkeypatch.setattr("stream_rec.cli.signals.run_until_signalled", lambda service: service.run())
    monkeypatch.setattr("stream_rec.process.logs.configure_logging", lambda: None)
    ports = [f"--set={key}={value}" for key, value in ANY_PORTS.items()]
    assert command("run", source, "--state", tmp_path / "state", "--config", config, *ports).exit_code == 0
    model = Snapshot.open(tmp_path / "state", follow=None)
    undone = {pair for pair, meaning in zip(pairs(events), meanings(events), strict=True) if meaning in UNDOING}
    for user in {user for user, *_ in expected}:
        held = {(user, item) for item in model.history(user)}
        assert held - undone == {(each, item) for each, item, *_ in expected if each == user} - undone
    assert command("check", source, "--config", config).output.count("the mapping fits") == 1


@pytest.mark.parametrize("shape", exports.MESSAGES)
def test_the_same_messages_on_a_topic_get_settings_too(broker, config, shape):
    content, expected = shape()
    broker.produce(topic := broker.create_topic(), content.encode().splitlines())
    saved(config, broker.url(topic))
    assert clicks_of(read_with(config, broker.url(topic))) == sorted(expected)


FILMS = [(1, "Paper Boats (1995)", ["Comedy", "Sci-Fi"]), (2, "Shift, The", ["Drama"]), (3, "Long Road", ["Drama"])]
CATALOGUES = {
    "movielens": table("movieId,title,genres", [[id, title, "|".join(tags)] for id, title, tags in FILMS]),
    "movielens 1m": "".join(f"{id}::{title}::{'|'.join(tags)}\n" for id, title, tags in FILMS),
    "recbole": table(
        "item_id:token,movie_title:token_seq,release_year:token,class:token_seq",
        [[id, title, 1995, " ".join(tags)] for id, title, tags in FILMS],
        "\t",
    ),
    "personalize": table(
        "ITEM_ID,TITLE,GENRES,CREATION_TIMESTAMP",
        [[id, title, "|".join(tags), 1570003267] for id, title, tags in FILMS],
    ),
    "shop": table(
        "Handle,Title,Tags,Variant SKU", [[f"h{id}", title, ", ".join(tags), id] for id, title, tags in FILMS]
    ),
    "predictionio": lines(
        {"event": "$set", "entityType": "item", "entityId": id, "properties": {"title": title, "categories": tags}}
        for id, title, tags in FILMS
    ),
    "nested": lines({"id": id, "about": {"name": title, "genres": tags}} for id, title, tags in FILMS),
    "a line break in the header": table(
        "movieId\n,title,genres", [[id, name, "|".join(tags)] for id, name, tags in FILMS]
    ),
}


@pytest.mark.parametrize("name", CATALOGUES)
def test_a_catalogue_is_found_and_saved_under_its_name(tmp_path, config, name):
    source = written(tmp_path, CATALOGUES[name], "films.txt")
    assert saved(config, source)[0]["topics"]["films.txt"]["role"] == "catalogue"
    events = read_with(config, source)
    assert events.items.to_pylist() == ["1", "2", "3"]
    assert [(each.title, list(each.categories)) for each in listings(events)] == [film[1:] for film in FILMS]


def test_a_catalogues_hidden_items_are_not_offered(tmp_path, config):
    rows = [{"ItemId": id, "IsHidden": id == 2, "Categories": tags, "Comment": ""} for id, _, tags in FILMS]
    saved(config, source := written(tmp_path, lines(rows)))
    assert read_with(config, source).kinds.tolist() == [Kind.DESCRIBE, Kind.REMOVE, Kind.DESCRIBE]


def test_a_folder_gets_a_mapping_for_each_series_of_files(tmp_path, config):
    for day in range(2):
        rows = [[act.user, act.item, act.time] for act in LOG[day::2]]
        written(tmp_path, table("userId,movieId,timestamp", rows), f"ratings-2024-05-0{day}.csv")
    written(tmp_path, CATALOGUES["movielens"], "movies.csv")
    written(tmp_path, table("", [[n, "MF"[n % 2], n % 21, 48000 + n] for n in range(1, 99)], ":").replace(":", "::"))
    source, said = saved(config, tmp_path)
    assert sorted(source["topics"]) == ["movies.csv", "ratings-*.csv"] and "export: no mapping was found" in said
    (tmp_path / "export").unlink()
    events = read_with(config, tmp_path)
    assert (len(clicks_of(events)), len(events)) == (len(LOG), len(LOG) + len(FILMS))


def test_saving_keeps_the_rest_of_the_file_and_an_earlier_sources_mapping(tmp_path, config):
    config.write_text("# ours\n[model]\ndim = 32\n")
    sources = {shape: written(tmp_path, shape()[0], shape.__name__) for shape in (exports.rees46, exports.taobao)}
    for source in [*sources.values()] * 2:
        saved(config, source, "--set", "source.encoding=cp1252", "--set", "source.kafka.properties.sasl_password=hush")
    assert config.read_text().startswith("# ours\n[model]\ndim = 32\n") and "hush" not in config.read_text()
    assert load_settings(config).source.encoding == "cp1252"
    for shape, source in sources.items():
        assert clicks_of(read_with(config, source)) == sorted(shape()[1])


def test_saving_over_a_file_that_holds_no_settings_is_refused(tmp_path):
    source = written(tmp_path, content := exports.taobao()[0])
    result = command("check", source, "--save", source)
    assert (result.exit_code, source.read_text()) == (1, content) and "left as it is" in result.output


@pytest.mark.parametrize(
    ("content", "mapping"),
    [
        (
            table(
                "Zeit,Kunde,Preis,Artikel,Aktion", [[spelled(a.time), a.user, 1.5, a.item, "view"] for a in LOG], ";"
            ),
            {"user": "Kunde", "item": "Artikel", "time": "Zeit", "type": "Aktion"},
        ),
        (
            table("", [[n, f"B0{act.item:08}", f"c{act.user}@example.com", act.time] for n, act in enumerate(LOG)]),
            {"user": "2", "item": "1", "time": "3"},
        ),
        (
            table("", [[1 + n // 200, 90_000 - 7 * n, act.item, "pv", act.time] for n, act in enumerate(LOG)]),
            {"user": "0", "item": "1", "time": "4", "type": "3"},
        ),
        (table("", [[act.id[:9], act.item, 4.0, act.time] for act in LOG]), {"user": "0", "item": "1", "time": "3"}),
        (table("", [[act.id, act.user, act.item, act.time] for act in LOG]), {"user": "1", "item": "2", "time": "3"}),
        (
            table("", [[act.user, spelled(act.time), act.item, 0] for act in LOG]),
            {"user": "0", "item": "2", "time": "1"},
        ),
        (table("", [[f"u{act.user}", f"i{act.item}"] for act in LOG], " "), {"user": "0", "item": "1"}),
        (
            table("user_id,item_id,clicked", [[act.user, act.item, act.weight % 2] for act in LOG]),
            {"clicked": "clicked"},
        ),
        (
            table(
                "user_id,item_id,rec_id,slot,is_click", [[a.user, a.item, a.id, a.item % 5, a.user % 2] for a in LOG]
            ),
            {"request": "rec_id", "position": "slot", "first_position": 0, "clicked": "is_click"},
        ),
        (
            table("sessionId,userId,itemId", [[act.user, "NA" if act.user % 4 else 7, act.item] for act in LOG]),
            {"user": "sessionId"},
        ),
        (
            lines(
                {"user_id": a.user, "product_id": a.item, "event_time": a.time, "event_id": a.time % 999} for a in LOG
            ),
            {"item": "product_id", "time": "event_time"},
        ),
        (
            lines(
                {"after": {"user_id": 1, "item_id": 2, "at": a.time}, "source": {"ts_ms": 1}, "op": "r"} for a in LOG
            ),
            {"preset": "debezium", "time": "at"},
        ),
    ],
    ids=[
        "another language",
        "index",
        "few users",
        "no user twice",
        "event ids",
        "time second",
        "spaces",
        "flag",
        "impressions",
        "few logins",
        "no preset",
        "preset",
    ],
)
def test_fields_are_chosen_by_their_values_too(tmp_path, config, content, mapping):
    assert saved(config, written(tmp_path, content))[0]["mapping"] == mapping


def test_invoices_give_purchases_and_returns_and_quantities_weigh_nothing(tmp_path, config):
    header = "InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID"
    rows = [[a.time, a.item, a.weight or -2, spelled(a.time, "%m/%d/%Y %H:%M:%S"), f"{a.user}.0"] for a in LOG]
    source = written(tmp_path, table(header, rows))
    assert ".0 " not in saved(config, source)[1]
    assert meanings(read_with(config, source)) == ["purchase" if act.weight else "return" for act in LOG]
    assert clicks_of(read_with(config, source)) == sorted(exports.events(POSITIVE, weight=lambda act: 1))


def test_every_line_of_a_refunded_order_is_a_return_and_of_a_void_one_is_left_out_wherever_a_batch_ends(
    tmp_path, config
):
    statuses = ["paid", "refunded", "partially_refunded", "voided", "pending"]
    rows = [
        [f"c{order % 7}@example.com", "" if line else statuses[order % 5], spelled(LOG[0].time + order), f"M{line}"]
        for order in range(50_000)
        for line in range(3)
    ]
    saved(config, source := written(tmp_path, table("Email,Financial Status,Created at,Lineitem sku", rows)))
    events = read_with(config, source)
    orders = events.times // 1000 - LOG[0].time
    assert orders.tolist() == [order for order in range(50_000) if order % 5 != 3 for _ in range(3)]
    assert ((events.types == EventType.RETURN) == (orders % 5 == 1)).all()


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("status", "wc-completed", "wc-failed"),
        ("amount", "9.50", "-9.50"),
        ("returned", "0", "1"),
        ("Cancelled at", "", "2024-05-01"),
        ("label:float", "1.0", "0.0"),
        ("liked", "yes", "no"),
    ],
)
def test_rows_that_a_column_marks_as_bad_stop_the_run_or_are_no_clicks(tmp_path, config, column, good, bad):
    rows = [[act.user, act.item, act.time, good if act.weight else bad] for act in LOG]
    source = written(tmp_path, table(f"user_id,item_id,timestamp,{column}", rows))
    assert "would stop" in command("check", source).output
    saved(config, source)
    assert clicks_of(read_with(config, source)) == sorted(exports.events(POSITIVE, weight=lambda act: 1))


@pytest.mark.parametrize(
    "content",
    [
        table(
            "timestamp,itemid,property,value",
            [[a.time, a.item, ["categoryid", "888"][a.user % 2], a.user] for a in LOG],
        ),
        table("USER_ID,AGE,GENDER", [[3 * at, 20 + a.user, "MF"[at % 2]] for at, a in enumerate(LOG)]),
    ],
    ids=["items", "users"],
)
def test_a_table_of_properties_is_no_log(tmp_path, config, content):
    assert "no mapping was found" in command("check", written(tmp_path, content), "--save", config).stderr


def test_a_second_id_is_named_for_rows_that_lack_the_first(tmp_path, config):
    rows = [[act.user, f"Mug {act.item}", f"M{act.item}" * (act.item % 2)] for act in LOG]
    said = saved(config, written(tmp_path, table("user_id,Lineitem name,Lineitem sku", rows)))[1]
    assert "rows with no Lineitem sku could go by Lineitem name" in said


def test_a_type_that_first_comes_far_down_a_file_is_seen(tmp_path, config):
    source = written(tmp_path, "user_id,item_id,action\n" + "u,i,read\n" * 90_000 + "u,j,star\n" * 1000)
    assert saved(config, source)[0]["mapping"] == {"type": "action", "types": {"star": 2}}


def test_the_report_shows_each_role_the_ignored_types_and_the_other_reading(tmp_path):
    result = command("check", written(tmp_path, exports.mixpanel()[0]))
    assert result.exit_code == 1 and "add --save" in result.output
    assert "types ignored: Signed up (300)" in result.output and re.search(
        r"Item Returned \(\d+, as return", result.output
    )
    roles = {line.split("Z  ")[1].split(", rev")[0] for line in result.output.splitlines() if line.startswith("click ")}
    assert roles == {"1", "2, cart", "3, purchase", "1, return"}


def test_a_named_alternative_can_be_saved_in_place_of_the_first(tmp_path, config):
    source = written(tmp_path, exports.taobao()[0])
    flags = shlex.split(command("check", source).output.split("the other way round: ")[1].splitlines()[0])
    assert saved(config, source, *flags)[0]["mapping"] == {"user": "1", "item": "0", "time": "4", "type": "3"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("user_id,item_id,behavior_type\nu,i,1\nu,j,4\n", "source.mapping.types="),
        ("user_id,item_id,date\nu,i,01/05/2024\n", "time_format to '%d/%m/%Y' or '%m/%d/%Y'"),
        ("one\ncolumn\n", "no mapping was found"),
    ],
)
def test_what_only_the_user_can_know_is_not_guessed(tmp_path, config, content, said):
    result = command("check", written(tmp_path, content), "--save", config)
    assert result.exit_code == 1 and said in result.stderr


def test_an_anonymous_id_is_merged_where_the_log_says_so(tmp_path, config):
    login = {"event": "$identify", "distinct_id": "ann", "properties": {"$anon_distinct_id": "guest"}}
    source = written(tmp_path, lines([{"event": "view", "distinct_id": "guest", "properties": {"sku": "a"}}, login]))
    saved(config, source)
    events = read_with(config, source)
    assert (events.kinds.tolist(), events.items.to_pylist()) == ([Kind.CLICK, Kind.MERGE], ["a", "guest"])


@pytest.mark.parametrize(
    ("weight", "names"),
    [
        (0, "dislike,unlike,thumbs_down,not_interested,Order Refunded,purchase_return,removeFromCart,ad_impression"),
        (0, "Product List Viewed,Cart Viewed,unstar,video_skipped,order_cancelled,Payment Failed,downvote"),
        (1, "search_result_click,Article Opened,song_played,PRODUCTVIEW,rate"),
        (2, "add2cart_wishlist,Added to Bag,star,thumbs_up,Checkout Started,share,download"),
        (3, "Items purchased,orders,Booking Confirmed"),
        (None, "4,login,Session Start"),
    ],
)
def test_an_unknown_type_is_judged_by_its_words(weight, names):
    assert {name: type_weight(name) for name in names.split(",")} == dict.fromkeys(names.split(","), weight)
