"""Lays out the arrays that components declare, and joins them in the one bundle that kernels are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_rec.kernels.bundle import Array, Bundle
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import CACHE_LINE, Column, Declaration, allocate, resolve

Components = tuple[Any, ...]
"""Subclasses of `Component`."""


class PlacedColumn(NamedTuple):
    component: str
    name: str
    column: Column
    plain: bool
    """It is the whole array, and not a field of a record."""

    def of(self, array: Array) -> Array:
        return array if self.plain else array[self.name]


@dataclass(frozen=True)
class Layout:
    """One array as it lies in memory."""

    component: str
    name: str
    declaration: Declaration
    columns: tuple[PlacedColumn, ...]
    dtype: np.dtype[Any]

    @property
    def key(self) -> str:
        return f"{self.component}.{self.name}"

    def new(self, settings: ModelSettings, length: int | None = None) -> Array:
        """Gives the array with its initial values, at its declared length unless another is given."""
        declared = resolve(self.declaration.length, settings)
        array = allocate(() if declared is None else declared if length is None else length, self.dtype)
        for placed in self.columns:
            if initial := resolve(placed.column.initial, settings):
                placed.of(array)[...] = initial
        return array


@lru_cache(maxsize=16)
def lay_out(components: Components, settings: ModelSettings) -> Sequence[Layout]:
    """Gives each declared array. The `packed` columns of all components are joined in their table's `rows`."""
    arrays: dict[tuple[str, str], tuple[Declaration, list[PlacedColumn]]] = {}
    for component in components:
        for name, declaration in component.declarations().items():
            element = declaration.element
            columns = element if isinstance(element, Mapping) else {name: element}
            home = (declaration.table or "", "rows") if declaration.packed else (component.name, name)
            arrays.setdefault(home, (declaration, []))[1].extend(
                PlacedColumn(
                    component.name, key, Column(kind) if isinstance(kind, str) else kind, columns is not element
                )
                for key, kind in columns.items()
            )
    return [
        Layout(*home, declaration, tuple(columns), _dtype_of(columns, settings))
        for home, (declaration, columns) in arrays.items()
    ]


def _dtype_of(columns: list[PlacedColumn], settings: ModelSettings) -> np.dtype[Any]:
    """Puts whole cache lines first and small types last, so that a record has no gaps."""
    if columns[0].plain:
        return np.dtype(columns[0].column.type)
    fields = [(each.name, np.dtype((each.column.type, resolve(each.column.width, settings) or ()))) for each in columns]
    fields.sort(key=lambda field: (field[1].itemsize % CACHE_LINE > 0, -field[1].alignment))
    aligned: Any = np.dtype(fields, align=True)
    # numpy's files do not keep the alignment flag, and a record must be the same type after a restart.
    return np.lib.format.descr_to_dtype(aligned.descr)


class Model(Bundle):
    """Has each component as an attribute. Arrays that are `given`, by key, are taken without a copy."""

    def __init__(self, components: Components, settings: ModelSettings, given: Mapping[str, Array]) -> None:
        layouts = lay_out(components, settings)
        arrays: dict[str, dict[str, Array]] = {component.name: {} for component in components}
        for layout in layouts:
            arrays[layout.component][layout.name] = given[layout.key] if layout.key in given else layout.new(settings)
        members = {component.name: component(arrays[component.name]) for component in components}
        super().__init__(members)
        self.components, self.layouts, self.settings = list(members.values()), layouts, settings

    def array(self, layout: Layout) -> Array:
        array: Array = getattr(getattr(self, layout.component), layout.name)
        return array

    def replace(self, layout: Layout, array: Array) -> None:
        setattr(getattr(self, layout.component), layout.name, array)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
