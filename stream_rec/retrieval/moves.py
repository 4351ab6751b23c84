"""An index names items by their rows in the state that it was built from, and each eviction moves some."""

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.store.component import ITEMS, Component, transient
from stream_rec.store.model import Model

NO_MOVES = np.empty(0, np.int32)


class RowMoves(Component):
    """Each array gives the present row of each row of its time, and ends in a NONE. It is empty until an eviction.

    There are two because one index is searched while the next is built from an export.
    """

    name = "moves"
    since_index: Array = transient("i4")
    since_export: Array = transient("i4")

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            self.since_index, self.since_export = (
                new_rows[moved] if len(moved) else new_rows for moved in (self.since_index, self.since_export)
            )

    def rows_now(self, labels: Array) -> Array:
        """Gives the rows of the items that the index found: NONE for those evicted."""
        moved = self.since_index
        return moved[np.minimum(labels, len(moved) - 1)].astype(np.int64) if len(moved) else labels
