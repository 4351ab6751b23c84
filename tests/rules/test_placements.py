"""Placements and rules in Python, over HTTP and on the command line, and the reloading of placements."""

import json
import threading

import pytest
from click.testing import CliRunner

from stream_rec import InputError, Placements, Snapshot
from stream_rec.cli.main import main
from stream_rec.runtime import reloading
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.loading import load_settings
from tests.support.broker import eventually
from tests.support.library import names
from tests.support.service import ANY_PORTS, get, metric, running
from tests.support.serving import client_for, serving
from tests.support.small_shop import ATTRIBUTES, stock
from tests.support.states import trainer

RULES = {
    "where": "price < $most AND brand IN $brands",
    "params": {"most": 80, "brands": ["brand-00", "brand-01", "brand-21"]},
    "boost": {"sale = true": 2.5},
    "promote": {"brand = 'brand-21'": 1},
    "pin": {"0-90": 2},
    "max_per": {"maker": 1},
    "fields": ["price"],
    "k": 6,
}
TABLE = {
    "home": RULES | {"deny": ["0-0"], "categories": ["club-0", "club-2"]},
    "private": {"explain": False},
    "again": {"query": "buy_again", "fallback": "newest"},
    "like": {"query": "similar"},
}


@pytest.fixture(scope="module")
def client(model):
    with serving(lambda: model, placements=Placements(TABLE)) as server, client_for(server.address) as opened:
        yield opened


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placements") / "state"
    with trainer(folder) as live:
        stock(live.model)
        live.step(10)
    return folder


def assert_same(body, answer):
    assert len(answer) and [(each["item"], each["score"]) for each in body["items"]] == list(map(tuple, answer))
    assert [each["fields"] for each in body["items"]] == answer.fields and body["cursor"] == answer.cursor


def test_rules_reach_the_ranker_by_post_and_in_both_spellings_of_get(client, model):
    tables = {name: value for name, value in RULES.items() if isinstance(value, dict)}
    plain = {name: value for name, value in RULES.items() if name not in tables} | {"user": 0}
    bracketed = {f"{name}[{key}]": value for name, table in tables.items() for key, value in table.items()}
    as_json = {name: json.dumps(table) for name, table in tables.items()}
    expected = model.recommend(0, **RULES)
    assert_same(client.post("/v1/recommend", json=plain | tables).json(), expected)
    assert_same(client.get("/v1/recommend", params=plain | bracketed).json(), expected)
    assert_same(client.get("/v1/recommend", params=plain | as_json).json(), expected)


def test_the_command_line_takes_rules_and_placements(state):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    flags = ["--where", RULES["where"], "--param=most=80", f"--param=brands={json.dumps(RULES['params']['brands'])}"]
    flags += ["--boost=sale = true=2.5", "--promote=brand = 'brand-21'=1", "--pin=0-90=2", "--max-per=maker=1"]
    snapshot = Snapshot.open(state, follow=None)
    first = snapshot.recommend(0, **RULES)
    assert_same(json.loads(run("recommend", state, "--user=0", *flags, "--field=price", "-k6", "--json").stdout), first)
    asking = "placement", state, "home", "--user=0", f"--set=placements.home={json.dumps(RULES)}"
    second = snapshot.recommend(0, cursor=first.cursor, **RULES)
    assert_same(json.loads(run(*asking, f"--cursor={first.cursor}", "--json").stdout), second)
    printed = run(*asking, "--explain").stdout
    assert f"price={first.fields[0]['price']}" in printed and "Promoted by brand = 'brand-21'" in printed
    assert "does not end in =NUMBER" in run("trending", state, "--boost=price < 5").stderr


def test_a_placement_is_its_query_with_the_callers_user_params_and_deny(client, model):
    rules = TABLE["home"] | {"params": RULES["params"] | {"most": 40}, "deny": ["0-0", "0-1"]}
    expected = model.recommend(0, **rules)
    assert Placements(TABLE).answer(model, "home", user=0, params={"most": 40}, deny=["0-1"]) == expected
    assert_same(client.get("/v1/placements/home?user=0&params[most]=40&deny=0-1&item=unused").json(), expected)
    sent = {"user": 0, "params": {"most": 40}, "deny": ["0-1"], "cursor": expected.cursor, "explain": True}
    body = client.post("/v1/placements/home", json=sent).json()
    assert_same(body, model.recommend(0, cursor=expected.cursor, **rules))
    assert all(each["reasons"][0]["text"] for each in body["items"])
    assert client.get("/v1/placements").json()["placements"]["home"].items() >= TABLE["home"].items()


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        *((f"home?{name}=", 400, name) for name in ("where", "boost", "pin", "max_per", "exclude", "fallback")),
        ("home?categories=club-1", 400, "sets `categories` itself"),
        ("home?params[most]=1 OR true", 400, "price is a number"),
        ("home?cursor=abc", 400, "garbled"),
        ("private?explain=true", 400, "does not allow"),
        ("like", 400, "needs `item`"),
        ("hom", 404, "did you mean home?"),
    ],
)
def test_a_caller_cannot_undo_the_rules_and_is_told_what_is_wrong(client, path, status, cause):
    response = client.get(f"/v1/placements/{path}")
    assert response.status_code == status and cause in response.json()["error"]


def test_the_library_refuses_a_callers_rules_too(model):
    with pytest.raises(InputError, match="takes no `where`"):
        Placements(TABLE).answer(model, "home", where="price > 0")


def test_the_fallback_answers_when_the_query_lacks_its_input(model):
    assert Placements(TABLE).answer(model, "again") == model.newest()


def test_a_fault_in_an_expression_comes_with_its_parameter_and_position(client):
    for parameter, value in [("where", "price < 5 AND brnad = 1"), ("boost", {"price < 5 AND brnad = 1": 2})]:
        body = client.post("/v1/trending", json={parameter: value}).json()
        assert (body["parameter"], body["position"]) == (parameter, 14) and "brand" in body["error"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"wehre": "price < 5"}, "did you mean placements.home.where?"),
        ({"query": "best"}, "placements.home.query"),
        ({"where": "price <"}, "placements.home: .*where"),
        ({"promote": {"(": 1}}, "placements.home: .*promote"),
        ({"variants": {"b": {"boost": {"price < 5": 0}}}}, "placements.home.variants.b: boost"),
        ({"k": 0}, "placements.home: k must"),
        ({"long_tail": 2}, "placements.home: long_tail"),
        ({"where": "brand = item.brand"}, "placements.home: .*item"),
    ],
)
def test_placements_are_checked_before_there_is_a_model(keys, cause):
    with pytest.raises(InputError, match=cause):
        Placements({"home": keys})


def test_a_service_does_not_start_with_a_bad_placement(state):
    result = CliRunner().invoke(main, ["serve", str(state), "--set=placements.home.where=price <"])
    assert result.exit_code == 1 and "placements.home" in result.stderr


def publish(folder, text):
    """As the kubelet updates a ConfigMap: settings.toml -> ..data/settings.toml, and ..data is swapped."""
    (version := folder / f"..{len(list(folder.iterdir()))}").mkdir()
    (version / "settings.toml").write_text(text)
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").rename(folder / "..data")


@pytest.mark.parametrize("role", ["trainer", "replica"])
def test_edits_take_effect_with_no_failed_request_and_bad_ones_are_refused(
    role, state, tmp_path, monkeypatch, caplog, request
):
    def placing(where):
        return f'[placements.home]\nk = 3\nwhere = "{where}"\n'

    def ask():
        while not done.is_set():
            statuses.add(get(address, "/v1/placements/home").status_code)

    def brands():
        return {ATTRIBUTES[each["item"]]["brand"] for each in get(address, "/v1/placements/home").json()["items"]}

    def refusal():
        return get(address, "/v1/placements").json()["refused"] or ""

    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(reloading, "RETRY_SECONDS", 0.05)
    publish(tmp_path, placing("brand = 'brand-00'"))
    (file := tmp_path / "settings.toml").symlink_to("..data/settings.toml")
    settings, statuses, done = load_settings(file, ANY_PORTS), set(), threading.Event()
    if role == "trainer":
        broker = request.getfixturevalue("broker")
        service = Sidecar(broker.url(broker.create_topic()), tmp_path / "state", settings)
    else:
        service = Replica(str(state), settings)
    with running(service):
        if role == "trainer":
            stock(service.model)
        address, asker = service.servers.address, threading.Thread(target=ask, daemon=True)
        asker.start()
        request.addfinalizer(done.set)
        assert brands() == {"brand-00"}
        publish(tmp_path, placing("brand = 'brand-11'"))
        eventually(lambda: brands() == {"brand-11"})
        for bad, cause in [
            ("[placements", "TOML"),
            (placing("("), "where"),
            ("", "empty"),
            (placing("size = 1"), "size"),
        ]:
            publish(tmp_path, bad)
            eventually(lambda cause=cause: cause in refusal())
            assert brands() == {"brand-11"} and cause in caplog.text
        assert metric(service.servers.metrics_address, "placements_refused") == 1
        service.model.update("2-1", attributes={"size": 1})
        eventually(lambda: not refusal())
        assert names(service.placements.answer(service.model, "home")) == ["2-1"]
        file.write_text(placing("brand = 'brand-30'") + "[http]\nmax_wait_ms = 9\n")
        eventually(lambda: brands() == {"brand-30"} and "[http] in the settings file need a restart" in caplog.text)
        done.set()
        asker.join()
    assert statuses == {200}
