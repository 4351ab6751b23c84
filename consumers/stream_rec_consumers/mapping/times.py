"""Times in any unit or spelling, as milliseconds since 1970. A time with no zone is UTC."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec.events.epoch import MILLISECONDS_IN, whole_milliseconds
from stream_rec_consumers.mapping.numbers import Floats, as_numbers, cast_to_floats, convert_texts, numbers_or_nans

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

YEAR_1900 = -2_208_988_800_000
"""`%Y` also takes two digits, for a year of the first century."""
CLOCKS = ["", *(f"{gap}{clock}" for gap in (" ", ", ") for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"))]
CLOCKS += [" %H:%M:%S.%f", " %H:%M:%S %z", " %H:%M:%S %Z"]
PLAIN_DATES = ["%d.%m.%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%y"]
PLAIN_DATES += ["%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"]
"""Those that have only one reading."""

_PLAIN_FORMATS = [date + clock for date in PLAIN_DATES for clock in CLOCKS]
_LIKE_A_PLAIN_DATE = r"^(\d{4}[/.-]\d\d?[/.-]\d|\d\d?\.\d\d?\.\d|\d\d?[ -]\pL{3}|\pL{3,9},? \d).{0,40}$"
_FOURTEEN_DIGITS = range(19 * 10**12, 21 * 10**12)
"""Such as 20240521093000. As milliseconds, they would be in the 26th century."""
_SPREADSHEET_DAY_OF_1970 = 25_569
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = (
    (time.replace(tzinfo=UTC) - _EPOCH) // timedelta(milliseconds=1) for time in (datetime.min, datetime.max)
)
_ZONE = re.compile(r"[T ].*[Z+-]")
_BEYOND_ARROW = r"(\.\d{6})\d+| UTC$"


def as_milliseconds(column: pa.Array, formats: Sequence[str]) -> Floats:
    """Whole numbers, or NaN for what is no time.

    `formats` holds strptime formats, then `auto` or a unit for the values that fit none. Either may be left out.
    """
    patterns, unit = (formats, None) if "%" in formats[-1] else (formats[:-1], formats[-1])
    if pa.types.is_timestamp(column.type):
        times = _from_timestamps(column)
    elif unit == "spreadsheet":  # to the second, since few decimals are exported
        times = np.round((as_numbers(column) - _SPREADSHEET_DAY_OF_1970) * 86_400) * 1000
    elif patterns:
        times = _from_formatted(column.cast(pa.string()), patterns)
        if unit and (others := ~(times > YEAR_1900)).any():
            times = times.copy()
            times[others] = as_milliseconds(column.filter(others), [unit])
    else:
        times = from_standard(column, formats[-1])
        if pa.types.is_string(column.type) and (others := np.isnan(times)).any():
            times[others] = _from_plain_dates(column.filter(others))
        if unit == "auto" and (digits := (times >= _FOURTEEN_DIGITS.start) & (times < _FOURTEEN_DIGITS.stop)).any():
            dates = _from_formatted(pa.array(times[digits].astype(np.int64)).cast(pa.string()), ["%Y%m%d%H%M%S"])
            times[digits] = np.where(np.isnan(dates), times[digits], dates)
    return np.where((times >= _EARLIEST) & (times <= _LATEST), times, math.nan)


def from_standard(column: pa.Array, unit: str) -> Floats:
    """Reads ISO 8601 and counts since 1970."""
    if not pa.types.is_string(column.type) or not len(column):
        return whole_milliseconds(as_numbers(column), unit)
    return convert_texts(column, lambda texts: _from_alike(texts, unit), lambda texts: _from_unlike(texts, unit))


def _from_plain_dates(texts: pa.StringArray) -> Floats:
    times = np.full(len(texts), math.nan)
    if (likely := pc.match_substring_regex(texts, _LIKE_A_PLAIN_DATE).to_numpy(zero_copy_only=False)).any():
        times[likely] = _from_formatted(texts.filter(likely), _PLAIN_FORMATS)
    return np.where(times > YEAR_1900, times, math.nan)


def _from_timestamps(column: pa.Array) -> Floats:
    ticks = column.view(pa.int64()).to_numpy()
    if column.type.unit == "s":
        return np.asarray(ticks * 1e3)
    return np.asarray(ticks // round(1 / MILLISECONDS_IN[column.type.unit]), np.float64)


def _from_alike(texts: pa.StringArray, unit: str) -> Floats:
    """Raises ArrowInvalid unless all are spelled like the first."""
    first = texts[0].as_py()[:64]
    if first[4:5] != "-":
        return whole_milliseconds(cast_to_floats(texts), unit)
    if re.search(_BEYOND_ARROW, first):
        texts, first = pc.replace_substring_regex(texts, _BEYOND_ARROW, r"\1"), first.removesuffix(" UTC")
    return _from_timestamps(texts.cast(pa.timestamp("us", "UTC" if _ZONE.search(first) else None)))


def _from_unlike(texts: list[str], unit: str) -> Floats:
    times = whole_milliseconds(numbers_or_nans(texts), unit)
    for at in np.flatnonzero(np.isnan(times)).tolist():
        times[at] = _from_iso(texts[at])
    return times


def _from_iso(text: str) -> float:
    try:
        time = datetime.fromisoformat(text.strip().removesuffix(" UTC"))
    except ValueError:
        return math.nan
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def _from_formatted(texts: pa.StringArray, formats: Sequence[str]) -> Floats:
    import duckdb  # slow to import, and most topics never need it

    with _database().cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'").register("spelled", pa.table({"text": texts}))
        try:
            query = cursor.sql("SELECT epoch_ms(try_strptime(text, ?)) FROM spelled", params=[list(formats)])
            times: pa.Table = query.to_arrow_table()
        except duckdb.InvalidInputException as error:
            raise InputError(f"time_format cannot be used: {str(error).splitlines()[0]}") from None
        return cast_to_floats(times.column(0).combine_chunks())


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config={"threads": 1, "temp_directory": ""})
