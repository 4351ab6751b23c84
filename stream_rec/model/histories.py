"""A user is a history: the distinct items that they clicked, in the order of their last click on each.

Histories lie in one array, in blocks of 2^n clicks. The free blocks of each size form a list.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine, view
from stream_rec.kernels.simd import Lanes, words_before
from stream_rec.kernels.simd_math import first_true, lane_numbers, to_float
from stream_rec.model.layout import LEAD_IN, LINE, NONE, Record
from stream_rec.model.tables import Array, Tables

SMALLEST_BLOCK = 2
MOST_TIMES = 255


@inline
def _log_scale(value: Any, steps_log2: int) -> Any:
    """About 2^steps_log2 * log2(value), from the bits of a float32."""
    return (np.int64(np.float32(value).view(np.int32)) - 0x3F800000) >> (23 - steps_log2)


@inline
def pause_code(milliseconds: int) -> Any:
    """About 8 log2(1 + seconds)."""
    return min(FIRST_CLICK, _log_scale(1 + abs(milliseconds) * 0.001, 3))


NEW_VISIT = 86
"""The code of a pause of half an hour."""
FIRST_CLICK = 255


@inline
def weight_code(weight: Any) -> Any:
    """Tells apart weights that differ by a thousandth."""
    return max(1, _log_scale(weight, 10) + 40_000)


@view
def history_of(m: Tables, user: Record) -> Array:
    return m.histories[max(LEAD_IN, user.start) : user.start + user.length]


@inline
def last_items(history: Array, end: int) -> Lanes:
    """The items of the 16 clicks before `end`, the latest first. Lanes past the history's start hold anything."""
    return words_before(history, end, 0)


@inline
def last_pauses(history: Array, end: int) -> Lanes:
    return to_float(words_before(history, end, 1) & 0xFF0000) * (1 / 0x10000)


@inline
def position_of(history: Array, item: int) -> Any:
    end = len(history)
    while end > 0:
        items = last_items(history, end)
        back = first_true((items == item) & (lane_numbers(items) < end))
        if back < LINE:
            return end - 1 - back
        end -= LINE
    return NONE


@inline
def put_last(history: Array, leaving: int, item: int, weight: int, pause: int) -> None:
    """The click at `leaving` makes way for a new last one, and hands on its tally if it is on the same item."""
    same = history[leaving].item == item and history[leaving].times > 0
    times = min(MOST_TIMES, history[leaving].times + 1) if same else 1
    weight = max(weight, history[leaving].weight) if same else weight
    if leaving + 1 < len(history):
        history[leaving + 1].pause = max(history[leaving + 1].pause, history[leaving].pause)
    for at in range(leaving + 1, len(history)):
        history[at - 1] = history[at]
    last = history[len(history) - 1]
    last.item, last.weight, last.pause, last.times = item, weight, pause, times


@inline
def blank(click: Record) -> None:
    click.item, click.weight, click.pause, click.times = 0, 0, 0, 0


@routine
def release(m: Tables, user: Record) -> None:
    """Wipes the user's block and frees it. A free block's first `item` links to the next free one."""
    if user.block_size:
        for click in history_of(m, user):
            blank(click)
        m.histories[user.start].item = m.core.free_blocks[user.block_size]
        m.core.free_blocks[user.block_size] = (user.start >> SMALLEST_BLOCK) + 1
    user.start, user.length, user.block_size = 0, 0, 0


@routine
def _move_to_larger_block(m: Tables, user: Record) -> None:
    core, size, length = m.core, max(SMALLEST_BLOCK, user.block_size + 1), user.length
    if core.free_blocks[size]:
        start = (core.free_blocks[size] - 1) << SMALLEST_BLOCK
        core.free_blocks[size] = m.histories[start].item
    else:
        start = core.history_end
        core.history_end += 1 << size
    for at in range(length):
        m.histories[start + at] = m.histories[user.start + at]
    release(m, user)
    user.start, user.length, user.block_size = start, length, size


@inline
def remember(m: Tables, user: Record, position: int, item: int, weight: int, pause: int) -> None:
    """`position` is the item's in the history, or NONE. A full history loses its oldest click."""
    if position == NONE:
        position = 0
        if user.length < m.rules.max_history:
            if user.block_size == 0 or user.length == 1 << user.block_size:
                _move_to_larger_block(m, user)
            position = user.length
            user.length += 1
    put_last(history_of(m, user), position, item, weight, pause)
