"""Turns a listing into the keys of its tokens.

A key is 64 bits: a field in the low 24, and the hash of a word or value above them. A key with no hash is a field
alone, and says that the listing replaces that field's tokens.
"""

import hashlib
import re
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_rec.content.words import words_of
from stream_rec.events import Listing
from stream_rec.kernels.bundle import Array

TITLE, DESCRIPTION, CATEGORY, OWN_VECTOR, ALL_ATTRIBUTES = range(5)
"""Each attribute is a field of its own, with a higher number."""
FIELD_BITS = 24
FIELD_MASK = (1 << FIELD_BITS) - 1
MOST_OF_A_FIELD = 48
MOST_OF_AN_ATTRIBUTE = 16
DESCRIPTION_READ, VECTOR_READ = 2000, 4096
"""Characters, and numbers."""
BAND_BITS = (5, 7, 9, 11, 13, 16) * 5
"""Short bands join items that are loosely alike, and long ones find the nearest in a large catalogue."""

_HASH_MASK = (1 << 64) - 1 - FIELD_MASK
_MARKUP = re.compile(r"<[^<>]*>|&#?\w+;")
_NOT_A_NAME = re.compile(r"$|\w+://|-?\d+[.,]\d+$|\d{4}-\d\d-\d\d")
"""Nothing, an address, a decimal or a date."""
_BAND_STARTS = np.cumsum((0, *BAND_BITS[:-1]))
_BIT_VALUES = 1 << np.concatenate([np.arange(bits) for bits in BAND_BITS])
_LEVELS = 1 << 15


def _keys(field: int, values: Iterable[str], most: int = MOST_OF_A_FIELD) -> list[int]:
    hashes = [xxh3_64_intdigest(value.encode(errors="replace")) for value in islice(dict.fromkeys(values), most)]
    return [field, *[hashed & _HASH_MASK | 1 << FIELD_BITS | field for hashed in hashes]]


@lru_cache(maxsize=1024)
def _attribute_field(name: str) -> int:
    """Bit 7 is clear, since a table takes an id that begins with the byte 0xFF for an erased one."""
    return xxh3_64_intdigest(name.encode(errors="replace")) & FIELD_MASK & ~0x80 | 0x100


def _attribute_values(value: object) -> list[str]:
    """Keeps text. Numbers, times and flags, such as a price or a stock level, change often and describe little."""
    values = value if isinstance(value, tuple) else [value]
    return [each.casefold() for each in values if isinstance(each, str) and not _NOT_A_NAME.match(each)]


@lru_cache(maxsize=4)
def _hyperplanes(length: int) -> Array:
    """Gives random whole numbers that are the same on every machine and in every version."""
    noise = hashlib.shake_128(b"hyperplanes").digest(len(_BIT_VALUES) * length)
    return 2.0 * np.frombuffer(noise, np.int8).reshape(-1, length) + 1


def _bands(vector: Sequence[float]) -> list[str]:
    """Hashes a vector by SimHash: the smaller the angle between two vectors, the more bands they share."""
    values = np.array(vector[:VECTOR_READ], np.float64)
    if not values.any() or not np.isfinite(values).all():
        return []
    whole = np.rint(values / np.abs(values).max() * _LEVELS)  # so that the sums are exact, in whatever order
    codes = np.add.reduceat((_hyperplanes(len(whole)) @ whole > 0) * _BIT_VALUES, _BAND_STARTS)
    return [f"{len(whole)} {band} {code}" for band, code in enumerate(codes.tolist())]


def keys_of(listing: Listing) -> list[int]:
    """Gives the keys of the fields that the listing does not keep. If an item has too many, the last are left out."""
    keys = [] if listing.partial else [ALL_ATTRIBUTES]
    if listing.title is not None:
        keys += _keys(TITLE, words_of(listing.title)) if listing.title else [TITLE]
    if listing.categories is not None:
        keys += _keys(CATEGORY, listing.categories)
    if listing.vector is not None:
        keys += _keys(OWN_VECTOR, _bands(listing.vector)) if listing.vector else [OWN_VECTOR]
    for name, value in listing.attributes.items():
        if (values := _attribute_values(value)) or listing.partial:
            keys += _keys(_attribute_field(name), values, MOST_OF_AN_ATTRIBUTE)
    if (text := listing.description) is not None:
        keys += _keys(DESCRIPTION, words_of(_MARKUP.sub(" ", text[:DESCRIPTION_READ]))) if text else [DESCRIPTION]
    return keys


class PackedKeys(NamedTuple):
    """Listing i has the keys from `firsts[i]` up to `firsts[i + 1]`."""

    keys: Array
    text: Array
    """The keys' bytes."""
    firsts: Array

    @staticmethod
    def of(listings: Iterable[Listing]) -> "PackedKeys":
        keys, firsts = array("Q"), [0]
        for listing in listings:
            keys.extend(keys_of(listing))
            firsts.append(len(keys))
        keys.append(0)  # kernels read past the end of a text
        return PackedKeys(np.frombuffer(keys, np.int64), np.frombuffer(keys, np.uint8), np.array(firsts, np.int64))
