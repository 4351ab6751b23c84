"""Reads request bodies within limits of size, time and shared memory."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from stream_rec.http.budget import ByteBudget
from stream_rec.http.errors import HttpError
from stream_rec.http.limits import BODY_SECONDS, MAX_BODY_BYTES


async def read_body(request: Request, budget: ByteBudget) -> bytearray:
    """Only bytes that have arrived count against `budget`, so a client that stalls costs the others nothing."""
    _check_size(int(request.headers.get("content-length", 0)))
    body, deadline = bytearray(), asyncio.timeout(BODY_SECONDS)

    def give_up() -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    try:
        async with deadline:
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
                budget.hold(give_up, len(body))
    except (TimeoutError, ClientDisconnect):
        raise HttpError(408, "the body came too slowly", {"Connection": "close"}) from None
    finally:
        budget.release(give_up)
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HttpError(413, f"the body is over {MAX_BODY_BYTES} bytes")
