"""Users and items leave by age and by count, many at a time. Every trace of a row goes with it."""

import numpy as np

from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.kernels.simd import load, prefetch, store
from stream_rec.kernels.simd_math import where
from stream_rec.model import catalogue, histories, ids, moves, room, tombstones, trend
from stream_rec.model.clock import DAY
from stream_rec.model.layout import AVAILABLE, CONTEXT, COVISIT_SLOTS, LEAD_IN, NONE
from stream_rec.model.samplers import choice as samplers
from stream_rec.model.samplers import popularity
from stream_rec.model.tables import Array, Tables, allocate
from stream_rec.settings.model import ModelSettings

EVICTED_SHARE = 1 / 16
CHECKS_A_LIFETIME = 32
LOOK_AHEAD = 16


def expire_by_age(m: Tables, settings: ModelSettings) -> None:
    core = m.core
    clock, start = int(core["clock"]), int(core["clock_start"])
    core["expiry_due"] = min(2**62, clock + min(settings.user_days, settings.item_days) * DAY / CHECKS_A_LIFETIME)
    users, shelf = m.users[: core["users"]], m.shelf[: core["items"]]
    # What came before the first good date is as old as that date.
    if start < (cutoff := clock - settings.user_days * DAY) and not (keep := users["seen_at"] >= cutoff).all():
        _drop_users(m, keep)
    if start < (cutoff := clock - settings.item_days * DAY):
        on_sale = (shelf["listed"] == 1) & (m.items["status"][: len(shelf)] == AVAILABLE)
        if not (keep := on_sale | (shelf["seen_at"] >= cutoff)).all():
            _drop_items(m, keep)


def _all_but_the_least(worth: Array, limit: int) -> Array:
    leaving = max(1, len(worth) - int(min(limit, len(worth)) * (1 - EVICTED_SHARE)))
    keep: Array = worth > (bar := np.partition(worth, leaving - 1)[leaving - 1])
    keep[np.flatnonzero(worth == bar)[leaving - np.count_nonzero(worth < bar) :]] = True
    return keep


def evict_users(m: Tables) -> None:
    """Those whose last click came longest ago in the stream."""
    users = m.users[: m.core["users"]]
    _drop_users(m, _all_but_the_least(np.where(users["erased"], -1, users["arrival"]), int(m.rules["max_users"])))


def evict_items(m: Tables) -> None:
    """Those clicked or listed longest ago in the stream, and first those that cannot be recommended."""
    items = m.items[: m.core["items"]]
    worth = np.where(items["status"] == AVAILABLE, items["tick"], items["tick"] / 2)
    _drop_items(m, _all_but_the_least(worth, int(m.rules["max_items"])))


@inline
def _prefetch_history(m: Tables, row: int) -> None:
    """For a walk over the users, whose blocks lie anywhere."""
    start = m.users[min(row + LOOK_AHEAD, m.core.users - 1)].start
    for at in range(0, 32, 8):
        prefetch(m.histories, start + at)


@lean_kernel
def _relink_users(m: Tables, new_rows: Array, clicks: Array, pool: Array) -> None:
    """Packs the histories from `clicks` into `pool`, which are both words, and rebuilds the lists of aliases."""
    end = LEAD_IN
    for row in range(m.core.users):
        _prefetch_history(m, row)
        user = m.users[row]
        old, new = clicks[user.start :], pool[end:]
        for at in range(user.length):
            new[at] = old[at]
        user.start, user.next_alias = end, NONE
        end += 1 << user.block_size if user.block_size else 0
    m.core.history_end = end
    for row in range(m.core.users):
        user = m.users[row]
        if user.owner != NONE:
            user.owner = new_rows[user.owner]
            user.next_alias, m.users[user.owner].next_alias = m.users[user.owner].next_alias, row


def _drop_users(m: Tables, keep: Array) -> None:
    core, users = m.core, m.users[: len(keep)]
    keep &= users["erased"] == 0
    aliases = np.flatnonzero(users["owner"] != NONE)
    keep[aliases] &= keep[users["owner"][aliases]]
    core["evicted_users"] += np.count_nonzero(~keep) - core["erased_users"]
    core["erased_users"], core["free_blocks"] = 0, 0
    pool = allocate(len(m.histories), m.histories.dtype)
    _relink_users(m, room.keep_rows(m, "user", keep), m.histories.view(np.uint64), pool.view(np.uint64))
    m.histories = pool


@lean_kernel
def _hide_unavailable(m: Tables, leaving: Array) -> None:
    """Or a late click would bring such an item back as a new and available one."""
    for row in leaving:
        hashed = ids.hash_of(m.item_id_bytes, m.item_id_offsets[row], m.item_id_offsets[row + 1])
        m.core.hidden += tombstones.engrave(m.hidden, hashed, m.core.events)


@lean_kernel
def _renumber_histories(m: Tables, new_rows: Array) -> None:
    for row in range(m.core.users):
        _prefetch_history(m, row)
        history, kept = histories.history_of(m, m.users[row]), 0
        for at in range(len(history)):
            item = new_rows[history[at].item]
            if item != NONE:
                if kept < at:
                    history[kept] = history[at]
                history[kept].item = item
                kept += 1
        for at in range(kept, len(history)):
            histories.blank(history[at])
        m.users[row].length = kept


@lean_kernel
def _renumber_covisits(m: Tables, new_rows: Array) -> None:
    """`new_rows[NONE]` is NONE."""
    for row in range(m.core.items):
        covisits = m.covisits[row]
        for slot in range(COVISIT_SLOTS):
            covisits.items[slot] = new_rows[covisits.items[slot]]
        kept = load(covisits.items) > NONE
        store(covisits.next, where(kept, load(covisits.next), 0))
        store(covisits.near, where(kept, load(covisits.near), 0))
    trend.rescale(m.core)  # only a kernel can call it


def _drop_items(m: Tables, keep: Array) -> None:
    core, items = m.core, m.items[: len(keep)]
    unavailable = np.flatnonzero(~keep & (items["status"] != AVAILABLE))
    room.reserve_slots(m, "hidden", int(core["hidden"]) + len(unavailable))
    _hide_unavailable(m, unavailable)
    trim_tombstones(m, "hidden", max(tombstones.LEAST_KEPT, int(m.rules["max_items"])))
    core["evicted_items"] += np.count_nonzero(~keep)
    items["rank_slot"], core["factor_spread"] = 0, 0  # no adaptive draws until the orders name the new rows
    new_rows = np.append(room.keep_rows(m, "item", keep), np.int32(NONE))
    moves.note(m, new_rows)
    _renumber_histories(m, new_rows)
    _renumber_covisits(m, new_rows)
    popularity.renumber(m, new_rows)
    core["just_listed"] = new_rows[core["just_listed"]]
    hot = new_rows[core["hot"][: core["hot_count"]]]
    core["hot_count"] = np.count_nonzero(hot != NONE)
    core["hot"][: core["hot_count"]] = hot[hot != NONE]
    _renumber_examples(m, new_rows)
    catalogue.tidy(m)
    samplers.sort(m)


def _renumber_examples(m: Tables, new_rows: Array) -> None:
    """Those of an unfinished mini-batch. One that names an evicted item is not trained on."""
    examples = m.examples[: m.core["pending"]].copy()
    examples["item"], examples["context"] = new_rows[examples["item"]], new_rows[examples["context"]]
    in_use = np.arange(CONTEXT) < examples["length"][:, None]
    examples = examples[(examples["item"] != NONE) & ~(in_use & (examples["context"] == NONE)).any(axis=1)]
    m.examples[: len(examples)], m.core["pending"] = examples, len(examples)


def trim_tombstones(m: Tables, name: str, limit: int) -> None:
    """Past the limit, the oldest go."""
    if m.core[name] > limit:
        table = getattr(m, name)
        graves = table[table["hash"] != 0]
        table[:] = 0
        m.core[name] = tombstones.engrave_all(table, graves[_all_but_the_least(graves["time"], limit)])
