"""An index names items by their rows in the state that it was built from, and each eviction moves some. Never stored.

`moved_since_index` and `moved_since_export` give the present row of each row of that time, and end in a NONE. They
are empty until an eviction. There are two because one index is searched while the next is built from an export.
"""

import numpy as np

from stream_rec.model.tables import Array, Tables

NO_MOVES = np.empty(0, np.int32)


def note(m: Tables, new_rows: Array) -> None:
    """`new_rows[NONE]` is NONE."""
    m.moved_since_index, m.moved_since_export = (
        new_rows[moved] if len(moved) else new_rows for moved in (m.moved_since_index, m.moved_since_export)
    )


def rows_now(m: Tables, labels: Array) -> Array:
    """Of the items that the index gave: NONE for those evicted."""
    moved = m.moved_since_index
    return moved[np.minimum(labels, len(moved) - 1)].astype(np.int64) if len(moved) else labels
