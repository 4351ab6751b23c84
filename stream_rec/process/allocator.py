"""Gives unused memory back to the system. Left alone, glibc's allocator keeps up to 64 MiB of it for each thread."""

import ctypes
import mmap
from typing import Any

from numpy.typing import NDArray

from stream_rec.process.limits import memory_limit

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""Options of `mallopt`, from malloc.h."""
_LARGE_SHARE, _LARGE_FROM, _ALWAYS_LARGE = 1 / 2048, 512 << 10, 4 << 20
"""What makes a block large. Reusing one is quicker than mapping it anew, so that depends on the memory limit."""


def free_large_blocks_at_once() -> None:
    """Makes the allocator return each large block as it is freed. It holds for the whole process."""
    if _IS_GLIBC:
        large = min(max(int(memory_limit() * _LARGE_SHARE), _LARGE_FROM), _ALWAYS_LARGE)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, large)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * large)


def trim_heap() -> None:
    """Returns the free pages that lie between blocks in use."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def discard(array: NDArray[Any]) -> None:
    """Returns the whole pages of a contiguous array, which may hold anything afterwards."""
    before_a_page = -array.ctypes.data % mmap.PAGESIZE
    if (size := (array.nbytes - before_a_page) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        _LIBC.madvise(ctypes.c_void_p(array.ctypes.data + before_a_page), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
