"""Ids that were written as floating-point numbers: 5.010000e+02 is 501, and 1.23457E+11 has lost its last digits."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec_consumers.fields.search import Found, as_mask, bytes_of
from stream_rec_consumers.fields.values import EXACT_FLOATS, Rows

# Only a plus, or a point and Java's exponents from 7 up, tell a number from a hexadecimal id such as 12e4567.
_EXPONENT = r"^-?[0-9](([.,][0-9]{1,40})?[eE]\+[0-9]{1,3}|\.[0-9]{1,40}[eE]([7-9]|[1-9][0-9]))$"
_WHOLE_FROM_R = re.compile(r"\de\+05")
"""R writes 100000 as 1e+05, and no program rounds so short a number in this spelling."""
_MAY_BE_SECOND = np.isin(np.arange(256), list(b".,eE"))
_NONE = np.empty(0, np.intp)


def without_exponents(ids: Found) -> tuple[Found, Rows]:
    """The ids with those that still have all their digits as integers, and the places of the rounded ones."""
    if not ids or not len(places := _with_exponent(ids.values)):
        return ids, _NONE
    spelled = ids.values.take(places).dictionary_encode()
    integers = pa.array(map(_integer, spelled.dictionary.to_pylist()), pa.string()).take(spelled.indices)
    changed = np.zeros(len(ids), np.bool_)
    changed[places] = True
    values = pc.replace_with_mask(ids.values, changed, integers.fill_null(""))
    return Found(values, ids.rows), places[as_mask(integers.is_null())]


def _with_exponent(ids: pa.StringArray) -> Rows:
    """A regular expression on every id is slow, so it sees only those whose second byte could follow one digit."""
    text, offsets = bytes_of(ids)
    used = text[offsets[0] : offsets[-1]].tobytes()
    if b"+" not in used and b"." not in used:
        return _NONE
    firsts, seconds = (text.take(offsets[:-1] + at, mode="clip") for at in (0, 1))
    places = np.flatnonzero(_MAY_BE_SECOND[seconds] | (firsts == ord("-")))
    return places[as_mask(pc.match_substring_regex(ids.take(places), _EXPONENT))]


def _integer(text: str) -> str | None:
    """None if digits are missing. A fraction stays as it is."""
    number = Decimal(text.replace(",", "."))
    if number != number.to_integral_value():
        return text
    has_units_digit = int(number.as_tuple().exponent) <= 0 or _WHOLE_FROM_R.fullmatch(text)
    return str(int(number)) if has_units_digit and abs(number) < EXACT_FLOATS else None
