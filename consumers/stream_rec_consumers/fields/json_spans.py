"""Values that are spans of JSON text. Mapped fields go from there into columns, and no object is built."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import load_at, store
from stream_rec.settings.paths import Each, Path
from stream_rec_consumers.fields import json_syntax as syntax
from stream_rec_consumers.fields.json_syntax import Text, after_space, after_value, byte
from stream_rec_consumers.fields.mixed import MixedValues
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.tables import TableValues
from stream_rec_consumers.fields.values import Integers, Rows, Values
from stream_rec_consumers.outcomes import Mask

Spans = Integers
"""A start and an end for each row. They are equal where there is no value."""

MOST_TEXT = 2**31 - 1
"""Bytes that the offsets of a column can count."""

_NULL, _INTEGER, _TEXT, _OTHER = range(4)
_INTEGER_DIGITS = 18
_COPIED_AT_ONCE = 32


class JsonValues:
    def __init__(
        self, text: Text, spans: Spans, paths: Sequence[Path], members: dict[str, Spans] | None = None
    ) -> None:
        """The spans hold valid JSON. `paths` are those that will be followed, so that one pass finds all fields."""
        self._text, self._spans, self._paths, self._members = text, spans, paths, members or {}
        self._fields: dict[str, Values] = {}
        self._elements: tuple[Values, Rows] | None = None

    @classmethod
    def of_objects(cls, texts: Packed, paths: Sequence[Path]) -> tuple[Values, Mask]:
        """Also says which of the texts are sure to be one JSON object. The others are null."""
        spans = np.stack([texts.offsets[:-1], texts.offsets[1:]], axis=1)
        members, sure = _members_of(texts.text, spans, _first_names(paths))
        return cls(texts.text, spans if sure.all() else spans * sure[:, None], paths, members), sure

    def __len__(self) -> int:
        return len(self._spans)

    def field(self, name: str) -> Values:
        if name not in self._members:
            self._members |= _members_of(self._text, self._spans, _first_names([(name,), *self._paths]))[0]
        if name not in self._fields:
            below = [path[1:] for path in self._paths if path[:1] == (name,)]
            self._fields[name] = JsonValues(self._text, self._members[name], below)
        return self._fields[name]

    def _is_absent(self) -> bool:
        """Whether no message has this field, as is usual for the second of two paths."""
        return not self._spans.max(initial=0)

    def elements(self) -> tuple[Values, Rows]:
        self._elements = self._elements or self._split()
        return self._elements

    def _split(self) -> tuple[Values, Rows]:
        if self._is_absent():
            return self.take(none := np.empty(0, np.intp)), none
        rows = np.empty(_find_elements(self._text, self._spans, np.empty(0, np.int64), self._spans[:0]), np.int64)
        _find_elements(self._text, self._spans, rows, spans := np.empty((len(rows), 2), np.int64))
        below = [path[1:] for path in self._paths if path and isinstance(path[0], Each)]
        return JsonValues(self._text, spans, below), rows

    def take(self, rows: Rows) -> Values:
        members = {name: spans.take(rows, axis=0) for name, spans in self._members.items()}
        return JsonValues(self._text, self._spans.take(rows, axis=0), self._paths, members)

    def scalars(self, as_ids: bool = False) -> pa.Array:
        count = len(self)
        if self._is_absent():
            return pa.nulls(count)
        kinds, numbers = np.empty(count, np.uint8), np.empty(count, np.int64)
        size, widest = _classify(self._text, self._spans, kinds, numbers)
        if widest == _NULL:
            return pa.nulls(count)
        valid = pa.py_buffer(np.packbits(kinds, bitorder="little"))
        if widest == _INTEGER:
            return pa.Array.from_buffers(pa.int64(), count, [valid, pa.py_buffer(numbers)])
        offsets, copied = np.empty(count + 1, np.int32), np.empty(size + _COPIED_AT_ONCE, np.uint8)
        _copy_texts(self._text, self._spans, kinds, offsets, copied)
        texts = pa.Array.from_buffers(pa.string(), count, [valid, pa.py_buffer(offsets), pa.py_buffer(copied)])
        if widest == _TEXT:
            return texts
        plain, others = np.flatnonzero((kinds != _OTHER) & (kinds != _NULL)), np.flatnonzero(kinds == _OTHER)
        parsed = DictValues(self.take(others).objects())
        return MixedValues([(plain, TableValues(texts.take(plain))), (others, parsed)], count).scalars()

    def objects(self) -> list[Any]:
        text = self._text.data
        pieces = [text[start:end] or b"null" for start, end in zip(*self._spans.T.tolist(), strict=True)]
        objects: list[Any] = msgspec.json.decode(b"[%b]" % b",".join(pieces))
        return objects


def _first_names(paths: Sequence[Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path[0] for path in paths if path and isinstance(path[0], str)))


@lru_cache(256)
def _packed(names: tuple[str, ...]) -> Packed:
    return Packed.of([name.encode() for name in names])


def _members_of(text: Text, spans: Spans, names: tuple[str, ...]) -> tuple[dict[str, Spans], Mask]:
    members, sure = np.zeros((len(names), len(spans), 2), np.int64), np.empty(len(spans), np.bool_)
    _find_members(text, spans, _packed(names).text, _packed(names).offsets, members, sure)
    return dict(zip(names, members, strict=True)), sure


@inline
def _number_of_name(text: Text, start: int, size: int, names: Text, offsets: Integers) -> int:
    """-1 if it is none of them."""
    for number in range(len(offsets) - 1):
        if offsets[number + 1] - offsets[number] == size:
            same = 0
            while same < size and byte(text, start + same) == names[offsets[number] + same]:
                same += 1
            if same == size:
                return number
    return -1


@lean_kernel
def _find_members(text: Text, spans: Spans, names: Text, offsets: Integers, members: Integers, sure: Mask) -> None:
    """Of two members with one name, the later counts."""
    for row in range(len(spans)):
        end = spans[row, 1]
        at = after_space(text, spans[row, 0], end)
        at = after_space(text, at + 1, end) if byte(text, at) == syntax.OPEN_OBJECT else end + 1
        more = byte(text, at) != syntax.CLOSE_OBJECT
        while more and at < end:
            closing, start = syntax.after_name(text, at, end)
            number, at = _number_of_name(text, at + 1, closing - at - 1, names, offsets), after_value(text, start, end)
            if number >= 0:
                members[number, row, 0], members[number, row, 1] = start, at
            at = after_space(text, at, end)
            more = byte(text, at) == syntax.COMMA
            if more:
                at = after_space(text, at + 1, end)
        sure[row] = at < end and byte(text, at) == syntax.CLOSE_OBJECT and after_space(text, at + 1, end) == end
        for number in range(0 if sure[row] else len(members)):
            members[number, row, 0] = members[number, row, 1] = 0


@lean_kernel
def _find_elements(text: Text, spans: Spans, rows: Integers, elements: Spans) -> int:
    """Gives their number, and writes them down if `rows` has room."""
    count = 0
    for row in range(len(spans)):
        at, end = spans[row, 0], spans[row, 1]
        if at < end and byte(text, at) == syntax.OPEN_LIST:
            at, end = after_space(text, at + 1, end), end - 1
        elif byte(text, at) == ord("n"):
            continue
        while at < end:
            stop = after_value(text, at, end)
            if count < len(rows):
                rows[count], elements[count, 0], elements[count, 1] = row, at, stop
            count, at = count + 1, after_space(text, after_space(text, stop, end) + 1, end)
    return count


@lean_kernel
def _classify(text: Text, spans: Spans, kinds: NDArray[np.uint8], numbers: Integers) -> tuple[int, int]:
    """Text is what needs no more than copying. Gives the bytes of integers and text, and the highest kind."""
    size = widest = 0
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        digits, number = start + (byte(text, start) == syntax.MINUS), 0
        if start == end or byte(text, start) == ord("n"):
            kind = _NULL
        elif byte(text, start) == syntax.QUOTE:
            kind = _TEXT if syntax.after_plain(text, start + 1, end) == end - 1 else _OTHER
        elif syntax.after_digits(text, digits, end) != end or (digits > start and byte(text, digits) == syntax.ZERO):
            kind = _OTHER
        else:
            kind = _INTEGER if end - digits <= _INTEGER_DIGITS else _TEXT
            for at in range(digits, end):
                number = 10 * number + (byte(text, at) - syntax.ZERO)
        kinds[row], numbers[row] = kind, -number if digits > start else number
        size, widest = size + (end - start) * (kind != _OTHER), max(widest, kind)
    return size, widest


@lean_kernel
def _copy_texts(text: Text, spans: Spans, kinds: NDArray[np.uint8], offsets: NDArray[np.int32], copied: Text) -> None:
    offsets[0] = used = 0
    for row in range(len(spans)):
        if kinds[row] == _INTEGER or kinds[row] == _TEXT:
            quoted = byte(text, spans[row, 0]) == syntax.QUOTE
            start, end = spans[row, 0] + quoted, spans[row, 1] - quoted
            for at in range(start, end, _COPIED_AT_ONCE):
                store(copied, load_at(text, at, _COPIED_AT_ONCE), used + at - start)
            used += end - start
        offsets[row + 1] = used
