"""How the messages of one topic or file become events: `[source.mapping]`, or `[source.topics.NAME]`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stream_rec.settings.paths import TOP, parse_path
from stream_rec.settings.presets import PRESETS
from stream_rec.settings.section import Section


def _as_texts(given: object) -> object:
    """One value stands for a list of one, and a column number for its text."""
    values = given if isinstance(given, list | tuple) else [given]
    return [str(value) if isinstance(value, int) else value for value in values]


def _check_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        parse_path(path)
    return paths


def _check_roots(roots: tuple[str, ...]) -> tuple[str, ...]:
    _check_paths(tuple(root for root in roots if root != TOP))
    return roots or (TOP,)


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
Paths = Annotated[Texts, AfterValidator(_check_paths)]
Roots = Annotated[Texts, AfterValidator(_check_roots)]
TypeWeight = Annotated[float, Field(ge=0, le=1000)]
AttributeType = Literal["number", "text", "boolean", "time", "list", "skip"]
TypeName = Literal["view", "cart", "purchase", "cart_removal", "dislike", "return", "shown"]


class MappingSettings(Section):
    """A setting that takes paths takes one or a list, of which the first that holds a value is used."""

    preset: str | None = Field(None, description=f"Defaults for a known producer: {', '.join(PRESETS)}.")
    role: Literal["events", "catalogue"] = Field("events", description="What the messages are.")
    format: Literal["json", "tsv"] = Field(
        "json", description="Of messages that no Schema Registry describes. Paths into `tsv` start at a column number."
    )
    root: Roots = Field((TOP,), description="The envelope that the other paths are inside. `$` is the whole message.")
    user: Paths = Field(("user_id",), min_length=1, description="Where the user's id is.")
    item: Paths = Field(
        ("item_id",), min_length=1, description="Where the item's id is. A path through `[]` gives several items."
    )
    time: Paths = Field(("timestamp",), description="Where the time is. Without one, the Kafka timestamp is used.")
    time_format: str = Field(
        "auto",
        pattern=r"^(auto|s|ms|us|ns|spreadsheet|.*%.*)$",
        description="`s`, `ms`, `us`, `ns`, `spreadsheet` (days) or a strptime format. `auto` tells numbers by size.",
    )
    type: Paths = Field(("event_type",), description="Where the event's type is.")
    types: dict[str, TypeWeight | TypeName] = Field(
        default_factory=dict,
        description="Further event types: what each means, such as `purchase`, or its weight. 0 ignores a type.",
    )
    default_type: TypeName | None = Field(None, description="What an event that names no type means.")
    weight: Paths = Field((), description="Where a number is that multiplies the type's weight.")
    negative: Paths = Field(
        (), description="Where a number below 0 or a status such as `refunded` marks a return or a dislike. All count."
    )
    rating: Paths = Field((), description="Where a rating is. One below `dislike_below` makes the event a dislike.")
    dislike_below: float = Field(3, allow_inf_nan=False, description="The lowest rating that is no dislike.")
    order: Paths = Field(("order_id", "transaction_id"), description="Where the id of a purchase's order is.")
    price: Paths = Field(("price", "unit_price"), description="Where the price of one unit is.")
    quantity: Paths = Field(("quantity",), description="Where the number of units is. One below 0 marks a return.")
    revenue: Paths = Field(("revenue",), description="Where the total of a line or an order is, if there is no price.")
    request: Paths = Field(("request_id",), description="Where the id is of the answer that was shown or clicked.")
    shown: Paths = Field(
        ("items[].item_id", "items[].id", "items[]", "item_ids[]"),
        description="Where a shown list's items are, in order, if not at `item`.",
    )
    position: Paths = Field(("position",), description="Where the place is of an impression that comes alone.")
    first_position: int = Field(1, ge=0, le=1, description="The `position` of the top of a list.")
    clicked: Paths = Field((), description="Where a flag is that says that an impression was clicked.")
    event_id: Paths = Field((), description="Where the producer's id for the event is, to drop its duplicates.")
    event_source: Paths = Field((), description="Where the producer's name is, if each producer counts its own ids.")
    operation: Paths = Field((), description="Where a change log's operation is. Only `c` and `r` are new events.")
    deleted: Paths = Field(("__deleted",), description="Where a flag is that marks a change log's row as deleted.")
    forget_types: Texts = Field(("forget", "forget_user"), description="Event types that erase the user.")
    merge_types: Texts = Field(("alias", "identify", "merge"), description="Event types that merge an anonymous id.")
    anonymous: Paths = Field(("anonymous_id", "previous_id"), description="Where a merge's anonymous id is.")
    merge_on_any_event: bool = Field(
        False, description="Whether an event of any type that holds a user's id and an anonymous one merges the two."
    )
    title: Paths = Field(("title", "name"), description="Catalogue: where the title is.")
    categories: Paths = Field(
        ("categories", "category", "tags"), description="Catalogue: where categories are. All of these paths count."
    )
    category_separator: str = Field("|", min_length=1, description="Catalogue: what parts the categories in one text.")
    available: Paths = Field(("available", "in_stock"), description="Catalogue: where availability is.")
    description: Paths = Field(("description", "body_html"), description="Catalogue: where the description is.")
    vector: Paths = Field(("vector", "embedding"), description="Catalogue: where the item's own vector is.")
    attributes: dict[str, AttributeType] = Field(
        default_factory=dict,
        description="Catalogue: the types of attributes whose values mislead. `skip` drops one; `*` is the rest.",
    )
    decimal_mark: Literal[".", ","] | None = Field(None, description="Catalogue: settles numbers such as `1,234`.")
    partial: bool = Field(
        True,
        description="Catalogue: a message changes only what it names. With `false`, it replaces all that is known.",
    )

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, given: Any) -> Any:
        preset = given.get("preset") if isinstance(given, dict) else None
        if not isinstance(preset, str):
            return given
        if preset not in PRESETS:
            raise ValueError(f"there is no preset {preset!r}; use one of {', '.join(PRESETS)}")
        merged = PRESETS[preset] | given
        if "event_id" in given and "event_source" not in given:
            merged.pop("event_source", None)  # it qualifies only the preset's own ids
        if isinstance(given.get("types"), dict):
            merged["types"] = PRESETS[preset].get("types", {}) | given["types"]
        return merged
