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

from stream_rec.events import NO_TIME
from stream_rec_consumers.files.inputs import Input
from stream_rec_consumers.outcomes import Mask

FIRST_BROKEN = -(2**62)
"""Broken lines are numbered apart from rows, from here, so that appending to a file renumbers neither."""
NOT_BEGUN = (NO_TIME, FIRST_BROKEN - 1)
"""Before every row."""

Span = tuple[int, int]
"""A first and a last time."""


class ClickSummary(msgspec.Struct):
    """Enough of a file's clicks to know them again in another file. With no times, the span is NO_TIME."""

    count: int
    span: Span
    probes: list[tuple[int, int]]
    """The time of a few, from the first to the last, and a short hash of their user and item."""
    checksum: int = 0


class Entry(msgspec.Struct, omit_defaults=True):
    """Those of release 0.1.0 end at `useless_under`."""

    name: str
    size: int
    catalogue: bool = False
    rows: int = 0
    broken: int = 0
    reached: tuple[int, int] | None = None
    """The time and number of the last row learnt; None once all are."""
    useless_under: str | None = None
    """If no row was accepted, a hash of the mapping, since another mapping deserves another try."""
    mapping: str | None = None
    """A hash of the settings that it was read with."""
    checksum: int | None = None
    """Of the events that those made of it."""
    clicks: ClickSummary | None = None
    skipped: list[Span] = []
    """Its clicks of these times had been learnt from elsewhere."""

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
        self.entries = msgspec.convert(stored, dict[str, Entry])
        """As they were when this run began."""

    def fingerprints(self, file: Input) -> list[str]:
        """Of each length that a file of this name had when it was learnt before, and last of the whole file."""
        size = file.path.stat().st_size
        earlier = {entry.size for entry in self.entries.values() if entry.name == file.name and entry.size < size}
        digest, fingerprints = xxh3_128(), []
        with file.path.open("rb") as content:
            for end in [*sorted(earlier), size]:
                while block := content.read(min(1 << 20, end - content.tell())):
                    digest.update(block)
                fingerprints.append(digest.hexdigest())
        return fingerprints

    def record(self, fingerprint: str, entry: Entry) -> None:
        self._stored[fingerprint] = msgspec.json.decode(msgspec.json.encode(entry))

    def supersede_catalogues(self, current: set[str]) -> None:
        """Going back to an earlier catalogue file is a change, not a repeat."""
        for fingerprint, entry in self.entries.items():
            if entry.catalogue and fingerprint not in current:
                self._stored.pop(fingerprint, None)

    def as_json(self) -> dict[str, Any]:
        return dict(self._stored)
