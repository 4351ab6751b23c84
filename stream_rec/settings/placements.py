"""Named queries with their rules: the `[placements.NAME]` sections."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, StringConstraints, create_model

from stream_rec.settings.queries import LIST_QUERIES, OPTIONS
from stream_rec.settings.section import Section

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,32}$")]
"""Is safe in a path and in a label."""
RULES = {name: option for name, option in OPTIONS.items() if option.given_by != "caller"}

if TYPE_CHECKING:
    QueryName = str
else:
    QueryName = Literal[tuple(LIST_QUERIES)]


class _QuerySettings(Section):
    query: QueryName = Field("recommend", description="What to list.")
    fallback: QueryName | None = Field(
        None, description="A query that fills the places that `query` leaves, under the same rules."
    )
    k: int | None = Field(None, description="How many items to give: by default 20, or all of the candidates.")

    def options(self) -> dict[str, Any]:
        """Gives the keyword arguments that are set."""
        return {name: value for name in ("k", *RULES) if (value := getattr(self, name)) is not None}


if TYPE_CHECKING:
    RuleSettings = _QuerySettings
else:
    RuleSettings = create_model(
        "RuleSettings",
        __base__=_QuerySettings,
        **{name: (rule.kind | None, Field(None, description=rule.description)) for name, rule in RULES.items()},
    )


class PlacementSettings(RuleSettings):
    """One place on a site, such as the home page's first row."""
