"""Where a JSON value ends.

Each function gives the place after what it passes over. A place past `end` means "not sure": the text is broken, or is
one of the few kinds of valid JSON that parsers disagree on. Bytes up to `PADDING` past the end are read.
"""

from typing import Any

import numpy as np

from stream_rec.compiled.lanemath import first_true
from stream_rec.compiled.lanes import load_at, word_at
from stream_rec.jit import inline, routine

Text = Any
"""An array of bytes."""

QUOTE, BACKSLASH, COLON, COMMA, MINUS, PLUS, POINT, ZERO = b'"\\:,-+.0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST = b"{}[]"

_DEEPEST = 60
_LONGEST_NUMBER, _LONGEST_EXPONENT = 100, 2
"""Such a number cannot overflow a float."""
_STRIDE = 32
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_IS_SPACE, _IS_SHORT_ESCAPE = (np.isin(np.arange(256), list(these)) for these in (b" \t\r\n", b'"\\/bfnrt'))
_NOT_HEX = 1 << 16
_HEX = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else _NOT_HEX for byte in range(256)])


@inline
def after_space(text: Text, at: int, end: int) -> int:
    while text[at] <= ord(" ") and _IS_SPACE[text[at]] and at < end:
        at += 1
    return at


@inline
def _code_unit(text: Text, at: int) -> Any:
    """Of a \\u escape; _NOT_HEX or more if there is none."""
    unit = _HEX[text[at + 2]] << 12 | _HEX[text[at + 3]] << 8 | _HEX[text[at + 4]] << 4 | _HEX[text[at + 5]]
    return unit if text[at] == BACKSLASH and text[at + 1] == ord("u") else _NOT_HEX


@routine
def _after_escape(text: Text, at: int, end: int) -> int:
    if _IS_SHORT_ESCAPE[text[at + 1]]:
        return at + 2
    unit = _code_unit(text, at)
    if 0xD800 <= unit < 0xDC00 and 0xDC00 <= _code_unit(text, at + 6) < 0xE000:
        return at + 12
    return end + 1 if unit >= _NOT_HEX or 0xD800 <= unit < 0xE000 else at + 6


@inline
def after_plain(text: Text, at: int, end: int) -> int:
    """Passes over what stands for itself in a string."""
    plain = _STRIDE
    while plain == _STRIDE and at < end:
        some = load_at(text, at, _STRIDE)
        plain = first_true((some == QUOTE) | (some == BACKSLASH) | ((some & 0xE0) == 0))
        at += plain
    return min(at, end)


@inline
def _after_string(text: Text, at: int, end: int) -> int:
    at = after_plain(text, at + 1, end)
    while text[at] == BACKSLASH and at < end:
        at = after_plain(text, _after_escape(text, at, end), end)
    return at + 1 if text[at] == QUOTE else end + 1


@inline
def after_digits(text: Text, at: int, end: int) -> int:
    """At least one."""
    start = at
    while at < end and ZERO <= text[at] <= ZERO + 9:
        at += 1
    return at if at > start else end + 1


@inline
def _after_number(text: Text, start: int, end: int) -> int:
    at = start + (text[start] == MINUS)
    at = at + 1 if text[at] == ZERO else after_digits(text, at, end)
    if text[at] == POINT:
        at = after_digits(text, at + 1, end)
    if text[at] | 0x20 == ord("e"):
        exponent = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
        at = after_digits(text, exponent, end)
        if at - exponent > _LONGEST_EXPONENT:
            return end + 1
    return at if at - start <= _LONGEST_NUMBER else end + 1


@inline
def _after_scalar(text: Text, at: int, end: int) -> int:
    if text[at] == QUOTE:
        return _after_string(text, at, end)
    if text[at] < ord("a"):
        return _after_number(text, at, end)
    word = np.int64(word_at(text, at))
    if word & 0xFFFFFFFF == _TRUE or word & 0xFFFFFFFF == _NULL:
        return at + 4
    return at + 5 if word & 0xFFFFFFFFFF == _FALSE else end + 1


@inline
def after_name(text: Text, at: int, end: int) -> tuple[int, int]:
    """Where a member's name has its closing quote, and where its value starts. Not sure of a name with an escape."""
    closing = after_plain(text, at + 1, end)
    colon = after_space(text, closing + 1, end)
    sure = text[at] == QUOTE and text[closing] == QUOTE and text[colon] == COLON
    return closing, after_space(text, colon + 1, end) if sure else end + 1


@inline
def _opens(byte: Any) -> Any:
    return (byte == OPEN_OBJECT) | (byte == OPEN_LIST)


@routine
def _after_container(text: Text, at: int, end: int) -> int:
    depth = in_object = 0  # a bit for each open bracket
    while at < end and depth < _DEEPEST:
        if _opens(text[at]):
            depth, in_object = depth + 1, in_object << 1 | (text[at] == OPEN_OBJECT)
            at = after_space(text, at + 1, end)
            more = text[at] != (CLOSE_OBJECT if in_object & 1 else CLOSE_LIST)
        else:
            at, more = after_space(text, _after_scalar(text, at, end), end), False
        if not more:
            while text[at] == (CLOSE_OBJECT if in_object & 1 else CLOSE_LIST) and at < end:
                depth, in_object = depth - 1, in_object >> 1
                if depth == 0:
                    return at + 1
                at = after_space(text, at + 1, end)
            at = after_space(text, at + 1, end) if text[at] == COMMA else end + 1
        if in_object & 1:
            at = after_name(text, at, end)[1]
    return end + 1


@inline
def after_value(text: Text, at: int, end: int) -> int:
    return _after_container(text, at, end) if _opens(text[at]) else _after_scalar(text, at, end)
