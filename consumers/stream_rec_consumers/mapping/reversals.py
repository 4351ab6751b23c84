"""Tells returns, votes against and orders that came to nothing by their values, where no event type does."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_rec.events import EventType
from stream_rec.events.missing import BLANKS
from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.search import as_mask
from stream_rec_consumers.fields.values import Rows, as_text
from stream_rec_consumers.mapping.numbers import as_amounts
from stream_rec_consumers.mapping.records import Records

Marks = NDArray[np.uint8]
"""0, VOID, or the `EventType` DISLIKE or RETURN. Of several, the highest counts."""
VOID = 1
"""An order that was cancelled or never paid. It says nothing against the item, so it is ignored."""

_WHOLLY = r"(?i)(?!.*(partial|\bno[nt]?[\W_]|able$)).*(?<![a-z])"
_STATUSES = {f"{_WHOLLY}(return|refund|chargeback)": EventType.RETURN, f"{_WHOLLY}(cancel|void|fail|declin)": VOID}
_FLAGS = {"return|refund": EventType.RETURN, "cancel": VOID}
_OPINION = "rating|vote|score|star|like|thumb|feedback|sentiment"
_NO = r"(?i)(false|f|no?|0+([.,]0*)?)$"


def marks_of(values: pa.Array, path: Path) -> Marks:
    """Reads numbers below 0 and statuses such as `refunded`; in a field named like `returned_at`, all but a no."""
    name = str(path[-1]).lower()
    flag = next((mark for pattern, mark in _FLAGS.items() if re.search(pattern, name)), 0)
    below_zero = np.uint8(EventType.DISLIKE if re.search(_OPINION, name) else EventType.RETURN)
    if not (flag or pa.types.is_string(values.type)):
        return (as_amounts(values) < 0) * below_zero
    encoded = as_text(values).dictionary_encode()
    texts = encoded.dictionary
    if flag:
        marks = ~as_mask(pc.match_substring_regex(texts, f"^{_NO}")) * np.uint8(flag)
    else:
        marks = (as_amounts(texts) < 0) * below_zero
        words = np.flatnonzero(as_mask(pc.match_substring_regex(texts, "^[A-Za-z].{0,63}$")))
        marks[words] = list(map(_status_mark, texts.take(words).to_pylist()))
    return marks.take(np.asarray(encoded.indices))


def _status_mark(status: str) -> int:
    return next((mark for pattern, mark in _STATUSES.items() if re.match(pattern, status)), 0)


class Reversals:
    """Marks records by their values at `paths`.

    A shop's export has a row for each line of an order, and its status only in the first. So in a file, a row with no
    value has the mark of the one above it, if that has the same user and time.
    """

    def __init__(self, paths: list[Path], in_file: bool) -> None:
        self._paths, self._in_file = paths, in_file
        self._open_orders: dict[Path, tuple[str | None, int]] = {}
        """The user and time of the last row of the batch before, and its mark."""

    def marks(self, records: Records) -> Marks:
        marks, wanted = np.zeros(len(records), np.uint8), np.ones(len(records), np.bool_)
        for path in self._paths:
            found = records.find_at([path], wanted, BLANKS).first()
            own = found.spread(marks_of(found.values, path), len(records), 0)
            if self._in_file and len(records) and (own.any() or path in self._open_orders):
                own = self._with_further_lines(records, path, own, found.rows)
            np.maximum(marks, own, out=marks)
        return marks

    def _with_further_lines(self, records: Records, path: Path, marks: Marks, stated: Rows) -> Marks:
        rows, (open_order, open_mark) = np.arange(len(records)), self._open_orders.pop(path, (None, 0))
        found = (records.find(name, rows >= 0).first().text() for name in ("user", "time"))
        columns = [each.values.take(pc.index_in(pa.array(rows), pa.array(each.rows))) for each in found]
        orders = pc.binary_join_element_wise(*columns, "\0")
        above = pa.concat_arrays([pa.array([open_order], pa.string()), orders[:-1]])
        continues = as_mask(pc.equal(orders, above).fill_null(False))
        continues[stated] = False
        marks = np.append(marks, np.uint8(open_mark))[np.maximum.accumulate(np.where(continues, -1, rows))]
        if marks[-1]:
            self._open_orders[path] = orders[-1].as_py(), marks[-1]
        return marks
