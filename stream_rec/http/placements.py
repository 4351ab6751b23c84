"""The routes `/v1/placements` and `/v1/placements/NAME`."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.types import Scope

from stream_rec.engine.queries import Queries
from stream_rec.http.answers import AnswerBody, answer_body
from stream_rec.http.routes import ApiQuery, ListRequest, request_type
from stream_rec.placements import Placements
from stream_rec.settings.queries import PLACEMENT_INPUTS

PlacementRequest = request_type(
    "Placement",
    PLACEMENT_INPUTS,
    None,
    __doc__="The list of a placement, under the rules that the settings give it.",
    name="placements/{name}",
)


class PlacementCall(ApiQuery):
    """A request, with the placement that its path names."""

    for_users = True

    placements: Placements
    placement: str
    request: ListRequest

    @classmethod
    def of(cls, placements: Placements, request: ApiQuery, scope: Scope) -> ApiQuery:
        assert isinstance(request, ListRequest)
        return cls(placements, scope["path_params"]["name"], request)

    def run(self, queries: Queries) -> AnswerBody:
        answer = self.placements.answer(queries, self.placement, **self.request.arguments())
        return answer_body(answer, queries if self.request.titles else None)


class PlacementsBody(Struct):
    placements: Annotated[dict[str, dict[str, Any]], Meta(description="The query and rules of each, by name.")]
    refused: Annotated[str | None, Meta(description="Why the settings file's latest edit is not in force, if so.")]


def placements_body(placements: Placements) -> PlacementsBody:
    listed = {name: each.model_dump(mode="json", exclude_none=True) for name, each in placements.settings.items()}
    return PlacementsBody(listed, placements.refused)
