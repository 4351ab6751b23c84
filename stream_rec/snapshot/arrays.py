"""An array in a snapshot: a `.npy` file as its base, and the changes of later snapshots. Those share its files."""

import logging
import mmap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_rec.snapshot.changes import WORD, apply_changes, find_changes, unpacked_size
from stream_rec.snapshot.errors import DamagedError, StoreError
from stream_rec.snapshot.files import ArrayFile, Write, map_file, open_checked, save_array, write_file
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import FileEntry, Manifest, StoredArray, shared_file
from stream_rec.snapshot.store import Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

LEAST_SHARED_BYTES = 1 << 20
"""A smaller array is written whole each time, which costs less than a chain of files."""
MAX_CHANGES = 24
"""Files of changes on one base."""
_MOST_UNPACKED = 2
"""Times the array's size, for all of them together. It bounds the time to open the array."""
_WORTH_MAPPING = 1 / 8
"""Once changes pass this share of an array they touch most pages, and reading it is quicker than copying each."""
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
        if not base.shared or len(changes) >= MAX_CHANGES:
            return None
        try:
            chain = _open_chain(self._folder, previous, key, None)
        except (DamagedError, StoreError) as error:
            logger.warning("snapshot %s cannot be built on, so %s is written whole: %s", previous.name, key, error)
            return None
        if chain.base.dtype != array.dtype or len(chain.base.shape) != array.ndim:
            return None
        sizes = [unpacked_size(each) for each in chain.changes]
        left = min(array.nbytes * _MOST_UNPACKED - sum(sizes), array.nbytes * _MOST_CHANGED)
        if sizes and sizes[-1] > left:  # the next changes are likely to be as large as the last
            return None

        def save_while_it_pays(write: Write) -> None:
            nonlocal left
            for block, unpacked in find_changes(array.reshape(-1).view(np.uint8), chain.base.read_into, chain.changes):
                if (left := left - unpacked) < 0:
                    break
                write(block)

        file = shared_file(key, self._name, "changes")
        size, xxh3 = write_file(self._path / file, save_while_it_pays)
        if left < 0 or not size:
            (self._path / file).unlink()
        if left < 0:
            return None
        for earlier in entries:
            self._folder.link(self._folder.locate(previous, earlier), self._path / earlier)
        files = {earlier: (entry.size, entry.xxh3) for earlier, entry in entries.items()}
        return files | {file: (size, xxh3)} if size else files


def load_array(store: Store, manifest: Manifest, key: str, mapped: bool, downloads: Downloads | None) -> NDArray[Any]:
    """Gives a writable array. If it is `mapped` and has changed little, only the pages with changes are private."""
    base, changes = _open_chain(store, manifest, key, downloads)
    length = manifest.arrays[key].length
    shape = base.shape if length is None or not base.shape else (length,)
    size = int(np.prod(shape)) * base.dtype.itemsize
    mapped = mapped and sum(map(unpacked_size, changes)) <= size * _WORTH_MAPPING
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
