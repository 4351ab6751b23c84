"""The search for a place that explores: it scores uncertain items by the most that they may be worth.

An item is uncertain until its impressions should have brought it some clicks. It then gets a bonus that shrinks as they
come, as in UCB. A new item is also owed impressions, on a schedule that starts slowly. While it is ahead it is shown
only to users who are likely to want it. Once behind it is due, and goes before every item that is not.
"""

import math
from typing import Any

from stream_rec.embeddings.batch import MASKED
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd_math import f32
from stream_rec.retrieval.query import enter
from stream_rec.retrieval.sources.search import ALLOWED, Search, passes_search
from stream_rec.signals.click_rates import MEMORIES, SLOWEST, seconds_now, site_rate
from stream_rec.signals.trend import all_clicks
from stream_rec.store.component import ITEMS, NONE, Component, reference, scalars
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

FIRST_IMPRESSIONS, TRIAL_IMPRESSIONS = 5, 100
"""What every item is owed, and what a new one is."""
TRIAL_SECONDS, NEW_SECONDS = 18 * 3600, 3 * 86_400
ENOUGH_CLICKS = 10
"""Expected clicks, which tell a click rate to within about a third."""
_CLICKS_FOR_ONE_EXPECTED = 3
"""Where no impressions arrive, an item's clicks are all that tells how well it is known."""
_OPTIMISM, _DUE, _NEW_AND_DUE = 2.0, 30.0, 60.0
"""Bonuses, in log odds."""
NO_BAR = MASKED / 2
"""Every uncertain item scores more, and no other."""
_LONGEST_MEMORY = MEMORIES[SLOWEST]
_RING, _NEW_READ, _OTHERS_READ, _MOST_PROPOSED = 8192, 256, 32, 48


class NewItems(Component):
    name = "new_items"
    state: Record = scalars(items=reference(ITEMS, _RING), added="i8", oldest="i8")
    """A ring, whose entries from `oldest` up to `added` may still be new."""

    @staticmethod
    @inline
    def on_new_item(m: Model, row: int) -> None:
        ring, now = m.new_items.state, seconds_now(m)
        m.click_rates.rows[row].since = now
        ring.items[ring.added % _RING] = row
        ring.added += 1
        ring.oldest = max(ring.oldest, ring.added - _RING)
        while ring.items[ring.oldest % _RING] == NONE or _age(m, ring.items[ring.oldest % _RING], now) > NEW_SECONDS:
            if ring.oldest + 1 == ring.added:
                break
            ring.oldest += 1


@inline
def _age(m: Model, row: int, now: int) -> int:
    age: int = now - m.click_rates.rows[row].since
    return age


@inline
def _bonus(m: Model, row: int, now: int) -> Any:
    """Gives what exploring adds to an item's score, which is MASKED if enough is known of it."""
    item, age = m.click_rates.rows[row], _age(m, row, now)
    if m.impressions.state.total:
        faded = math.exp(min(0, item.seconds - now) / _LONGEST_MEMORY)
        expected = item.exposure[SLOWEST] * faded * site_rate(m.click_rates.state)
    else:
        expected = all_clicks(m.items.rows[row]) / _CLICKS_FOR_ONE_EXPECTED
    progress = (max(0, age) / TRIAL_SECONDS) ** 2 if m.clock.state.witnesses else 1.0
    owed = min(TRIAL_IMPRESSIONS, FIRST_IMPRESSIONS + TRIAL_IMPRESSIONS * progress)
    if age <= NEW_SECONDS and item.impressions < owed and (m.impressions.state.total or expected < ENOUGH_CLICKS):
        return f32(_NEW_AND_DUE)
    if expected >= ENOUGH_CLICKS:
        return f32(MASKED)
    is_untried = item.impressions < FIRST_IMPRESSIONS and all_clicks(m.items.rows[row]) < ENOUGH_CLICKS
    return f32(_OPTIMISM / math.sqrt(expected + 1) + _DUE * is_untried)


@inline
def _propose_if_due(m: Model, s: Scratch, row: int, search: Search, now: int) -> None:
    if row != NONE and s.query.state.count < _MOST_PROPOSED and _bonus(m, row, now) >= _DUE:  # noqa: SIM102
        if passes_search(m, row, search):
            enter(m, s, row)


@routine
def propose(m: Model, s: Scratch, search: Search, seed: int) -> None:
    """Enters some items that are due, which retrieval would seldom find. The seed says where it starts to look."""
    ring, now, items = m.new_items.state, seconds_now(m), m.items.state.count
    if search.among < ALLOWED:
        new = ring.added - ring.oldest
        for at in range(min(_NEW_READ, new)):
            _propose_if_due(m, s, ring.items[(ring.oldest + (seed + at) % new) % _RING], search, now)
        for at in range(min(_OTHERS_READ, items)):
            _propose_if_due(m, s, (seed + at) % items, search, now)


@routine
def add_bonuses(m: Model, s: Scratch, scores: Array) -> None:
    now = seconds_now(m)
    for at in range(s.query.state.count):
        scores[at] += _bonus(m, s.query.candidates[at].row, now)


def seed_of(m: Model, user: int) -> int:
    """Gives a number above 0 that differs by user, and changes with every event. Equal states give equal lists."""
    return 1 + hash((user, int(m.clock.state["events"]), int(m.impressions.state["total"]))) % 2**31


def places_to_explore(share: float, k: int, seed: int) -> list[int]:
    """Spreads a share of k places evenly, from the last upwards, where a miss costs least.

    The seed rounds their number up or down. The first place never explores.
    """
    count = int(k * share + seed * 0.618034 % 1)
    return [place for number in reversed(range(count)) if (place := k - int(number / share)) > 1]
