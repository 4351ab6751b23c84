"""Errors as JSON."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.responses import Response

from stream_rec.http.answers import to_json


class ErrorBody(Struct):
    error: str
    parameter: Annotated[str, Meta(description="For a fault in an expression: the parameter.")] | UnsetType = UNSET
    position: Annotated[int, Meta(description="And its place in the text, in characters from 0.")] | UnsetType = UNSET


class HttpError(Exception):
    """A request that gets an error status, and the one line that says why."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers
        self.body = ErrorBody(reason)

    def response(self) -> Response:
        return Response(to_json(self.body), self.status, self.headers, "application/json")


def unavailable(reason: str) -> HttpError:
    return HttpError(503, reason, {"Retry-After": "1"})
