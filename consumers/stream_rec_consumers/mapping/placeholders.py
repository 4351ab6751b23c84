"""What Debezium sends in place of a long PostgreSQL value that an update did not change."""

from base64 import b64encode
from hashlib import md5
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow.compute as pc

from stream_rec_consumers.fields.search import Found, as_mask
from stream_rec_consumers.fields.values import Rows

_PLACEHOLDER = b"__debezium_unavailable_value"
_AS_UUID = UUID(bytes=md5(_PLACEHOLDER, usedforsecurity=False).digest(), version=3)
_SPELLINGS = f"{_PLACEHOLDER.decode()}|{b64encode(_PLACEHOLDER).decode()}|{_AS_UUID}"
"""In a column of text, of bytes, and of UUIDs. An array of numbers holds the placeholder's bytes."""
_TEXTS = (*_SPELLINGS.split("|"), _PLACEHOLDER)


def is_placeholder(value: str | bytes | list[Any]) -> bool:
    if type(value) is list:
        return bool(value) and (value[0] in _TEXTS or value == list(_PLACEHOLDER))
    return value in _TEXTS


def with_placeholder(found: Found) -> Rows:
    """The rows whose texts hold the placeholder."""
    rows = found.rows[as_mask(pc.match_substring_regex(found.values, _SPELLINGS))]
    starts = np.flatnonzero(as_mask(pc.equal(found.values, str(_PLACEHOLDER[0])))).tolist()
    numbers = list(map(str, _PLACEHOLDER))
    arrays = [at for at in starts if found.values[at : at + len(numbers)].to_pylist() == numbers]
    return np.union1d(rows, found.rows[arrays])
