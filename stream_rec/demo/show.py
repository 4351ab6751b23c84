"""The demo: an ordinary sidecar, with one more thread that feeds its broker and tells what is happening."""

import math
import socket
import time
from collections.abc import Callable
from pathlib import Path

from stream_rec.demo import narration
from stream_rec.demo.broker import READING, EmbeddedBroker
from stream_rec.demo.traffic import Traffic
from stream_rec.events import EventBatch, Kind
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.http import split_address
from stream_rec.settings.root import Settings

_FIRST_RATE, _TOP_RATE, _DOUBLING_SECONDS = 1000, 1_000_000, 1.5
_RESTING_RATE = 200
_SNAPSHOT_SECONDS = 5
_SCORING_SHARE = 0.25
"""Far more than a real sidecar's, so that the figures keep up with a model that improves by the second."""


class Demo(Sidecar):
    def __init__(self, traffic: Traffic, state: Path, settings: Settings, seconds: float | None) -> None:
        """`seconds` are counted from the first click learnt, so compiling does not use them up."""
        self._broker = EmbeddedBroker()
        super().__init__(self._broker.url, state, _for_demo(settings))
        self._traffic, self._seconds = traffic, seconds
        self._deadline = math.inf
        self._latest_users: list[str] = []

    def run(self) -> None:
        narration.introduce(self._traffic.name, self._broker.url)
        presenter = self.workers.start("demo", self._present)
        try:
            super().run()
        finally:
            self.stop()
            presenter.join()

    def _present(self) -> None:
        self._wait_until(self.ready.is_set)
        self._warm_up()
        if self._is_over():
            return
        self._deadline = time.monotonic() + (self._seconds or math.inf)
        narration.announce_quality(self.servers)
        self._teach()
        if self._latest_users and not self.workers.stopping.is_set():
            user = narration.show_recommendations(self.model, self._latest_users)
            if not self._is_over():
                narration.invite(self.servers, self._path, user, self._seconds)
        for piece in self._traffic.afterwards:
            if not self._produce(piece, time.monotonic() + len(piece) / _RESTING_RATE):
                break
        self._wait_until(lambda: False)
        self.stop()

    def _warm_up(self) -> None:
        while not self._latest_users and (piece := next(self._traffic.warm_up, None)) and self._produce(piece, 0):
            pass
        if self._wait_until(self._all_is_learnt):
            self.scorer.time_share = _SCORING_SHARE

    def _teach(self) -> None:
        began = due = shown = time.monotonic()
        for piece in self._traffic.warm_up:
            doublings = min((due - began) / _DOUBLING_SECONDS, math.log2(_TOP_RATE / _FIRST_RATE))
            due += len(piece) / (_FIRST_RATE * 2**doublings)
            if not self._produce(piece, due):
                break
            if time.monotonic() - shown >= 1:
                shown = time.monotonic()
                narration.show_quality(self.ledger.accepted, self.scorer.summary())
        self._wait_until(self._all_is_learnt)
        narration.show_quality(self.ledger.accepted, self.scorer.summary())

    def _produce(self, piece: EventBatch, due: float) -> bool:
        if not self._wait_until(lambda: time.monotonic() >= due and self._broker.has_room(self.ledger.messages)):
            return False
        self._broker.produce(piece)
        if piece.kinds[-1] == Kind.CLICK:
            self._latest_users = piece.users.filter(piece.kinds == Kind.CLICK).to_pylist()
        return True

    def _all_is_learnt(self) -> bool:
        return self.ledger.messages >= self._broker.sent and self.scorer.applied >= self.ledger.accepted

    def _wait_until(self, condition: Callable[[], bool]) -> bool:
        """False if the demo ends first."""
        while not self._is_over():
            self.workers.beat()
            if condition():
                return True
            self.workers.stopping.wait(0.02)
        return False

    def _is_over(self) -> bool:
        return self.workers.stopping.is_set() or time.monotonic() >= self._deadline


def _for_demo(settings: Settings) -> Settings:
    """Frequent snapshots, and a free port for a usual one that is taken. A demo never publishes over a real model."""
    http, snapshot = settings.http, settings.snapshot
    unchosen = {"listen", "metrics_listen"} - http.model_fields_set
    http = http.model_copy(update={key: "127.0.0.1:0" for key in unchosen if _is_taken(getattr(http, key))})
    every = snapshot.every if "every" in snapshot.model_fields_set else _SNAPSHOT_SECONDS
    snapshot = snapshot.model_copy(update={"every": every, "publish": None})
    return settings.model_copy(update={"source": READING, "http": http, "snapshot": snapshot})


def _is_taken(address: str) -> bool:
    try:
        socket.create_server(split_address(address)).close()
    except OSError:
        return True
    return False
