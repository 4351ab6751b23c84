"""A user's history: the distinct items that they clicked, in the order of their last click on each."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine, view
from stream_rec.kernels.simd import LINE, Lanes, words_before
from stream_rec.kernels.simd_math import first_true, lane_numbers, to_float
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import NONE, USERS, Component, Growth, packed, pool, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import blocks
from stream_rec.users.blocks import BLOCK, POOL_STATE

CLICK = {"item": "i4", "time": "u4", "weight": "u2", "pause": "u1", "times": "u1"}
"""`time` is in seconds since 1970, or 0 if unknown. `weight` and `pause` are codes. `last_items` and `last_pauses` rely
on this order."""
MOST_TIMES = 255
NEW_VISIT = 86
"""The code of a pause of half an hour."""
FIRST_CLICK = 255
"""The code of the pause before a user's first click."""

_FLOAT_ONE, _MANTISSA_BITS = 0x3F800000, 23
_WEIGHT_ONE = 40_000
"""The code of a weight of 1."""


def _most_for_an_event(settings: ModelSettings) -> int:
    """A merge may take a block of each size, up to one that is nearly twice the longest history."""
    return 4 * settings.max_history


class Histories(Component):
    name, side = "histories", USERS
    block = packed(USERS, **BLOCK)
    clicks: Array = pool(CLICK, Growth("end", _most_for_an_event, _most_for_an_event))
    state: Record = scalars(**POOL_STATE)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        self.clicks = blocks.after_eviction(self.clicks, self.state, m.users.rows[: len(m.users)], table, new_rows)

    def clicks_of(self, user: Record) -> Array:
        return self.clicks[int(user["start"]) :][: int(user["length"])]

    def items_of(self, user: Record) -> Array:
        return self.clicks_of(user)["item"]


@inline
def _log_scale(value: Any, steps_log2: int) -> Any:
    """Gives about 2^steps_log2 * log2(value), from the bits of a float32."""
    return (np.int64(np.float32(value).view(np.int32)) - _FLOAT_ONE) >> (_MANTISSA_BITS - steps_log2)


@inline
def pause_code(milliseconds: int) -> Any:
    """Gives about 8 log2(1 + seconds)."""
    return min(FIRST_CLICK, _log_scale(1 + abs(milliseconds) * 0.001, 3))


@inline
def seconds_of(milliseconds: int) -> int:
    return milliseconds // 1000


def weights_of(codes: Array) -> Array:
    """Gives the weights that `weight_code` gave these codes for."""
    bits: Array = ((codes.astype(np.int32) - _WEIGHT_ONE) << (_MANTISSA_BITS - 10)) + _FLOAT_ONE
    return bits.view(np.float32)


@inline
def weight_code(weight: Any) -> Any:
    """Gives a code that tells apart weights that differ by a thousandth."""
    return max(1, _log_scale(weight, 10) + _WEIGHT_ONE)


@view
def history_of(histories: Histories, user: Record) -> Array:
    return blocks.entries_of(histories.clicks, user)


@inline
def last_items(history: Array, end: int) -> Lanes:
    """Gives the items of the 16 clicks before `end`, the latest first. Lanes past the history's start hold anything."""
    return words_before(history, end, 0)


@inline
def last_pauses(history: Array, end: int) -> Lanes:
    """Gives the pauses of those clicks, each of which is the third byte of a click's last word."""
    return to_float(words_before(history, end, 2) & 0xFF0000) * (1 / 0x10000)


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
def _close_gap(history: Array, leaving: int) -> None:
    """Moves the clicks after `leaving` down over it. The next one takes over its pause."""
    if leaving + 1 < len(history):
        history[leaving + 1].pause = max(history[leaving + 1].pause, history[leaving].pause)
    for at in range(leaving + 1, len(history)):
        history[at - 1] = history[at]


@inline
def _put_last(history: Array, leaving: int, item: int, weight: int, pause: int, time: int) -> None:
    """Replaces the click at `leaving` by a new last one, which takes over its count if it is on the same item."""
    same = history[leaving].item == item and history[leaving].times > 0
    times = min(MOST_TIMES, history[leaving].times + 1) if same else 1
    weight = max(weight, history[leaving].weight) if same else weight
    time = max(time, history[leaving].time) if same else time
    _close_gap(history, leaving)
    last = history[len(history) - 1]
    last.item, last.time, last.weight, last.pause, last.times = item, time, weight, pause, times


@inline
def release(histories: Histories, user: Record) -> None:
    blocks.release(histories.clicks, histories.state, user)


@inline
def append(m: Model, user: Record, position: int, item: int, weight: int, pause: int, time: int) -> None:
    """Makes a click the user's last. `position` is its item's in the history, or NONE. A full one loses its oldest."""
    if position == NONE:
        position = 0
        if user.length < m.config.values.max_history:
            position = user.length
            blocks.lengthen(m.histories.clicks, m.histories.state, user, 1)
    _put_last(history_of(m.histories, user), position, item, weight, pause, seconds_of(time))


@routine
def remove(histories: Histories, user: Record, item: int) -> None:
    """Takes the item out of the history, if it is there."""
    history = history_of(histories, user)
    position = position_of(history, item)
    if position != NONE:
        _close_gap(history, position)
        blocks.shorten(histories.clicks, user, len(history) - 1)


@routine
def take_back(histories: Histories, user: Record, item: int, clicks: int, weight: int, time: int) -> None:
    """Undoes some clicks on an item. `weight` and `time` are those of its others, or 0 if they are not known."""
    history = history_of(histories, user)
    at = position_of(history, item)
    if at == NONE or history[at].times <= clicks:
        remove(histories, user, item)
        return
    times, pause, time = history[at].times - clicks, history[at].pause, time or history[at].time
    if at and history[at - 1].time > time:
        if at + 1 < len(history):
            history[at + 1].pause = max(history[at + 1].pause, pause)
        while at and history[at - 1].time > time:
            history[at] = history[at - 1]
            at -= 1
        pause = pause_code(1000 * (time - history[at - 1].time)) if at else FIRST_CLICK
        history[at + 1].pause = pause_code(1000 * (history[at + 1].time - time))
    click = history[at]
    click.item, click.time, click.weight, click.pause, click.times = item, time, weight or _WEIGHT_ONE, pause, times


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
            again.time = max(again.time, click.time)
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
        blocks.swap(giver, taker)
    if giver.length:
        earlier, later = history_of(histories, taker), history_of(histories, giver)
        kept = _drop_repeats(earlier, later, s.marks.of)
        added = min(len(later), m.config.values.max_history)
        surplus = max(0, kept + added - m.config.values.max_history)
        for at in range(kept - surplus):
            earlier[at] = earlier[at + surplus]
        blocks.shorten(histories.clicks, taker, kept - surplus)
        blocks.lengthen(histories.clicks, histories.state, taker, added)
        for at in range(added):
            histories.clicks[taker.start + kept - surplus + at] = later[len(later) - added + at]
    release(histories, giver)
