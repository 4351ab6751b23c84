"""Single files of a snapshot: arrays as .npy, and checksums."""

import io
import mmap
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from numpy.lib import format as npy
from numpy.typing import NDArray

from stream_rec.snapshot.errors import DamagedError, MissingFileError
from stream_rec.snapshot.manifest import Manifest
from stream_rec.snapshot.store import Store, key_of

T = TypeVar("T")
Write = Callable[[bytes | memoryview], int]
Saver = Callable[[Write], object]
"""Writes the bytes of a file, piece by piece."""

_CACHE_LINE = 64
_HASHED_AT_ONCE = 64 << 20
_parsing = threading.Lock()
"""numpy reads a header with `ast`, which in some releases of Python fails when two threads use it at once."""
os.register_at_fork(before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release)


def checksum(path: Path) -> str:
    """XXH3-64 in hex. Maps a piece at a time: no copy is made, and resident memory stays small."""
    digest, size = xxhash.xxh3_64(), path.stat().st_size
    with path.open("rb") as file:
        for start in range(0, size, _HASHED_AT_ONCE):
            length = min(_HASHED_AT_ONCE, size - start)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as piece:
                digest.update(piece)
    return digest.hexdigest()


def open_checked(store: Store, manifest: Manifest, file: str, opener: Callable[[Path], T]) -> T:
    """Raises DamagedError unless the file is as the manifest says."""
    entry = manifest.files[file]
    try:
        with store.local_path(key_of(manifest.name, file)) as path:
            if (size := path.stat().st_size) != entry.size:
                raise DamagedError(f"{file} has {size} bytes instead of {entry.size}")
            if checksum(path) != entry.xxh3:
                raise DamagedError(f"{file} fails its checksum")
            return opener(path)
    except MissingFileError as error:
        raise DamagedError(f"{file} is missing") from error


def verified(store: Store, manifest: Manifest) -> Manifest:
    for file in manifest.files:
        open_checked(store, manifest, file, str)
    return manifest


def write_file(path: Path, save: Saver) -> tuple[int, str]:
    """Gives the size and the checksum, for which nothing is read back."""
    digest = xxhash.xxh3_64()
    with path.open("wb") as file:

        def write(piece: bytes | memoryview) -> int:
            digest.update(piece)
            return file.write(piece)

        save(write)
        file.flush()
        os.fsync(file.fileno())  # now, while the other files are being written
        return file.tell(), digest.hexdigest()


def save_array(array: NDArray[Any], write: Write) -> None:
    """As `np.save`, which however does not say why a write failed."""
    array, header = np.asarray(array, order="C"), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    write(header.getvalue())
    write(array.reshape(-1).view(np.uint8).data)


def map_array(path: Path) -> NDArray[Any]:
    """Shares the file's pages until one is written to. The file never changes, and may be deleted."""
    with _parsing:
        return np.asarray(np.load(path, mmap_mode="c"))


def read_array(path: Path) -> NDArray[Any]:
    """A private copy that starts on a cache line. A map would keep a pruned file, and its users, on the disk."""
    with path.open("rb") as file:
        npy.read_magic(file)
        with _parsing:
            shape, _, dtype = npy.read_array_header_1_0(file)
        size = path.stat().st_size - file.tell()
        spare = np.empty(size + _CACHE_LINE, np.uint8)
        content = spare[-spare.ctypes.data % _CACHE_LINE :][:size]
        file.readinto(content.data)
    return content.view(dtype).reshape(shape)
