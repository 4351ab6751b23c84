"""What a report holds: the same in Python, over HTTP and from `stream-rec report --json`."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Verdict = Literal["too early", "winner", "mixed", "no difference", "split mismatch", "no experiment"]
VariantVerdict = Literal[
    "control", "too early", "better", "worse", "mixed", "no difference", "split mismatch", "no experiment"
]


class Lift(Struct):
    """Relative to the control: 0.12 is 12% more."""

    estimate: float
    low: float
    high: float


Rates = Annotated[dict[str, float | None], Meta(description="`click_through`, `conversion` and `revenue_per_user`.")]
Lifts = Annotated[dict[str, Lift | None], Meta(description="For each rate; null while there is too little to go by.")]


class Day(Struct):
    """The report as it stood at the end of a day, in UTC."""

    day: date
    users: int
    rates: Rates
    lifts: Lifts


class VariantReport(Struct):
    variant: str
    share: float
    users: Annotated[int, Meta(description="Those who were shown this variant first.")]
    crossed_users: Annotated[int, Meta(description="Of those, who were also shown another, as after a login.")]
    lists: int
    impressions: Annotated[int, Meta(description="Items shown.")]
    clicks: Annotated[int, Meta(description="Impressions that were clicked.")]
    buyers: int
    purchases: Annotated[int, Meta(description="All that the users bought after their first list.")]
    revenue: float
    credited_purchases: Annotated[int, Meta(description="Those that are traced to a list.")]
    credited_revenue: float
    rates: Rates
    lifts: Lifts
    verdict: VariantVerdict
    days: Annotated[list[Day], Meta(description="The last is now.")]


class Split(Struct):
    """Whether the variants' users match their shares."""

    ok: bool
    p_value: float


class PlacementReport(Struct):
    """One experiment on a placement, or the placement's lists outside any experiment."""

    placement: str
    run: Annotated[str, Meta(description="Stands for the experiment's name, variants and shares.")]
    experiment: bool
    latest: Annotated[bool, Meta(description="False for an experiment that a later one has replaced.")]
    closed: Annotated[bool, Meta(description="It counts nothing more, as its users' memory was needed.")]
    since: datetime
    until: datetime
    control: str | None
    verdict: Verdict
    winner: str | None
    summary: str
    split: Split
    variants: Annotated[list[VariantReport], Meta(description="The control first.")]


class Report(Struct):
    confidence: float
    unreadable_request_ids: Annotated[int, Meta(description="Lists, clicks and purchases whose id was not ours.")]
    placements: list[PlacementReport]
