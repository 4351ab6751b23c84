"""The `.changes` file: the 8-byte words in which an array differs from its previous version.

Comparing words needs no knowledge of the records, and leaves out every column that has not changed. The file is a
series of blocks, one for each window of the array that has a change. A block is three uint64 (the window's number, the
count of runs, the count of words), two uint32 for each run (its start in the window, its length), then the new words.
"""

import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

WORD = 8
WINDOW_WORDS = 1 << 19
"""Part of the format. Comparing and applying need memory for a few windows, whatever the array's size."""
_WINDOW_BYTES = WINDOW_WORDS * WORD
_HEADER_WORDS = 3


class _Block(NamedTuple):
    window: int
    runs: NDArray[np.uint32]
    words: Words

    def apply(self, window: Words) -> None:
        """Leaves out words past the end of `window`, since the array may have shrunk."""
        starts, lengths = self.runs.astype(np.int64).T
        positions = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        positions += np.arange(len(positions))
        inside = np.searchsorted(positions, len(window))
        window[positions[:inside]] = self.words[:inside]


def apply_changes(changes: mmap.mmap, target: Words) -> None:
    for block in _blocks(changes):
        block.apply(target[block.window * WINDOW_WORDS :][:WINDOW_WORDS])


def find_changes(
    content: NDArray[np.uint8], read_base: Callable[[int, NDArray[np.uint8]], None], earlier: Sequence[mmap.mmap]
) -> Iterator[bytes]:
    """Gives the blocks that turn a base with the `earlier` changes into `content`.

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
            yield _encode(window, changed, new)


def _encode(window: int, changed: NDArray[np.bool_], new: Words) -> bytes:
    runs = np.flatnonzero(np.diff(changed, prepend=False, append=False)).astype(np.uint32).reshape(-1, 2)
    runs[:, 1] -= runs[:, 0]
    words = new[changed]
    return b"".join([np.array([window, len(runs), len(words)], np.uint64).data, runs.data, words.data])


def _blocks(changes: mmap.mmap) -> Iterator[_Block]:
    rest = np.frombuffer(changes, np.uint64)
    while len(rest):
        window, runs, words = rest[:_HEADER_WORDS].tolist()
        rest = rest[_HEADER_WORDS:]
        yield _Block(window, rest[:runs].view(np.uint32).reshape(-1, 2), rest[runs : runs + words])
        rest = rest[runs + words :]
        changes.madvise(mmap.MADV_DONTNEED)  # keeps resident memory at one block
