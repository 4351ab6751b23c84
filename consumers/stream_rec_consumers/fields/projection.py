"""JSON parsers that build only the fields on some paths, and skip the rest."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import msgspec

from stream_rec.settings.paths import Each, Path
from stream_rec_consumers.fields.objects import attribute_for
from stream_rec_consumers.fields.values import map_surviving

STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

_STRING_OR_NOT_FINITE = re.compile(STRING.pattern + rb"|NaN|-?Infinity", re.DOTALL)
_STAND_INS = {b"NaN": b"null", b"Infinity": b"{}", b"-Infinity": b"{}"}
"""NaN is a missing value. An infinity, like an object, is there but is no id, time or weight."""
_ERRORS = (ValueError, TypeError, RecursionError)


def parse_each(parse: Callable[[Any], Any], texts: list[Any]) -> tuple[list[Any], dict[int, Exception]]:
    """Parses JSON texts, with None and an error for each bad one. Takes NaN and Infinity as Python writes them."""
    values, failures = map_surviving(parse, texts, _ERRORS)
    for at in list(failures):
        text = texts[at].encode() if isinstance(texts[at], str) else texts[at] or b""
        if b"NaN" in text or b"Infinity" in text:
            try:
                values[at] = parse(_STRING_OR_NOT_FINITE.sub(lambda match: _STAND_INS.get(match[0], match[0]), text))
                del failures[at]
            except _ERRORS as error:
                failures[at] = error.with_traceback(None)
    return values, failures


@lru_cache(256)
def object_parser(paths: tuple[Path, ...]) -> Callable[[Any], Any]:
    """Refuses JSON that is not an object."""
    return msgspec.json.Decoder(_struct_for(list(paths))).decode


@lru_cache(256)
def value_parser(paths: tuple[Path, ...]) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(_type_for(list(paths))).decode


def _struct_for(paths: list[Path]) -> Any:
    below: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if path and isinstance(path[0], str):
            below[path[0]].append(path[1:])
    fields = [(attribute_for(name), _type_for(rest), None) for name, rest in below.items()]
    return msgspec.defstruct("Mapped", fields, rename={attribute_for(name): name for name in below}, gc=False)


def _type_for(paths: list[Path]) -> Any:
    """Allows any JSON: a field of an unexpected type is a missing value, not a malformed message."""
    steps = [path[0] for path in paths if path]
    if not steps:
        return Any
    in_elements = [path[1:] for path in paths if path and isinstance(path[0], Each)]
    in_elements += [(step.field,) for step in steps if isinstance(step, Each) and step.field]
    elements = _type_for(in_elements)
    return reduce(or_, [_struct_for(paths + in_elements), list[elements], str, int, float, bool, None])  # type: ignore[valid-type]
