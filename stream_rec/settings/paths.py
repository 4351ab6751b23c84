"""The paths that say where in a message a value is, such as `properties.products[].product_id`."""

import re
from typing import NamedTuple

KEY = "@key"
HEADER = "@header"
TOP = "$"
"""A path that starts with one of these three is not under the mapping's `root`."""

RECORD_NAME = "@type"
"""The field that holds the name of an Avro record or a Protobuf message."""


class Each(NamedTuple):
    """The elements of a list: all, the one at `place`, or those whose `field` is `value` (`*` ends a prefix)."""

    place: int | None = None
    field: str | None = None
    value: str = ""


Path = tuple[str | Each, ...]

_NAME = r'"[^"]+"|[^.\[\]"]+'
_LIST = r"\[(?:|\d{1,6}|[^\]=]+=[^\]]*)\]"
_PATH = re.compile(rf"(?:{_NAME})(?:\.(?:{_NAME})|{_LIST})*")
_STEP = re.compile(rf"{_LIST}|{_NAME}")


def parse_path(text: str) -> Path:
    if not _PATH.fullmatch(text) or text in (TOP, HEADER):
        raise ValueError(f"{text!r} is not a path; write it like user.id, items[].sku, @key or @header.NAME")
    return tuple(_parse_step(step) for step in _STEP.findall(text))


def _parse_step(step: str) -> str | Each:
    if not step.startswith("["):
        return step.strip('"')
    field, equals, value = step[1:-1].partition("=")
    if equals:
        return Each(field=field, value=value)
    return Each(place=int(field) if field else None)
