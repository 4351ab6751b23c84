"""Single files of a snapshot: arrays as .npy, and checksums."""

import ctypes
import io
import mmap
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from numpy.lib import format as npy
from numpy.typing import NDArray

from stream_rec.snapshot.errors import DamagedError, MissingFileError
from stream_rec.snapshot.manifest import Manifest
from stream_rec.snapshot.store import Store

T = TypeVar("T")
Write = Callable[[bytes | memoryview], int]
Saver = Callable[[Write], object]
"""Writes the bytes of a file, piece by piece."""

_CACHE_LINE = 64
_READ_AT_ONCE = 8 << 20
_LONGEST_HEADER = 1 << 16
_MAP_FIXED = 0x10
"""The same on Linux and macOS. Python's `mmap` cannot map a file at a chosen address."""
_mmap = ctypes.CFUNCTYPE(
    ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64, use_errno=True
)(("mmap", ctypes.CDLL(None)))
_parsing = threading.Lock()
"""numpy reads a header with `ast`, which in some releases of Python fails when two threads use it at once."""
os.register_at_fork(before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release)


def checksum(path: Path) -> str:
    """XXH3-64 in hex. Maps a piece at a time: no copy is made, and resident memory stays small."""
    digest, size = xxhash.xxh3_64(), path.stat().st_size
    with path.open("rb") as file:
        for start in range(0, size, _READ_AT_ONCE):
            length = min(_READ_AT_ONCE, size - start)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as piece:
                digest.update(piece)
    return digest.hexdigest()


def open_checked(store: Store, manifest: Manifest, file: str, opener: Callable[[Path], T]) -> T:
    """Raises DamagedError unless the file is as the manifest says."""
    entry = manifest.files[file]
    try:
        with store.local_path(store.locate(manifest, file)) as path:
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


def map_file(descriptor: int, least_size: int) -> mmap.mmap:
    """Maps a file, followed by zeros up to `least_size`. Its pages are shared until one is written to.

    The file must never change, and may be closed and deleted.
    """
    size = os.fstat(descriptor).st_size
    mapping = mmap.mmap(-1, max(size, least_size), flags=mmap.MAP_PRIVATE)
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    if _mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapping


class ArrayFile:
    """An open `.npy` file, whose data reads as if zeros followed it without end. It may be deleted meanwhile."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            npy.read_magic(file)
            with _parsing:
                self.shape, _, self.dtype = npy.read_array_header_1_0(file, _LONGEST_HEADER)
            self._start, self._descriptor = file.tell(), os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def map(self, size: int) -> NDArray[np.uint8]:
        return np.frombuffer(map_file(self._descriptor, self._start + size), np.uint8, size, self._start)

    def read(self, size: int) -> NDArray[np.uint8]:
        """Makes a private copy that starts on a cache line. A map would keep a pruned file, and its users, on disk."""
        spare = np.empty(size + _CACHE_LINE, np.uint8)
        content = spare[-spare.ctypes.data % _CACHE_LINE :][:size]
        self.read_into(0, content)
        return content

    def read_into(self, offset: int, buffer: NDArray[np.uint8]) -> None:
        while count := os.preadv(self._descriptor, [buffer[:_READ_AT_ONCE].data], self._start + offset):
            offset, buffer = offset + count, buffer[count:]
        buffer[:] = 0


def read_array(path: Path) -> NDArray[Any]:
    file = ArrayFile(path)
    return file.read(int(np.prod(file.shape)) * file.dtype.itemsize).view(file.dtype).reshape(file.shape)
