"""Errors as JSON."""

from collections.abc import Mapping

from msgspec import Struct
from starlette.responses import Response

from stream_rec.http.answers import to_json


class ErrorBody(Struct):
    error: str


class HttpError(Exception):
    """A request that gets an error status, and the one line that says why."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers

    def response(self) -> Response:
        return Response(to_json(ErrorBody(str(self))), self.status, self.headers, "application/json")


def unavailable(reason: str) -> HttpError:
    return HttpError(503, reason, {"Retry-After": "1"})
