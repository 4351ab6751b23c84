"""Finds the fields that a mapping must not leave out. No count shows those, since every message is accepted."""

import numpy as np

from stream_rec.errors import InputError
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.time_formats import time_formats
from stream_rec_consumers.outcomes import Mask, Outcome, Outcomes
from stream_rec_consumers.suggestions.guess import Guess
from stream_rec_consumers.suggestions.names import name_score
from stream_rec_consumers.suggestions.sample import Sample, SampledField, fields_of
from stream_rec_consumers.suggestions.suggest import given_settings, how_to_set, needs_a_format

_HARM_IF_UNMAPPED = {
    "type": "holds event types but is not mapped, so impressions and dislikes would be learnt as clicks",
    "time": "holds times but is not mapped, so events would be learnt in the wrong order or at the wrong time",
    "negative": "marks returns, refunds or votes against but is not mapped, so they would be learnt as clicks",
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
            for setting in ("user", "item", "weight", "quantity", "rating", "clicked", *_HARM_IF_UNMAPPED):
                self._guess.keep(setting)

    def problem(self, *, is_file: bool) -> str | None:
        """Says what would be learnt wrongly, and which setting settles it. A file works out its own `time_format`."""
        if not (guess := self._guess):
            return None
        fixes: dict[str, list[str]] = {}
        for setting in ("type", "time"):
            if not self._says_none(setting) and len(np.unique(guess.found(setting).rows)) < self._half:
                for field in [field for field, _ in guess.candidates(setting) if len(field.holders) > self._half][:1]:
                    fixes[setting] = [field.path]
        if marks := [field.path for field in self._may_be_negative() if field.negatives > 1]:
            fixes["negative"] = marks
        if fixes:
            return _explain(self._mapper, fixes)
        if is_file or self._mapper.time_formats != ["auto"] or not needs_a_format(times := guess.found("time")):
            return None
        try:
            format = time_formats(self._mapper.topic, iter([times.values]))[0]
        except InputError as error:
            return str(error)
        setting = how_to_set(self._mapper, {"time_format": format})
        return None if format == "auto" else f"{self._mapper.topic}: its times can be read in two ways; add {setting}"

    def watched(self) -> list[str]:
        """The paths, under the mapping's root, at which a later row may mark a return that nothing would leave out."""
        return [field.path for field in self._may_be_negative()]

    def explain_watched(self) -> str:
        return _explain(self._mapper, {"negative": self.watched()})

    def _may_be_negative(self) -> list[SampledField]:
        if not self._guess or "negative" in self._mapper.mapping.model_fields_set:
            return []
        return [field for field in self._guess.free if name_score(field.path, "negative") > 0]

    def _says_none(self, setting: str) -> bool:
        mapping = self._mapper.mapping
        if setting == "type" and (mapping.default_type or mapping.clicked):
            return True
        return setting in mapping.model_fields_set and not getattr(mapping, setting)


def usable(outcomes: Outcomes) -> Mask:
    """The messages that are learnt, or would be if their time could be read."""
    mask: Mask = (outcomes == Outcome.ACCEPTED) | (outcomes == Outcome.BAD_TIME)
    return mask


def _explain(mapper: Mapper, fixes: dict[str, list[str]]) -> str:
    harms = "; ".join(f"{' or '.join(paths)} {_HARM_IF_UNMAPPED[setting]}" for setting, paths in fixes.items())
    add = how_to_set(mapper, {setting: paths if paths[1:] else paths[0] for setting, paths in fixes.items()})
    none = how_to_set(mapper, {setting: [] for setting in fixes})
    return f"{mapper.topic}: {harms}. Add {add}, or, to say that there is none, {none}"
