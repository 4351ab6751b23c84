"""Tab-separated values with no header, such as Snowplow's enriched events."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.fields.values import Values, map_surviving
from stream_rec_consumers.formats.format import Format, MessageBatch
from stream_rec_consumers.outcomes import Outcome

_COLUMNS_SHOWN = 200


class TsvFormat(Format):
    def __init__(self, paths: Iterable[Path] | None) -> None:
        """With no `paths`, every column is built."""
        self._paths = tuple(paths or ())
        names = [str(path[0]) for path in self._paths] or map(str, range(_COLUMNS_SHOWN))
        self._columns = sorted({int(name) for name in names if name.isdecimal()}) or [0]

    def parse(self, batch: MessageBatch) -> Values:
        lines, failures = map_surviving(bytes.decode, batch.bodies, (UnicodeDecodeError, TypeError))
        for row in failures:
            batch.refuse(row, Outcome.MALFORMED, "it is not UTF-8 text")
        trimmed = pc.ascii_rtrim(pa.array(lines, pa.string()), "\r\n")
        split = pc.split_pattern(trimmed, "\t", max_splits=self._columns[-1] + 1)
        offsets = split.offsets.to_numpy()
        starts, widths = offsets[:-1], np.diff(offsets)
        columns = [split.values.take(pa.array(starts + column, mask=widths <= column)) for column in self._columns]
        return TableValues(pa.StructArray.from_arrays(columns, list(map(str, self._columns))), self._paths)
