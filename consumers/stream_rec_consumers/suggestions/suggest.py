"""Suggests a mapping, having tried it on the sample."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from stream_rec.errors import InputError
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.presets import PRESETS
from stream_rec.source.inspection import Suggestion
from stream_rec_consumers.fields.search import Found
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.mapping.catalogue import CatalogueMapper
from stream_rec_consumers.mapping.event_types import EventTypes
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.mapping.time_formats import NEEDS_A_FORMAT, time_formats
from stream_rec_consumers.suggestions.guess import Guess, as_flags
from stream_rec_consumers.suggestions.sample import Sample, SampledField, fields_of

_PRESET_FIELDS = {
    "debezium": r"(payload\.)?(after\..*|__op|__deleted)",
    "connect": r"schema\.type",
    "cloudevents": r"specversion|@header\.ce_type",
    "segment": r"(batch\[\]\.)?(anonymousId|messageId)",
    "ga4": "user_pseudo_id",
    "snowplow": "126",
}
"""The field that gives a producer away, even where its users' own fields have other names than the preset's."""


def suggest(mapper: Mapper, sample: Sample, *, is_file: bool) -> Suggestion | None:
    """None if the sample has no fields that could be ids. A file works out its own `time_format`."""
    for guess in _guesses(mapper.mapping, sample):
        settings, problem = guess.settings, None
        trial = mapper_for(mapper.settings, guess.mapping, mapper.topic)
        try:
            if trial.time_formats == ["auto"]:
                trial.time_formats = time_formats(mapper.topic, iter([(times := guess.found("time")).values]))
                if not is_file and needs_a_format(times):
                    settings["time_format"] = trial.time_formats[0]
        except InputError as error:
            problem = str(error)
        messages, outcomes = sample(trial.mapping.format)
        if isinstance(trial, CatalogueMapper) and isinstance(messages, TableValues):
            trial.attributes.expect(True, messages.text_columns())
        decoded = trial.map(messages, outcomes.copy(), {})
        types = type_counts(guess) if trial.mapping.role == "events" else {}
        if types and not any(weight for _, weight, _ in types.values()):
            example = how_to_set(mapper, {"types": {next(iter(types)): 1}})
            problem = f"none of the event types is known to show interest; give weights to those that do: {example}"
        if len(decoded.events) or problem:
            return Suggestion(_shortest(settings), decoded.tally(), decoded.events, types, guess.alternatives, problem)
    return None


def type_counts(guess: Guess) -> dict[str, tuple[int, float, str]]:
    """How often each event type occurs, its weight and its meaning, the commonest first."""
    known = EventTypes(guess.mapping)
    counts = Counter(guess.found("type").values.to_pylist())
    return {name: (count, (each := known.meaning(name)).weight, each.name) for name, count in counts.most_common()}


def how_to_set(mapper: Mapper, settings: Mapping[str, Any]) -> str:
    """As flags, unless the topic has a table of its own, on which `source.mapping` has no effect."""
    for name, mapping in mapper.settings.topics.items():
        if mapping is mapper.mapping and settings:
            pairs = ", ".join(
                f"{key} = {json.dumps(value, separators=(', ', ' = '))}" for key, value in settings.items()
            )
            return f"{pairs} under [source.topics.{json.dumps(name)}]"
    return as_flags(settings)


def needs_a_format(times: Found) -> bool:
    return 2 * sum(bool(re.match(NEEDS_A_FORMAT, text)) for text in times.values.to_pylist()) > len(times)


def _guesses(mapping: MappingSettings, sample: Sample) -> Iterator[Guess]:
    """The likeliest first: events by their names, a catalogue, events by their values, a log of catalogue changes."""
    given = given_settings(mapping)
    for format in dict.fromkeys((mapping.format, "json", "tsv")):
        messages, outcomes = sample(format)
        fields = fields_of(messages, outcomes == 0) if (outcomes == 0).any() else []
        for start in _starts(given | {"format": format}, fields):
            for role, loose in (("events", False), ("catalogue", False), ("events", True), ("catalogue", True)):
                if given.get("role", role) == role:
                    guess = Guess(messages, outcomes == 0, fields, start)
                    if role == "events":
                        found = guess.choose_events(by_values=loose)
                    else:
                        found = guess.choose_catalogue(unique=not loose)
                    if found:
                        yield guess


def _starts(given: dict[str, Any], fields: list[SampledField]) -> Iterator[dict[str, Any]]:
    """The user's settings with each preset that the fields point to, and then with none."""
    presets = [name for name, path in _PRESET_FIELDS.items() if any(re.fullmatch(path, each.path) for each in fields)]
    if "preset" in given and (presets or given["preset"] not in _PRESET_FIELDS):
        yield given
    plain = {key: value for key, value in given.items() if key != "preset"}
    for preset in presets if "root" not in given else ():
        yield {"preset": preset} | plain | {"format": PRESETS[preset].get("format", plain["format"])}
    yield plain


def given_settings(mapping: MappingSettings) -> dict[str, Any]:
    """What the user has set, without what their preset has."""
    base = MappingSettings(preset=mapping.preset)
    values = mapping.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if mapping.preset:
        values["types"] = {name: weight for name, weight in mapping.types.items() if base.types.get(name) != weight}
    return {
        key: value
        for key, value in values.items()
        if key == "preset" or key not in base.model_fields_set or getattr(base, key) != getattr(mapping, key)
    }


def _shortest(settings: dict[str, Any]) -> dict[str, Any]:
    """In the manual's order, and without what would hold anyway. That nothing is negative is worth saying."""
    mapping, base = MappingSettings(**settings), MappingSettings(preset=settings.get("preset"))
    return {
        key: value[0] if isinstance(value := settings[key], list) and len(value) == 1 else value
        for key in MappingSettings.model_fields
        if key in settings and (key in ("preset", "negative") or getattr(mapping, key) != getattr(base, key))
    }
