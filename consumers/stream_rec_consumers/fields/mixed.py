"""Values of which different rows are held in different ways, as when a topic's schema changes within a batch."""

from typing import Any

import numpy as np
import pyarrow as pa

from stream_rec_consumers.fields.values import Rows, Values, as_text


class MixedValues:
    def __init__(self, parts: list[tuple[Rows, Values]], count: int) -> None:
        """Each part comes with its rows, ascending. A row in no part is null."""
        self._parts = parts
        self._count = count

    def __len__(self) -> int:
        return self._count

    def field(self, name: str) -> Values:
        return MixedValues([(rows, values.field(name)) for rows, values in self._parts], self._count)

    def elements(self) -> tuple[Values, Rows]:
        split = [(rows, *values.elements()) for rows, values in self._parts]
        parents = np.sort(np.concatenate([np.empty(0, np.intp), *(rows[inner] for rows, _, inner in split)]))
        parts = [
            (np.searchsorted(parents, rows[inner]) + np.arange(len(inner)) - np.searchsorted(inner, inner), elements)
            for rows, elements, inner in split
        ]
        return MixedValues(parts, len(parents)), parents

    def take(self, rows: Rows) -> Values:
        kept = [(np.flatnonzero(np.isin(own, rows)), own, values) for own, values in self._parts]
        return MixedValues([(np.searchsorted(rows, own[at]), values.take(at)) for at, own, values in kept], len(rows))

    def scalars(self, as_ids: bool = False) -> pa.Array:
        columns = [(rows, values.scalars(as_ids)) for rows, values in self._parts]
        columns = [(rows, column) for rows, column in columns if column.null_count < len(column)]
        if not columns:
            return pa.nulls(self._count)
        alike = len({column.type for _, column in columns}) == 1
        together = pa.concat_arrays([column if alike else as_text(column) for _, column in columns])
        places = np.full(self._count, -1)
        places[np.concatenate([rows for rows, _ in columns])] = np.arange(len(together))
        return together.take(pa.array(places, mask=places < 0))

    def objects(self) -> list[Any]:
        by_row = {
            row: value
            for rows, values in self._parts
            for row, value in zip(rows.tolist(), values.objects(), strict=True)
        }
        return list(map(by_row.get, range(self._count)))
