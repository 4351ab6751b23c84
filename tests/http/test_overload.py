import threading
import time
from collections import Counter
from contextlib import ExitStack
from http.client import HTTPResponse

from stream_rec.http.limits import MAX_WAITING_BATCHES
from tests.support.broker import eventually
from tests.support.service import metric
from tests.support.serving import connect, serving, status_of


class Slowed:
    """The real model, behind a gate and at a set cost a query."""

    def __init__(self, model, seconds=0.0):
        self.model, self.seconds = model, seconds
        self.entered, self.gate = threading.Event(), threading.Event()
        model.recommend_many(["user-1"])

    def turns(self):
        return self.model.turns()

    def recommend(self, *arguments, **options):
        time.sleep(self.seconds)
        return self.model.recommend(*arguments, **options)

    def trending(self, *arguments, **options):
        self.entered.set()
        self.gate.wait(30)
        return self.model.trending(*arguments, **options)

    def recommend_many(self, *arguments, **options):
        self.gate.wait(30)
        return self.model.recommend_many(*arguments, **options)


def send(connection, path):
    connection.sendall(b"GET %s HTTP/1.1\r\n\r\n" % path)


def response_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    response.read()
    return response


def burst_behind_a_stall(slowed, server, size):
    with ExitStack() as stack:
        stalled, *waiting = connections = [stack.enter_context(connect(server.address)) for _ in range(size + 1)]
        for connection in connections:
            send(connection, b"/status.json")
            response_on(connection)
        send(stalled, b"/v1/trending")
        slowed.entered.wait(30)
        for connection in waiting:
            send(connection, b"/v1/recommend?user=user-1")
        assert status_of(server.metrics_address, "/healthz") == 200
        time.sleep(0.2)
        slowed.gate.set()
        return [response_on(connection) for connection in waiting]


def test_a_burst_past_the_allowed_wait_gets_503s_and_the_server_recovers(model):
    slowed = Slowed(model, seconds=0.005)
    with serving(lambda: slowed) as server:
        responses = burst_behind_a_stall(slowed, server, 100)
        statuses = Counter(response.status for response in responses)
        assert set(statuses) == {200, 503} and statuses[503] > 50
        assert {response.getheader("Retry-After") for response in responses if response.status == 503} == {"1"}
        assert metric(server.metrics_address, "requests_total", code="503") == statuses[503]
        assert status_of(server.address, "/v1/recommend") == 200


def test_one_stalled_query_turns_nobody_away(model):
    slowed = Slowed(model)
    with serving(lambda: slowed) as server:
        assert {response.status for response in burst_behind_a_stall(slowed, server, 6)} == {200}


def test_batches_hold_up_no_single_query_and_their_queue_is_bounded(model):
    slowed = Slowed(model)
    with serving(lambda: slowed) as server, ExitStack() as stack:
        batches = [stack.enter_context(connect(server.address)) for _ in range(MAX_WAITING_BATCHES + 3)]
        for connection in batches:
            send(connection, b"/v1/recommend-many?users=user-1")
        eventually(lambda: metric(server.metrics_address, "requests_total", code="503") == 3)
        assert status_of(server.address, "/v1/recommend") == 200
        slowed.gate.set()
        assert Counter(response_on(each).status for each in batches) == {200: MAX_WAITING_BATCHES, 503: 3}


def test_a_stop_lets_a_batch_end_quietly_whose_client_has_left(model, caplog):
    slowed = Slowed(model)
    with serving(lambda: slowed) as server:
        with connect(server.address) as connection:
            send(connection, b"/v1/recommend-many?users=user-1")
            eventually(lambda: server._admission._batches)
        eventually(lambda: not server._queries._server.server_state.connections)
        threading.Timer(0.3, slowed.gate.set).start()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_queries_share_a_busy_trainers_pauses_and_give_the_model_back(model):
    slowed, done, slices = Slowed(model), threading.Event(), []

    def train():
        slowed.gate.wait(30)
        while not done.is_set():
            with model.turns():
                time.sleep(0.05)
            slices.append(1)

    trainer = threading.Thread(target=train, daemon=True)
    trainer.start()
    with serving(lambda: slowed, max_wait_ms=10_000) as server:
        assert {response.status for response in burst_behind_a_stall(slowed, server, 50)} == {200}
        during_the_burst = len(slices)
        eventually(lambda: len(slices) > during_the_burst)
    done.set()
    trainer.join()
    assert during_the_burst < 25
