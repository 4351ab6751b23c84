"""One value from each message, whatever holds them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]
T = TypeVar("T")


EXACT_FLOATS = 2**53
"""From here on a float may have lost digits, so it does not pass for an integer."""


class Values(Protocol):
    def __len__(self) -> int: ...

    def field(self, name: str) -> "Values":
        """Null where a value has no such field."""

    def elements(self) -> tuple["Values", Rows]:
        """The elements of all lists, and the row of each. Any other value but null counts as a list of one."""

    def take(self, rows: Rows) -> "Values":
        """`rows` ascend."""

    def scalars(self, as_ids: bool = False) -> pa.Array:
        """Text, numbers, times or nulls. A value's meaning is the same whichever type its column gets.

        With `as_ids`, a 0 that a format supplies for a field that was not sent is null.
        """

    def objects(self) -> list[Any]:
        """As Python objects, to show to the user."""


def float_text(number: float) -> str:
    """42.0 is the id 42: data frames turn a column of integers with gaps into floats."""
    return str(int(number)) if number.is_integer() and abs(number) < EXACT_FLOATS else repr(number)


def as_text(column: pa.Array) -> pa.StringArray:
    if not pa.types.is_floating(column.type):
        return column if column.type == pa.string() else column.cast(pa.string())
    if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), float(EXACT_FLOATS)))).as_py():
        return column.cast(pa.int64()).cast(pa.string())
    return pa.array([None if number is None else float_text(number) for number in column.to_pylist()], pa.string())


def map_surviving(
    function: Callable[[Any], T], values: Iterable[Any], errors: tuple[type[Exception], ...]
) -> tuple[list[T | None], dict[int, Exception]]:
    """`map`, with None and a note for each value that raises. Python code runs only for those."""
    results: list[T | None] = []
    failures: dict[int, Exception] = {}
    pending = map(function, values)
    while True:
        try:
            results.extend(pending)  # keeps what came before an error
        except errors as error:
            failures[len(results)] = error.with_traceback(None)
            results.append(None)
        else:
            return results, failures
