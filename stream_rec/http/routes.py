"""The queries of the API. Each class is a route: its fields are the parameters, and OpenAPI follows from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta, Struct, defstruct
from msgspec.structs import asdict

from stream_rec.errors import InputError
from stream_rec.experiments.schema import Report
from stream_rec.http.answers import AnswerBody, AnswersBody, VectorBody, answer_body, answers_body
from stream_rec.http.limits import MAX_BATCH_ITEMS, MAX_BATCH_USERS
from stream_rec.settings.queries import INPUTS, LIST_QUERIES, OPTIONS, RECOMMEND_MANY, TITLES, Id, ListQuery, Parameter

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries

User = Annotated[Id | None, Meta(description=INPUTS["user"].description)]
Recent = Annotated[tuple[Id, ...], Meta(description=INPUTS["recent"].description)]


class ApiQuery(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    name: ClassVar[str]
    body: ClassVar[type[Struct]]
    for_users: ClassVar[bool] = False
    """Its answers count towards the share of fallbacks."""
    is_batch: ClassVar[bool] = False
    is_personal: ClassVar[bool] = False
    """It needs the token for personal data."""

    def run(self, queries: "Queries") -> Struct:
        raise NotImplementedError


class ListRequest(ApiQuery, kw_only=True):
    body: ClassVar[type[Struct]] = AnswerBody
    query: ClassVar[ListQuery]

    titles: Annotated[bool, Meta(description=TITLES.description)] = False

    def arguments(self) -> dict[str, Any]:
        """Gives the parameters that were sent, as the library takes them."""
        return {name: value for name, value in asdict(self).items() if value is not None and name != "titles"}

    def run(self, queries: "Queries") -> Struct:
        return answer_body(self.query.ask(queries, self.arguments()), queries if self.titles else None)


class BatchRequest(ListRequest, kw_only=True):
    body = AnswersBody
    is_batch = True

    def run(self, queries: "Queries") -> Struct:
        arguments = self.arguments()
        if (users := len(arguments["users"])) > MAX_BATCH_USERS:
            raise InputError(f"users may have {MAX_BATCH_USERS} entries at most; split the call")
        if users * arguments.get("k", 20) > MAX_BATCH_ITEMS:
            raise InputError(f"users times k may be {MAX_BATCH_ITEMS} at most; split the call")
        return answers_body(self.query.ask(queries, arguments), queries if self.titles else None)


def request_type(
    title: str,
    parameters: Mapping[str, Parameter],
    required: str | None,
    base: type[ListRequest] = ListRequest,
    **attributes: Any,
) -> type[ApiQuery]:
    """Makes a route's class. A parameter that is not sent is None."""
    fields: list[Any] = [
        (name, Annotated[each.kind, Meta(description=each.description)])
        if name == required
        else (name, Annotated[each.kind | None, Meta(description=each.description)], None)
        for name, each in parameters.items()
    ]
    made: Any = defstruct(title, fields, bases=(base,), namespace=attributes, kw_only=True)
    return made  # type: ignore[no-any-return]


def _route_of(query: ListQuery, base: type[ListRequest] = ListRequest) -> type[ApiQuery]:
    parameters = {name: INPUTS[name] for name in query.inputs} | OPTIONS
    attributes: dict[str, Any] = {"__doc__": query.summary, "name": query.path, "for_users": query.for_users}
    return request_type(
        query.name.title().replace("_", ""), parameters, query.required, base, query=query, **attributes
    )


class ItemVector(ApiQuery, kw_only=True):
    """An item's vector."""

    name = "item-vector"
    body = VectorBody

    item: Annotated[Id, Meta(description="An item that the model holds.")]

    def run(self, queries: "Queries") -> VectorBody:
        return VectorBody(queries.item_vector(self.item).tolist())


class UserVector(ApiQuery, kw_only=True):
    """The vector with which to search the index for a user or for recent clicks."""

    name = "user-vector"
    body = VectorBody

    user: User = None
    recent: Recent = ()

    def run(self, queries: "Queries") -> VectorBody:
        return VectorBody(queries.user_vector(self.user, recent=self.recent).tolist())


class Outcomes(ApiQuery, kw_only=True):
    """Clicks, conversion and revenue by placement and variant, with each experiment's verdict."""

    name = "report"
    body = Report
    is_batch = True

    placement: Annotated[str | None, Meta(description="Only this placement.")] = None

    def run(self, queries: "Queries") -> Report:
        return queries.report(self.placement)


API_QUERIES: tuple[type[ApiQuery], ...] = (
    *map(_route_of, LIST_QUERIES.values()),
    _route_of(RECOMMEND_MANY, BatchRequest),
    ItemVector,
    UserVector,
    Outcomes,
)
