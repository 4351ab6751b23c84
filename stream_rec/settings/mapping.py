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
    types: dict[str, TypeWeight] = Field(
        default_factory=dict, description="Weights of event types, added to the built-in ones. 0 ignores a type."
    )
    weight: Paths = Field((), description="Where a number is that multiplies the type's weight.")
    negative: Paths = Field(
        (), description="Where a number below 0 or a status such as `refunded` marks an event to ignore. All count."
    )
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
