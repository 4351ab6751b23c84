"""The `.changes` file: the 8-byte words in which an array differs from its previous version.

Comparing words needs no knowledge of the records, and leaves out every column that has not changed. The file is a
series of blocks, one for each window of the array that has a change. A block is four uint64 (the window's number, the
count of runs, the count of int32 differences, the size of the rest), then one zstd frame. That holds two uint32 for
each run (the int32 skipped before it, and those in it), then the planes of `kernels.differences`.
"""

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.kernels.differences import PLANES, add_runs, to_planes

Words = NDArray[np.uint64]

WORD = 8
WINDOW_WORDS = 1 << 17
"""Part of the format. Comparing and applying need memory for a few windows, whatever the array's size."""
_WINDOW_BYTES = WINDOW_WORDS * WORD
_HEADER = struct.Struct("<4Q")
_RUN = np.dtype((np.uint32, 2))


class _Block(NamedTuple):
    window: int
    runs: int
    differences: int
    frame: memoryview

    @property
    def unpacked_size(self) -> int:
        return self.runs * _RUN.itemsize + self.differences * PLANES

    def apply(self, window: Words) -> None:
        """Leaves out words past the end of `window`, since the array may have shrunk."""
        content = pa.decompress(self.frame, self.unpacked_size, "zstd", asbytes=True)
        runs = np.frombuffer(content, _RUN, self.runs)
        add_runs(runs, np.frombuffer(content, np.uint8, offset=runs.nbytes).reshape(PLANES, -1), window.view(np.int32))


def unpacked_size(changes: mmap.mmap) -> int:
    """Gives the bytes before compression, to which the time to apply them is proportional."""
    return sum(block.unpacked_size for block in _blocks(changes))


def apply_changes(changes: mmap.mmap, target: Words) -> None:
    for block in _blocks(changes):
        block.apply(target[block.window * WINDOW_WORDS :][:WINDOW_WORDS])


def find_changes(
    content: NDArray[np.uint8], read_base: Callable[[int, NDArray[np.uint8]], None], earlier: Sequence[mmap.mmap]
) -> Iterator[tuple[bytes, int]]:
    """Gives the blocks that turn a base with the `earlier` changes into `content`, each with its unpacked size.

    `read_base` fills a buffer with the base's bytes from an offset, and with zeros past its end.
    """
    streams = [_blocks(changes) for changes in earlier]
    pending = [next(stream, None) for stream in streams]
    buffer = np.empty(WINDOW_WORDS, np.uint64)
    for window, start in enumerate(range(0, len(content), _WINDOW_BYTES)):
        part = content[start : start + _WINDOW_BYTES]
        new = (np.pad(part, (0, -len(part) % WORD)) if len(part) % WORD else part).view(np.uint64)
        old = buffer[: len(new)]
        read_base(start, old.view(np.uint8))
        for at, block in enumerate(pending):
            if block is not None and block.window == window:
                block.apply(old)
                pending[at] = next(streams[at], None)
        if (changed := old != new).any():
            yield _encode(window, changed, old, new)


def _encode(window: int, changed: NDArray[np.bool_], old: Words, new: Words) -> tuple[bytes, int]:
    edges = np.flatnonzero(np.diff(changed, prepend=False, append=False)) * (WORD // PLANES)
    runs = np.diff(edges, prepend=0).astype(np.uint32).reshape(-1, 2)
    planes = to_planes(new[changed].view(np.int32) - old[changed].view(np.int32))
    content = b"".join([runs.data, planes.data])
    frame = pa.compress(content, "zstd", asbytes=True)
    return _HEADER.pack(window, len(runs), planes.shape[1], len(frame)) + frame, len(content)


def _blocks(changes: mmap.mmap) -> Iterator[_Block]:
    rest = memoryview(changes)
    while rest:
        window, runs, differences, size = _HEADER.unpack_from(rest)
        yield _Block(window, runs, differences, rest[_HEADER.size :][:size])
        rest = rest[_HEADER.size + size :]
        changes.madvise(mmap.MADV_DONTNEED)  # keeps resident memory at one block
