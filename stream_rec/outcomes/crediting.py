"""Counts impressions, clicks and purchases for each user of each run. Users and items are the hashes of their ids.

A user belongs to the arm that was shown to them first, and every purchase from then on counts, credited or not: only
so is a holdout treated like the others. While the logs hold both, it does not matter which of two events came first.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.random import u64
from stream_rec.outcomes import logs
from stream_rec.outcomes.arms import FOLLOW_UP, add_arm, find_arm, tally, tally_lists
from stream_rec.outcomes.keyed import participant_key, remove
from stream_rec.outcomes.request_ids import is_intact, label_of
from stream_rec.store.capacity import fits_after
from stream_rec.store.clock import DAY, NEVER, is_ahead_of_machine
from stream_rec.store.component import NONE
from stream_rec.store.ids import Text, hash_of
from stream_rec.store.model import Model
from stream_rec.store.tombstones import add, find

CLICK_WINDOW, PURCHASE_WINDOW = 30 * 60_000, DAY
"""How long after an impression an event with no request id is credited to it."""
IMPRESSIONS_SEARCHED, EVENTS_SEARCHED = 1024, 128
"""Of one user's, so that a robot costs no more."""
_BYTES_A_NEW_USER = 2048
"""More than a first impression adds to all the tables."""
_MOST_REVENUE, _MOST_COUNT = 1e12, 2**26
"""Of one purchase, and of one user's impressions, whose square must be exact as a float."""


@inline
def _short(hashed: Any) -> Any:
    return np.uint32(hashed >> u64(32)) | np.uint32(1)


@inline
def _participant_at(m: Model, user: Any, run: int) -> Any:
    return find(m.participants, participant_key(user, run))


@routine
def _count_purchase(m: Model, participant: Record, event: Record) -> None:
    tally(m.arms, participant, -1)
    participant.purchases += 1
    participant.revenue += event.revenue
    participant.time = max(participant.time, event.time)
    tally(m.arms, participant, 1)


@routine
def _enrol(m: Model, user: Any, run: int, arm: int, time: int) -> Any:
    """Notes that the user was shown this arm at this time, and gives their place in the participants."""
    count = m.participants.state.count
    at = add(m.participants, participant_key(user, run), time)
    participant = m.participants.entries[at]
    if at == count:
        participant.arm, participant.first_shown = arm, NEVER
    elif time >= participant.first_shown and (arm == participant.arm or participant.crossed):
        return at
    else:
        tally(m.arms, participant, -1)
    former = participant.first_shown
    participant.crossed |= arm != participant.arm
    if time < former:
        participant.arm, participant.first_shown = arm, time
    tally(m.arms, participant, 1)

    heads = find(m.log_heads, user)
    number = 0 if heads == NONE else m.log_heads.entries[heads].event
    for _ in range(EVENTS_SEARCHED):
        if not logs.reaches(m.event_log, number, time):
            break
        event, number = logs.entry(m.event_log, number), logs.before(m.event_log, number)
        if event.is_purchase and time <= event.time < former:
            _count_purchase(m, participant, event)
    return at


@routine
def _credit(m: Model, user: Any, event: Record, sign: int) -> None:
    """Credits an event to its run or, with a sign of -1, takes that back. An impression is clicked once at most."""
    at = _participant_at(m, user, event.run)
    if at == NONE:
        return
    participant = m.participants.entries[at]
    if event.is_purchase:
        tally(m.arms, participant, -1)
        participant.credited_purchases += sign
        participant.credited_revenue += sign * event.revenue
        tally(m.arms, participant, 1)
        return
    impression = logs.entry(m.impression_log, event.impression)
    impression.clicks += sign
    if impression.clicks == (sign > 0):
        tally_lists(m.arms, participant, -1)
        participant.clicks = max(0, participant.clicks + sign)
        tally_lists(m.arms, participant, 1)


@inline
def _window(event: Record) -> int:
    return PURCHASE_WINDOW if event.is_purchase else CLICK_WINDOW


@inline
def _may_explain(impression: Record, event: Record) -> Any:
    if event.request:
        return impression.request == event.request and (impression.item == event.item or event.is_purchase)
    return impression.item == event.item and 0 <= event.time - impression.time <= _window(event)


@routine
def _offer(m: Model, user: Any, event: Record, number: int) -> None:
    """Credits an event to an impression that may explain it, unless a later one does."""
    log = m.impression_log
    impression = logs.entry(log, number)
    if event.run:
        if event.request or not logs.holds(log, event.impression):
            return
        if (impression.time, number) <= (logs.entry(log, event.impression).time, event.impression):
            return
        _credit(m, user, event, -1)
    event.run, event.impression = impression.run, number
    _credit(m, user, event, 1)


@routine
def _match(m: Model, user: Any, event: Record, number: int) -> None:
    """Searches the user's impressions, from this one back, for the one that an event came from."""
    log, earliest = m.impression_log, 0 if event.request else event.time - _window(event)
    for _ in range(IMPRESSIONS_SEARCHED):
        if not logs.reaches(log, number, earliest) or (event.request and event.run):
            break
        if _may_explain(logs.entry(log, number), event):
            _offer(m, user, event, number)
        number = logs.before(log, number)


@inline
def _note_growth(m: Model) -> None:
    """Asks for maintenance when a table has reached its limit."""
    limits = m.outcome_limits.most
    is_full = (m.participants.state.count >= limits.participants) | (m.log_heads.state.count >= limits.log_heads)
    m.arms.state.maintenance_due |= is_full


@inline
def _log_impression(m: Model, user: Any, heads: Record, run: int, time: int, item: Any, request: Any) -> None:
    """Adds it to the log, and credits to it the events that arrived before it."""
    heads.impression = logs.append(m.impression_log, heads.impression, time, item, request)
    impression, number = logs.entry(m.impression_log, heads.impression), heads.event
    impression.run = run
    for _ in range(EVENTS_SEARCHED):
        if not logs.reaches(m.event_log, number, time):
            break
        event, number = logs.entry(m.event_log, number), logs.before(m.event_log, number)
        if _may_explain(impression, event):
            _offer(m, user, event, heads.impression)


@inline
def _lists_begun(places: Array, first: int, count: int) -> int:
    lists = 0
    for row in range(first, first + count):
        lists += places[row] == 1
    return lists


@inline
def has_room_for(m: Model, impressions: int) -> Any:
    """Tells whether one user's impressions can all be counted with no maintenance between them."""
    log = m.impression_log
    added = impressions * log.entries.itemsize + _BYTES_A_NEW_USER
    in_log = min(log.limits.size, log.state.count + impressions) <= len(log.entries)
    return in_log and fits_after(m.capacity, added, 1, False)


@routine
def count_impressions(m: Model, user: Any, time: int, request: Text, items: Array, rows: tuple[Array, int, int]) -> int:
    """Counts impressions with one user, time and request id. `rows` has the column of places, the first and the number.

    Gives the number counted, which is 1 if the first has made maintenance due.
    """
    arms, label, (places, first, count) = m.arms, label_of(request), rows
    arm = find_arm(arms, label)
    if arm == NONE:
        arm = add_arm(arms, label, time)
    if arm == NONE:
        arms.state.unreadable += _lists_begun(places, first, count)
        return count
    run = arms.runs[arms.run_of[arm]]
    if run.closed:
        return 1 if arms.state.maintenance_due else count
    if time > run.until and (not is_ahead_of_machine(m, time) or time <= m.clock.state.now + DAY or not run.until):
        run.until = time  # a stray date would keep the run from ever ending
    arms.state.active_until = max(arms.state.active_until, run.until + FOLLOW_UP)
    participant = m.participants.entries[_enrol(m, user, run.serial, arm, time)]
    heads = m.log_heads.entries[add(m.log_heads, user, time)]
    _note_growth(m)
    count = 1 if arms.state.maintenance_due else count

    tally_lists(arms, participant, -1)
    participant.lists = min(_MOST_COUNT, participant.lists + _lists_begun(places, first, count))
    participant.impressions = min(_MOST_COUNT, participant.impressions + count)
    tally_lists(arms, participant, 1)
    request_hash = _short(hash_of(*request))
    for at in range(count):
        _log_impression(m, user, heads, run.serial, time, _short(items[at]), request_hash)
    return count


@inline
def wants_event(m: Model, time: int, request: Text) -> Any:
    """Tells whether a click or purchase may count. With no run under way, only one with a request id may."""
    return m.config.values.train & ((time <= m.arms.state.active_until) | (request[2] > request[1]))


@routine
def count_event(m: Model, user: Any, item: Any, time: int, is_purchase: bool, revenue: float, request: Text) -> None:
    arms, label = m.arms, label_of(request)
    arm = find_arm(arms, label)
    has_request = arm != NONE or is_intact(label)
    arms.state.unreadable += request[2] > request[1] and not has_request
    if not has_request and time > arms.state.active_until:
        return
    heads = m.log_heads.entries[add(m.log_heads, user, time)]
    heads.event = logs.append(m.event_log, heads.event, time, _short(item), _short(hash_of(*request)) * has_request)
    event = logs.entry(m.event_log, heads.event)
    if is_purchase:
        event.is_purchase, event.revenue = True, min(max(0.0, revenue), _MOST_REVENUE)
        for number in range(arms.state.run_count):
            run = arms.runs[number]
            at = _participant_at(m, user, run.serial)
            if at != NONE and time <= run.until + FOLLOW_UP:
                if time >= m.participants.entries[at].first_shown:
                    _count_purchase(m, m.participants.entries[at], event)
                if arm != NONE and arms.run_of[arm] == number:
                    event.run = run.serial  # its impression need not be in the log any more
                    _credit(m, user, event, 1)
    _match(m, user, event, heads.impression)
    if has_request and not event.run:
        logs.extend_reach(event, time + DAY)  # its list may yet arrive, dated by another clock
    _note_growth(m)


@routine
def _merge_participants(m: Model, giver: Any, taker: Any, run: int) -> None:
    entries, given, taken = m.participants.entries, _participant_at(m, giver, run), _participant_at(m, taker, run)
    if given == NONE and taken == NONE:
        return
    is_giver_first = taken == NONE or (given != NONE and entries[given].first_shown < entries[taken].first_shown)
    first = entries[given if is_giver_first else taken]
    arm: Any = np.int64(first.arm)  # as in the other call, so that it is compiled once
    given = _enrol(m, giver, run, arm, first.first_shown)
    part, whole = entries[given], entries[_enrol(m, taker, run, arm, first.first_shown)]
    tally(m.arms, part, -1)
    tally(m.arms, whole, -1)
    whole.arm, whole.time = arm, max(whole.time, part.time)
    whole.crossed |= part.crossed
    whole.lists = min(_MOST_COUNT, whole.lists + part.lists)
    whole.impressions = min(_MOST_COUNT, whole.impressions + part.impressions)
    whole.clicks += part.clicks
    whole.purchases += part.purchases
    whole.revenue += part.revenue
    whole.credited_purchases += part.credited_purchases
    whole.credited_revenue += part.credited_revenue
    tally(m.arms, whole, 1)
    remove(m.participants, given)


@routine
def merge_users(m: Model, giver: Any, taker: Any) -> None:
    """Makes two users one, who belongs to the arm that either was shown first."""
    if not m.config.values.train:
        return
    for run in range(m.arms.state.run_count):
        _merge_participants(m, giver, taker, m.arms.runs[run].serial)
    given = find(m.log_heads, giver)
    if given == NONE:
        return
    part = m.log_heads.entries[given]
    whole = m.log_heads.entries[add(m.log_heads, taker, part.time)]
    whole.impression = logs.join(m.impression_log, whole.impression, part.impression)
    number = whole.event = logs.join(m.event_log, whole.event, part.event)
    for _ in range(EVENTS_SEARCHED):
        if not logs.holds(m.event_log, number):
            break
        _match(m, taker, logs.entry(m.event_log, number), whole.impression)
        number = logs.before(m.event_log, number)
    remove(m.log_heads, given)


@routine
def erase_user(m: Model, user: Any) -> None:
    """Takes a user out of the totals, the tables and the logs."""
    for run in range(m.arms.state.run_count):
        at = _participant_at(m, user, m.arms.runs[run].serial)
        if at != NONE:
            tally(m.arms, m.participants.entries[at], -1)
            remove(m.participants, at)
    at = find(m.log_heads, user)
    if at != NONE:
        logs.wipe(m.impression_log, m.log_heads.entries[at].impression)
        logs.wipe(m.event_log, m.log_heads.entries[at].event)
        remove(m.log_heads, at)


@lean_kernel
def locate_user(m: Model, text: Array, length: int, places: Array) -> Any:
    """Writes the user's place among the participants of each run, and gives that of their log heads."""
    user = hash_of(text, 0, length)
    for run in range(len(places)):
        places[run] = _participant_at(m, user, m.arms.runs[run].serial)
    return find(m.log_heads, user)
