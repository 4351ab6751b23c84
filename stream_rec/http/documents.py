"""The routes that take no parameters and ask no model: the page, its status, and descriptions."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stream_rec.http.access import Guard
from stream_rec.http.answers import to_json
from stream_rec.http.openapi import openapi
from stream_rec.http.placements import placements_body
from stream_rec.metrics.history import PLOTTED_SECONDS, MetricsHistory, Window
from stream_rec.metrics.verdicts import judge
from stream_rec.placements import Placements

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}


def document_routes(
    guard: Guard, history: MetricsHistory, placements: Placements, image_origins: Sequence[str]
) -> list[Route]:
    images = " ".join(["data:", *image_origins])
    headers = {
        "Content-Security-Policy": f"default-src 'self'; img-src {images}; base-uri 'none'; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }

    def document(path: str, media_type: str, content: Callable[[], bytes]) -> Route:
        async def respond(request: Request) -> Response:
            guard(request.scope)
            return Response(content(), headers=headers, media_type=media_type)

        return Route(path, respond)

    def status() -> bytes:
        points = history.points()
        plotted = Window(points).last(PLOTTED_SECONDS).points
        return to_json({"verdicts": judge(points), "points": plotted, "image_origins": image_origins})

    page = files("stream_rec.http") / "page"
    assets = [(file, _MEDIA_TYPES.get(file.name.rpartition(".")[2])) for file in page.iterdir()]
    return [
        document("/v1/placements", "application/json", lambda: to_json(placements_body(placements))),
        document("/openapi.json", "application/json", cache(lambda: to_json(openapi()))),
        document("/status.json", "application/json", status),
        document("/", "text/html", (page / "index.html").read_bytes),
        *(document(f"/{file.name}", media_type, file.read_bytes) for file, media_type in assets if media_type),
    ]
