"""The queries of the API. Each class is a route: its fields are the parameters, and OpenAPI follows from them."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta, Struct

from stream_rec.errors import InputError
from stream_rec.http.answers import AnswerBody, AnswersBody, VectorBody, answer_body, answers_body
from stream_rec.http.limits import MAX_BATCH_ITEMS, MAX_BATCH_USERS

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries

Id = str | int
User = Annotated[Id | None, Meta(description="Whose history to use.")]
Recent = Annotated[tuple[Id, ...], Meta(description="Items just clicked, oldest first; added to the user's history.")]
K = Annotated[int, Meta(description="How many items to give.")]


class ApiQuery(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    name: ClassVar[str]
    body: ClassVar[type[Struct]]
    for_users: ClassVar[bool] = False
    """Its answers count towards the share of fallbacks."""
    is_batch: ClassVar[bool] = False

    def run(self, queries: "Queries") -> Struct:
        raise NotImplementedError


class ListQuery(ApiQuery, kw_only=True):
    body: ClassVar[type[Struct]] = AnswerBody

    categories: Annotated[tuple[Id, ...], Meta(description="Only items in at least one of these.")] = ()
    allow: Annotated[tuple[Id, ...] | None, Meta(description="Only these items.")] = None
    deny: Annotated[tuple[Id, ...], Meta(description="Never these items.")] = ()
    include_seen: Annotated[bool | None, Meta(description="Whether to keep items that the user has clicked.")] = None
    long_tail: Annotated[float | None, Meta(description="From 0 to 1: how far to discount popularity.")] = None
    titles: Annotated[bool, Meta(description="Add each item's title from the catalogue.")] = False

    def filters(self) -> dict[str, Any]:
        return {
            "categories": self.categories,
            "allow": self.allow,
            "deny": self.deny,
            "include_seen": self.include_seen,
            "long_tail": self.long_tail,
        }

    def titles_from(self, queries: "Queries") -> "Queries | None":
        return queries if self.titles else None


class Recommend(ListQuery, kw_only=True):
    """Items for a user, for a list of recent clicks, or for both. An unknown user gets what is trending."""

    name = "recommend"
    for_users = True

    user: User = None
    recent: Recent = ()
    k: K = 20

    def run(self, queries: "Queries") -> AnswerBody:
        answer = queries.recommend(self.user, self.k, recent=self.recent, **self.filters())
        return answer_body(answer, self.titles_from(queries))


class RecommendMany(ListQuery, kw_only=True):
    """Items for each of many users."""

    name = "recommend-many"
    body = AnswersBody
    for_users = True
    is_batch = True

    users: Annotated[tuple[Id, ...], Meta(max_length=MAX_BATCH_USERS, description="Each gets an answer.")]
    k: K = 20

    def run(self, queries: "Queries") -> AnswersBody:
        if len(self.users) * self.k > MAX_BATCH_ITEMS:
            raise InputError(f"users times k may be {MAX_BATCH_ITEMS} at most; split the call")
        return answers_body(queries.recommend_many(self.users, self.k, **self.filters()), self.titles_from(queries))


class Similar(ListQuery, kw_only=True):
    """Items like this one."""

    name = "similar"

    item: Annotated[Id, Meta(description="The item to start from.")]
    k: K = 20

    def run(self, queries: "Queries") -> AnswerBody:
        return answer_body(queries.similar(self.item, self.k, **self.filters()), self.titles_from(queries))


class Trending(ListQuery, kw_only=True):
    """What everyone clicks now, without what the user has seen."""

    name = "trending"

    user: User = None
    recent: Recent = ()
    k: K = 20

    def run(self, queries: "Queries") -> AnswerBody:
        answer = queries.trending(self.k, user=self.user, recent=self.recent, **self.filters())
        return answer_body(answer, self.titles_from(queries))


class Rank(ListQuery, kw_only=True):
    """Your own candidates, best first for a user."""

    name = "rank"
    for_users = True

    candidates: Annotated[tuple[Id, ...], Meta(description="The items to put in order.")]
    user: User = None
    recent: Recent = ()
    k: Annotated[int | None, Meta(description="How many items to give. Default: all.")] = None

    def run(self, queries: "Queries") -> AnswerBody:
        answer = queries.rank(self.candidates, self.user, self.k, recent=self.recent, **self.filters())
        return answer_body(answer, self.titles_from(queries))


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


API_QUERIES: tuple[type[ApiQuery], ...] = (Recommend, RecommendMany, Similar, Trending, Rank, ItemVector, UserVector)
