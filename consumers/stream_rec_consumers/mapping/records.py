"""Splits messages that hold a list of events into one record for each element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from stream_rec.events.missing import BLANKS, NO_IDS
from stream_rec.settings.paths import Each, Path
from stream_rec_consumers.fields.search import NOTHING, Found, elements_at, find, joined, starts_of
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.mapping.numbers import Floats
from stream_rec_consumers.outcomes import FIRST_REJECTION, Mask, Outcome, Outcomes

USUAL_VALUE_BYTES = 128


@lru_cache(4096)
def passes_through(path: Path, through: Path) -> bool:
    """Whether `path` reads elements of the list `through`. A filter's elements are among those of `[]`."""
    if not through or path[: len(through)] == through:
        return True
    step = path[len(through) - 1] if len(path) >= len(through) else None
    filtered = isinstance(step, Each) and step.field is not None
    return filtered and through == (*path[: len(through) - 1], Each())


def shared_lists(paths: Mapping[str, Sequence[Path]], names: Sequence[str]) -> list[Path]:
    """The lists that two or more of the named settings pass through, each after the lists that it is in."""
    lists = dict.fromkeys(
        path[: at + 1]
        for name in names
        for path in paths[name]
        for at, step in enumerate(path)
        if isinstance(step, Each) and step.place is None
    )
    shared = [
        through
        for through in lists
        if sum(any(passes_through(path, through) for path in paths[name]) for name in names) > 1
    ]
    # Where the whole list is split, a filter on it applies to each element.
    return [through for through in shared if through[-1] == Each() or (*through[:-1], Each()) not in shared]


@dataclass(frozen=True, slots=True, eq=False)
class _Level:
    """The messages, or the elements of one list in them."""

    path: Path
    values: Values
    index: Rows
    """Each record's row of `values`, or -1 if it does not come from this list."""


class Records:
    """A record is a message, or an element of a shared list. An element inherits the values around its list."""

    def __init__(
        self,
        messages: Values,
        outcomes: Outcomes,
        paths: Mapping[str, list[Path]],
        lists: Sequence[Path],
        limit: int,
        value_bytes: int = USUAL_VALUE_BYTES,
    ) -> None:
        """`limit` is the most records, or values of `value_bytes`, that one message may multiply into."""
        self.outcomes = outcomes
        self.origins = np.arange(len(outcomes))
        """The message of each record, ascending."""
        self._paths, self._limit, self._value_bytes = paths, limit, value_bytes
        self._levels = [_Level((), messages, self.origins)]
        for through in lists:
            self._split(through)
        self.skipped = np.zeros(len(self), np.intp)
        """How many values of each record, such as the elements of its own list, were of no use."""

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def are_split(self) -> bool:
        return len(self._levels) > 1

    @property
    def lists(self) -> list[Path]:
        """Those that some message has, and that were split."""
        return [level.path for level in self._levels[1:]]

    def find(self, name: str, wanted: Mask, blanks: tuple[str, ...] = BLANKS) -> Found:
        """For each wanted record, the values at the first of a setting's paths that has any."""
        return self.find_at(self._paths[name], wanted, blanks, own=name == "item")

    def find_at(self, paths: Sequence[Path], wanted: Mask, blanks: tuple[str, ...], own: bool = False) -> Found:
        """With `own`, an element of a list that one of the paths passes through inherits no value."""
        if not self.are_split:
            return find(self._levels[0].values, paths, wanted, blanks)
        parts, wanted = [], wanted.copy()
        for level, run in groupby(paths, self._level_of):
            here = wanted & (level.index >= 0)
            for inner in map(self._level_of, paths) if own else ():
                if inner is not level and passes_through(inner.path, level.path):
                    here &= inner.index < 0
            parts.append(self._find_in(level, [_below(path, level) for path in run], here, blanks))
            wanted[parts[-1].rows] = False
        return joined(parts)

    def list_sizes(self, name: str, wanted: Mask) -> Rows:
        """For each wanted record, the length of its longest list that a setting's paths pass through."""
        sizes = np.zeros(len(self), np.intp)
        for level, through in dict.fromkeys(map(self._own_list, self._paths[name])) if wanted.any() else ():
            if through:
                parents = elements_at(level.values, through)[1]
                sizes = np.maximum(sizes, np.bincount(parents + 1, minlength=len(level.values) + 1)[level.index + 1])
        return sizes * wanted

    def _own_list(self, path: Path) -> tuple[_Level, Path]:
        """The level that a path starts in, and the way from there to its last list."""
        level = self._level_of(path)
        rest = _below(path, level)
        return level, rest[: max((at + 1 for at, step in enumerate(rest) if isinstance(step, Each)), default=0)]

    def objects_at(self, path: Path) -> tuple[list[Any], Rows]:
        """The values at a path, as Python objects, and each record's place among them, or -1."""
        level = self._level_of(path)
        values, parents = elements_at(level.values, _below(path, level))
        places = np.full(len(level.values) + 1, -1)
        places[parents[::-1]] = np.arange(len(parents))[::-1]
        return values.objects(), places[level.index]

    def sources(self, name: str) -> Rows:
        """A number for each record, which is equal for those that take this setting from the same element."""
        starts = starts_of(self.origins)
        for level in map(self._level_of, self._paths[name]):
            starts |= starts_of(level.index)
        return np.cumsum(starts) - 1

    def refuse_over_limit(self, rows: Rows, costs: ArrayLike) -> None:
        """Rejects each message whose records `rows` cost more than the limit together."""
        origins = self.origins[rows]
        counts, loads = np.bincount(origins), np.bincount(origins, costs)
        if len(over := np.flatnonzero((counts > 1) & (loads > self._limit))):
            self.outcomes[np.isin(self.origins, over)] = Outcome.TOO_MANY_ITEMS

    def of_messages(self) -> Outcomes:
        """A message is accepted if any of its records is. Otherwise a rejection counts before a reason to ignore."""
        if not self.are_split:
            return self.outcomes
        starts = np.flatnonzero(starts_of(self.origins))
        return np.maximum.reduceat(self.outcomes, starts) * (np.minimum.reduceat(self.outcomes, starts) > 0)

    def skipped_of_messages(self, outcomes: Outcomes) -> Rows | None:
        """The number of bad elements in each accepted message, or None if there is none."""
        skipped = self.skipped + (self.outcomes >= FIRST_REJECTION) if self.are_split else self.skipped
        return np.bincount(self.origins, skipped).astype(np.intp) * (outcomes == 0) if skipped.any() else None

    def _level_of(self, path: Path) -> _Level:
        return max((level for level in self._levels if passes_through(path, level.path)), key=_depth)

    def _find_in(self, level: _Level, paths: list[Path], wanted: Mask, blanks: tuple[str, ...]) -> Found:
        records = np.flatnonzero(wanted)
        sources = level.index[records]
        needed = np.zeros(len(level.values), np.bool_)
        needed[sources] = True
        if not (found := find(level.values, paths, needed, blanks)):
            return NOTHING
        if starts_of(sources).all():
            return Found(found.values, records[np.searchsorted(sources, found.rows)])
        self.refuse_over_limit(
            records, np.bincount(found.rows, costs_of(found.values, self._value_bytes), len(needed))[sources]
        )
        records = records[self.outcomes[records] != Outcome.TOO_MANY_ITEMS]
        places, owners = _matches(found.rows, level.index[records])
        return Found(found.values.take(places), records[owners])

    def _split(self, through: Path) -> None:
        if not any(passes_through(path, through) for path in chain.from_iterable(self._paths.values())):
            return
        outer = self._level_of(through[:-1])
        elements, parents = elements_at(outer.values, _below(through, outer))
        if not len(parents):  # no message has this list, so its paths need not be followed
            self._paths = {
                name: [path for path in paths if not passes_through(path, through)]
                for name, paths in self._paths.items()
            }
            return
        counts = np.bincount(parents + 1, minlength=len(outer.values) + 1)[outer.index + 1]
        split = (counts > 0) & (self.outcomes == 0)
        split &= ~self._has_item_outside(through, split)
        self.outcomes[np.bincount(self.origins, counts * split)[self.origins] > self._limit] = Outcome.TOO_MANY_ITEMS
        split &= self.outcomes == 0

        copies = np.repeat(np.arange(len(self)), np.where(split, counts, 1))
        index = np.full(len(copies), -1)
        index[split[copies]] = _matches(parents, outer.index[split])[0]
        self._levels = [replace(level, index=level.index[copies]) for level in self._levels]
        self._levels.append(_Level(through, elements, index))
        self.origins, self.outcomes = self.origins[copies], self.outcomes[copies]

    def _has_item_outside(self, through: Path, wanted: Mask) -> Mask:
        """The records whose item a path beside this list gives, and which its elements would only repeat."""
        outside, wanted = np.zeros(len(self), np.bool_), wanted.copy()
        runs = [(inside, [*run]) for inside, run in groupby(self._paths["item"], lambda p: passes_through(p, through))]
        for inside, paths in runs if len(runs) > 1 else ():
            rows = self.find_at(paths, wanted, NO_IDS).rows
            outside[rows], wanted[rows] = not inside, False
        return outside


def costs_of(values: pa.Array, usual_bytes: int = USUAL_VALUE_BYTES) -> Floats:
    """A long value costs as much as several of a usual size."""
    sizes = pc.binary_length(values).to_numpy() if pa.types.is_string(values.type) else np.zeros(len(values))
    return np.maximum(sizes / usual_bytes, 1)


def _depth(level: _Level) -> int:
    return len(level.path)


def _below(path: Path, level: _Level) -> Path:
    """The rest of a path from a level's values. A filter on the level's own list stays, to apply to each element."""
    depth = _depth(level)
    return path[depth:] if path[:depth] == level.path else path[depth - 1 :]


def _matches(rows: Rows, sources: Rows) -> tuple[Rows, Rows]:
    """Every place in the ascending `rows` that holds one of `sources`, and the number of that source."""
    firsts = np.searchsorted(rows, sources)
    counts = np.searchsorted(rows, sources, "right") - firsts
    owners = np.repeat(np.arange(len(sources)), counts)
    return np.arange(len(owners)) + (firsts + counts - np.cumsum(counts))[owners], owners
