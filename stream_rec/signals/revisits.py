"""How often users come back to an item of their own history. A model with `repeats` off learns this nowhere else.

The chance is counted for each kind of entry: by how far back it lies, how often it was clicked, whether it is in the
cart or bought, and whether the user is in a visit.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd_math import f32
from stream_rec.signals import Event
from stream_rec.store import tally
from stream_rec.store.component import Component, scalars, transient, whole
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.store.tally import Tally
from stream_rec.users.actions import CART_REMOVAL, actions_of
from stream_rec.users.histories import NEW_VISIT, history_of, pause_code
from stream_rec.users.table import MUTED_RATE

CLICKS_READ = 64
_DISTANCES = np.searchsorted([1, 2, 3, 5, 8, 16, 32], np.arange(CLICKS_READ), "right")
_BY_DISTANCE, _TIMES = 8, 3
_VIEWED, _IN_CART, _BOUGHT = _STATES = range(3)
_N_STATES = len(_STATES)
_KINDS = 2 * _BY_DISTANCE * _TIMES * _N_STATES
_PRIOR_RATE, _PRIOR_CASES = f32(0.1), f32(20)
"""Of coming back to the last item; for the n-th last it is 1/n of this."""
_LAST_PERIOD, _EVENTS_TO_LENGTHEN = 256, 4000
"""Events between two that are counted."""
_MEMORY = f32(1 - 1e-5)


class Revisits(Component):
    name = "revisits"
    kinds: Array = whole({"cases": "f4", "returns": "f4"}, _KINDS)
    state: Record = scalars(due="i8")

    @staticmethod
    @inline
    def on_event(m: Model, s: Scratch, event: Event) -> None:
        if m.clock.state.events >= m.revisits.state.due:
            _count(m, s, event)


class RevisitScratch(Component):
    name = "revisit"
    kinds: Array = transient("i2", CLICKS_READ)


@routine
def _classify(m: Model, s: Scratch, user: int, history: Array, idle: int) -> int:
    """Writes the kinds of the history's last entries, the latest first, and counts them."""
    marks, count = s.marks.of, min(CLICKS_READ, len(history))
    for action in actions_of(m, user):
        marks[action.item] = _IN_CART if action.carts else _BOUGHT if action.purchases else _VIEWED
    for back in range(count):
        click = history[len(history) - 1 - back]
        kind = ((idle >= NEW_VISIT) * _BY_DISTANCE + _DISTANCES[back]) * _TIMES + min(_TIMES, click.times) - 1
        s.revisit.kinds[back] = kind * _N_STATES + marks[click.item]
    for action in actions_of(m, user):
        marks[action.item] = 0
    return count


@routine
def _count(m: Model, s: Scratch, event: Event) -> None:
    clock, user = m.clock.state, m.users.rows[event.user]
    # An uneven period, lest it fall in step with messages that all have the same number of events.
    period = min(_LAST_PERIOD, 1 + clock.events // _EVENTS_TO_LENGTHEN)
    m.revisits.state.due = clock.events + period + np.int64(event.user_hash >> np.uint64(40)) % period // 2
    if event.type < CART_REMOVAL and user.click_rate < MUTED_RATE:
        history = history_of(m.histories, user)
        for back in range(_classify(m, s, event.user, history, pause_code(max(0, clock.now - user.last_time)))):
            kind = m.revisits.kinds[s.revisit.kinds[back]]
            kind.cases = kind.cases * _MEMORY + f32(1)
            kind.returns = kind.returns * _MEMORY + f32(history[len(history) - 1 - back].item == event.item) + f32(1e-9)


@routine
def tally_revisits(m: Model, s: Scratch, user: int, history: Array, idle: int, chances: Tally) -> Any:
    """Adds the chance that the next event is on each of the history's last items, and gives their sum."""
    total = f32(0)
    for back in range(_classify(m, s, user, history, idle)):
        kind = m.revisits.kinds[s.revisit.kinds[back]]
        chance = (kind.returns + _PRIOR_CASES * _PRIOR_RATE / f32(back + 1)) / (kind.cases + _PRIOR_CASES)
        tally.add(chances, history[len(history) - 1 - back].item, chance)
        total += chance
    return total
