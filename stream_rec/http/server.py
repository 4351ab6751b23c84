"""Both ports, in the background. Each has its own thread, so probes are answered however busy the queries are."""

import threading
from contextlib import ExitStack
from typing import Self

from stream_rec.http.access import guard_for, personal_guard_for
from stream_rec.http.admission import Admission
from stream_rec.http.app import json_app, query_routes
from stream_rec.http.documents import document_routes
from stream_rec.http.endpoint import OnServed, QueriesGetter
from stream_rec.http.port import Port, bind
from stream_rec.http.probes import Health, metrics_app
from stream_rec.metrics import Metrics
from stream_rec.metrics.history import STEP_SECONDS, MetricsHistory
from stream_rec.placements import Placements
from stream_rec.settings.http import HttpSettings

STUCK_SECONDS = 120


class HttpServer:
    """Listens from the moment it is made. Raises InputError if an address is taken, or is public with no token."""

    def __init__(
        self,
        queries: QueriesGetter,
        metrics: Metrics,
        health: Health,
        settings: HttpSettings,
        placements: Placements | None = None,
        on_served: OnServed | None = None,
    ) -> None:
        with ExitStack() as sockets:
            query_socket = sockets.enter_context(bind(settings.listen, "--listen"))
            guard, personal_guard = guard_for(settings, query_socket.getsockname()[0]), personal_guard_for(settings)
            metrics_socket = bind(settings.metrics_listen, "--metrics-listen")
            sockets.pop_all()
        self._history = MetricsHistory(metrics)
        self._admission = Admission(settings.max_wait_ms / 1000)
        self._closed = threading.Event()
        placements = placements or Placements()
        routes = query_routes(queries, metrics, guard, personal_guard, self._admission, placements, on_served)
        app = json_app(routes + document_routes(guard, self._history, placements, settings.image_origins))
        self._queries = Port("http", query_socket, app)
        self._metrics = Port("metrics", metrics_socket, metrics_app(metrics, health, self._why_not_serving))
        threading.Thread(target=self._keep_history, name="history", daemon=True).start()

    @property
    def address(self) -> str:
        """HOST:PORT of the queries and the built-in page, as bound."""
        return self._queries.address

    @property
    def metrics_address(self) -> str:
        return self._metrics.address

    def close(self) -> None:
        """Lets requests under way finish, for a few seconds at most."""
        self._closed.set()
        for port in (self._queries, self._metrics):
            port.ask_to_stop()
        for port in (self._queries, self._metrics):
            port.wait()
        self._admission.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _why_not_serving(self) -> str | None:
        if not self._queries.is_alive():
            return "the query port has stopped"
        return "the query port is stuck" if self._queries.silent_seconds() > STUCK_SECONDS else None

    def _keep_history(self) -> None:
        while not self._closed.wait(STEP_SECONDS):
            self._history.record()


serve = HttpServer
