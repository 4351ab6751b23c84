"""`max_per`: how many items of one page have each value of an attribute."""

from collections.abc import Mapping

import numpy as np

from stream_rec.catalogue.fields import field_of, key_at, keys_of
from stream_rec.filters.binding import one_of
from stream_rec.filters.program import Filter
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel
from stream_rec.store.model import Model

_USUAL_LIST = 4


class Cap:
    """An item counts once for each of its values, and so for none if it lacks the attribute."""

    def __init__(self, m: Model, attribute: str, most: int) -> None:
        self._model, self._field, self._most = m, field_of(m, attribute), most
        self._keys: dict[int, list[int]] = {}
        """By row: the number of keys, and then the keys."""
        self._counts: dict[int, int] = {}
        self._full: set[int] = set()

    def read(self, rows: Array) -> None:
        """Looks up the values of items, before they are asked about."""
        width, longest = -1, _USUAL_LIST if self._field.is_list else 1
        while longest > width:
            width, keys = longest, np.empty((len(rows), 1 + longest), np.int64)
            longest = _write_keys(self._model, self._field.number, rows, keys)
        self._keys.update(zip(rows.tolist(), keys.tolist(), strict=True))

    def admits(self, row: int) -> bool:
        keys = self._keys[row]
        return self._full.isdisjoint(keys[1 : 1 + keys[0]])

    def count(self, row: int) -> None:
        keys, counts = self._keys[row], self._counts
        for key in set(keys[1 : 1 + keys[0]]):
            counts[key] = count = counts.get(key, 0) + 1
            if count >= self._most:
                self._full.add(key)

    def narrowed(self, where: Filter) -> Filter:
        """Gives the filter that also leaves out the values that have all their places."""
        return where & ~one_of(self._field, self._full) if self._full else where


def caps_of(m: Model, max_per: Mapping[str, int]) -> list[Cap]:
    return [Cap(m, attribute, most) for attribute, most in max_per.items()]


@lean_kernel
def _write_keys(m: Model, field: int, rows: Array, out: Array) -> int:
    """Writes each item's number of keys and as many of them as fit. Gives the largest number."""
    longest = 0
    for at in range(len(rows)):
        start, stop = keys_of(m, field, rows[at])
        out[at, 0], longest = stop - start, max(longest, stop - start)
        for index in range(min(stop - start, out.shape[1] - 1)):
            out[at, 1 + index] = key_at(m, field, start + index)
    return longest
