import pytest

from stream_rec.http import bodies, port
from stream_rec.http.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_QUERY_STRING_BYTES
from tests.support.serving import client_for, connect, serving


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'{"user": "\xff"}', b'{"user": "\\ud800"}', b'{"recent": ' + b"[" * 100_000, b'{"k": 1}{}'],
)
def test_a_malformed_body_gets_a_short_json_error(client, body):
    response = client.post("/v1/recommend", content=body)
    assert response.status_code == 400 and 0 < len(response.json()["error"]) < 400


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/v1/recommend?user=a&user=b", 400, "`user` is given twice"),
        ("GET", "/v1/recommend?user=%ff", 400, "utf-8"),
        ("GET", "/v1/recommend?long_tail=nan", 400, "long_tail"),
        ("POST", "/v1/recommend?deny=a", 400, "JSON body"),
        ("GET", "/v1/recomend", 404, "/v1/recommend"),
        ("DELETE", "/v1/recommend", 405, "method not allowed"),
        ("GET", "/v1/recommend?user=" + "a" * MAX_QUERY_STRING_BYTES, 414, "POST"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_request_gets_a_json_error_that_names_the_cause(client, method, path, status, cause):
    response = client.request(method, path)
    assert response.status_code == status and cause in response.json()["error"]


def test_a_body_declared_too_large_is_refused_before_it_is_sent(server):
    with connect(server.address) as connection:
        connection.sendall(b"POST /v1/recommend HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1))
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_body_is_taken_up_to_its_limit_and_no_further_even_in_chunks(client):
    assert client.post("/v1/recommend", content=b"{}".ljust(MAX_BODY_BYTES)).status_code == 200
    assert client.post("/v1/recommend", content=iter([b"{}", b" " * MAX_BODY_BYTES])).status_code == 413


def test_headers_that_never_end_are_cut_off(server):
    with connect(server.address) as connection:
        connection.sendall(b"GET /v1/recommend HTTP/1.1\r\nX: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert b"headers are over" in connection.recv(1000)


def test_many_requests_on_one_connection_do_not_add_up_to_the_header_limit(client):
    padding = {"X-Padding": "a" * (MAX_HEAD_BYTES // 4)}
    assert {client.get("/v1/trending", headers=padding).status_code for _ in range(8)} == {200}


def test_a_body_that_stalls_times_out(server, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)
    with connect(server.address) as connection:
        connection.sendall(b"POST /v1/recommend HTTP/1.1\r\nContent-Length: 10\r\n\r\n{")
        assert connection.recv(1000).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("sent", [b"", b"GET /v1/recommend HTTP/1.1\r\nHost: loc"])
def test_a_connection_that_falls_silent_before_its_request_is_closed(monkeypatch, sent):
    monkeypatch.setattr(port, "KEEP_ALIVE_SECONDS", 0.2)
    with serving(lambda: None) as server, connect(server.address) as connection:
        connection.sendall(sent)
        assert connection.recv(1000) == b""


def test_a_fault_of_ours_is_logged_and_not_shown(caplog):
    def broken():
        raise RuntimeError("private detail")

    with serving(broken) as server, client_for(server.address) as client:
        response = client.get("/v1/recommend")
    assert response.status_code == 500 and "private" not in response.json()["error"]
    assert "private detail" in caplog.text
