"""A mapping's paths, parsed and put under its root."""

from itertools import chain, groupby

from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import HEADER, KEY, TOP, Path, parse_path
from stream_rec_consumers.formats.connect import PAYLOAD

FIELDS_OF_ROLE = {
    "events": (
        *("user", "item", "time", "type", "weight", "negative", "rating", "order", "price", "quantity", "revenue"),
        *("shown", "position", "clicked", "request", "event_id", "event_source", "operation", "deleted", "anonymous"),
    ),
    "catalogue": ("item", "time", "operation", "deleted", "title", "categories", "available", "description", "vector"),
}


def paths_of(mapping: MappingSettings) -> dict[str, list[Path]]:
    """By the name of the setting, in order of preference."""
    return {name: _under(roots_of(mapping), getattr(mapping, name)) for name in FIELDS_OF_ROLE[mapping.role]}


def roots_of(mapping: MappingSettings) -> list[Path]:
    return [() if root == TOP else _below_top(parse_path(root)) for root in mapping.root]


def readings_of(path: Path) -> list[Path]:
    """The ways to read a path that no root applies to. A key may be inside Kafka Connect's envelope."""
    if path[0] == KEY:
        return [path, (KEY, PAYLOAD, *path[1:])]
    return [_below_top(path)]


def _under(roots: list[Path], texts: tuple[str, ...]) -> list[Path]:
    placed: list[Path] = []
    for absolute, run in groupby(map(parse_path, texts), lambda path: path[0] in (TOP, KEY, HEADER)):
        paths = list(run)
        placed += chain(*map(readings_of, paths)) if absolute else (root + path for root in roots for path in paths)
    return placed


def _below_top(path: Path) -> Path:
    return path[1:] if path[0] == TOP else path
