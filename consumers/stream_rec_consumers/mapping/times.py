"""Times in any unit or spelling, as milliseconds since 1970. A time with no zone is UTC."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec.events.epoch import MILLISECONDS_IN, whole_milliseconds
from stream_rec_consumers.mapping.numbers import Floats, as_numbers, cast_to_floats, convert_texts, numbers_or_nans

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = (
    (time.replace(tzinfo=UTC) - _EPOCH) // timedelta(milliseconds=1) for time in (datetime.min, datetime.max)
)
_ZONE = re.compile(r"[T ].*[Z+-]")
_BEYOND_ARROW = r"(\.\d{6})\d+| UTC$"


def as_milliseconds(column: pa.Array, formats: Sequence[str]) -> Floats:
    """Whole numbers, or NaN for what is no time. `formats` is `auto`, one unit, or any number of strptime formats."""
    times = _read(column, formats)
    return np.where((times >= _EARLIEST) & (times <= _LATEST), times, math.nan)


def _read(column: pa.Array, formats: Sequence[str]) -> Floats:
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(column)
    if "%" in formats[0]:
        return _from_formatted(column.cast(pa.string()), formats)
    unit = formats[0]
    if not pa.types.is_string(column.type) or not len(column):
        return whole_milliseconds(as_numbers(column), unit)
    return convert_texts(column, lambda texts: _from_alike(texts, unit), lambda texts: _from_unlike(texts, unit))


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

    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'UTC'").register("spelled", pa.table({"text": texts}))
        try:
            query = database.sql("SELECT epoch_ms(try_strptime(text, ?)) FROM spelled", params=[list(formats)])
            times: pa.Table = query.to_arrow_table()
        except duckdb.InvalidInputException as error:
            raise InputError(f"time_format cannot be used: {str(error).splitlines()[0]}") from None
        return cast_to_floats(times.column(0).combine_chunks())
