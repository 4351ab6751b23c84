"""Limits on what one connection can hold. This is the only module that uses uvicorn's internals.

uvicorn's httptools protocol waits for headers of any size for any time, and keeps unread answers and pipelined requests
for ever. Its h11 protocol bounds the headers and the pipeline, at a cost that docs/performance.md gives.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from stream_rec.http.budget import ByteBudget
from stream_rec.http.limits import MAX_HEAD_BYTES, MAX_PIPELINED_REQUESTS

_CHECKS_PER_TIMEOUT = 5


class BoundedProtocol(HttpToolsProtocol):
    """Disconnects a client that neither completes a request nor reads an answer for the keep-alive time."""

    def __init__(self, unread_answers: ByteBudget, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._unread_answers = unread_answers
        self._head_bytes = self._unsent_bytes = self._idle_checks = 0
        self._before_pipeline: RequestResponseCycle | None = None
        """The request being answered while others wait in the pipeline."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        self._unread_answers.release(self._abort)
        self._drop_pipeline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over {MAX_HEAD_BYTES} bytes.")
        elif len(self.pipeline) > MAX_PIPELINED_REQUESTS:
            self._abort()

    def on_headers_complete(self) -> None:
        if not self.pipeline:
            self._before_pipeline = self.cycle
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = self._idle_checks = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_checks = 0
        if self.pipeline:
            self._before_pipeline = self.pipeline[-1][0]
        super().on_response_complete()
        if self.pipeline:
            self.flow.pause_reading()  # uvicorn would read more requests after every answer

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread_answers.hold(self._abort, self.transport.get_write_buffer_size())

    def resume_writing(self) -> None:
        self._unread_answers.release(self._abort)
        super().resume_writing()

    def _check_later(self) -> None:
        self._next_check = self.loop.call_later(self.timeout_keep_alive / _CHECKS_PER_TIMEOUT, self._check_progress)

    def _check_progress(self) -> None:
        unsent, cycle = self.transport.get_write_buffer_size(), self.cycle
        we_owe_an_answer = not unsent and cycle is not None and not cycle.response_complete
        self._idle_checks = 0 if we_owe_an_answer or unsent < self._unsent_bytes else self._idle_checks + 1
        self._unsent_bytes = unsent
        if self._idle_checks > _CHECKS_PER_TIMEOUT:
            self._abort()
        else:
            self._check_later()

    def _abort(self) -> None:
        """Drops the connection at once. `close` would wait for the client to read what is unsent."""
        self._drop_pipeline()
        self.transport.abort()

    def _drop_pipeline(self) -> None:
        """Tells the requests under way that the client has gone. uvicorn tells only the last one read."""
        self.pipeline.clear()
        for cycle in (self._before_pipeline, self.cycle):
            if cycle is not None and not cycle.response_complete:
                cycle.disconnected = True
