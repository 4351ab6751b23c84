"""A user's history: the distinct items that they clicked, in the order of their last click on each.

Histories lie in one array, in blocks of 2^n clicks. The free blocks of each size form a list.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine, view
from stream_rec.kernels.simd import LINE, Lanes, prefetch, words_before
from stream_rec.kernels.simd_math import first_true, lane_numbers, to_float
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import ITEMS, NONE, USERS, Column, Component, Growth, packed, pool, resized, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

CLICK = {"item": "i4", "weight": "u2", "pause": "u1", "times": "u1"}
"""`weight` and `pause` are codes. `last_items` and `last_pauses` rely on this order."""
LEAD_IN = LINE
"""Unused clicks before the first history, as a history is read 16 clicks at a time from its end."""
MOST_TIMES = 255
NEW_VISIT = 86
"""The code of a pause of half an hour."""
FIRST_CLICK = 255
"""The code of the pause before a user's first click."""

SMALLEST_BLOCK, _BLOCK_SIZES = 2, 16
_USERS_AHEAD, _CLICKS_AHEAD, CLICKS_A_LINE = 16, 32, 8
_FLOAT_ONE, _MANTISSA_BITS = 0x3F800000, 23
_WEIGHT_ONE = 40_000
"""The code of a weight of 1."""


def _most_for_an_event(settings: ModelSettings) -> int:
    """A merge may take a block of each size, up to one that is nearly twice the longest history."""
    return 4 * settings.max_history


class Histories(Component):
    name, side = "histories", USERS
    # A block holds 2^block_size clicks; 0 stands for no block.
    blocks = packed(USERS, start="i8", length="u2", block_size="u1")
    clicks: Array = pool(CLICK, Growth("end", _most_for_an_event, _most_for_an_event))
    state: Record = scalars(end=Column("i8", initial=LEAD_IN), free_blocks=Column("i8", _BLOCK_SIZES))

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        users = m.users.rows[: len(m.users)]
        if table == ITEMS:
            _renumber_items(self, users, new_rows)
        elif table == USERS:
            places = np.zeros(int(self.state["end"]) >> SMALLEST_BLOCK, np.uint32)
            self.state["end"] = end = _compact(users, self.clicks.view(np.uint64), places)
            self.clicks, self.state["free_blocks"] = resized(self.clicks, len(self.clicks), end), 0

    def items_of(self, user: Record) -> Array:
        start = int(user["start"])
        return self.clicks["item"][start : start + int(user["length"])]


@inline
def _log_scale(value: Any, steps_log2: int) -> Any:
    """Gives about 2^steps_log2 * log2(value), from the bits of a float32."""
    return (np.int64(np.float32(value).view(np.int32)) - _FLOAT_ONE) >> (_MANTISSA_BITS - steps_log2)


@inline
def pause_code(milliseconds: int) -> Any:
    """Gives about 8 log2(1 + seconds)."""
    return min(FIRST_CLICK, _log_scale(1 + abs(milliseconds) * 0.001, 3))


@inline
def weight_code(weight: Any) -> Any:
    """Gives a code that tells apart weights that differ by a thousandth."""
    return max(1, _log_scale(weight, 10) + _WEIGHT_ONE)


@view
def history_of(histories: Histories, user: Record) -> Array:
    return histories.clicks[max(LEAD_IN, user.start) : user.start + user.length]


@inline
def last_items(history: Array, end: int) -> Lanes:
    """Gives the items of the 16 clicks before `end`, the latest first. Lanes past the history's start hold anything."""
    return words_before(history, end, 0)


@inline
def last_pauses(history: Array, end: int) -> Lanes:
    """Gives the pauses of those clicks, each of which is the third byte of a click's second word."""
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
def _put_last(history: Array, leaving: int, item: int, weight: int, pause: int) -> None:
    """Replaces the click at `leaving` by a new last one, which takes over its count if it is on the same item."""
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
def _wipe(click: Record) -> None:
    click.item, click.weight, click.pause, click.times = 0, 0, 0, 0


@routine
def release(histories: Histories, user: Record) -> None:
    """Wipes the user's block and frees it. A free block's first `item` links to the next free one."""
    if user.block_size:
        for click in history_of(histories, user):
            _wipe(click)
        histories.clicks[user.start].item = histories.state.free_blocks[user.block_size]
        histories.state.free_blocks[user.block_size] = (user.start >> SMALLEST_BLOCK) + 1
    user.start, user.length, user.block_size = 0, 0, 0


@routine
def _move_to_larger_block(histories: Histories, user: Record) -> None:
    state, size, length = histories.state, max(SMALLEST_BLOCK, user.block_size + 1), user.length
    if state.free_blocks[size]:
        start = (state.free_blocks[size] - 1) << SMALLEST_BLOCK
        state.free_blocks[size] = histories.clicks[start].item
    else:
        start = state.end
        state.end += 1 << size
    for at in range(length):
        histories.clicks[start + at] = histories.clicks[user.start + at]
    release(histories, user)
    user.start, user.length, user.block_size = start, length, size


@inline
def append(m: Model, user: Record, position: int, item: int, weight: int, pause: int) -> None:
    """Makes a click the user's last. `position` is its item's in the history, or NONE. A full one loses its oldest."""
    if position == NONE:
        position = 0
        if user.length < m.config.values.max_history:
            if user.block_size == 0 or user.length == 1 << user.block_size:
                _move_to_larger_block(m.histories, user)
            position = user.length
            user.length += 1
    _put_last(history_of(m.histories, user), position, item, weight, pause)


@inline
def _swap_blocks(one: Record, other: Record) -> None:
    one.start, other.start = other.start, one.start
    one.length, other.length = other.length, one.length
    one.block_size, other.block_size = other.block_size, one.block_size


@inline
def _drop_repeats(earlier: Array, later: Array, marks: Array) -> int:
    """Takes the items of the later history out of the earlier one, adding up their counts. Counts what is left."""
    for at in range(len(later)):
        marks[later[at].item] = at - len(later)
    kept = pause = 0
    for at in range(len(earlier)):
        click = earlier[at]
        pause = max(pause, click.pause)  # a click that leaves hands its pause on
        if marks[click.item]:
            again = later[marks[click.item] + len(later)]
            again.times, again.weight = min(MOST_TIMES, again.times + click.times), max(again.weight, click.weight)
        else:
            earlier[kept] = click
            earlier[kept].pause, kept, pause = pause, kept + 1, 0
    for click in later:
        marks[click.item] = 0
    return kept


@routine
def merge_histories(m: Model, s: Scratch, giver: Record, taker: Record) -> None:
    """Gives the taker both histories, the one that ended later last, in time linear in their lengths."""
    histories = m.histories
    if giver.length and (giver.last_time < taker.last_time or not taker.length):
        _swap_blocks(giver, taker)
    if giver.length:
        earlier, later = history_of(histories, taker), history_of(histories, giver)
        kept = _drop_repeats(earlier, later, s.marks.of)
        added = min(len(later), m.config.values.max_history)
        surplus = max(0, kept + added - m.config.values.max_history)
        for at in range(len(earlier)):
            if at + surplus < kept:
                earlier[at] = earlier[at + surplus]
            else:
                _wipe(earlier[at])
        taker.length = kept - surplus
        while taker.length + added > 1 << taker.block_size:
            _move_to_larger_block(histories, taker)
        for at in range(added):
            histories.clicks[taker.start + taker.length + at] = later[len(later) - added + at]
        taker.length += added
    release(histories, giver)


@inline
def _prefetch_ahead(clicks: Array, users: Array, row: int) -> None:
    """Starts fetching a later user's history, in a walk over users whose blocks lie anywhere."""
    start = users[min(row + _USERS_AHEAD, len(users) - 1)].start
    for at in range(0, _CLICKS_AHEAD, CLICKS_A_LINE):
        prefetch(clicks, start + at)


@lean_kernel
def _compact(users: Array, clicks: Array, places: Array) -> int:
    """Closes the gaps between the users' blocks, in place, and gives their end. `clicks` holds them as words.

    `places` has a zero for each stretch the size of the smallest block, and is left with where those in use went.
    """
    for user in users:
        for at in range(1 << user.block_size >> SMALLEST_BLOCK):
            places[(user.start >> SMALLEST_BLOCK) + at] = 1
    end = LEAD_IN
    for stretch in range(len(places)):
        if places[stretch]:
            for at in range(1 << SMALLEST_BLOCK):
                clicks[end + at] = clicks[(stretch << SMALLEST_BLOCK) + at]
            places[stretch], end = end >> SMALLEST_BLOCK, end + (1 << SMALLEST_BLOCK)
    for user in users:
        user.start = np.int64(places[user.start >> SMALLEST_BLOCK]) << SMALLEST_BLOCK if user.block_size else 0
    return end


@lean_kernel
def _renumber_items(histories: Histories, users: Array, new_rows: Array) -> None:
    for row in range(len(users)):
        _prefetch_ahead(histories.clicks, users, row)
        history, kept = history_of(histories, users[row]), 0
        for at in range(len(history)):
            item = new_rows[history[at].item]
            if item != NONE:
                if kept < at:
                    history[kept] = history[at]
                history[kept].item = item
                kept += 1
        for at in range(kept, len(history)):
            _wipe(history[at])
        users[row].length = kept
