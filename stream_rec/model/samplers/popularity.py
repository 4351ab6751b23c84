"""The item of a random recent click: half of the draws from a short window of clicks, half from a long one."""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.model.chance import below
from stream_rec.model.layout import NONE, Record
from stream_rec.model.tables import WINDOW, Array, Tables

SHORT_WINDOW = 1024


@inline
def clicked_before(m: Tables, clicks_ago: int) -> Any:
    """NONE if the stream is not that long."""
    return m.window[(m.core.counted - clicks_ago) & (WINDOW - 1)]


@inline
def slide(m: Tables, item: int) -> None:
    leaves_short, leaves_long = clicked_before(m, SHORT_WINDOW), clicked_before(m, WINDOW)
    if leaves_short != NONE:
        m.items[leaves_short].in_short_window -= 1
    if leaves_long != NONE:
        m.items[leaves_long].in_long_window -= 1
    m.items[item].in_short_window += 1
    m.items[item].in_long_window += 1
    m.window[m.core.counted & (WINDOW - 1)] = item
    m.core.counted += 1
    prefetch(m.items[clicked_before(m, WINDOW - 2)].clicks, 0)


def renumber(m: Tables, new_rows: Array) -> None:
    """After an eviction. The evicted items' places go to items spread evenly over the catalogue."""
    core, items = m.core, m.items[: m.core["items"]]
    filled = m.window != NONE
    m.window[:] = new_rows[m.window]
    if not len(items):
        core["counted"] = core["hot_as_of"] = core["sort_due"] = core["blend_due"] = 0
        return
    gaps = np.flatnonzero(filled & (m.window == NONE))
    m.window[gaps] = np.linspace(0, len(items) - 1, len(gaps))
    latest_first = m.window[(core["counted"] - 1 - np.arange(min(WINDOW, int(core["counted"])))) % WINDOW]
    items["in_long_window"] = np.bincount(latest_first, minlength=len(items))
    items["in_short_window"] = np.bincount(latest_first[:SHORT_WINDOW], minlength=len(items))


@inline
def draw(m: Tables) -> Any:
    window = SHORT_WINDOW if below(m.core, 2) else WINDOW
    return clicked_before(m, 1 + below(m.core, min(window, m.core.counted)))


@inline
def chance(m: Tables, item: Record) -> Any:
    clicks = max(1, m.core.counted)
    short, long = f32(0.5) / f32(min(SHORT_WINDOW, clicks)), f32(0.5) / f32(min(WINDOW, clicks))
    return f32(item.in_short_window) * short + f32(item.in_long_window) * long
