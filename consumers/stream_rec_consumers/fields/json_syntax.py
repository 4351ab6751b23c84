"""Where a JSON value ends.

Each function gives the place after what it passes over. A place past `end` means "not sure": the text is broken, or is
one of the few kinds of valid JSON that parsers disagree on. Bytes up to `PADDING` past the end are read.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import load_at, word_at
from stream_rec.kernels.simd_math import first_true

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
_HEX = np.array([int(chr(code), 16) if code in b"0123456789abcdefABCDEF" else _NOT_HEX for code in range(256)])


@inline
def byte(text: Text, at: int) -> Any:
    """A signed index is checked for counting from the end, which doubles the wait for each byte."""
    return text[np.uint64(at)]


@inline
def after_space(text: Text, at: int, end: int) -> int:
    while byte(text, at) <= ord(" ") and _IS_SPACE[byte(text, at)] and at < end:
        at += 1
    return at


@inline
def _code_unit(text: Text, at: int) -> Any:
    """Of a \\u escape; _NOT_HEX or more if there is none."""
    unit = (
        _HEX[byte(text, at + 2)] << 12
        | _HEX[byte(text, at + 3)] << 8
        | _HEX[byte(text, at + 4)] << 4
        | _HEX[byte(text, at + 5)]
    )
    return unit if byte(text, at) == BACKSLASH and byte(text, at + 1) == ord("u") else _NOT_HEX


@routine
def _after_escape(text: Text, at: int, end: int) -> int:
    if _IS_SHORT_ESCAPE[byte(text, at + 1)]:
        return at + 2
    unit = _code_unit(text, at)
    if 0xD800 <= unit < 0xDC00 and 0xDC00 <= _code_unit(text, at + 6) < 0xE000:
        return at + 12
    return end + 1 if unit >= _NOT_HEX or 0xD800 <= unit < 0xE000 else at + 6


@inline
def after_plain(text: Text, at: int, end: int) -> int:
    """Passes over what stands for itself in a string."""
    while at < end:
        some = load_at(text, at, _STRIDE)
        plain: int = first_true((some == QUOTE) | (some == BACKSLASH) | ((some & 0xE0) == 0))
        if plain < _STRIDE:
            return at + plain
        at += _STRIDE
    return end + 1


@inline
def _after_string(text: Text, at: int, end: int) -> int:
    at = after_plain(text, at + 1, end)
    while byte(text, at) != QUOTE:
        if byte(text, at) != BACKSLASH or at >= end:
            return end + 1
        at = after_plain(text, _after_escape(text, at, end), end)
    return at + 1


@inline
def after_digits(text: Text, at: int, end: int) -> int:
    """At least one."""
    start = at
    while at < end and ZERO <= byte(text, at) <= ZERO + 9:
        at += 1
    return at if at > start else end + 1


@inline
def _after_number(text: Text, start: int, end: int) -> int:
    at = start + (byte(text, start) == MINUS)
    at = at + 1 if byte(text, at) == ZERO else after_digits(text, at, end)
    if byte(text, at) == POINT:
        at = after_digits(text, at + 1, end)
    if byte(text, at) | 0x20 == ord("e"):
        exponent = at + 1 + (byte(text, at + 1) == MINUS or byte(text, at + 1) == PLUS)
        at = after_digits(text, exponent, end)
        if at - exponent > _LONGEST_EXPONENT:
            return end + 1
    return at if at - start <= _LONGEST_NUMBER else end + 1


@inline
def _after_scalar(text: Text, at: int, end: int) -> int:
    if byte(text, at) == QUOTE:
        return _after_string(text, at, end)
    if byte(text, at) < ord("a"):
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
    if byte(text, at) != QUOTE or byte(text, closing) != QUOTE or byte(text, colon) != COLON:
        return closing, end + 1
    return closing, after_space(text, colon + 1, end)


@inline
def _opens(first: Any) -> Any:
    return (first == OPEN_OBJECT) | (first == OPEN_LIST)


@routine
def _after_container(text: Text, at: int, end: int) -> int:
    depth = in_object = 0  # a bit for each open bracket
    while at < end and depth < _DEEPEST:
        if _opens(byte(text, at)):
            depth, in_object = depth + 1, in_object << 1 | (byte(text, at) == OPEN_OBJECT)
            at = after_space(text, at + 1, end)
            more = byte(text, at) != (CLOSE_OBJECT if in_object & 1 else CLOSE_LIST)
        else:
            at, more = after_space(text, _after_scalar(text, at, end), end), False
        if not more:
            while byte(text, at) == (CLOSE_OBJECT if in_object & 1 else CLOSE_LIST) and at < end:
                depth, in_object = depth - 1, in_object >> 1
                if depth == 0:
                    return at + 1
                at = after_space(text, at + 1, end)
            at = after_space(text, at + 1, end) if byte(text, at) == COMMA else end + 1
        if in_object & 1:
            at = after_name(text, at, end)[1]
    return end + 1


@inline
def after_value(text: Text, at: int, end: int) -> int:
    return _after_container(text, at, end) if _opens(byte(text, at)) else _after_scalar(text, at, end)
