"""The loop over the events that are about users (clicks, forgets and merges), and all that one click changes."""

from typing import Any

from stream_rec.content.tokens import has_tokens
from stream_rec.embeddings import encoder, workers
from stream_rec.embeddings import tokens as token_vectors
from stream_rec.embeddings.batch import CONTEXT
from stream_rec.engine import acting, maintenance
from stream_rec.engine.components import COMPONENTS, LOOKUPS
from stream_rec.engine.shown import apply_shown
from stream_rec.events import Kind
from stream_rec.filters.sketches import note_seen
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.dispatch import each_of
from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import load, prefetch
from stream_rec.kernels.simd_math import dot, f32
from stream_rec.outcomes import crediting
from stream_rec.ranking import training
from stream_rec.signals import Click, Event
from stream_rec.signals.crowds import is_in_crowd, weigh_click
from stream_rec.signals.trend import all_clicks, clicks_of_others, is_clicked
from stream_rec.store import clock, ids, tombstones
from stream_rec.store.capacity import USER_SIDE, fits
from stream_rec.store.clock import is_dated
from stream_rec.store.component import NONE
from stream_rec.store.ids import Text, Texts, id_at
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users import blocks, clickers, histories, identity
from stream_rec.users.actions import CART_REMOVAL, PURCHASE, VIEW
from stream_rec.users.histories import NEW_VISIT, history_of
from stream_rec.users.identity import owner_of
from stream_rec.users.table import MUTED_RATE, TICKS_LOST_TO_RATE, count_in_click_rate, note_time, user_row

FREE_REPEATS = 8
RARE_CLICKS, BACKWARD_WEIGHT = 100, f32(0.5)
PREFETCHED_CONTEXT = 4
CLICK, FORGET, MERGE, DESCRIBE, REMOVE, SHOWN = map(int, Kind)
"""A new kind fails here, until the loops know it."""
_USERS_A_TOMBSTONE = 4

_on_new_item = each_of([component.on_new_item for component in COMPONENTS if component.on_new_item])
_on_click = each_of([component.on_click for component in COMPONENTS if component.on_click])
_on_event = each_of([component.on_event for component in COMPONENTS if component.on_event])


@routine
def item_row(m: Model, name: Text) -> Any:
    """Gives the id's row, which is made if the id is new."""
    row = ids.look_up(m.items, name)
    if row == NONE:
        row = ids.add(m.items, name)
        _on_new_item(m, row)
    return row


@routine
def _queue_example(m: Model, s: Scratch, history: Array, idle: int, item: int, weight: Any) -> None:
    state = m.training.state
    example = s.batch.examples[state.pending]
    encoder.weigh_context(history, idle, example)
    position = histories.position_of(history, item) if m.config.values.repeats else NONE
    clicks = clicks_of_others(m.trend.state, m.items.rows[item], 0 if position == NONE else history[position].times)
    example.item, example.weight, example.trend = item, weight, dot(clicks, load(m.trend.state.factors))
    state.pending += 1
    if state.pending == m.config.values.batch:
        workers.train_or_post(m, s)
        state.pending = 0


@inline
def _train_backwards(m: Model, s: Scratch, history: Array, weight: Any) -> None:
    """Trains a rare item, which has few examples, to predict the click before it too."""
    last = len(history) - 1
    if all_clicks(m.items.rows[history[last].item]) < RARE_CLICKS:
        _queue_example(m, s, history[last:], 0, history[last - 1].item, weight * BACKWARD_WEIGHT)


@inline
def _learn_click(m: Model, s: Scratch, owner: int, row: int, pause: int, time: int, idle: int, weight: Any) -> None:
    config, user, item = m.config.values, m.users.rows[owner], m.items.rows[row]
    history = history_of(m.histories, user)
    position = histories.position_of(history, row)
    weight_code = histories.weight_code(weight)
    times = 0 if position == NONE else history[position].times
    heavier = position != NONE and weight_code > history[position].weight
    rate = count_in_click_rate(m.clock.state, user, time) if times < FREE_REPEATS else user.click_rate
    # Past FREE_REPEATS, a user's clicks on one item count for less and less, and at last for nothing.
    user_weight = f32(rate < MUTED_RATE and times < histories.MOST_TIMES) * min(
        f32(1), f32(FREE_REPEATS) / f32(times + 1)
    )
    counts = user_weight > 0 and (times == 0 or config.repeats)
    ticks = user_weight / (f32(1) + (rate - f32(1)) * TICKS_LOST_TO_RATE)
    if counts:
        in_training, in_trends = weigh_click(m, user, history, pause, row)
        user_weight, ticks = user_weight * in_training, ticks * in_trends
    if is_in_crowd(user):
        counts = heavier = False

    if config.train and (counts or heavier):
        # No query could have listed an item that this click made known. The reranker would learn to favour its like.
        known = is_clicked(item) or m.items.rows[row].listed
        if counts and config.rerank and m.recent.state.count >= m.reranker.state.due and known:
            training.train_reranker(m, s, history, idle, row)
        if has_tokens(m, row):  # after the reranker, which must see the vector that a query would have
            token_vectors.on_click(m, row)
        if m.embeddings.state.radius and not is_clicked(item):
            encoder.set_length(item.vector, m.embeddings.state.radius)
        if len(history):
            _queue_example(m, s, history, idle, row, weight if heavier else weight * user_weight)
    if counts:
        _on_click(m, s, Click(row, history, pause, weight, user_weight, ticks, times > 0))
        if not times:
            clickers.add_clicker(m, row, owner)
    histories.append(m, user, position, row, weight_code, pause, time)
    if config.train and counts and user.length > 1 and pause < NEW_VISIT:
        _train_backwards(m, s, history_of(m.histories, user), weight * user_weight)


@inline
def _look_ahead(m: Model, found: Record, at: int, count: int) -> None:
    """Starts fetching the rows that the next clicks will need."""
    if at + 2 < count:
        prefetch(m.items.rows, found.item_rows[at + 2])
        prefetch(m.covisits.rows, found.item_rows[at + 2])
        prefetch(m.crowds.runs, found.item_rows[at + 2])
        prefetch(m.activity.rows, found.item_rows[at + 2])
        prefetch(m.clickers.heads, found.item_rows[at + 2])
    if at + 1 < count and found.item_rows[at + 1] != NONE:
        clickers.prefetch_slot(m, found.item_rows[at + 1])
    if found.item_rows[at] != NONE:
        clickers.prefetch_leaver(m, found.item_rows[at])
    if at + 1 < count and found.user_rows[at + 1] != NONE:
        history = history_of(m.histories, m.users.rows[found.user_rows[at + 1]])
        for back in range(min(PREFETCHED_CONTEXT, len(history))):
            earlier = history[len(history) - 1 - back].item
            prefetch(m.items.rows, earlier)
            prefetch(m.embeddings.contexts, earlier)
            prefetch(m.covisits.rows, earlier)


@inline
def _look_up_all(m: Model, found: Record, users: Texts, items: Texts, start: int, count: int) -> None:
    ids.look_up_many(m.users, users, start, count, found.user_hashes, found.user_rows, m.users.rows)
    ids.look_up_many(m.items, items, start, count, found.item_hashes, found.item_rows, m.listings.rows)
    for at in range(count):
        user = m.users.rows[max(0, found.user_rows[at])]
        for back in range(0, CONTEXT + 1, blocks.ENTRIES_A_LINE):
            prefetch(m.histories.clicks, user.start + user.length - back)


@inline
def _learn_event(m: Model, s: Scratch, user_id: Text, item_id: Text, at: int, index: int, columns: Any) -> None:
    """Applies the event that is `at` among those looked up, and at `index` in the columns."""
    stream, found, users = m.clock.state, s.lookups.state, m.users.rows
    times, brokers_times, weights, types, orders, revenue, requests = columns
    stamp, received, weight = times[index], brokers_times[index], weights[index]
    stream.events += 1
    if m.forgotten.state.count and identity.is_forgotten(m, found.user_hashes[at], stamp):
        m.identity.state.refused += 1
        return
    row, item = found.user_rows[at], found.item_rows[at]
    if row == NONE:
        row = user_row(m, user_id)
    if item == NONE:
        item = item_row(m, item_id)
    owner = owner_of(users, row)
    user = users[owner]

    # Training sees the pause as a query would have: by the stream's time before this click.
    idle, time = histories.pause_code(max(0, stream.now - user.last_time)), stream.now
    broker_time = clock.bound_by_broker(received)
    if is_dated(m, stamp):
        time = stamp
        # A message that fans out into many clicks tells the time once.
        if time != user.last_time and types[index] < CART_REMOVAL:
            clock.advance(stream, time)
        clock.witness(m, found.user_hashes[at], min(time, broker_time))
        note_time(m, user, time, broker_time)
    pause = histories.pause_code(time - user.last_time) if user.length else histories.FIRST_CLICK
    event = Event(owner, item, found.user_hashes[at], types[index], orders[index], revenue[index], weight, time, index)
    happened = min(time, broker_time)  # the broker's bound is the same in every replay, unlike this machine's
    if happened < m.listings.rows[item].first_seen:
        note_seen(m, item, stream.now if clock.is_ahead_of_machine(m, happened) else happened)
    _on_event(m, s, event)
    request = id_at(requests, index)
    if crediting.wants_event(m, time, request) and event.type < CART_REMOVAL:
        owner_hash, is_purchase = ids.hash_of_row(m.users, owner), event.type == PURCHASE
        crediting.count_event(m, owner_hash, found.item_hashes[at], time, is_purchase, event.revenue, request)
    if acting.apply_action(m, s, event, is_dated(m, stamp)):
        _learn_click(m, s, owner_of(users, row), item, pause, time, idle, weight)
    user.last_time = time if event.type < CART_REMOVAL else user.last_time
    user.arrival, users[row].arrival = stream.events, stream.events
    seen_at = max(min(max(time, stream.now), broker_time), stream.agreed)
    for record in (user, users[row]):
        record.seen_at = clock.later_of(m, record.seen_at, seen_at)
    m.listings.rows[item].seen_at = clock.later_of(m, m.listings.rows[item].seen_at, seen_at)


@lean_kernel
def most_forgotten(m: Model) -> int:
    """Gives the number of tombstones past which the oldest are dropped."""
    most: int = max(tombstones.LEAST_KEPT, m.capacity.limits.rows[USER_SIDE] // _USERS_A_TOMBSTONE)
    return most


@lean_kernel
def apply_user_events(
    m: Model,
    s: Scratch,
    user_text: Array,
    user_offsets: Array,
    item_text: Array,
    item_offsets: Array,
    times: Array,
    weights: Array,
    types: Array,
    orders: Array,
    revenue: Array,
    request_text: Array,
    request_offsets: Array,
    kinds: Array,
    received: Array,
    start: int,
    stop: int,
    machine_seconds: float,
) -> int:
    """Applies clicks, forgets and merges. Gives the first row not applied: it stops early when maintenance is due."""
    m.config.values.machine_time = int(1000 * machine_seconds)
    users, items, first = (user_text, user_offsets), (item_text, item_offsets), start
    requests = request_text, request_offsets
    while first < stop:
        count = 0
        while count < LOOKUPS and first + count < stop and kinds[first + count] == CLICK:
            count += 1
        _look_up_all(m, s.lookups.state, users, items, first, count)
        all_fit = fits(m.capacity, count, False)
        for at in range(count):
            event = first + at
            all_fit &= types[event] == VIEW
            if maintenance.is_due(m) or not (all_fit or acting.has_room(m, types[event])):
                return event
            _look_ahead(m, s.lookups.state, at, count)
            user, item = id_at(users, event), id_at(items, event)
            _learn_event(m, s, user, item, at, event, (times, received, weights, types, orders, revenue, requests))
        first += count
        if not count:
            if maintenance.is_due(m) or not fits(m.capacity, 1, True) or m.forgotten.state.count > most_forgotten(m):
                return first
            if kinds[first] == SHOWN:
                first += apply_shown(m, s, (users, items, requests), (kinds, times, weights, received), first, stop)
                continue
            if kinds[first] == FORGET:
                identity.forget(m, id_at(users, first), times[first])
            elif kinds[first] == MERGE:
                identity.merge(m, s, id_at(items, first), id_at(users, first), times[first], received[first])
            first += 1
    return stop
