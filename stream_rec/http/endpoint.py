"""One query's route: check the caller, parse, ask the ranker, answer in JSON, count."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from stream_rec.errors import FilterError, InputError, StreamRecError, UnknownIdError
from stream_rec.http.access import Guard
from stream_rec.http.admission import Admission
from stream_rec.http.answers import AnswerBody, AnswersBody, to_json
from stream_rec.http.errors import HttpError, unavailable
from stream_rec.http.parsing import Parser
from stream_rec.http.routes import ApiQuery
from stream_rec.metrics.traffic import QueryTraffic

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries

log = logging.getLogger(__name__)

QueriesGetter = Callable[[], "Queries | None"]
"""Called once a request. None while there is no model yet."""

OnServed = Callable[[str | int, AnswerBody, str | None], None]
"""Gets the user, the answer and the query's cursor for each list that is meant to be shown. It must not block."""

_TRIAL = b"x-stream-rec-trial"
_HEADERS = ((b"content-type", b"application/json"), (b"cache-control", b"no-store"))


class Endpoint:
    """A bare ASGI application: Starlette's request and response objects are kept off the path of a good GET."""

    def __init__(
        self,
        parser: Parser,
        queries: QueriesGetter,
        guard: Guard,
        admission: Admission,
        traffic: QueryTraffic,
        with_path: Callable[[ApiQuery, Scope], ApiQuery] | None = None,
        on_served: OnServed | None = None,
    ) -> None:
        """`with_path` completes a query whose path holds a parameter."""
        self._with_path, self._on_served = with_path, on_served
        self._parser = parser
        self._queries = queries
        self._guard = guard
        self._admission = admission
        self._traffic = traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        try:
            self._guard(scope)
            if scope["method"] == "POST":
                query = await self._parser.from_body(Request(scope, receive))
            else:
                query = self._parser.from_query_string(scope["query_string"])
            if self._with_path is not None:
                query = self._with_path(query, scope)
            queries = self._queries()
            if queries is None:
                raise unavailable("not ready: no model is loaded yet")
            if query.is_batch:
                answer = await self._admission.run_batch(query, queries)
            else:
                answer = self._admission.run(query, queries)
            body = to_json(answer)
        except Exception as error:
            # An error kept in a variable would form a cycle with this frame, and hold the body until a collection.
            response = _as_http_error(error).response()
            self._traffic.record(response.status_code, perf_counter() - started)
            await response(scope, receive, send)
            return
        if query.for_users:
            self._count_fallbacks(answer)
        self._traffic.record(200, perf_counter() - started)
        headers = (*_HEADERS, (b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if self._on_served and isinstance(answer, AnswerBody) and answer.items:
            asked: Any = getattr(query, "request", query)
            if _is_shown(asked, scope):
                self._on_served(asked.user, answer, asked.cursor)

    def _count_fallbacks(self, answer: Struct) -> None:
        if isinstance(answer, AnswerBody) and answer.holdout is not True:
            self._traffic.personal += answer.personal
            self._traffic.fallback += not answer.personal
        elif isinstance(answer, AnswersBody):
            for each in answer.answers:
                self._count_fallbacks(each)


def _is_shown(asked: object, scope: Scope) -> bool:
    """Whether a user will see the answer. Nobody sees one to HEAD, a trial from the page, or a preview of a variant."""
    is_trial = getattr(asked, "variant", None) or any(name == _TRIAL for name, _ in scope["headers"])
    return getattr(asked, "user", None) is not None and not is_trial and scope["method"] != "HEAD"


def _as_http_error(error: Exception) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, InputError):
        refusal = HttpError(400, str(error))
        if isinstance(error, FilterError):
            refusal.body.parameter, refusal.body.position = error.parameter, error.position
        return refusal
    if isinstance(error, UnknownIdError):
        return HttpError(404, str(error))
    if isinstance(error, StreamRecError):
        return unavailable(str(error))
    log.error("a query failed", exc_info=error)
    return HttpError(500, "internal error: the log has the details")
