"""`max_per`: how many items of one page have each value of an attribute."""

from collections.abc import Collection, Mapping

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
        self.keys: dict[int, Collection[int]] = {}
        """Of the values of each item that has been read, by row."""
        self.full: set[int] = set()
        """The keys that have all their places."""
        self._counts: dict[int, int] = {}

    def read(self, rows: Array, listed: list[int]) -> None:
        """Looks up the values of items, whose rows come both as an array and as a list."""
        width, longest = -1, _USUAL_LIST if self._field.is_list else 1
        while longest > width:
            width, keys = longest, np.empty((len(rows), 1 + longest), np.int64)
            longest = _write_keys(self._model, self._field.number, rows, keys)
        if width == 1:  # by columns, with no list for each item
            sizes, firsts = keys.T.tolist()
            self.keys.update(zip(listed, zip(firsts), strict=True))
            if 0 in sizes:
                self.keys.update((row, ()) for row, size in zip(listed, sizes, strict=True) if not size)
        else:
            self.keys.update(zip(listed, [set(own[1 : 1 + own[0]]) for own in keys.tolist()], strict=True))

    def count(self, row: int) -> None:
        counts = self._counts
        for key in self.keys[row]:
            counts[key] = count = counts.get(key, 0) + 1
            if count >= self._most:
                self.full.add(key)

    def narrowed(self, where: Filter) -> Filter:
        """Gives the filter that also leaves out the values that have all their places."""
        return where & ~one_of(self._field, self.full) if self.full else where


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
