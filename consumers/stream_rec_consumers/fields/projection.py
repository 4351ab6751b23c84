"""JSON parsers that build only the fields on some paths, and skip the rest."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import msgspec

from stream_rec.settings.paths import Each, Path
from stream_rec_consumers.fields.objects import attribute_for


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
