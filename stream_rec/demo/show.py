"""The demo: an ordinary sidecar, with one more thread that feeds its broker and tells what is happening."""

import math
import socket
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import SecretStr

from stream_rec.demo import narration
from stream_rec.demo.broker import EmbeddedBroker
from stream_rec.demo.storefront import HOME, PLACEMENTS
from stream_rec.demo.traffic import Traffic
from stream_rec.events import EventBatch, Kind
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.http import split_address
from stream_rec.settings.root import Settings
from stream_rec.settings.source import SourceSettings

_FIRST_RATE, _TOP_RATE, _DOUBLING_SECONDS = 1000, 1_000_000, 1.5
_RESTING_RATE = 200
_SNAPSHOT_SECONDS = 5
_PERSONAL_TOKEN = "demo"
"""The simulated users are nobody's personal data."""
_SCORING_SHARE = 0.25
"""Far more than a real sidecar's, so that the figures keep up with a model that improves by the second."""


class Demo(Sidecar):
    def __init__(self, traffic: Traffic, state: Path, settings: Settings, seconds: float | None) -> None:
        """`seconds` are counted from the first click learnt, so compiling does not use them up."""
        self._broker = EmbeddedBroker()
        super().__init__(self._broker.url, state, _for_demo(_for_shop(settings) if traffic.site else settings))
        self._own_token = self.settings.http.personal_token is not settings.http.personal_token
        self._traffic, self._seconds = traffic, seconds
        self._deadline, self._is_learning = math.inf, False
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
        self._deadline, self._is_learning = time.monotonic() + (self._seconds or math.inf), True
        narration.announce_quality(self.servers)
        self._teach()
        if self._latest_users and not self.workers.stopping.is_set():
            user = narration.show_recommendations(self.model, self._latest_users)
            narration.show_report(self.model.report(HOME, days=1))
            if not self._is_over():
                narration.invite(self.servers, user, self._seconds, HOME in self.placements.settings)
                narration.explain_tokens(self.settings.http, _PERSONAL_TOKEN if self._own_token else None)
                narration.point_to_snapshots(self._path)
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
            if self._traffic.site and self._is_learning:
                self._broker.produce(self._traffic.site.show_lists(piece, self.model, self.placements))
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


def _for_shop(settings: Settings) -> Settings:
    """The shop's own placements and token for personal data, unless the settings have any."""
    if not (settings.http.personal_token or settings.http.personal_token_file):
        http = settings.http.model_copy(update={"personal_token": SecretStr(_PERSONAL_TOKEN)})
        settings = settings.model_copy(update={"http": http})
    if settings.placements:
        return settings
    return Settings.model_validate(dict(settings) | {"placements": PLACEMENTS})  # with no file to be reloaded from


def _for_demo(settings: Settings) -> Settings:
    """Frequent snapshots, and a free port for a usual one that is taken. A demo never publishes over a real model."""
    http, snapshot = settings.http, settings.snapshot
    unchosen = {"listen", "metrics_listen"} - http.model_fields_set
    http = http.model_copy(update={key: "127.0.0.1:0" for key in unchosen if _is_taken(getattr(http, key))})
    every = snapshot.every if "every" in snapshot.model_fields_set else _SNAPSHOT_SECONDS
    snapshot = snapshot.model_copy(update={"every": every, "publish": None})
    return settings.model_copy(update={"source": SourceSettings(), "http": http, "snapshot": snapshot})


def _is_taken(address: str) -> bool:
    try:
        socket.create_server(split_address(address)).close()
    except OSError:
        return True
    return False
