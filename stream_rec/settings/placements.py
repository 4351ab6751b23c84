"""Named queries with their rules: the `[placements.NAME]` sections."""

from collections.abc import Mapping
from math import fsum
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, create_model, model_validator

from stream_rec.settings.queries import LIST_QUERIES, OPTIONS
from stream_rec.settings.section import Section

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,32}$")]
"""Is safe in a path and in a label."""
MOST_VARIANTS, LEAST_SHARE = 16, 0.001
_ROUNDING = 0.0101
"""Three shares of 0.33 are whole."""
RULES = {name: option for name, option in OPTIONS.items() if option.given_by != "caller"}

if TYPE_CHECKING:
    QueryName = str
else:
    QueryName = Literal[tuple(LIST_QUERIES)]


class _QuerySettings(Section):
    query: QueryName = Field("recommend", description="What to list.")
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


class VariantSettings(RuleSettings):
    """Has the placement's query and rules, but for the keys that it sets."""

    share: float | None = Field(
        None, ge=0, le=100, description="Of the users, as a fraction or in percent. Default: an equal part of the rest."
    )
    holdout: bool = Field(False, description="Give no items, so that the site shows its own list and logs that.")


class PlacementSettings(RuleSettings):
    """One place on a site, such as the home page's first row."""

    experiment: Name | None = Field(None, description="Change it to split the users anew and count from zero.")
    control: Name | None = Field(
        None, description="The variant to compare with. Default: the one named `control`, a holdout, or the first."
    )
    variants: dict[Name, VariantSettings] = Field(
        {}, max_length=MOST_VARIANTS, description="An [experiment](experiments.md). A key replaces the placement's."
    )

    @model_validator(mode="before")
    @classmethod
    def _hand_rules_down(cls, table: Any) -> Any:
        if not (isinstance(table, Mapping) and isinstance(table.get("variants"), Mapping)):
            return table
        rules = {key: value for key, value in table.items() if key in RuleSettings.model_fields}
        variants = {
            name: {**rules, **own} if isinstance(own, Mapping) and not own.get("holdout") else own
            for name, own in table["variants"].items()
        }
        return {**table, "variants": variants}

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        shares = self.shares()
        if self.control is not None and self.control not in shares:
            raise ValueError(f"`control` must name one of the variants: {', '.join(shares) or 'there are none'}")
        if self.control is not None and not shares[self.control] and sum(map(bool, shares.values())) > 1:
            raise ValueError("the control's share is 0, so there is nothing to compare with")
        if any(0 < share < LEAST_SHARE for share in shares.values()):
            raise ValueError(f"a share must be 0, or at least {LEAST_SHARE:.1%}")
        return self

    def shares(self) -> dict[str, float]:
        """Gives each variant's, as fractions that add up to 1."""
        given = {name: each.share for name, each in self.variants.items()}
        total, unset = fsum(filter(None, given.values())), list(given.values()).count(None)
        whole = 1 if total <= 1 + _ROUNDING else 100
        if given and not (total < whole if unset else abs(total / whole - 1) <= _ROUNDING):
            wanted = "leave some for those with no share" if unset else "add up to 1 or to 100"
            raise ValueError(f"the variants' shares add up to {total:g}, and must {wanted}")
        return {
            name: (1 - total / whole) / unset if share is None else share / (whole if unset else total)
            for name, share in given.items()
        }

    def control_name(self) -> str | None:
        """Gives the variant that the others are compared with, and that a visitor with no id gets."""
        live = [name for name, share in self.shares().items() if share]
        holdouts = [name for name in live if self.variants[name].holdout]
        return next((name for name in (self.control, "control", *holdouts, *live) if name in live), None)
