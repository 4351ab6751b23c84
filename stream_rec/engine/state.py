"""A model as plain arrays, for snapshots."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_rec.engine import format_1
from stream_rec.engine.components import COMPONENTS, QUERY_SCRATCH, bare_model
from stream_rec.errors import InputError
from stream_rec.kernels.bundle import Array
from stream_rec.retrieval.vectors import index_inputs
from stream_rec.settings.model import FIXED_FOR_LIFE, ModelSettings
from stream_rec.store import persistence
from stream_rec.store.model import Model, lay_out
from stream_rec.store.persistence import Arrays
from stream_rec.store.scratch import Scratch


@dataclass
class ModelState:
    """`meta` has the `settings`, and under `components` each one's version and columns. Format 1 has only the first."""

    arrays: Arrays
    meta: dict[str, Any]
    _taken: bool = field(default=False, init=False, repr=False)

    @classmethod
    def of(cls, m: Model, blank: Arrays | None) -> "ModelState":
        """Copies a model, into `blank` where that has room. With None, the state shares the model's memory."""
        return cls(
            persistence.save(m, blank), {"settings": m.settings.model_dump(), "components": persistence.contents_of(m)}
        )

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**self.meta["settings"])

    def for_queries(self, name: str) -> bool:
        """Tells whether a model that does not train needs the array."""
        training_only = {
            layout.key for layout in lay_out(COMPONENTS, self.settings) if layout.declaration.training_only
        }
        return name not in training_only | format_1.TRAINING_ONLY

    def finite(self) -> bool:
        m = self._model()
        weights = (
            m.items.rows["vector"],
            m.items.rows["bias"],
            m.embeddings.contexts["context"],
            m.trend.state["factors"],
        )
        with np.errstate(all="ignore"):
            return all(np.isfinite(array.sum()) for array in (*weights, m.reranker.weights, m.reranker.average))

    def index_inputs(self) -> tuple[Array, Array, Array]:
        """Gives the available items' vectors and rows, and the queries of some recent users."""
        m, s = self._model(), Scratch(QUERY_SCRATCH, self.settings)
        s.fit(m)
        return index_inputs(m, s)

    def item_contexts(self, rows: int) -> Iterator[tuple[Array, Array, Array]]:
        """Gives all items in the order of their index labels, `rows` at a time: ids' bytes, offsets in them, W + V."""
        m = self._model()
        for start in range(0, len(m.items), rows):
            stop = min(len(m.items), start + rows)
            offsets = m.items.id_offsets[start : stop + 1]
            vectors = m.embeddings.contexts["context"][start:stop] + m.items.rows["vector"][start:stop]
            yield m.items.id_bytes[offsets[0] : offsets[-1]], offsets - offsets[0], vectors

    def take(self, settings: ModelSettings, train: bool) -> Arrays:
        """Gives the arrays, for one model to keep."""
        for name in FIXED_FOR_LIFE:
            if (stored := self.meta["settings"][name]) != (asked := getattr(settings, name)):
                raise InputError(
                    f"the stored model has {name} = {stored!r}, but the settings ask for {asked!r}; "
                    "set it back, or start again in an empty state folder"
                )
        for name, array in self.arrays.items():
            if not isinstance(array, np.ndarray):
                raise InputError(f"the state's {name!r} is a {type(array).__name__}, and must be a numpy array")
            if not array.flags.writeable:
                raise InputError(
                    f"the state's array {name!r} is read-only; restore an export(), or files mapped with mmap_mode='c'"
                )
        if self._taken:
            raise InputError("another model has taken this state over; export once for each model")
        arrays, self._taken = self._load(train), True
        return arrays

    def _load(self, train: bool) -> Arrays:
        arrays, contents = self.arrays, self.meta.get("components")
        if contents is None:
            arrays, contents = format_1.migrate(arrays, self.settings)
        return persistence.load(COMPONENTS, self.settings, arrays, contents, train)

    def _model(self) -> Model:
        return bare_model(self.settings, self._load(train=False), train=False)
