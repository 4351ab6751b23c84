"""Clients that stall, or never read, hold bounded memory for a bounded time and cost the others nothing."""

import gc
import json
import select
import socket
import time
import tracemalloc
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from stream_rec.http import app, bodies, port
from stream_rec.http.limits import MAX_PIPELINED_REQUESTS
from tests.support.broker import eventually
from tests.support.serving import client_for, connect, serving

MIB = 2**20
LARGE = json.dumps({"users": ["user-1"] * 500, "k": 200, "titles": True, "include_seen": True}).encode()
"""Its answer is more than the kernel's buffers take."""


def post(path, body, length=None):
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path, length or len(body), body)


def connections(server):
    return list(server._queries._server.server_state.connections)


def asking_for_much(server, times=1):
    """A connection on which the first large answer has begun to arrive."""
    connection = connect(server.address)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.sendall(post(b"/v1/recommend-many", LARGE) * times)
    assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
    return connection


@pytest.fixture(autouse=True)
def no_error_is_logged(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


def test_stalled_bodies_turn_nobody_away(model, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 600)
    with serving(lambda: model) as server, client_for(server.address) as client, ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(server.address)).sendall(post(b"/v1/recommend", b"{", MIB))
        eventually(lambda: len(server._queries._server.server_state.tasks) == 200)
        assert client.post("/v1/recommend", json={"user": "user-1"}).status_code == 200


def test_when_stalled_bodies_fill_their_memory_the_slowest_make_way(model, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 600)
    monkeypatch.setattr(app, "MAX_ARRIVING_BYTES", 2 * MIB)
    with serving(lambda: model) as server, client_for(server.address) as client, ExitStack() as stack:
        stalled = [stack.enter_context(connect(server.address)) for _ in range(2)]
        for connection, path in zip(stalled, (b"/v1/recommend", b"/v1/similar"), strict=True):
            connection.sendall(post(path, b" " * (MIB - 1), MIB))

        def one_makes_way():
            assert client.post("/v1/recommend", content=b"{}".ljust(1000)).status_code == 200
            return select.select(stalled, [], [], 0)[0]

        (refused,) = eventually(one_makes_way)
        assert refused.recv(12) == b"HTTP/1.1 408"


def test_refused_bodies_are_freed_without_the_collector(server):
    gc.disable()
    tracemalloc.start()
    try:
        with connect(server.address) as connection:
            for _ in range(20):
                connection.sendall(post(b"/v1/recommend", b"x" * MIB))
                (response := HTTPResponse(connection)).begin()
                assert response.status == 400 and response.read()
        assert tracemalloc.get_traced_memory()[0] < 10 * MIB
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("times", [1, 3])
def test_a_client_that_never_reads_is_disconnected(model, monkeypatch, times):
    monkeypatch.setattr(port, "KEEP_ALIVE_SECONDS", 1)
    with serving(lambda: model) as server, asking_for_much(server, times):
        eventually(lambda: not connections(server) and not server._queries._server.server_state.tasks)


def test_a_client_that_reads_slowly_gets_its_whole_answer(model, monkeypatch):
    monkeypatch.setattr(port, "KEEP_ALIVE_SECONDS", 3)
    with serving(lambda: model) as server, asking_for_much(server) as connection:
        (response := HTTPResponse(connection)).begin()
        body, piece = b"", response.length // 40
        while chunk := response.read(piece):
            body += chunk
            time.sleep(0.1)
    assert len(json.loads(body)["answers"]) == 500


def test_unread_answers_share_a_budget_and_the_newest_is_kept(model, monkeypatch):
    monkeypatch.setattr(port, "MAX_UNREAD_BYTES", 1)
    with serving(lambda: model) as server, ExitStack() as stack:
        *_, newest = [stack.enter_context(asking_for_much(server)) for _ in range(4)]
        eventually(lambda: len(connections(server)) == 1)
        (response := HTTPResponse(newest)).begin()
        assert len(json.load(response)["answers"]) == 500


def test_pipelined_requests_are_answered_up_to_their_limit_and_no_further(model):
    request = b"GET /v1/trending?k=1 HTTP/1.1\r\n\r\n"
    with serving(lambda: model, max_wait_ms=60_000) as server:
        with connect(server.address) as connection:
            connection.sendall(request * (MAX_PIPELINED_REQUESTS - 1) + post(b"/v1/trending", b"{}"))
            received = b""
            while received.count(b"HTTP/1.1 200") < MAX_PIPELINED_REQUESTS:
                chunk = connection.recv(MIB)
                assert chunk
                received += chunk
        with connect(server.address) as connection:
            connection.sendall(request * 2 * MAX_PIPELINED_REQUESTS)
            assert connection.recv(MIB) == b""


def test_headers_that_drip_for_ever_are_cut_off(monkeypatch):
    monkeypatch.setattr(port, "KEEP_ALIVE_SECONDS", 0.5)
    with serving(lambda: None) as server, connect(server.address) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /v1/trending HTTP/1.1\r\nX: ")
        eventually(lambda: connection.sendall(b"a"))
