import jsonschema
import pytest

from stream_rec.engine.queries import MAX_K, MAX_LIST
from stream_rec.http.limits import MAX_BATCH_USERS
from stream_rec.http.lookups import LOOKUPS
from stream_rec.http.placements import PlacementRequest
from stream_rec.http.routes import API_QUERIES
from tests.support.service import metric
from tests.support.serving import MARKUP, client_for, serving


@pytest.fixture(params=["GET", "POST"])
def ask(request, client):
    """Asks in both ways, and checks each answer against the OpenAPI description."""
    described = client.get("/openapi.json").json()

    def send(query, status=200, **parameters):
        carried = {"params" if request.param == "GET" else "json": parameters}
        response = client.request(request.param, f"/v1/{query}", **carried)
        assert response.status_code == status, response.text
        promised = described["paths"][f"/v1/{query}"][request.param.lower()]["responses"][str(status)]
        schema = promised["content"][response.headers["content-type"]]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": described["components"]}).validate(response.json())
        return response.json(object_hook=lambda table: {key: table[key] for key in table.keys() - {"request_id"}})

    return send


@pytest.fixture
def items(model):
    return [found.item for found in model.trending(30)]


def as_json(answer):
    assert answer
    scored = [{"item": item, "score": score} for item, score in answer]
    return {"items": scored, "personal": answer.personal, "snapshot": answer.snapshot, "cursor": answer.cursor}


def test_each_query_gives_what_the_library_gives(ask, model, items):
    assert ask("recommend", user="user-1", k=5) == as_json(model.recommend("user-1", 5))
    assert ask("recommend", recent=items[:3]) == as_json(model.recommend(recent=items[:3]))
    assert ask("recommend", user="user-1", recent=items[:2]) == as_json(model.recommend("user-1", recent=items[:2]))
    assert ask("similar", item=items[1], k=7) == as_json(model.similar(items[1], 7))
    assert ask("trending", user="user-2", k=4) == as_json(model.trending(4, user="user-2"))
    assert ask("rank", candidates=items, user="42") == as_json(model.rank(items, "42"))
    assert ask("item-vector", item=items[1]) == {"vector": model.item_vector(items[1]).tolist()}
    assert ask("user-vector", user="user-1") == {"vector": model.user_vector("user-1").tolist()}
    users = ["user-1", "nobody", "user-3"]
    assert ask("recommend-many", users=users, k=3) == {"answers": list(map(as_json, model.recommend_many(users, 3)))}


def test_each_filter_reaches_the_ranker(ask, model, items):
    plain = model.recommend("user-1")
    for name, value in {
        "categories": ["kitchen", "toys"],
        "allow": [found.item for found in plain[3:6]],
        "deny": [plain[0].item],
        "include_seen": True,
        "long_tail": 1.0,
    }.items():
        filtered = ask("recommend", user="user-1", **{name: value})
        assert filtered == as_json(model.recommend("user-1", **{name: value})) != as_json(plain), name


def test_an_empty_allow_list_allows_nothing(client):
    assert client.post("/v1/recommend", json={"user": "user-1", "allow": []}).json()["items"] == []


def test_titles_come_only_on_request(ask, model):
    (titled,) = ask("recommend", user="user-1", k=1, titles=True)["items"]
    assert titled["title"] and [titled["title"]] == model.titles([titled["item"]])
    assert "title" not in ask("recommend", user="user-1", k=1)["items"][0]
    assert ask("rank", candidates=["7"], titles=True)["items"][0]["title"] is None


def test_ids_are_opaque_text(ask):
    assert ask("recommend", user=42) == ask("recommend", user="42")
    assert ask("recommend", user=MARKUP)["personal"]
    assert ask("item-vector", item="007") != ask("item-vector", item="7")
    assert [found["item"] for found in ask("rank", candidates=[MARKUP])["items"]] == [MARKUP]


def test_an_unknown_user_gets_a_marked_fallback_and_takes_no_room(ask, model, server):
    def counted():
        return [metric(server.metrics_address, "answers_total", kind=kind) for kind in ("personal", "fallback")]

    before, (personal, fallback) = model.stats(), counted()
    assert not ask("recommend", user="stranger", recent=["unheard-of"])["personal"]
    assert "user" in ask("user-vector", 404, user="stranger")["error"]
    assert (model.stats().users, model.stats().items) == (before.users, before.items)
    assert counted() == [personal, fallback + 1]


def test_an_answer_names_its_snapshot(model):
    restored = type(model).restore(model.export(), train=False, name="000017")
    with serving(lambda: restored) as server, client_for(server.address) as client:
        assert client.get("/v1/recommend?user=user-1").json()["snapshot"] == "000017"


@pytest.mark.parametrize(
    ("query", "parameters", "cause"),
    [
        ("recommend", {"usr": "u"}, "`usr`"),
        ("recommend", {"k": "many"}, "$.k"),
        ("recommend", {"k": -1}, str(MAX_K)),
        ("recommend", {"k": MAX_K + 1}, str(MAX_K)),
        ("recommend", {"k": 10**30}, "k"),
        ("recommend", {"long_tail": 7}, "long_tail"),
        ("recommend-many", {"users": list(range(101)), "k": 1000}, "users times k"),
        ("similar", {}, "`item`"),
    ],
)
def test_a_bad_parameter_gets_an_error_that_names_it(ask, query, parameters, cause):
    assert cause in ask(query, 400, **parameters)["error"].replace(",", "")


@pytest.mark.parametrize(
    ("query", "name", "limit"),
    [("recommend", "deny", MAX_LIST), ("rank", "candidates", MAX_LIST), ("recommend-many", "users", MAX_BATCH_USERS)],
)
def test_a_list_is_taken_up_to_its_limit_and_no_further(client, query, name, limit):
    assert client.post(f"/v1/{query}", json={name: list(range(limit))}).status_code == 200
    refused = client.post(f"/v1/{query}", json={name: list(range(limit + 1))})
    assert refused.status_code == 400 and str(limit) in refused.json()["error"].replace(",", "")


def test_openapi_lists_every_query_with_its_required_parameters(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {f"/v1/{query.name}" for query in (*API_QUERIES, *LOOKUPS, PlacementRequest)} | {
        "/v1/placements"
    }
    assert [each["name"] for each in paths["/v1/similar"]["get"]["parameters"] if each["required"]] == ["item"]


def test_an_integer_category_equals_its_text(client, model):
    model.describe("numbered", categories=["77"])
    try:
        answer = client.post("/v1/recommend", json={"categories": [77]}).json()
    finally:
        model.remove("numbered")
    assert [scored["item"] for scored in answer["items"]] == ["numbered"]
