"""Works out from a whole column how its times are spelled, where one value alone does not tell."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec_consumers.fields.values import as_text
from stream_rec_consumers.mapping.numbers import Floats
from stream_rec_consumers.mapping.times import CLOCKS, PLAIN_DATES, YEAR_1900, as_milliseconds, from_standard

_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/-" for year in ("%y", "%Y")]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y")]
_EIGHT_DIGITS = r"^(19|20)\d\d[01]\d[0-3]\d$"
NEEDS_A_FORMAT = rf"{_EIGHT_DIGITS}|^\d\d?[/-]\d\d?[/-](\d\d|\d{{4}})($|[ ,])"
"""20240521 may be a count of seconds, and 05/06/2024 is in May or June."""
SPREADSHEET_DAYS = r"^(3[6-9]|4\d|5[0-4])\d{3}([.,]\d+)?$"
"""From 1998 to 2050. They could also be a count that gives only an order."""
_SAMPLE = 500


def time_formats(name: str, columns: Iterator[pa.Array]) -> list[str]:
    """Returns the formats for `as_milliseconds`, the commonest first. Raises InputError if there are two readings.

    `columns` are the times, a batch at a time. It reads on only while day and month could be swapped.
    """
    first = next((column for column in columns if len(column)), None)
    if first is None or pa.types.is_timestamp(first.type):
        return ["auto"]
    sample = as_text(first[:: 1 + len(first) // _SAMPLE])
    if pc.all(pc.match_substring_regex(sample, _EIGHT_DIGITS)).as_py():
        return ["%Y%m%d"]
    if pc.all(pc.match_substring_regex(sample, SPREADSHEET_DAYS)).as_py():
        raise InputError(
            f"{name} has times such as {sample[0].as_py()}; set its mapping's time_format to 'spreadsheet' "
            "if those are a spreadsheet's days, or to 's' if they are seconds or only give an order"
        )
    if 2 * _count(from_standard(sample, "auto")) >= len(sample):
        return ["auto"]
    day_first, month_first = (_fitting(sample, dates) for dates in (_DAY_FIRST, _MONTH_FIRST))
    if day_first and month_first:
        return [*_day_or_month_first(name, map(as_text, chain([first], columns)), day_first, month_first), "auto"]
    return [*(day_first or month_first or _fitting(sample, PLAIN_DATES)), "auto"]


def _day_or_month_first(name: str, columns: Iterator[pa.Array], days: list[str], months: list[str]) -> list[str]:
    unclear = None
    for column in columns:
        texts = column.unique()
        by_day, by_month = as_milliseconds(texts, days), as_milliseconds(texts, months)
        only_day, only_month = _count(by_day[np.isnan(by_month)]), _count(by_month[np.isnan(by_day)])
        if bool(only_day) != bool(only_month):
            return days if only_day else months
        if len(differing := np.flatnonzero(np.abs(by_day - by_month) > 0 if not only_day else np.isnan(by_day))):
            unclear = unclear or texts[int(differing[0])].as_py()
    if unclear is None:
        return days
    raise InputError(
        f"{name} has times such as {unclear!r}, and it is unclear whether the day or the month comes first; "
        f"set its mapping's time_format to {days[0]!r} or {months[0]!r}"
    )


def _fitting(sample: pa.StringArray, dates: list[str]) -> list[str]:
    """The formats of the first date spelling that fits, the one that fits most first."""
    for date in dates:
        formats = [date + clock for clock in CLOCKS]
        if _count(as_milliseconds(sample, formats)):
            return sorted(formats, key=lambda format: -_count(as_milliseconds(sample, [format])))
    return []


def _count(times: Floats) -> int:
    return int(np.count_nonzero(times > YEAR_1900))
