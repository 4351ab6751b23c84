"""Undoes what spreadsheets, data frames and `cat` do to the cells of a CSV file."""

from collections.abc import Collection
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.errors import InputError
from stream_rec_consumers.fields.search import as_mask

_WHOLE_FLOAT = r"^(0|-?[1-9]\d{0,14})\.0$"


class Cells:
    def __init__(self, file: str, id_columns: Collection[str], has_header: bool) -> None:
        self._file = file
        self._id_columns = id_columns
        self._has_header = has_header

    def tidied(self, batch: pa.RecordBatch, likely_ids: Collection[str] = ()) -> pa.StructArray:
        """Without spaces around values, blank rows, or the headers of files that were joined to this one.

        `likely_ids` are columns that a suggested mapping may yet take as ids.
        """
        columns = {name: pc.ascii_trim_whitespace(batch[name]) for name in batch.schema.names}
        lengths = [pc.binary_length(column).fill_null(0).to_numpy() for column in columns.values()]
        keep = reduce(np.bitwise_or, lengths) > 0
        ids = {name: self._ids(columns[name]) for name in self._id_columns if name in columns}
        if self._has_header and len(ids) > 1:
            named = [as_mask(pc.ends_with(column, name).fill_null(False)) for name, column in ids.items()]
            keep &= ~reduce(np.logical_and, named)
        columns |= {name: _whole_numbers(columns[name]) for name in likely_ids}
        rows = pa.StructArray.from_arrays(list((columns | ids).values()), list(columns))
        return rows if keep.all() else rows.filter(keep)

    def _ids(self, column: pa.StringArray) -> pa.StringArray:
        if b"\n" in _all_text(column) and pc.any(pc.match_substring(column, "\n")).as_py():
            raise stray_quote(f"an id in {self._file}")
        return _whole_numbers(column)


def _whole_numbers(ids: pa.StringArray) -> pa.StringArray:
    """Data frames write the id 42 as 42.0 when its column has gaps."""
    text = _all_text(ids)
    return pc.replace_substring_regex(ids, _WHOLE_FLOAT, r"\1") if b"." in text and b".0" in text else ids


def _all_text(column: pa.StringArray) -> bytes:
    """One byte is found in this far sooner than in each cell."""
    return bytes(column.buffers()[2] or b"")


def stray_quote(place: str) -> InputError:
    """Rejecting it as one row would lose all the rows that it swallows."""
    return InputError(
        f"{place} opens a quote that runs on into the next rows; mend it or, if quotes in this file "
        "are ordinary characters, set source.mapping.format=tsv"
    )
