"""One listening socket, served by uvicorn on a thread of its own."""

import asyncio
import socket
import threading
import time
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stream_rec.errors import InputError
from stream_rec.http.limits import MAX_HEAD_BYTES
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


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn's httptools protocol waits for headers of any size for any time, before anyone has seen a token."""

    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_silent()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over {MAX_HEAD_BYTES} bytes.")
        elif self._head_bytes:
            self._close_if_silent()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _close_if_silent(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)


class _Server(uvicorn.Server):
    """uvicorn takes a fifth of a second to stop, even with no request to drain."""

    _ticking: asyncio.Task[None] | None = None

    async def main_loop(self) -> None:
        self._ticking = asyncio.create_task(super().main_loop())
        with suppress(asyncio.CancelledError):
            await self._ticking

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        for server in self.servers:
            server.close()

    def ask_to_stop(self) -> None:
        """For any thread."""
        self.should_exit = True
        if self._ticking is not None:
            with suppress(RuntimeError):  # the loop has ended
                self._ticking.get_loop().call_soon_threadsafe(self._ticking.cancel)


class Port:
    def __init__(self, name: str, listener: socket.socket, app: ASGIApp) -> None:
        host, port = listener.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._last_beat = time.monotonic()
        config = uvicorn.Config(
            app,
            http=_BoundedProtocol,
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
            callback_notify=self._beat,
            timeout_notify=0,
        )
        self._server = _Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name=name, daemon=True)
        self._thread.start()

    def silent_seconds(self) -> float:
        """For how long the event loop has not turned."""
        return time.monotonic() - self._last_beat

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def ask_to_stop(self) -> None:
        self._server.ask_to_stop()

    def wait(self) -> None:
        self._thread.join(DRAIN_SECONDS + 1)

    async def _beat(self) -> None:
        self._last_beat = time.monotonic()
