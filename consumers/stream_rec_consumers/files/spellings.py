"""Works out how a table spells its times, when it is neither ISO 8601 nor a count since 1970."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec_consumers.fields.values import as_text
from stream_rec_consumers.mapping.numbers import Floats
from stream_rec_consumers.mapping.times import as_milliseconds

_CLOCKS = ["", *(f"{gap}{clock}" for gap in (" ", ", ") for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"))]
_CLOCKS += [" %H:%M:%S.%f", " %H:%M:%S %z", " %H:%M:%S %Z"]
_PLAIN_DATES = ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y"]
_PLAIN_DATES += ["%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"]
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%y", "%Y")]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y")]
_DIGITS = {r"^(19|20)\d\d[01]\d[0-3]\d$": "%Y%m%d", r"^(19|20)\d\d[01]\d[0-3]\d{7}$": "%Y%m%d%H%M%S"}
_SAMPLE = 500
_YEAR_1900 = -2_208_988_800_000


def time_formats(name: str, columns: Iterator[pa.Array]) -> list[str]:
    """`columns` are the file's times, a batch at a time. It reads on only while day and month could be swapped."""
    first = next((column for column in columns if len(column)), None)
    if first is None or pa.types.is_timestamp(first.type):
        return ["auto"]
    sample = as_text(first[:: 1 + len(first) // _SAMPLE])
    for pattern, format in _DIGITS.items():
        if pc.all(pc.match_substring_regex(sample, pattern)).as_py():
            return [format]
    if 2 * _count(as_milliseconds(sample, ["auto"])) >= len(sample):
        return ["auto"]
    day_first, month_first = (_fitting(sample, dates) for dates in (_DAY_FIRST, _MONTH_FIRST))
    if not (day_first and month_first):
        return day_first or month_first or _fitting(sample, _PLAIN_DATES) or ["auto"]
    return _day_or_month_first(name, map(as_text, chain([first], columns)), day_first, month_first)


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
        f"set source.mapping.time_format to {days[0]!r} or {months[0]!r}"
    )


def _fitting(sample: pa.StringArray, dates: list[str]) -> list[str]:
    """The formats of the first date spelling that fits, the one that fits most first."""
    for date in dates:
        formats = [date + clock for clock in _CLOCKS]
        if _count(as_milliseconds(sample, formats)):
            return sorted(formats, key=lambda format: -_count(as_milliseconds(sample, [format])))
    return []


def _count(times: Floats) -> int:
    return int(np.count_nonzero(times > _YEAR_1900))
