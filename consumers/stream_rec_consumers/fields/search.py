"""Finds, for every message of a batch, the values at the first of several paths that has any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_rec.events.missing import BLANKS, NO_IDS
from stream_rec.kernels.jit import lean_kernel
from stream_rec.settings.paths import Each, Path
from stream_rec_consumers.fields.values import Rows, Values, as_text
from stream_rec_consumers.outcomes import Mask

Scalar = TypeVar("Scalar", bound=np.generic)


@dataclass(frozen=True, slots=True)
class Found:
    values: pa.Array
    """Never null."""
    rows: Rows
    """The message that holds each value, ascending."""

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: Mask) -> "Found":
        return self if keep.all() else Found(self.values.filter(keep), self.rows[keep])

    def first(self) -> "Found":
        """One value for each message."""
        return self.where(starts_of(self.rows))

    def text(self) -> "Found":
        return Found(as_text(self.values), self.rows)

    def spread(self, converted: NDArray[Scalar], count: int, missing: Any) -> NDArray[Scalar]:
        """After `first`: a number for each of `count` messages, from one for each value."""
        if len(converted) == count:
            return converted
        spread = np.full(count, missing, converted.dtype)
        spread[self.rows] = converted
        return spread

    def at(self, rows: Rows) -> pa.Array:
        """After `first`: the values of these messages, all of which have one."""
        if np.array_equal(rows, self.rows):
            return self.values
        return self.values.take(self.spread(np.arange(len(self)), int(self.rows.max(initial=0)) + 1, 0)[rows])


NOTHING = Found(pa.nulls(0, pa.string()), np.empty(0, np.intp))


def starts_of(rows: NDArray[np.integer[Any]]) -> Mask:
    starts = np.ones(len(rows), np.bool_)
    np.not_equal(rows[1:], rows[:-1], out=starts[1:])
    return starts


def joined(parts: Iterable[Found]) -> Found:
    parts = [part for part in parts if len(part)]
    if len(parts) <= 1:
        return parts[0] if parts else NOTHING
    if len({part.values.type for part in parts}) > 1:
        parts = [part.text() for part in parts]
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows, kind="stable")
    return Found(pa.concat_arrays([part.values for part in parts]).take(order), rows[order])


def find(messages: Values, paths: Sequence[Path], wanted: Mask, blanks: tuple[str, ...] = BLANKS) -> Found:
    """Of paths in a row that pass through one list, each element takes the first that it has."""
    parts = []
    for start, run in groupby(paths, _up_to_list):
        if not wanted.any():
            break
        found = _follow(messages, start, [path[len(start) :] for path in run], wanted, blanks)
        if len(found):
            parts.append(found)
            wanted = wanted.copy()
            wanted[found.rows] = False
    return joined(parts)


def _up_to_list(path: Path) -> Path:
    return next((path[: at + 1] for at, step in enumerate(path) if isinstance(step, Each)), path)


def elements_at(values: Values, path: Path) -> tuple[Values, Rows]:
    """The values at the end of a path, and the row that each is from."""
    rows = np.arange(len(values))
    for step in path:
        if isinstance(step, str):
            values = values.field(step)
        else:
            values, parents = _elements(values, step)
            rows = rows[parents]
    return values, rows


def _follow(values: Values, start: Path, rests: list[Path], wanted: Mask, blanks: tuple[str, ...]) -> Found:
    if np.count_nonzero(wanted) * 3 < len(wanted):  # else picking them out costs more than it saves
        picked = np.flatnonzero(wanted)
        values, rows = elements_at(values.take(picked), start)
        rows = picked[rows]
    else:
        values, rows = elements_at(values, start)
    if any(rests):
        found = find(values, rests, wanted[rows], blanks)
        return Found(found.values, rows[found.rows])
    column = values.scalars(as_ids=blanks is NO_IDS)
    if column.null_count == len(column):
        return NOTHING
    return Found(column, rows).where(wanted.take(rows) & _present(column, blanks))


def _elements(values: Values, step: Each) -> tuple[Values, Rows]:
    elements, parents = values.elements()
    if step.place is not None:
        keep = np.arange(len(parents)) - np.searchsorted(parents, parents) == step.place
    elif step.field is not None:
        names = as_text(elements.field(step.field).scalars())
        same = pc.starts_with(names, step.value[:-1]) if step.value.endswith("*") else pc.equal(names, step.value)
        keep = as_mask(same.fill_null(False))
    else:
        return elements, parents
    return elements.take(np.flatnonzero(keep)), parents[keep]


def _present(column: pa.Array, blanks: tuple[str, ...]) -> Mask:
    if pa.types.is_string(column.type):
        return ~_is_null_or_among(column, blanks)
    if column.null_count or pa.types.is_floating(column.type):
        return ~as_mask(column.is_null(nan_is_null=True))
    return np.ones(len(column), np.bool_)


def _is_null_or_among(column: pa.StringArray, texts: tuple[str, ...]) -> Mask:
    """Hashing every id is slow, so only those with the length and first byte of one of the texts are looked up."""
    exact, signatures = _look_up_tables(texts)
    _match_signatures(*bytes_of(column), signatures, among := np.empty(len(column), np.bool_))
    if among.any():
        among[among] = as_mask(pc.is_in(column.filter(among), exact))
    return among | as_mask(column.is_null()) if column.null_count else among


@cache
def _look_up_tables(texts: tuple[str, ...]) -> tuple[pa.StringArray, Mask]:
    signatures = np.zeros((256, 256), np.bool_)
    for text in map(str.encode, texts):
        signatures[len(text) & 0xFF, text[0] if text else 0] = True
    return pa.array(texts), signatures


@lean_kernel
def _match_signatures(text: NDArray[np.uint8], offsets: NDArray[np.int32], signatures: Mask, matches: Mask) -> None:
    for row in range(len(matches)):
        size = offsets[row + 1] - offsets[row]
        matches[row] = signatures[size & 0xFF, text[offsets[row]] if size else 0]


def bytes_of(column: pa.StringArray) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Read-only views of a column's text and of where each value starts in it."""
    _, offsets, text = (memoryview(buffer or b"").toreadonly() for buffer in column.buffers())
    return np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)


def as_mask(booleans: pa.BooleanArray) -> Mask:
    mask: Mask = booleans.to_numpy(zero_copy_only=False)
    return mask
