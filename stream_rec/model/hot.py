"""The items that trend most, kept up as the stream runs, because an index knows only the trends of its own day."""

from stream_rec.kernels.jit import inline, routine
from stream_rec.model import shortlist
from stream_rec.model.layout import HOT, NONE
from stream_rec.model.samplers.popularity import clicked_before
from stream_rec.model.tables import Tables
from stream_rec.model.trend import trend_of

RENEW_EVERY = 512


@inline
def contenders(m: Tables) -> int:
    """How many items may be hot now: those that were, and those clicked since."""
    count: int = m.core.hot_count + m.core.counted - m.core.hot_as_of
    return count


@inline
def contender(m: Tables, index: int) -> int:
    """May be NONE, or come more than once."""
    item: int = m.core.hot[index] if index < m.core.hot_count else clicked_before(m, index - m.core.hot_count + 1)
    return item


@routine
def renew(m: Tables) -> None:
    core = m.core
    for index in range(contenders(m)):
        item = contender(m, index)
        if item != NONE and not m.marks[item]:
            m.marks[item] = 1
            shortlist.offer(m, HOT, item, trend_of(core, m.items[item]))
    for index in range(contenders(m)):
        m.marks[contender(m, index)] = 0
    core.hot_count, core.hot_as_of = shortlist.close(m), core.counted
    for index in range(core.hot_count):
        core.hot[index] = m.shortlist[index]
