"""The routes of the query port."""

from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Scope

from stream_rec.http.access import Guard
from stream_rec.http.admission import Admission
from stream_rec.http.budget import ByteBudget
from stream_rec.http.endpoint import Endpoint, OnServed, QueriesGetter
from stream_rec.http.errors import HttpError
from stream_rec.http.limits import MAX_ARRIVING_BYTES
from stream_rec.http.lookups import LOOKUPS
from stream_rec.http.parsing import Parser
from stream_rec.http.placements import PlacementCall, PlacementRequest
from stream_rec.http.routes import API_QUERIES, ApiQuery
from stream_rec.metrics import Metrics
from stream_rec.placements import Placements


def query_routes(
    queries: QueriesGetter,
    metrics: Metrics,
    guard: Guard,
    personal_guard: Guard,
    admission: Admission,
    placements: Placements,
    on_served: OnServed | None,
) -> list[Route]:
    bodies = ByteBudget(MAX_ARRIVING_BYTES)

    def route(query: type[ApiQuery], with_path: Callable[[ApiQuery, Scope], ApiQuery] | None = None) -> Route:
        own_guard = personal_guard if query.is_personal else guard
        traffic = metrics.traffic[query.name.partition("/")[0]]
        endpoint = Endpoint(Parser(query, bodies), queries, own_guard, admission, traffic, with_path, on_served)
        return Route(f"/v1/{query.name}", endpoint, methods=["GET", "POST"])

    placement = route(PlacementRequest, partial(PlacementCall.of, placements))
    return [*map(route, API_QUERIES), placement, *map(route, LOOKUPS)]


def json_app(routes: list[Route]) -> Starlette:
    """An application whose errors are all JSON."""

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            paths = ", ".join(route.path for route in routes if not route.path.endswith((".css", ".js")))
            error = HttpError(error.status_code, f"{error.detail.lower()}: this port serves {paths}", error.headers)
        assert isinstance(error, HttpError)
        return error.response()

    app = Starlette(routes=routes, exception_handlers={HTTPException: refuse, HttpError: refuse})
    app.router.redirect_slashes = False
    return app
