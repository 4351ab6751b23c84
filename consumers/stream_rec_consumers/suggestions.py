"""Guesses, from a sample of messages, the settings that would read them better."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import parse_path
from stream_rec.settings.presets import PRESETS
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.fields.tables import plain_name
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.mapping.event_types import EventTypes
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.mapping.times import as_milliseconds
from stream_rec_consumers.outcomes import Outcomes

Sample = Callable[[str], tuple[Values, Outcomes]]
"""A few messages with all their fields, parsed in the named format."""

_THINGS = "item|product|article|movie|video|content|track|song|page|listing"
_LIKELY_NAMES = {
    "user": r"(user|customer|visitor|member|account|client|session|anonymous)(id|key|uuid)?|uid",
    "item": rf"({_THINGS})s?(id|key|uuid)?|sku|asin|stockcode|iid",
    "time": r"(event|created|occurred|click|invoice)?(timestamp|time|ts|date|datetime|at)",
    "type": r"(event|action|behaviou?r|interaction|activity)(type|name)?|type",
}
_MARKS = {"debezium": r"(payload\.)?after\..*", "cloudevents": "specversion", "segment": "anonymousId"}
"""Fields that give a producer away, even where its users' own fields have other names than the preset's."""
_HARM_IF_OVERLOOKED = {
    "type": "every message is learnt as a click, impressions and removals too",
    "time": "events are taken in the order in which they come",
}
_YEAR_1990 = 631_152_000_000


def suggest(mapper: Mapper, sample: Sample, fields: Collection[str]) -> Iterator[str]:
    """Tries the default mapping, every preset, and a mapping guessed from the fields' names."""

    def accepted(given: dict[str, str] | MappingSettings) -> int:
        mapping = MappingSettings.model_validate(given)
        messages, outcomes = sample(mapping.format)
        candidate = mapper_for(mapper.settings, mapping, mapper.topic)
        candidate.time_formats = mapper.time_formats
        return candidate.map(messages, outcomes.copy(), {}).tally().accepted

    guess, now = _guess(fields), accepted(mapper.mapping)
    # A bare guess would accept more than a producer's preset, since it takes updates and page views for clicks.
    candidates = [*filter(accepted, _adapted_presets(fields))] or [{}, *({"preset": name} for name in PRESETS), guess]
    best = max(candidates, key=accepted)
    if accepted(best) > now:
        yield f"try: {_as_flags(best) or 'no mapping at all, since the default one fits'}"
    elif not accepted(best) and accepted({name: path for name, path in guess.items() if name != "type"}) > now:
        yield f"try: {_as_flags(guess)}"  # right, but for its event types
    elif not now and "user" not in guess and {"title", "name"} & {*map(plain_name, fields)}:
        yield f'if this is a catalogue, set role = "catalogue" under [source.topics.{json.dumps(mapper.topic)}]'


def _adapted_presets(fields: Collection[str]) -> Iterator[dict[str, str]]:
    """Those with the fewest changes first."""
    for preset, mark in _MARKS.items():
        if any(re.fullmatch(mark, path) for path in fields):
            roots = [f"{root}." if root != "$" else "" for root in MappingSettings(preset=preset).root]
            root = next((root for root in roots if any(path.startswith(root) for path in fields)), "")
            guess = _guess([path.removeprefix(root) for path in fields if path.startswith(root)])
            for changed in ((), ("item",), ("user",), ("user", "item")):
                yield {"preset": preset} | {name: guess[name] for name in changed if name in guess}


def overlooked(mapper: Mapper, messages: Values, outcomes: Outcomes, fields: Collection[str]) -> Iterator[str]:
    """A type or a time under a name that is not mapped. No count shows that, since every message is accepted."""
    default = MappingSettings()
    for setting, harm in _HARM_IF_OVERLOOKED.items():
        chosen = getattr(mapper.mapping, setting) != getattr(default, setting) or mapper.mapping.root != default.root
        if chosen or find(messages, mapper.paths[setting], outcomes == 0):
            continue
        for path in _likely_paths(setting, fields):
            values = find(messages, [parse_path(path)], outcomes == 0).first()
            if setting == "type":
                fits = EventTypes(mapper.mapping).read(values.text().values)[1].any()
            else:
                fits = (as_milliseconds(values.values, ["auto"]) > _YEAR_1990).any()
            if fits:
                yield f"{path} looks like the {setting} but is not mapped, so {harm}; try: {_as_flags({setting: path})}"
                break


def _as_flags(mapping: dict[str, str]) -> str:
    return " ".join(f"--set {shlex.quote(f'source.mapping.{key}={value}')}" for key, value in mapping.items())


def _guess(fields: Collection[str]) -> dict[str, str]:
    return {setting: path for setting in _LIKELY_NAMES for path in islice(_likely_paths(setting, fields), 1)}


def _likely_paths(setting: str, fields: Collection[str]) -> Iterator[str]:
    pattern = _LIKELY_NAMES[setting]
    for path in sorted(fields, key=lambda path: (path.count("."), not path.lower().endswith("id"))):
        steps = [plain_name(step) for step in path.split(".")]
        named = re.fullmatch(pattern, steps[-1]) or re.fullmatch(pattern, "".join(steps[-2:]))
        if named and re.fullmatch(r"\w[\w -]*(\.\w[\w -]*|\[\])*", path):
            yield path
