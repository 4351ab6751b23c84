import json

import pytest
from click.testing import CliRunner

from stream_rec import Recommender
from stream_rec.cli.main import main
from stream_rec.engine import lookups
from tests.support.serving import client_for, serving
from tests.support.states import trainer

PERSONAL, QUERY = {"Authorization": "Bearer private"}, {"Authorization": "Bearer public"}
TITLES = {"mug": "Blue MUG", "pot": "Große Kanne, blue", "tea": "緑茶 100%", "old": "Blue vase", "pan": "Pan (.*)"}


def fill(model):
    for item, title in TITLES.items():
        model.describe(item, title, ["kitchen"], attributes={"price": 4.5})
    model.remove("old")
    model.shown("cookie", ["tea", "pan"], 1_700_000_000)
    model.learn(
        ["cookie", "ada", "bob"], ["mug", "pot", "pot"], [1_700_000_001] * 3, types=["view", "purchase", "view"]
    )
    model.merge("cookie", "ada")
    return model


@pytest.fixture
def shop():
    model = fill(Recommender())
    with (
        serving(lambda: model, token="public", personal_token="private") as server,
        client_for(server.address) as client,
    ):
        yield model, client


def test_a_person_is_shown_whole_and_an_erasure_is_confirmed(shop):
    model, client = shop
    held = client.get("/v1/user?user=cookie", headers=PERSONAL).json()
    assert (held["user"], held["known"], held["forgotten"], held["aliases"]) == ("ada", True, False, ["cookie"])
    assert {each["item"]: each["types"] for each in held["items"]} == {"mug": ["view"], "pot": ["purchase"]}
    assert {each["item"] for each in held["shown"]} == {"tea", "pan"}
    assert set(client.get("/v1/users", headers=PERSONAL).json()["users"]) == {"ada", "bob"}
    model.forget("ada")
    for user in ("ada", "cookie"):
        held = client.get("/v1/user", params={"user": user}, headers=PERSONAL).json()
        assert (held["known"], held["forgotten"], held["items"], held["shown"]) == (False, True, [], [])
    assert client.get("/v1/users", headers=PERSONAL).json()["users"] == ["bob"]


@pytest.mark.parametrize("path", ["/v1/user?user=ada", "/v1/users"])
def test_only_the_token_for_personal_data_reads_it_and_it_reads_nothing_else(shop, path):
    model, client = shop
    assert [client.get(path, headers=each).status_code for each in ({}, QUERY, PERSONAL)] == [403, 403, 200]
    assert client.get("/v1/trending", headers=PERSONAL).status_code == 401
    for settings in ({}, {"auth": False}, {"token": "public"}):
        with serving(lambda: model, **settings) as server, client_for(server.address) as unset:
            assert "personal_token" in unset.get(path, headers=QUERY).json()["error"]


def test_an_item_is_shown_whole(shop):
    _, client = shop
    item = client.get("/v1/item?item=mug", headers=QUERY).json()
    assert item.items() >= {"title": "Blue MUG", "categories": ["kitchen"], "attributes": {"price": 4.5}}.items()
    assert client.get("/v1/item?item=nothing", headers=QUERY).status_code == 404


@pytest.mark.parametrize(
    ("words", "items"),
    [
        ("blue", ["pot", "mug"]),
        ("mug  BLU", ["mug"]),
        ("GROßE", ["pot"]),
        ("茶", ["tea"]),
        (".*", ["pan"]),
        ("vase", []),
    ],
)
def test_titles_are_found_by_their_words_the_most_clicked_first(shop, words, items, monkeypatch):
    monkeypatch.setattr(lookups, "_ROWS_AT_ONCE", 1)
    found = shop[1].get("/v1/items", params={"title": words}, headers=QUERY).json()["items"]
    assert found == [{"item": item, "title": TITLES[item]} for item in items]


def test_the_commands_print_the_same_from_a_snapshot(tmp_path):
    with trainer(tmp_path) as live:
        fill(live.model).forget("bob")
        live.step()

    def printed(*arguments):
        return json.loads(CliRunner().invoke(main, [arguments[0], str(tmp_path), arguments[1]]).output)

    assert [each["item"] for each in printed("user", "ada")["items"]] == live.model.history("ada")
    assert printed("user", "bob")["forgotten"] and printed("item", "mug")["title"] == "Blue MUG"
