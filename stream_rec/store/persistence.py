"""Saves and loads a model's arrays. A stored column is found by its component and its name, wherever it lay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_rec.errors import InputError
from stream_rec.kernels.bundle import Array
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import allocate, resolve
from stream_rec.store.model import Components, Layout, Model, PlacedColumn, lay_out

Arrays = dict[str, Array]
Contents = dict[str, dict[str, Any]]
"""For each component: its `version`, its `side`, and `columns`, which gives the key of the array that holds each."""
Sizes = dict[str, tuple[int, int]]
"""For each stored array: the elements in use, and those that a copy has."""

_SPARE_SHARE, _LEAST_SPARE = 1 / 64, 64
"""Empty rows after the used ones, so that a replica can follow the topic for a while without copying its files."""


def _stored(layouts: Sequence[Layout]) -> list[Layout]:
    return [layout for layout in layouts if layout.declaration.stored]


def contents_of(m: Model) -> Contents:
    contents: Contents = {}
    for layout in _stored(m.layouts):
        for placed in layout.columns:
            component = getattr(m, placed.component)
            entry = {"version": component.version, "side": component.side, "columns": {}}
            contents.setdefault(placed.component, entry)["columns"][placed.name] = layout.key
    return contents


def sizes_of(m: Model) -> Sizes:
    sizes = {layout.key: (m.array(layout).size,) * 2 for layout in _stored(m.layouts)}
    for array in m.capacity.growing:
        if (key := array.layout.key) in sizes:
            used = array.used + array.growth.extra
            sizes[key] = used, used + array.per_click + int(used * _SPARE_SHARE) + _LEAST_SPARE
    return sizes


def blank_copy(m: Model, sizes: Sizes) -> Arrays:
    """Gives zeros whose pages are in memory. After them is room for what is learnt meanwhile, free if unused."""
    blank = {layout.key: allocate(2 * sizes[layout.key][1], layout.dtype) for layout in _stored(m.layouts)}
    for key, (used, _) in sizes.items():
        blank[key][:used].view(np.uint8).fill(0)
    return blank


def save(m: Model, blank: Arrays | None) -> Arrays:
    """Copies the stored arrays, into `blank` where that has room. With None, it gives read-only views instead."""
    arrays, sizes = {}, sizes_of(m)
    for layout in _stored(m.layouts):
        array, key = m.array(layout), layout.key
        used, size = sizes[key]
        if blank is None and array.size >= size:
            part = array.reshape(-1)[:size]
        else:
            part = blank[key][:size] if blank and len(blank[key]) >= size else allocate(size, array.dtype)
            part[:used].view(np.uint8)[:] = array.reshape(-1)[:used].view(np.uint8)
        arrays[key] = part if array.ndim else part.reshape(())
        arrays[key].flags.writeable = blank is not None
    return arrays


def load(
    components: Components, settings: ModelSettings, arrays: Mapping[str, Array], contents: Contents, train: bool
) -> Arrays:
    """Gives the arrays of a model. One that is stored just as it lies in memory is taken without a copy.

    A component or column that `contents` does not list starts from its initial value. Kernels check no bounds, so a
    wrong type or length raises InputError here.
    """
    versions = {component.name: component.version for component in components}
    for name, entry in contents.items():
        if entry["version"] > versions.get(name, 0):
            raise InputError(f"the state's component {name!r} is from a later version; upgrade stream-rec")
    keys = {(name, column): key for name, entry in contents.items() for column, key in entry["columns"].items()}
    layouts, loaded = _stored(lay_out(components, settings)), {}
    for layout in layouts:
        sources = {each: keys[full] for each in layout.columns if (full := (each.component, each.name)) in keys}
        if missing := set(sources.values()) - arrays.keys():
            if train or not layout.declaration.training_only:
                raise InputError(f"the state lacks the array {min(missing)!r}")
        elif sources:
            loaded[layout.key] = _load_array(layout, settings, sources, arrays)
    for layout in layouts:
        _check_length(layout, settings, loaded)
    return loaded


def _load_array(
    layout: Layout, settings: ModelSettings, sources: dict[PlacedColumn, str], arrays: Mapping[str, Array]
) -> Array:
    template = layout.new(settings, 0)
    columns = {placed: _column(arrays[key], key, placed, template) for placed, key in sources.items()}
    first, *others = {key: arrays[key] for key in sources.values()}.values()
    if not others and len(sources) == len(layout.columns) and first.dtype == layout.dtype and first.flags.c_contiguous:
        return first
    length = min(map(len, columns.values())) if template.ndim else None
    array = layout.new(settings, length)
    for placed, column in columns.items():
        placed.of(array)[...] = column[:length] if template.ndim else column
    return array


def _column(array: Array, key: str, placed: PlacedColumn, template: Array) -> Array:
    if array.dtype.names and placed.name not in array.dtype.names:
        raise InputError(f"the state's array {key!r} lacks the column {placed.name!r}")
    found, wanted = array[placed.name] if array.dtype.names else array, placed.of(template)
    within_a_row = slice(template.ndim, None)
    if (found.dtype, found.ndim, found.shape[within_a_row]) != (wanted.dtype, wanted.ndim, wanted.shape[within_a_row]):
        raise InputError(
            f"in the state's array {key!r}, {placed.name!r} is {found.dtype} of shape {found.shape}; "
            f"it must be {wanted.dtype}, in elements of shape {wanted.shape[within_a_row]}"
        )
    return found


def _check_length(layout: Layout, settings: ModelSettings, loaded: Arrays) -> None:
    """Checks an array against its counter. One that is new to the state is made, with an element for each row."""
    declaration, growth = layout.declaration, layout.declaration.growth
    state = loaded.get(f"{declaration.table or layout.component}.state")
    if state is not None and (declaration.table or growth):
        needed = int(state[growth.counter]) + growth.extra if growth else int(state["count"])
        if layout.key not in loaded:
            loaded[layout.key] = layout.new(settings, needed)
        sound = 0 <= needed <= len(loaded[layout.key])
    else:
        needed = resolve(declaration.length, settings)
        sound = not needed or layout.key not in loaded or len(loaded[layout.key]) == needed
    if not sound:
        raise InputError(f"the state's array {layout.key!r} has {len(loaded[layout.key])} elements and needs {needed}")
