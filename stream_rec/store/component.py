"""A component owns some arrays and declares them once. Growth, eviction, accounting, saving and loading follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from stream_rec.kernels.bundle import Array, Bundle
from stream_rec.kernels.dispatch import Kernel
from stream_rec.process.allocator import discard
from stream_rec.settings.model import ModelSettings

NONE = -1
"""No row."""
USERS, ITEMS, CATEGORIES = "users", "items", "categories"
"""The tables. Their rows are numbered densely from 0, and an eviction renumbers some."""
CACHE_LINE = 64
_MOVED_AT_ONCE = 2 << 20

Size = int | Callable[[ModelSettings], int]


def resolve(value: Any, settings: ModelSettings) -> Any:
    """Gives a declared value, which may be a function of the settings."""
    return value(settings) if callable(value) else value


@dataclass(frozen=True)
class Column:
    """A numpy type, such as `f4`. Where nothing else is needed, the type alone may be given in its place."""

    type: str
    width: Size = 0
    """Numbers in each element; 0 for a single one."""
    initial: float | Callable[[ModelSettings], float] = 0
    """Its value in a new model, or in a stored one that lacks it. A new row of a table starts as zeros."""
    table: str | None = None
    """The table whose rows it names."""


def reference(table: str, width: Size = 0) -> Column:
    """Declares a column that names rows of a table. An eviction renumbers it, with NONE for the rows that left."""
    return Column("i4", width, NONE, table)


VECTOR = Column("f4", lambda settings: settings.dim)
Element = Mapping[str, Column | str] | Column | str
"""The columns of a record, or the one column of a plain array, which then has the array's name."""


@dataclass(frozen=True)
class Growth:
    """How an array fills from its start."""

    counter: str
    """The column of the component's `state` that says how many elements are in use."""
    per_click: Size = 0
    per_change: Size = 0
    """The most that one click adds, and one event of another kind, or a click that is no view."""
    extra: int = 0
    """Elements in use beyond the counter."""
    budgeted: bool = True
    """Whether it counts against the memory budget. If so, evicting rows must shrink it."""


@dataclass(frozen=True)
class Declaration:
    element: Element
    length: Size | None = 0
    """None for a single record."""
    table: str | None = None
    """The table for each of whose rows it has an element."""
    growth: Growth | None = None
    stored: bool = True
    training_only: bool = False
    packed: bool = False
    hashed: bool = False


def scalars(**columns: Column | str) -> Any:
    """Declares one stored record, by convention named `state`."""
    return Declaration(columns, None)


def per_row(table: str, /, **columns: Column | str) -> Any:
    """Declares a stored array with a record for each row of a table."""
    return Declaration(columns, table=table)


def packed(table: str, /, **columns: Column | str) -> Any:
    """Declares columns that lie in the table's own `rows`, for what is read together with the rest of a row."""
    return Declaration(columns, table=table, packed=True)


def pool(element: Element, growth: Growth) -> Any:
    """Declares a stored array that is appended to."""
    return Declaration(element, growth=growth)


def hash_index(growth: Growth) -> Any:
    """Declares the slots of a hash table. They are never stored: the component's `rebuild` fills them."""
    return Declaration("u8", growth=growth, stored=False, hashed=True)


def whole(element: Element, length: Size = 0, *, training_only: bool = False) -> Any:
    """Declares an array that is stored whole. With no length, the component replaces it as it sees fit."""
    return Declaration(element, length, training_only=training_only)


def transient(element: Element, length: Size | None = 0) -> Any:
    """Declares an array, or with None for a length one record, that is never stored."""
    return Declaration(element, length, stored=False)


class Component(Bundle):
    """A kernel finds a component as `m.NAME`, where `m` is the `Model`, and its arrays as attributes of that."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """To be raised when a stored column changes its meaning. Adding a column, or moving one, needs no new version."""
    side: ClassVar[str] = ITEMS
    """USERS for what is held about users, else ITEMS. Each side has a memory budget of its own."""

    on_new_item: ClassVar[Kernel | None] = None
    """A kernel `(m, row)`, called when an item gets its row."""
    on_click: ClassVar[Kernel | None] = None
    """A kernel `(m, s, click)`, called with each `Click` that counts, before it enters the user's history."""
    on_event: ClassVar[Kernel | None] = None
    """A kernel `(m, s, event)`, called before that with every `Event` on an item, whether it counts or not."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        return {name: value for name, value in members.items() if isinstance(value, Declaration)}

    def prepare(self, m: Any, settings: ModelSettings) -> None:
        """Fits the arrays to the settings, in a new model and in a loaded one."""

    def rebuild(self) -> None:
        """Makes again what is derived from the stored arrays, after they are loaded."""

    def before_eviction(self, m: Any, table: str, keep: Array) -> None:
        """Is called while the rows that will leave are still there."""

    def after_eviction(self, m: Any, table: str, new_rows: Array) -> None:
        """Is called once rows have moved and references are renumbered. `new_rows[NONE]` is NONE."""


def allocate(size: int | tuple[()], dtype: DTypeLike) -> Array:
    """Gives zeros that start on a cache line. Pages take no memory until they are written."""
    length = (size if isinstance(size, int) else 1) * np.dtype(dtype).itemsize
    raw = np.zeros(length + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + length].view(dtype).reshape(size)


def resized(array: Array, size: int, kept: int) -> Array:
    """Moves the first `kept` elements to a new array of `size`. The old one loses its memory as they leave it."""
    fresh = allocate(size, array.dtype)
    old, new = array[:kept].view(np.uint8), fresh[:kept].view(np.uint8)  # numpy copies records field by field
    for start in range(0, len(old), _MOVED_AT_ONCE):
        new[start : start + _MOVED_AT_ONCE] = part = old[start : start + _MOVED_AT_ONCE]
        discard(part)
    return fresh
