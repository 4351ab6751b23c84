"""The loop over clicks, and all that one click changes."""

import math
from typing import Any

from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.model import categories, clock, context, crew, histories, hot, ids, people, rows, trend
from stream_rec.model.covisits import count_covisits
from stream_rec.model.ids import Texts
from stream_rec.model.layout import LOOKUPS, NONE, Record
from stream_rec.model.room import needs_attention
from stream_rec.model.samplers import popularity
from stream_rec.model.tables import Array, Tables
from stream_rec.ranking import lesson

MUTED_HEAT = 1000
COOLING_TIME, COOLING_EVENTS = clock.DAY, 100_000
FREE_REPEATS = 8
SAY_LOST_TO_HEAT = f32(0.05)
RARE_CLICKS, BACKWARD_WEIGHT = 100, f32(0.5)
PREFETCHED_CONTEXT = 4


@inline
def _warm(core: Record, user: Record, time: int) -> Any:
    """Heat is about the user's clicks in the last day. The hotter, the less say they have in others' lists."""
    days = f32(max(0, time - user.seen_at)) * f32(1 / COOLING_TIME)
    rest = days + max(f32(0), f32(core.events - 1) - user.arrival) * f32(1 / COOLING_EVENTS)
    user.heat = user.heat / (f32(1) + rest) + f32(1)
    return user.heat


@inline
def _count_pause(m: Tables, item: Record, pause: int) -> None:
    """Some items are what visitors arrive at, and others what they go on to."""
    rate = f32(1) / f32(min(10_000, m.core.counted + 1))
    m.core.usual_pause += rate * (pause - m.core.usual_pause) * (pause < histories.NEW_VISIT)
    surprise = f32(pause >= histories.NEW_VISIT) - m.core.opening
    m.core.opening += rate * surprise
    item.opening += (surprise - item.opening) * max(f32(0.01), f32(1) / (trend.all_clicks(item) + f32(5)))


@routine
def _queue_example(m: Tables, history: Array, idle: int, item: int, weight: Any) -> None:
    core = m.core
    example = m.examples[core.pending]
    context.weigh_context(m, history, idle, example)
    example.item, example.weight, example.trend = item, weight, trend.trend_of(core, m.items[item])
    core.pending += 1
    if core.pending == m.rules.batch:
        crew.train_somewhere(m)
        core.pending = 0


@inline
def _teach_backwards(m: Tables, history: Array, weight: Any) -> None:
    """A rare item has few examples, so it is also taught to predict the click before it."""
    last = len(history) - 1
    if trend.all_clicks(m.items[history[last].item]) < RARE_CLICKS:
        _queue_example(m, history[last:], 0, history[last - 1].item, weight * BACKWARD_WEIGHT)


@inline
def _learn_click(m: Tables, user: Record, row: int, time: int, idle: int, weight: Any) -> None:
    core, rules, item = m.core, m.rules, m.items[row]
    history = histories.history_of(m, user)
    position = histories.position_of(history, row)
    pause = histories.pause_code(time - user.last_time) if len(history) else histories.FIRST_CLICK
    weight_code = histories.weight_code(weight)
    times = 0 if position == NONE else history[position].times
    heavier = position != NONE and weight_code > history[position].weight
    heat = _warm(core, user, time) if times < FREE_REPEATS else user.heat
    # Past FREE_REPEATS, a user's clicks on one item count for less and less, and at last for nothing.
    say = f32(heat < MUTED_HEAT and times < histories.MOST_TIMES) * min(f32(1), f32(FREE_REPEATS) / f32(times + 1))
    news = say > 0 and (times == 0 or rules.repeats)

    if item.has_categories and not trend.is_clicked(item):
        categories.stand_in(m, row)
    if rules.train and (news or heavier):
        # No query could have listed an item that this click made known. The blend would learn to favour its like.
        known = trend.is_clicked(item) or m.shelf[row].listed
        if news and rules.blend and core.counted >= core.blend_due and known:
            lesson.teach_blend(m, history, idle, row)
        if len(history):
            _queue_example(m, history, idle, row, weight if heavier else weight * say)
        if item.has_categories:
            categories.follow(m, row)
    if news:
        count_covisits(m, history, pause, row, say * f32(math.sqrt(weight)))
        _count_pause(m, item, pause)
        trend.count_click(core, item, say / (f32(1) + (heat - f32(1)) * SAY_LOST_TO_HEAT))
        popularity.slide(m, row)
        if core.counted - core.hot_as_of >= hot.RENEW_EVERY:
            hot.renew(m)
    histories.remember(m, user, position, row, weight_code, pause)
    if rules.train and news and user.length > 1 and pause < histories.NEW_VISIT:
        _teach_backwards(m, histories.history_of(m, user), weight * say)


@inline
def _look_ahead(m: Tables, at: int, count: int) -> None:
    """Fetches the rows that the next clicks will need."""
    if at + 2 < count:
        prefetch(m.items, m.work.item_rows[at + 2])
        prefetch(m.covisits, m.work.item_rows[at + 2])
    if at + 1 < count and m.work.user_rows[at + 1] != NONE:
        history = histories.history_of(m, m.users[m.work.user_rows[at + 1]])
        for back in range(min(len(history), PREFETCHED_CONTEXT)):
            earlier = history[len(history) - 1 - back].item
            prefetch(m.items, earlier)
            prefetch(m.contexts, earlier)
            prefetch(m.covisits, earlier)


@inline
def _look_up_all(m: Tables, users: Texts, items: Texts, start: int, count: int) -> None:
    work = m.work
    ids.look_up_many(ids.user_ids(m), users, start, count, work.user_hashes, work.user_rows, m.users)
    ids.look_up_many(ids.item_ids(m), items, start, count, work.item_hashes, work.item_rows, m.shelf)
    for at in range(count):
        user = m.users[max(0, work.user_rows[at])]
        prefetch(m.histories, user.start + user.length)
        prefetch(m.histories, user.start + user.length - 8)
        prefetch(m.histories, user.start + user.length - 16)


@inline
def _learn_event(m: Tables, users: Texts, items: Texts, event: int, at: int, stamp: int, weight: Any) -> None:
    core, work = m.core, m.work
    core.events += 1
    if core.forgotten and people.is_forgotten(m, work.user_hashes[at], stamp):
        core.refused += 1
        return
    row, item = work.user_rows[at], work.item_rows[at]
    if row == NONE:
        row = rows.user_row(m, users[0], users[1][event], users[1][event + 1])
    if item == NONE:
        item = rows.item_row(m, items[0], items[1][event], items[1][event + 1])
    user = m.users[rows.owner_of(m, row)]

    # Training sees the pause as a query would have: by the stream's time before this click.
    idle, time = histories.pause_code(max(0, core.now - user.last_time)), core.now
    if clock.is_dated(m, stamp):
        time = stamp
        if time != user.last_time:  # a message that fans out into many clicks is one witness to the date
            clock.advance(core, time)
    _learn_click(m, user, item, time, idle, weight)
    user.last_time, user.arrival, m.users[row].arrival = time, core.events, core.events
    user.seen_at = m.users[row].seen_at = m.shelf[item].seen_at = max(time, core.now, core.clock)


@lean_kernel
def learn_clicks(
    m: Tables,
    user_text: Array,
    user_offsets: Array,
    item_text: Array,
    item_offsets: Array,
    times: Array,
    weights: Array,
    start: int,
    stop: int,
) -> int:
    """Gives the first click not learnt: it stops early when the tables need attention from outside."""
    users, items = (user_text, user_offsets), (item_text, item_offsets)
    for first in range(start, stop, LOOKUPS):
        count = min(LOOKUPS, stop - first)
        _look_up_all(m, users, items, first, count)
        for at in range(count):
            if needs_attention(m):
                return first + at
            _look_ahead(m, at, count)
            _learn_event(m, users, items, first + at, at, times[first + at], weights[first + at])
    return stop
