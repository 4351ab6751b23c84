"""The queries that list items, and their parameters. HTTP, OpenAPI, the commands and placements follow from these."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_type_hints

Id = str | int
Ids = tuple[Id, ...]
Scalar = str | bool | int | float | None
Fallback = Literal["recommend", "similar", "trending", "newest"]


class Parameter(NamedTuple):
    kind: Any
    """Its type in JSON and TOML."""
    description: str
    metavar: str | None = None
    flag: str | None = None
    """On the command line, if it is not the name."""
    given_by: Literal["placement", "caller", "both"] = "placement"
    """Who may give it when a placement is asked."""


class Options(TypedDict, total=False):
    """The keyword arguments that every list query takes."""

    where: Annotated[str | None, Parameter(str, "Only items for which this expression is true.", "EXPRESSION")]
    params: Annotated[
        Mapping[str, Any] | None,
        Parameter(
            dict[str, Scalar | list[Scalar]], "The values of `$name` in expressions.", "NAME=VALUE", "--param", "both"
        ),
    ]
    categories: Annotated[
        Iterable[Id], Parameter(Ids, "Only items in at least one of these.", "NAME", "--category", "both")
    ]
    allow: Annotated[Iterable[Id] | None, Parameter(Ids, "Only these items.", "ITEM", given_by="both")]
    deny: Annotated[Iterable[Id], Parameter(Ids, "Never these items.", "ITEM", given_by="both")]
    exclude: Annotated[
        Literal["seen", "purchased", "none"] | None,
        Parameter(Literal["seen", "purchased", "none"], "Which of the user's own items to leave out."),
    ]
    include_seen: Annotated[
        bool | None,
        Parameter(bool, "Whether to keep items that the user has clicked.", flag="--include-seen/--exclude-seen"),
    ]
    long_tail: Annotated[float | None, Parameter(float, "From 0 to 1: how far to discount popularity.", "0..1")]
    boost: Annotated[
        Mapping[str, float] | None,
        Parameter(dict[str, float], "Multiplies the odds of matching items; under 1 buries.", "EXPRESSION=FACTOR"),
    ]
    promote: Annotated[
        Mapping[str, int] | None,
        Parameter(dict[str, int], "Gives matching items at least so many places.", "EXPRESSION=PLACES"),
    ]
    pin: Annotated[
        Mapping[Any, int] | None, Parameter(dict[str, int], "Puts an item at a place, counted from 1.", "ITEM=PLACE")
    ]
    max_per: Annotated[
        Mapping[str, int] | None,
        Parameter(dict[str, int], "At most so many items with one value of an attribute.", "ATTRIBUTE=COUNT"),
    ]
    explore: Annotated[
        float | None, Parameter(float, "The share of places, up to 0.5, that may go to uncertain items.", "SHARE")
    ]
    fallback: Annotated[
        Fallback | None, Parameter(Fallback, "A query that fills the places that are left, under the same rules.")
    ]
    fields: Annotated[
        Iterable[str], Parameter(tuple[str, ...], "Attributes to give with each item.", "NAME", "--field", "both")
    ]
    explain: Annotated[bool, Parameter(bool, "Say why each item is there.", given_by="both")]
    cursor: Annotated[
        str | None, Parameter(str, "An earlier answer's `cursor`, for the next page.", "CURSOR", given_by="caller")
    ]


OPTIONS: dict[str, Parameter] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(Options, include_extras=True).items()
}

INPUTS = {
    "user": Parameter(Id, "Whose history to use.", "ID"),
    "users": Parameter(Ids, "Each gets an answer.", "ID"),
    "recent": Parameter(Ids, "Items just clicked, oldest first; added to the user's history.", "ITEM"),
    "item": Parameter(Id, "The item to start from.", "ITEM"),
    "cart": Parameter(Ids, "One item or a whole cart, in any order.", "ITEM"),
    "candidates": Parameter(Ids, "The items to put in order.", "ITEM"),
    "k": Parameter(int, "How many items to give: by default 20, or all of the candidates.", "COUNT", "-k"),
}
"""What a query is about."""
TITLES = Parameter(bool, "Add each item's title from the catalogue.")


class ListQuery(NamedTuple):
    name: str
    """Of its method on `Queries`."""
    summary: str
    required: str | None
    """The input that the method takes first."""
    optional: tuple[str, ...]
    for_users: bool = False
    """Its answers count towards the share of fallbacks."""

    @property
    def path(self) -> str:
        """Its name over HTTP and on the command line."""
        return self.name.replace("_", "-")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*([self.required] if self.required else []), *self.optional, "k")

    def ask(self, queries: Any, arguments: dict[str, Any]) -> Any:
        """Calls its method. May change `arguments`."""
        first = [arguments.pop(self.required)] if self.required else []
        return getattr(queries, self.name)(*first, **arguments)


LIST_QUERIES = {
    query.name: query
    for query in (
        ListQuery(
            "recommend", "Items for a user, for recent clicks, or for both.", None, ("user", "recent"), for_users=True
        ),
        ListQuery("similar", "Items like a given one.", "item", ("user",)),
        ListQuery("trending", "What everyone clicks now.", None, ("user", "recent")),
        ListQuery("newest", "The items that came last.", None, ("user",)),
        ListQuery("bought_together", "What is ordered with an item or a cart.", "cart", ("user",)),
        ListQuery("buy_again", "A user's purchases, the most due first.", "user", ()),
        ListQuery("rank", "Your own candidates, best first.", "candidates", ("user", "recent"), for_users=True),
    )
}
RECOMMEND_MANY = ListQuery("recommend_many", "Items for each of many users.", "users", (), for_users=True)

PLACEMENT_INPUTS = {
    **{name: INPUTS[name] for name in ("user", "recent", "item", "cart", "candidates")},
    "k": INPUTS["k"]._replace(description="How many items to give, if not the placement's own number."),
    **{name: option for name, option in OPTIONS.items() if option.given_by != "placement"},
    "variant": Parameter(str, "Previews this variant, outside the experiment.", "NAME"),
}
"""What the caller of a placement may give."""
