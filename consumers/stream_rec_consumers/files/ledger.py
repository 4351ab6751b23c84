"""Which rows of which files have been learnt: the `files` key of a position.

A file is known by its content, so renaming it changes nothing. Its rows are learnt in order of (time, row), so one
such pair says how far that has got, whichever other files were read beside it.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from stream_rec_consumers.files.inputs import Input
from stream_rec_consumers.outcomes import Mask

FIRST_BROKEN = -(2**62)
"""Broken lines are numbered apart from rows, from here, so that appending to a file renumbers neither."""


class Entry(msgspec.Struct, omit_defaults=True):
    name: str
    size: int
    catalogue: bool = False
    rows: int = 0
    broken: int = 0
    reached: tuple[int, int] | None = None
    """The time and number of the last row learnt; None once all are."""
    useless_under: str | None = None
    """If no row was accepted, a hash of the mapping, since another mapping deserves another try."""

    def covers(self, times: NDArray[np.int64], rows: NDArray[np.int64]) -> Mask:
        covered: Mask = np.where(rows < 0, rows < FIRST_BROKEN + self.broken, rows < self.rows)
        if self.reached is None:
            return covered
        time, row = self.reached
        covered &= (times < time) | ((times == time) & (rows <= row))
        return covered


class FileLedger:
    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._stored = dict(stored)
        self._entries = msgspec.convert(stored, dict[str, Entry])

    def look_up(self, file: Input, mapping: str) -> tuple[str, list[Entry]]:
        """The file's fingerprint, and the entries for it and for what it was before it was appended to."""
        size = file.path.stat().st_size
        earlier = {entry.size for entry in self._entries.values() if entry.name == file.name and entry.size < size}
        digest, fingerprints = xxh3_128(), []
        with file.path.open("rb") as content:
            for end in [*sorted(earlier), size]:
                while block := content.read(min(1 << 20, end - content.tell())):
                    digest.update(block)
                fingerprints.append(digest.hexdigest())
        entries = [self._entries[known] for known in fingerprints if known in self._entries]
        return fingerprints[-1], [entry for entry in entries if entry.useless_under in (None, mapping)]

    def record(self, fingerprint: str, entry: Entry) -> None:
        self._stored[fingerprint] = msgspec.json.decode(msgspec.json.encode(entry))

    def supersede_catalogues(self, current: set[str]) -> None:
        """Going back to an earlier catalogue file is a change, not a repeat."""
        for fingerprint, entry in self._entries.items():
            if entry.catalogue and fingerprint not in current:
                self._stored.pop(fingerprint, None)

    def as_json(self) -> dict[str, Any]:
        return dict(self._stored)
