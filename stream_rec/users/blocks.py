"""A list for each user, all in one pool, in blocks of 2^n entries. The free blocks of each size form a list.

A `block` is a record with the columns of BLOCK, and `state` one with those of POOL_STATE. Each entry has an `item`.
"""

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine, view
from stream_rec.kernels.simd import LINE, prefetch
from stream_rec.store.component import ITEMS, NONE, USERS, Column, resized

LEAD_IN = LINE
"""Entries before the first block, which stay zeros. A history is read 16 entries at a time from its end."""
SMALLEST_BLOCK, _BLOCK_SIZES = 2, 16
BLOCK = {"start": "i8", "length": "u2", "block_size": "u1"}
"""A block holds 2^block_size entries; 0 stands for no block."""
POOL_STATE: dict[str, Column | str] = {"end": Column("i8", initial=LEAD_IN), "free_blocks": Column("i8", _BLOCK_SIZES)}
_USERS_AHEAD, _ENTRIES_AHEAD, ENTRIES_A_LINE = 16, 30, 5


@view
def entries_of(pool: Array, block: Record) -> Array:
    return pool[max(LEAD_IN, block.start) : block.start + block.length]


@inline
def shorten(pool: Array, block: Record, length: int) -> None:
    """Wipes the entries past `length`."""
    for at in range(block.start + length, block.start + block.length):
        pool[at] = pool[0]
    block.length = length


@routine
def release(pool: Array, state: Record, block: Record) -> None:
    """Wipes a block and frees it. A free block's first `item` links to the next free one."""
    if block.block_size:
        shorten(pool, block, 0)
        pool[block.start].item = state.free_blocks[block.block_size]
        state.free_blocks[block.block_size] = (block.start >> SMALLEST_BLOCK) + 1
    block.start, block.block_size = 0, 0


@routine
def _move_to_larger_block(pool: Array, state: Record, block: Record) -> None:
    size, length = max(SMALLEST_BLOCK, block.block_size + 1), block.length
    if state.free_blocks[size]:
        start = (state.free_blocks[size] - 1) << SMALLEST_BLOCK
        state.free_blocks[size], pool[start].item = pool[start].item, 0
    else:
        start = state.end
        state.end += 1 << size
    for at in range(length):
        pool[start + at] = pool[block.start + at]
    release(pool, state, block)
    block.start, block.length, block.block_size = start, length, size


@inline
def lengthen(pool: Array, state: Record, block: Record, more: int) -> None:
    """Adds entries of zeros at the end. The block may move."""
    while block.block_size == 0 or block.length + more > 1 << block.block_size:
        _move_to_larger_block(pool, state, block)
    block.length += more


@inline
def swap(one: Record, other: Record) -> None:
    one.start, other.start = other.start, one.start
    one.length, other.length = other.length, one.length
    one.block_size, other.block_size = other.block_size, one.block_size


def after_eviction(pool: Array, state: Record, blocks: Array, table: str, new_rows: Array) -> Array:
    """Drops the entries of items that left, or the blocks of users who did. Gives the pool, which may be a new one."""
    if table == ITEMS:
        _renumber_items(pool, blocks, new_rows)
    elif table == USERS:
        places = np.zeros(int(state["end"]) >> SMALLEST_BLOCK, np.uint32)
        state["end"], state["free_blocks"] = _compact(pool, blocks, places), 0
        return resized(pool, len(pool), int(state["end"]))
    return pool


@lean_kernel
def _compact(pool: Array, blocks: Array, places: Array) -> int:
    """Closes the gaps between the blocks, in place, and gives their end.

    `places` has a zero for each stretch the size of the smallest block, and is left with where those in use went.
    """
    for block in blocks:
        for at in range(1 << block.block_size >> SMALLEST_BLOCK):
            places[(block.start >> SMALLEST_BLOCK) + at] = 1
    end = LEAD_IN
    for stretch in range(len(places)):
        if places[stretch]:
            for at in range(1 << SMALLEST_BLOCK):
                pool[end + at] = pool[(stretch << SMALLEST_BLOCK) + at]
            places[stretch], end = end >> SMALLEST_BLOCK, end + (1 << SMALLEST_BLOCK)
    for block in blocks:
        block.start = np.int64(places[block.start >> SMALLEST_BLOCK]) << SMALLEST_BLOCK if block.block_size else 0
    return end


@lean_kernel
def _renumber_items(pool: Array, blocks: Array, new_rows: Array) -> None:
    for row in range(len(blocks)):
        ahead = blocks[min(row + _USERS_AHEAD, len(blocks) - 1)].start  # blocks lie anywhere
        for at in range(0, _ENTRIES_AHEAD, ENTRIES_A_LINE):
            prefetch(pool, ahead + at)
        entries, kept = entries_of(pool, blocks[row]), 0
        for at in range(len(entries)):
            item = new_rows[entries[at].item]
            if item != NONE:
                if kept < at:
                    entries[kept] = entries[at]
                entries[kept].item = item
                kept += 1
        shorten(pool, blocks[row], kept)
