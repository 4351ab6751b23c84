"""A mapping's paths, parsed and put under its root."""

from itertools import groupby

from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import HEADER, KEY, TOP, Path, parse_path

FIELDS_OF_ROLE = {
    "events": ("user", "item", "time", "type", "weight", "event_id", "operation", "anonymous"),
    "catalogue": ("item", "time", "operation", "title", "categories", "available"),
}


def paths_of(mapping: MappingSettings) -> dict[str, list[Path]]:
    """By the name of the setting, in order of preference."""
    roots = [() if root == TOP else _below_top(parse_path(root)) for root in mapping.root]
    return {name: _under(roots, getattr(mapping, name)) for name in FIELDS_OF_ROLE[mapping.role]}


def _under(roots: list[Path], texts: tuple[str, ...]) -> list[Path]:
    placed: list[Path] = []
    for absolute, run in groupby(map(parse_path, texts), lambda path: path[0] in (TOP, KEY, HEADER)):
        paths = list(run)
        placed += map(_below_top, paths) if absolute else (root + path for root in roots for path in paths)
    return placed


def _below_top(path: Path) -> Path:
    return path[1:] if path[0] == TOP else path
