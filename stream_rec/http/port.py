"""One listening socket, served by uvicorn on a thread of its own."""

import socket
import threading
import time
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from stream_rec.errors import InputError
from stream_rec.http.budget import ByteBudget
from stream_rec.http.connection import BoundedProtocol
from stream_rec.http.limits import MAX_UNREAD_BYTES
from stream_rec.settings.http import split_address

BACKLOG = 2048
DRAIN_SECONDS = 2
KEEP_ALIVE_SECONDS = 75
"""Longer than load balancers keep an idle connection (60 s), so that they never send on one that we have closed."""


def bind(address: str, flag: str) -> socket.socket:
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {address}: {cause}; choose another address with {flag}") from None


class Port:
    def __init__(self, name: str, listener: socket.socket, app: ASGIApp) -> None:
        host, port = listener.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._last_heartbeat = time.monotonic()
        config = uvicorn.Config(
            app,
            http=partial(BoundedProtocol, ByteBudget(MAX_UNREAD_BYTES)),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            callback_notify=self._heartbeat,
            timeout_notify=0,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name=name, daemon=True)
        self._thread.start()

    def silent_seconds(self) -> float:
        """For how long the event loop has not turned."""
        return time.monotonic() - self._last_heartbeat

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def ask_to_stop(self) -> None:
        self._server.should_exit = True

    def wait(self) -> None:
        self._thread.join(DRAIN_SECONDS + 1)

    async def _heartbeat(self) -> None:
        self._last_heartbeat = time.monotonic()
