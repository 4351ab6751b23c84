"""The loop over the rows of a shown list, and all that one impression changes."""

from typing import Any

from stream_rec.events import Kind
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.outcomes import crediting
from stream_rec.ranking.click_training import CREDIT_SECONDS
from stream_rec.signals import click_rates
from stream_rec.signals.crowds import shapes_others
from stream_rec.store import clock, ids
from stream_rec.store.component import NONE
from stream_rec.store.ids import Texts
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import identity, impressions
from stream_rec.users.histories import history_of
from stream_rec.users.impressions import SLOTS, list_and_place, log_number
from stream_rec.users.table import TICKS_LOST_TO_RATE, note_time, user_row

TRUSTED_AFTER_A_CLICK = 200
"""Impressions. Those of a user who has not clicked for longer, or never, change only that user's own lists."""
_SHOWN, _MOST_IMPRESSIONS = int(Kind.SHOWN), 2**32 - 1


@inline
def _trust_in(user: Record) -> Any:
    """Gives how far a user's impressions may shape what others see, from 0 to 1."""
    trusted = user.length > 0 and shapes_others(user)
    return f32(trusted) / (f32(1) + max(f32(0), user.click_rate - f32(1)) * TICKS_LOST_TO_RATE)


@inline
def _learn_impression(m: Model, log: Record, item: int, place: int, trust: Any, clicked: bool, now: int) -> None:
    slot = impressions.slot_of(log, item)
    if slot < SLOTS and list_and_place(log.stamps[slot])[0] == log.lists:  # twice in one list
        return
    attention = m.click_rates.state.attention[place - 1]
    credited = clicked and slot < SLOTS and log.ignored[slot] == 0 and now - log.seconds[slot] <= CREDIT_SECONDS
    slot, ignored = impressions.remember(log, slot, item, place, now, attention)
    # What one user keeps ignoring says less and less about the item.
    log.weights[slot] = int(f32(255) * trust / (f32(1) + ignored)) if log.unclicked <= TRUSTED_AFTER_A_CLICK else 0
    if log.weights[slot]:
        weight = f32(log.weights[slot]) * f32(1 / 255)
        click_rates.count_exposure(m, item, weight * attention, now)
        if clicked and not credited:  # once, however many lists arrive after it
            click_rates.count_click(m, item, weight, now)
    if clicked:
        impressions.note_click(log, slot)


@inline
def _rows_alike(users: Texts, requests: Texts, kinds: Array, times: Array, first: int, most: int) -> int:
    """Counts the SHOWN rows, from `first` on, that have its time, its user and its request id."""
    for row in range(first + 1, first + most):
        same_time = kinds[row] == _SHOWN and times[row] == times[first]
        if not (same_time and ids.same(users, first, row) and ids.same(requests, first, row)):
            return row - first
    return most


@routine
def apply_shown(m: Model, s: Scratch, texts: Any, columns: Any, first: int, stop: int) -> int:
    """Applies some SHOWN rows of one list, and gives their number. It stops where maintenance may be due."""
    (users, items, requests), (kinds, times, places, received) = texts, columns
    name, time, found = ids.id_at(users, first), times[first], s.lookups.state
    count = _rows_alike(users, requests, kinds, times, first, min(stop - first, len(found.item_rows)))
    if m.forgotten.state.count and identity.is_forgotten(m, ids.hash_of(*name), time):
        return count
    row = ids.look_up(m.users, name)
    if row == NONE:
        row = user_row(m, name)
        m.users.rows[row].arrival = 0  # those who have only looked are evicted first
    owner = identity.owner_of(m.users.rows, row)
    user, number = m.users.rows[owner], log_number(m, owner)
    if number == NONE:
        number, count = impressions.open_log(m, owner), 1
    request, owner_hash = ids.id_at(requests, first), ids.hash_of_row(m.users, owner)
    reported = m.config.values.train and request[2] > request[1]
    if reported and not crediting.has_room_for(m, count):
        count = 1
    for line in range(0, SLOTS, 16):
        prefetch(m.impressions.logs[number].items, line)
        prefetch(m.impressions.logs[number].stamps, line)
        prefetch(m.impressions.logs[number].seconds, line)
    ids.look_up_many(m.items, items, first, count, found.item_hashes, found.item_rows, m.click_rates.rows)

    dated = clock.is_dated(m, time)
    if reported:
        when = time if dated else m.clock.state.now
        count = crediting.count_impressions(m, owner_hash, when, request, found.item_hashes, (places, first, count))
    if dated and time > user.latest_time:
        note_time(m, user, time, clock.bound_by_broker(received[first]))
    # A page may report its list only after the click on it.
    late = dated and 0 < user.last_time - time <= 1000 * CREDIT_SECONDS and user.length > 0
    clicked = history_of(m.histories, user)[user.length - 1].item if late else NONE
    log, trust, now = m.impressions.logs[number], _trust_in(user), click_rates.seconds_now(m)
    for at in range(count):
        item, place = found.item_rows[at], max(1, int(places[first + at]))
        impressions.note_place(log, place, now)
        click_rates.note_place(m, place)
        if item != NONE:
            m.click_rates.rows[item].impressions += m.click_rates.rows[item].impressions < _MOST_IMPRESSIONS
            if place <= SLOTS:
                _learn_impression(m, log, item, place, trust, item == clicked, now)
        m.impressions.state.total += 1
    return count
