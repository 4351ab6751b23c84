"""The routes of the query port."""

from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stream_rec.http.access import Guard
from stream_rec.http.admission import Admission
from stream_rec.http.answers import to_json
from stream_rec.http.budget import ByteBudget
from stream_rec.http.endpoint import Endpoint, OnServed, QueriesGetter
from stream_rec.http.errors import HttpError
from stream_rec.http.limits import MAX_ARRIVING_BYTES
from stream_rec.http.openapi import openapi
from stream_rec.http.parsing import Parser
from stream_rec.http.placements import PlacementCall, PlacementRequest, placements_body
from stream_rec.http.routes import API_QUERIES
from stream_rec.metrics import Metrics
from stream_rec.metrics.history import PLOTTED_SECONDS, MetricsHistory, Window
from stream_rec.metrics.verdicts import judge
from stream_rec.placements import Placements

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def query_app(
    queries: QueriesGetter,
    metrics: Metrics,
    history: MetricsHistory,
    guard: Guard,
    admission: Admission,
    placements: Placements,
    on_served: OnServed | None = None,
) -> Starlette:
    def document(path: str, media_type: str, content: Callable[[], bytes]) -> Route:
        async def respond(request: Request) -> Response:
            guard(request.scope)
            return Response(content(), headers=_PAGE_HEADERS, media_type=media_type)

        return Route(path, respond)

    def status() -> bytes:
        points = history.points()
        return to_json({"verdicts": judge(points), "points": Window(points).last(PLOTTED_SECONDS).points})

    bodies = ByteBudget(MAX_ARRIVING_BYTES)
    page = files("stream_rec.http") / "page"
    routes = [
        Route(
            f"/v1/{query.name}",
            Endpoint(Parser(query, bodies), queries, guard, admission, metrics.traffic[query.name], None, on_served),
            methods=["GET", "POST"],
        )
        for query in API_QUERIES
    ]
    traffic, with_name = metrics.traffic["placements"], partial(PlacementCall.of, placements)
    placement = Endpoint(Parser(PlacementRequest, bodies), queries, guard, admission, traffic, with_name, on_served)
    routes += [
        Route(f"/v1/{PlacementRequest.name}", placement, methods=["GET", "POST"]),
        document("/v1/placements", "application/json", lambda: to_json(placements_body(placements))),
        document("/openapi.json", "application/json", cache(lambda: to_json(openapi()))),
        document("/status.json", "application/json", status),
        document("/", "text/html", (page / "index.html").read_bytes),
        document("/page.css", "text/css", (page / "page.css").read_bytes),
        document("/page.js", "text/javascript", (page / "page.js").read_bytes),
        document("/plot.js", "text/javascript", (page / "plot.js").read_bytes),
    ]
    return json_app(routes)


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
