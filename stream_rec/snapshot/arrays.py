"""An array in a snapshot: a `.npy` file as its base, and the changes of later snapshots. Those share its files."""

import logging
import mmap
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_rec.snapshot.changes import WORD, apply_changes, find_changes
from stream_rec.snapshot.errors import DamagedError, StoreError
from stream_rec.snapshot.files import ArrayFile, Saver, Write, map_file, open_checked, save_array, write_file
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import FileEntry, Manifest, StoredArray, shared_file
from stream_rec.snapshot.store import Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

LEAST_SHARED_BYTES = 1 << 20
"""A smaller array is written whole each time, which costs less than a chain of files."""
MAX_CHANGES = 24
"""Files of changes on one base. Together they are also no larger than the array, which bounds the time to open it."""
_MOST_CHANGED = 0.75
"""Above this share of an array, a new base costs little more than its changes and is quicker to open."""

Downloads = dict[tuple[str, FileEntry], Any]
"""Shared files that a reader has fetched and holds open. They have no name on disk, so a kill leaves none behind."""


class Written(NamedTuple):
    array: StoredArray
    files: dict[str, FileEntry]


class _Chain(NamedTuple):
    base: ArrayFile
    changes: list[mmap.mmap]


class ArrayWriter:
    """Writes the arrays of the snapshot `name` into `path`, as changes to `previous` where that pays. Thread-safe."""

    def __init__(self, folder: Folder, name: str, path: Path, previous: Manifest | None) -> None:
        self._folder, self._name, self._path, self._previous = folder, name, path, previous

    def write(self, key: str, array: NDArray[Any], for_queries: bool) -> Written:
        shared = array.nbytes >= LEAST_SHARED_BYTES
        files = self._write_changes(key, array) if shared else None
        if files is None:
            file = shared_file(key, self._name, "npy") if shared else f"{key}.npy"
            files = {file: write_file(self._path / file, partial(save_array, array))}
        entries = {file: FileEntry(size, xxh3, for_queries, shared) for file, (size, xxh3) in files.items()}
        return Written(StoredArray(list(files), array.size), entries)

    def _write_changes(self, key: str, array: NDArray[Any]) -> dict[str, tuple[int, str]] | None:
        """Gives the size and checksum of each file of the chain, or None if the array needs a new base."""
        previous = self._previous
        if previous is None or key not in previous.arrays:
            return None
        entries = {file: previous.files[file] for file in previous.arrays[key].files}
        base, *changes = entries.values()
        budget = array.nbytes - sum(entry.size for entry in changes)
        # The next changes are likely to be as large as the last.
        if not base.shared or len(changes) >= MAX_CHANGES or (changes and changes[-1].size > budget):
            return None
        try:
            chain = _open_chain(self._folder, previous, key, None)
        except (DamagedError, StoreError) as error:
            logger.warning("snapshot %s cannot be built on, so %s is written whole: %s", previous.name, key, error)
            return None
        if chain.base.dtype != array.dtype or len(chain.base.shape) != array.ndim:
            return None

        file = shared_file(key, self._name, "changes")
        blocks = find_changes(array.reshape(-1).view(np.uint8), chain.base.read_into, chain.changes)
        budget = min(budget, int(array.nbytes * _MOST_CHANGED))
        size, xxh3 = write_file(self._path / file, _saver_until_past(budget, blocks))
        if not 0 < size <= budget:
            (self._path / file).unlink()
        if size > budget:
            return None
        for earlier in entries:
            self._folder.link(self._folder.locate(previous, earlier), self._path / earlier)
        files = {earlier: (entry.size, entry.xxh3) for earlier, entry in entries.items()}
        return files | {file: (size, xxh3)} if size else files


def load_array(store: Store, manifest: Manifest, key: str, mapped: bool, downloads: Downloads | None) -> NDArray[Any]:
    """Gives a writable array. If it is `mapped`, only the pages that have changed since the base are private."""
    base, changes = _open_chain(store, manifest, key, downloads)
    length = manifest.arrays[key].length
    shape = base.shape if length is None or not base.shape else (length,)
    size = int(np.prod(shape)) * base.dtype.itemsize
    content = (base.map if mapped else base.read)(size + -size % WORD)
    for each in changes:
        apply_changes(each, content.view(np.uint64))
    return content[:size].view(base.dtype).reshape(shape)


def _open_chain(store: Store, manifest: Manifest, key: str, downloads: Downloads | None) -> _Chain:
    def opened(file: str, opener: Callable[[Path], T]) -> T:
        entry = manifest.files[file]
        held = downloads if downloads is not None and entry.shared else {}
        if (file, entry) not in held:
            held[file, entry] = open_checked(store, manifest, file, opener)
        content: T = held[file, entry]
        return content

    base, *changes = manifest.arrays[key].files
    return _Chain(opened(base, ArrayFile), [opened(file, _map_changes) for file in changes])


def _map_changes(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return map_file(file.fileno(), 0)


def _saver_until_past(budget: int, blocks: Iterator[bytes]) -> Saver:
    def save(write: Write) -> None:
        written = 0
        for block in blocks:
            if (written := written + write(block)) > budget:
                break

    return save
