"""Ranks the fields of a sample for each setting of a mapping, by their names and their values."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream_rec.settings.paths import RECORD_NAME
from stream_rec_consumers.mapping.time_formats import SPREADSHEET_DAYS
from stream_rec_consumers.suggestions.names import CERTAIN, is_named_as_id, name_score, type_weight
from stream_rec_consumers.suggestions.sample import NEARLY_ALL, SampledField

ENOUGH_VALUES = 20
"""Among fewer, it means little that none repeats, or that all are the same."""
YES = r"(?i)(1|1\.0|true|yes)$"
_COVERAGE_POINTS = 3
_POINTS_A_LEVEL = 0.3
_MOST_TYPES = 500
_NAMED = ("user", "item", "title", "categories", "rating", "negative", "attribute")
_ID_SHAPES = {"user": r"(?i)[^@ ]+@[^@ ]+$|(u|user|cust\w*)[-_]?\d+$", "item": r"(?i)B0\w{8}$|(i|item|sku|p)[-_]?\d+$"}


class Candidate(NamedTuple):
    field: SampledField
    score: float


def ranked(fields: Sequence[SampledField], setting: str) -> list[Candidate]:
    """The fields that could be the setting's, the likeliest first. Of equals, the earlier field comes first."""
    candidates = []
    for field in fields:
        named = name_score(field.path, setting)
        if named >= 0 and (fit := _FITS.get(setting, _by_name)(field, named)) > 0:
            score = fit + _COVERAGE_POINTS * field.coverage - _POINTS_A_LEVEL * field.path.count(".")
            candidates.append(Candidate(field, score))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def unnamed_ids(fields: Sequence[SampledField], setting: str) -> list[Candidate]:
    """The fields that could be a user's or an item's id, of those whose names say nothing."""

    def score(field: SampledField) -> float:
        shaped = sum((1 if name == setting else -1) * field.share(shape) for name, shape in _ID_SHAPES.items())
        # A rating or a code, unless it is the first few users of a file that is sorted by user.
        few = len(field.counts) == 1 or field.share(r"\d(\.0)?$") == 1
        few &= len(field.found) >= ENOUGH_VALUES and not (setting == "user" and field is fields[0])
        return 2 * (shaped - few - field.share(r".* ")) + _COVERAGE_POINTS * field.coverage

    ids = [
        Candidate(field, round(score(field)))
        for field in fields
        if field.could_be_id and not is_counter(field) and not any(name_score(field.path, name) > 0 for name in _NAMED)
    ]
    return sorted(ids, key=lambda candidate: -candidate.score)


def is_unique(field: SampledField) -> bool:
    return field.distinct_share >= NEARLY_ALL


def never_repeats(field: SampledField) -> bool:
    return field.distinct_share == 1 and len(field.found) >= ENOUGH_VALUES


def is_counter(field: SampledField) -> bool:
    """Whether it numbers the rows, as a data frame's index does."""
    numbers = field.numbers
    return len(numbers) >= ENOUGH_VALUES and bool((numbers[1:] > numbers[:-1]).all())


def is_flag(field: SampledField) -> bool:
    return name_score(field.path, "flag") > 0 and field.share(rf"{YES}|(0|-1)(\.0)?$|(false|no)$") == 1


def _by_name(field: SampledField, named: float) -> float:
    return named


def _as_id(field: SampledField, named: float) -> float:
    constant = len(field.counts) == 1 and len(field.found) >= ENOUGH_VALUES
    return max(named - 3 * constant - never_repeats(field), 0.1) if named and field.could_be_id else 0


def _as_time(field: SampledField, named: float) -> float:
    """Any number of ten digits passes for a time, so one with no such name must at least vary and be no id."""
    if not named and (is_named_as_id(field.path) or (len(field.counts) == 1 and field.share(r"[\d.]+$"))):
        return 0
    fits = field.holds_times or (named and field.share(SPREADSHEET_DAYS) == 1)
    return (named or 1) + field.distinct_share / 2 if fits else 0


def _as_type(field: SampledField, named: float) -> float:
    names = field.counts
    if len(names) > _MOST_TYPES or (len(field.found) >= ENOUGH_VALUES and is_unique(field)):
        return 0
    if is_flag(field):
        return 1
    weights = [type_weight(name) for name in names if not re.search(r"[/@]|\d\d", name)]
    known = (len(weights) - weights.count(None)) / len(names)
    certain = named >= CERTAIN or (field.path == RECORD_NAME and len(names) > 1)
    return named + 5 * known if certain or (named and known) or (known > 0.5 and any(weights)) else 0


def _as_negative(field: SampledField, named: float) -> float:
    """An order's quantity or status is mapped even if the sample has no return, since one will come."""
    return named if named >= CERTAIN or (named and field.negatives) else 0


def _as_title(field: SampledField, named: float) -> float:
    return named or (field.path.isdecimal() and field.share(r"[^|]*[^\W\d][^|]* ") > 0.3 and is_unique(field))


def _as_categories(field: SampledField, named: float) -> float:
    return named or (field.path.isdecimal() and field.share(r"[^|]{1,40}\|[^|]{1,40}(\||$)") > 0.1)


_FITS: dict[str, Callable[[SampledField, float], float]] = {
    "user": _as_id,
    "item": _as_id,
    "time": _as_time,
    "type": _as_type,
    "negative": _as_negative,
    "title": _as_title,
    "categories": _as_categories,
}
