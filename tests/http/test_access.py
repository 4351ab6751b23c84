import socket

import pytest

from stream_rec.errors import InputError
from stream_rec.http.access import guard_for
from stream_rec.http.routes import API_QUERIES
from stream_rec.settings.http import HttpSettings
from tests.support.broker import free_ports
from tests.support.serving import Condition, client_for, serving, status_of

PATHS = ["/", "/page.js", "/status.json", "/openapi.json", *(f"/v1/{query.name}" for query in API_QUERIES)]
PATHS += ["/v1/placements", "/v1/placements/home"]


@pytest.fixture(scope="module")
def locked(model):
    with serving(lambda: model, token="open sesame\n") as server:
        yield server


def test_both_ports_default_to_loopback():
    assert HttpSettings().listen.startswith("127.0.0.1:") and HttpSettings().metrics_listen.startswith("127.0.0.1:")


@pytest.mark.parametrize("token", [None, "", " \n"])
def test_a_public_address_without_a_token_is_refused_and_let_go(token):
    (port,) = free_ports(1)
    with (
        pytest.raises(InputError, match="STREAM_REC_HTTP__TOKEN"),
        serving(None, listen=f"0.0.0.0:{port}", token=token),
    ):
        pass
    socket.create_server(("127.0.0.1", port)).close()


def test_a_public_address_is_open_if_authentication_is_switched_off():
    guard = guard_for(HttpSettings(listen="0.0.0.0:8080", auth=False), "0.0.0.0")
    assert guard({"headers": [(b"host", b"recommender.shop")]}) is None


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer open", "open sesame", "Basic ???", "Basic a"])
def test_every_path_refuses_a_missing_or_wrong_token(locked, header):
    with client_for(locked.address, headers={"Authorization": header}) as client:
        assert {client.get(path).status_code for path in PATHS} == {401}
        assert client.post("/v1/recommend", json={}).status_code == 401


def test_the_token_is_taken_as_a_bearer_or_as_a_password(locked):
    assert status_of(locked.address, "/v1/trending", headers={"Authorization": "bearer open sesame"}) == 200
    assert status_of(locked.address, "/", auth=("anyone", "open sesame")) == 200
    assert "sesame" not in repr(HttpSettings(token="open sesame"))


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:80", 200), ("[::1]:80", 200), ("127.0.0.1", 200), ("shop.example", 403), ("127.0.0.1.example", 403)],
)
def test_without_a_token_only_this_machines_names_are_answered(server, host, status):
    assert status_of(server.address, "/v1/trending", headers={"Host": host}) == status


def test_the_metrics_port_gives_out_no_users_data(server, client):
    client.get("/v1/recommend?user=user-1")
    client.get("/user-1")
    with client_for(server.metrics_address) as metrics:
        assert {metrics.get(path).status_code for path in PATHS} == {404}
        assert "user-1" not in metrics.get("/metrics").text


def test_probes_give_the_reason_and_queries_wait_for_a_model():
    condition = Condition(unready="loading")
    with serving(lambda: None, health=condition) as server, client_for(server.metrics_address) as probes:
        assert status_of(server.address, "/v1/recommend") == 503
        assert (probes.get("/healthz").status_code, probes.get("/readyz").status_code) == (200, 503)
        condition.unready, condition.unhealthy = None, "the trainer is stuck"
        assert (probes.get("/healthz").status_code, probes.get("/readyz").status_code) == (503, 200)
        assert probes.get("/healthz").text == "the trainer is stuck\n"


def test_a_dead_query_port_fails_the_health_probe():
    with serving(lambda: None) as server:
        server._queries.ask_to_stop()
        server._queries.wait()
        assert status_of(server.metrics_address, "/healthz") == 503


def test_an_address_in_use_gets_one_line_that_names_the_flag(server):
    with (
        pytest.raises(InputError, match=r"already in use.*--metrics-listen"),
        serving(None, metrics_listen=server.address),
    ):
        pass


@pytest.mark.parametrize("address", ["8080", ":8080", "localhost", "localhost:http", "localhost:70000"])
def test_an_address_that_is_not_host_and_port_is_refused(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        HttpSettings(listen=address)
