"""A model as plain arrays, for snapshots."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_rec.errors import InputError
from stream_rec.model import room
from stream_rec.model.tables import Array, Tables, allocate, stored_arrays
from stream_rec.model.upkeep import build_tables
from stream_rec.ranking.vectors import index_inputs
from stream_rec.settings.model import FIXED_FOR_LIFE, ModelSettings

TRAINING_ONLY = frozenset(
    {"examples", "factor_orders", "ranked", "popularity_order", "kernel_tree", "kernel_vectors", "gramians"}
)
SPARE_SHARE = 1 / 64
"""Empty rows after the used ones, so that a replica can follow the topic for a while without copying its files."""


@dataclass
class ModelState:
    arrays: dict[str, Array]
    meta: dict[str, Any]
    _taken: bool = field(default=False, init=False, repr=False)

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**self.meta["settings"])

    def finite(self) -> bool:
        core, items = self.arrays["core"], self.arrays["items"]
        weights = items["vector"], items["bias"], self.arrays["contexts"]["vector"], core["blend"], core["trend_scale"]
        with np.errstate(all="ignore"):
            return all(np.isfinite(array.sum()) for array in (*weights, core["blend_average"]))

    def index_inputs(self) -> tuple[Array, Array, Array]:
        """The available items' vectors and rows, and the queries of some recent users."""
        return index_inputs(build_tables(self.settings, self.arrays, train=False))

    def for_queries(self, name: str) -> bool:
        """Whether a model that does not train needs the array."""
        return name not in TRAINING_ONLY

    def item_contexts(self, rows: int) -> Iterator[tuple[Array, Array, Array]]:
        """Gives all items in the order of their index labels, `rows` at a time: ids' bytes, offsets in them, W + V."""
        arrays, count = self.arrays, int(self.arrays["core"]["items"])
        for start in range(0, count, rows):
            stop = min(count, start + rows)
            offsets = arrays["item_id_offsets"][start : stop + 1]
            vectors = arrays["contexts"]["vector"][start:stop] + arrays["items"]["vector"][start:stop]
            yield arrays["item_id_bytes"][offsets[0] : offsets[-1]], offsets - offsets[0], vectors

    def take(self, settings: ModelSettings, train: bool) -> dict[str, Array]:
        """The arrays, for one model to keep. Kernels write to them with no checks of their own."""
        self._check_fits(settings)
        needed = stored_arrays(settings.dim, 1).keys() - (() if train else TRAINING_ONLY)
        if missing := needed - self.arrays.keys():
            raise InputError(f"the state lacks the array {min(missing)!r}")
        if locked := [name for name, array in self.arrays.items() if not array.flags.writeable]:
            raise InputError(f"the state's array {locked[0]!r} is read-only; map files with mmap_mode='c'")
        if self._taken:
            raise InputError("another model has taken this state over; export once for each model")
        self._taken = True
        return self.arrays

    def _check_fits(self, settings: ModelSettings) -> None:
        for name in FIXED_FOR_LIFE:
            if (stored := self.meta["settings"][name]) != (asked := getattr(settings, name)):
                raise InputError(
                    f"the stored model has {name} = {stored!r}, but the settings ask for {asked!r}; "
                    "set it back, or start again in an empty state folder"
                )


def export_sizes(m: Tables, dim: int) -> dict[str, tuple[int, int]]:
    """For each stored array: the elements to copy, and those that the copy has."""
    sizes = {name: (getattr(m, name).size,) * 2 for name in stored_arrays(dim, 1)}
    for name, (used, needed) in room.lengths_in_use(m).items():
        sizes[name] = used, used + needed + int(used * SPARE_SHARE) + 64
    return sizes


def blank_export(m: Tables, sizes: dict[str, tuple[int, int]]) -> dict[str, Array]:
    """Zeros whose pages are in memory. After them is room for what is learnt meanwhile, which costs nothing unused."""
    blank = {name: allocate(2 * size, getattr(m, name).dtype) for name, (_, size) in sizes.items()}
    for name, (used, _) in sizes.items():
        blank[name][:used].view(np.uint8).fill(0)
    return blank


def export(m: Tables, settings: ModelSettings, blank: dict[str, Array] | None) -> ModelState:
    """With None for `blank`, the state shares the model's memory."""
    arrays = {}
    for name, (used, size) in export_sizes(m, settings.dim).items():
        array = getattr(m, name)
        if blank is None and array.size >= size:
            part = array.reshape(-1)[:size]
        else:
            part = blank[name][:size] if blank and len(blank[name]) >= size else allocate(size, array.dtype)
            part[:used].view(np.uint8)[:] = array.reshape(-1)[:used].view(np.uint8)
        arrays[name] = part if array.ndim else part.reshape(())
    return ModelState(arrays, {"settings": settings.model_dump()})
