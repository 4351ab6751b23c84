"""When each item was first and last clicked, and how often lately, by the clock. The trends count clicks instead."""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import Lanes, load, load_at, store
from stream_rec.kernels.simd_math import exp, f32
from stream_rec.signals import Click
from stream_rec.store.clock import DAY
from stream_rec.store.component import ITEMS, Column, Component, per_row
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

MEMORIES = np.array([DAY / 96, DAY / 8, DAY * 2, DAY * 30], np.float32)
"""Of the counts, in milliseconds."""
SPANS = len(MEMORIES)


class Activity(Component):
    name = "activity"
    rows: Array = per_row(ITEMS, clicks=Column("f4", SPANS), first_click="i8", last_click="i8")

    @staticmethod
    @inline
    def on_click(m: Model, s: Scratch, click: Click) -> None:
        now, item = m.clock.state.now, m.activity.rows[click.item]
        store(item.clicks, recent_clicks(m, item) + click.user_weight)
        item.first_click, item.last_click = min(item.first_click, now) if item.first_click else now, now


@inline
def time_since(m: Model, time: int) -> Any:
    """Gives milliseconds. Partitions are merged only roughly by time, so a stored time may lie ahead."""
    return f32(abs(m.clock.state.now - time))


@inline
def recent_clicks(m: Model, item: Record) -> Lanes:
    return load(item.clicks) * exp(-time_since(m, item.last_click) / load_at(MEMORIES, 0, SPANS))
