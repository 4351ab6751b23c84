"""A few slots an item, for the items most often clicked around it lately.

`next` counts what came straight after the item, and `near` what came within a few clicks on either side. A row fades a
little at each write, and a newcomer takes the slot with the least `near`.
"""

import math
from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import Lanes, load, store
from stream_rec.kernels.simd_math import bits_of, f32, lane_numbers, lowest, where
from stream_rec.signals import Click
from stream_rec.store.component import ITEMS, NONE, Column, Component, per_row, reference
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.histories import NEW_VISIT

Slots = tuple[Lanes, Lanes, Lanes]
"""A row's `items`, `next` and `near`, in registers."""

COVISIT_SLOTS = 32
PAIRED_CLICKS = 5
FADE = f32(0.004)
NEAR_FALL, NEXT_FALL, BREAK_FALL = f32(0.75), f32(0.3), f32(0.6)
"""What is left of a pair's weight for each click between the two, and for a break between visits."""


class Covisits(Component):
    name = "covisits"
    rows: Array = per_row(
        ITEMS, items=reference(ITEMS, COVISIT_SLOTS), next=Column("f4", COVISIT_SLOTS), near=Column("f4", COVISIT_SLOTS)
    )

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        for slot in range(COVISIT_SLOTS):
            m.covisits.rows[row].items[slot] = NONE

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        weight = click.user_weight * f32(math.sqrt(click.weight))
        _count_pairs(m.covisits.rows, click.history, click.pause, click.item, weight)

    def after_eviction(self, m: Model, table: str, new_rows: Array) -> None:
        if table == ITEMS:
            _clear_empty_slots(self.rows[: len(m.items)])


@lean_kernel
def _clear_empty_slots(rows: Array) -> None:
    for row in rows:
        kept = load(row.items) > NONE
        store(row.next, where(kept, load(row.next), 0))
        store(row.near, where(kept, load(row.near), 0))


@inline
def _load(row: Record) -> Slots:
    return load(row.items), load(row.next), load(row.near)


@inline
def _store(row: Record, slots: Slots) -> None:
    store(row.items, slots[0])
    store(row.next, slots[1])
    store(row.near, slots[2])


@inline
def _counted(slots: Slots, other: int, next_weight: Any, near_weight: Any) -> Slots:
    items, after, near = slots
    held, lanes = items == other, lane_numbers(items)
    # Counts are positive, so their bits order as they do; the low bits carry the slot's number through the minimum.
    slot = lowest(where(held, 0, (bits_of(near) & -COVISIT_SLOTS) + COVISIT_SLOTS) | lanes) & (COVISIT_SLOTS - 1)
    chosen = lanes == slot
    keep = f32(1) - FADE * near_weight
    near, after = near * keep + 1e-12, after * keep + 1e-12  # never subnormal, which is slow
    return (
        where(chosen, other, items),
        where(chosen, where(held, after, 0) + next_weight, after),
        where(chosen, where(held, near, 0) + near_weight, near),
    )


@inline
def _count_pairs(rows: Array, history: Array, pause: int, item: int, weight: Any) -> None:
    steep, own = weight, _load(rows[item])
    for back in range(min(PAIRED_CLICKS, len(history))):
        earlier = history[len(history) - 1 - back]
        if pause >= NEW_VISIT:
            weight, steep = weight * BREAK_FALL, steep * BREAK_FALL
        if earlier.item != item:
            row = rows[np.uint32(earlier.item)]
            _store(row, _counted(_load(row), item, steep, weight))
            own = _counted(own, earlier.item, f32(0), weight)
        weight, steep, pause = weight * NEAR_FALL, steep * NEXT_FALL, earlier.pause
    _store(rows[item], own)
