"""Finds the fields that a mapping must not leave out. No count shows those, since every message is accepted."""

import numpy as np

from stream_rec.errors import InputError
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.time_formats import time_formats
from stream_rec_consumers.outcomes import Mask, Outcome, Outcomes
from stream_rec_consumers.suggestions.guess import Guess
from stream_rec_consumers.suggestions.names import name_score
from stream_rec_consumers.suggestions.sample import Sample, fields_of
from stream_rec_consumers.suggestions.suggest import given_settings, how_to_set, needs_a_format

_HARM_IF_UNMAPPED = {
    "type": "holds event types but is not mapped, so impressions and dislikes would be learnt as clicks",
    "time": "holds times but is not mapped, so events would be learnt in the wrong order or at the wrong time",
    "weight": "has negative values but is not mapped, so returns would be learnt as clicks",
}


class UnmappedFields:
    """Most of the sample must have a field, so that a few stray messages decide nothing."""

    def __init__(self, mapper: Mapper, sample: Sample) -> None:
        self._mapper, self._guess = mapper, None
        if mapper.mapping.role == "events":
            messages, outcomes = sample(mapper.mapping.format)
            wanted = usable(mapper.map(messages, outcomes.copy(), {}).outcomes)
            wanted = wanted if wanted.any() else outcomes == 0
            self._half = wanted.sum() / 2
            self._guess = Guess(messages, wanted, fields_of(messages, wanted), given_settings(mapper.mapping))
            for setting in ("user", "item", *_HARM_IF_UNMAPPED):
                self._guess.keep(setting)

    def problem(self, *, is_file: bool) -> str | None:
        """Says what would be learnt wrongly, and which setting settles it. A file works out its own `time_format`."""
        if not (guess := self._guess):
            return None
        fixes = {}
        for setting in _HARM_IF_UNMAPPED:
            if not self._says_none(setting) and len(np.unique(guess.found(setting).rows)) < self._half:
                for field in [field for field, _ in guess.candidates(setting) if len(field.holders) > self._half][:1]:
                    if setting != "weight" or np.count_nonzero(field.numbers < 0) > 1:
                        fixes[setting] = field.path
        if fixes:
            return explain_unmapped(self._mapper, fixes)
        if is_file or self._mapper.time_formats != ["auto"] or not needs_a_format(times := guess.found("time")):
            return None
        try:
            format = time_formats(self._mapper.topic, iter([times.values]))[0]
        except InputError as error:
            return str(error)
        setting = how_to_set(self._mapper, {"time_format": format})
        return None if format == "auto" else f"{self._mapper.topic}: its times can be read in two ways; add {setting}"

    def quantities(self) -> list[str]:
        """The paths, under the mapping's root, at which a negative value would be a return learnt as a click."""
        if not self._guess or "weight" in self._mapper.mapping.model_fields_set:
            return []
        return [field.path for field in self._guess.free if name_score(field.path, "weight") > 0]

    def _says_none(self, setting: str) -> bool:
        mapping = self._mapper.mapping
        return setting in mapping.model_fields_set and not getattr(mapping, setting)


def usable(outcomes: Outcomes) -> Mask:
    """The messages that are learnt, or would be if their time could be read."""
    mask: Mask = (outcomes == Outcome.ACCEPTED) | (outcomes == Outcome.BAD_TIME)
    return mask


def explain_unmapped(mapper: Mapper, fixes: dict[str, str]) -> str:
    harms = "; ".join(f"{path} {_HARM_IF_UNMAPPED[setting]}" for setting, path in fixes.items())
    none = how_to_set(mapper, {setting: [] for setting in fixes})
    return f"{mapper.topic}: {harms}. Add {how_to_set(mapper, fixes)}, or, to say that there is none, {none}"
