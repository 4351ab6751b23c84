"""The migration from format 1, whose files are read where they lie. The model converts the arrays' contents."""

import struct
from pathlib import Path
from typing import Any

from stream_rec.retrieval.index import ItemIndex

_TRAILER = struct.Struct("<dqq")
"""Recall and the long-tail probes, which follow FAISS's own bytes."""


def migrate_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """Adds the keys of format 2. Each array is a base with no changes."""
    arrays = [file for file in fields["files"] if file.startswith(("model.", "dedupe."))]
    return fields | {
        "format": 1,
        "arrays": {file.removesuffix(".npy"): {"files": [file], "length": None} for file in arrays},
        "base_created": fields["created"],
        "holds_forgotten": False,
        "tombstones_id": fields["files"]["tombstones.npy"]["xxh3"],
    }


def open_index(path: Path) -> ItemIndex:
    with path.open("rb") as file:
        file.seek(path.stat().st_size - _TRAILER.size)
        return ItemIndex.open(path, *_TRAILER.unpack(file.read()))
