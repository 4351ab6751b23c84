"""Tells returns, refunds, cancellations and votes against from the events that show interest."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.events.missing import BLANKS
from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.search import as_mask
from stream_rec_consumers.fields.values import Rows, as_text
from stream_rec_consumers.mapping.numbers import as_numbers
from stream_rec_consumers.mapping.records import Records
from stream_rec_consumers.outcomes import Mask

_UNDONE = "return|refund|cancel"
_STATUS = rf"(?i)(?!.*(partial|\bno[nt]?[\W_]|able$)).*(?<![a-z])({_UNDONE}|void|fail|declin|chargeback)"
_NO = r"(?i)(false|f|no?|0+([.,]0*)?)$"


def are_negative(values: pa.Array, path: Path) -> Mask:
    """A number below 0 or a status such as `refunded`; in a field named like `cancelled_at`, anything but a no."""
    is_flag = re.search(_UNDONE, str(path[-1]), re.IGNORECASE)
    if not (is_flag or pa.types.is_string(values.type)):
        return as_numbers(values) < 0
    encoded = as_text(values).dictionary_encode()
    texts = encoded.dictionary
    if is_flag:
        negative = ~as_mask(pc.match_substring_regex(texts, f"^{_NO}"))
    else:
        negative = as_numbers(texts) < 0
        words = np.flatnonzero(as_mask(pc.match_substring_regex(texts, "^[A-Za-z].{0,63}$")))
        negative[words] = [bool(re.match(_STATUS, text)) for text in texts.take(words).to_pylist()]
    return negative.take(np.asarray(encoded.indices))


class Negatives:
    """Finds the records that any of `paths` marks.

    A shop's export has a row for each line of an order, and its status only in the first. So in a file, a row with no
    value is marked if the one above it is, and has the same user and time.
    """

    def __init__(self, paths: list[Path], in_file: bool) -> None:
        self._paths, self._in_file = paths, in_file
        self._open_orders: dict[Path, str | None] = {}
        """The user and time of the last row of the batch before, if it was marked."""

    def among(self, records: Records) -> Mask:
        marked, wanted = np.zeros(len(records), np.bool_), np.ones(len(records), np.bool_)
        for path in self._paths:
            found = records.find_at([path], wanted, BLANKS).first()
            own = found.spread(are_negative(found.values, path), len(records), False)
            if self._in_file and len(records) and (own.any() or self._open_orders.get(path)):
                own = self._with_further_lines(records, path, own, found.rows)
            marked |= own
        return marked

    def _with_further_lines(self, records: Records, path: Path, marked: Mask, stated: Rows) -> Mask:
        rows = np.arange(len(records))
        found = (records.find(name, rows >= 0).first().text() for name in ("user", "time"))
        columns = [each.values.take(pc.index_in(pa.array(rows), pa.array(each.rows))) for each in found]
        orders = pc.binary_join_element_wise(*columns, "\0")
        above = pa.concat_arrays([pa.array([self._open_orders.get(path)], pa.string()), orders[:-1]])
        continues = as_mask(pc.equal(orders, above).fill_null(False))
        continues[stated] = False
        first_lines = np.maximum.accumulate(np.where(continues, -1, rows))
        marked = marked[first_lines] | (first_lines < 0)
        self._open_orders[path] = orders[-1].as_py() if marked[-1] else None
        return marked
