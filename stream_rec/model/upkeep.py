"""Building the tables from the settings, and the work that falls between two events."""

import math
import time

import numpy as np

from stream_rec.model import categories, expiry, room
from stream_rec.model.clock import DAY
from stream_rec.model.layout import LEAD_IN, NONE
from stream_rec.model.losses import choice as losses
from stream_rec.model.samplers import choice as samplers
from stream_rec.model.tables import Array, Tables, allocate, resized, scratch_arrays, stored_arrays
from stream_rec.process.limits import memory_limit
from stream_rec.ranking import blend
from stream_rec.settings.model import ModelSettings

MAX_LIST = 10_000
"""Ids in one list of a query."""
BELIEVABLE_FUTURE = 5 * 365 * DAY
NEGATIVES_AN_EXAMPLE, LARGEST_BATCH = 2, 8
LEAST_SORT_PERIOD = 131_072
MOST_ROWS = 2**31
"""A row's number is an int32."""


def _batch(settings: ModelSettings) -> int:
    """How many examples share their negatives."""
    if settings.sampler == "in-batch":
        return settings.negatives + 1
    if settings.sampler == "kernel" or settings.loss in ("gramian", "full-softmax"):
        return 1
    return int(np.clip(settings.negatives // NEGATIVES_AN_EXAMPLE, 1, LARGEST_BATCH))


def build_tables(settings: ModelSettings, stored: dict[str, Array] | None, train: bool) -> Tables:
    """Takes the stored arrays without copying them. With none, the model is new."""
    dim, batch = settings.dim, _batch(settings)
    scratch = scratch_arrays(dim, batch, settings.negatives, LEAD_IN + settings.max_history + MAX_LIST)
    m = Tables(stored_arrays(dim, batch) | (stored or {}) | scratch)
    core = m.core
    if stored is None:
        core["random"], core["trend_weights"], core["just_listed"] = settings.seed, 1 / 8, NONE
        core["blend"] = core["blend_average"] = blend.initial_weights(settings.seed)
        core["history_end"], m.window[:] = LEAD_IN, NONE
        m.histories = allocate(LEAD_IN, m.histories.dtype)
    if len(m.examples) != batch:
        core["trained"] = core["trained"] * len(m.examples) // batch  # it counts mini-batches
        core["pending"] = min(int(core["pending"]), batch - 1)
        m.examples = resized(m.examples, batch, int(core["pending"]))
    if settings.loss == "gramian" and not len(m.gramians):
        m.gramians = allocate(2 * dim, m.gramians.dtype)
    _set_rules(m, settings, train)
    room.grow(m)
    return m


def _set_rules(m: Tables, settings: ModelSettings, train: bool) -> None:
    rules, budget = m.rules, room.budget(memory_limit())
    rules["loss"], rules["sampler"] = losses.CODES[settings.loss], samplers.CODES.get(settings.sampler, samplers.MIXED)
    rules["popularity_share"], rules["adaptive_share"] = samplers.shares(settings)
    for name in ("negatives", "max_history", "repeats", "blend"):
        rules[name] = getattr(settings, name)
    rules["batch"], rules["train"], rules["corrected"] = _batch(settings), train, True
    rules["absolute"] = settings.sampler == "kernel"
    rules["latest_time"] = time.time() * 1000 + BELIEVABLE_FUTURE

    user_size, item_size = (
        room.USER_BYTES + room.USUAL_USER_EXTRA,
        room.item_bytes(settings.dim) + room.USUAL_ITEM_EXTRA,
    )
    rules["max_users"] = min(MOST_ROWS, settings.max_users or budget // user_size)
    rules["max_items"] = min(MOST_ROWS, settings.max_items or budget // item_size)
    rules["user_bytes"] = max(budget, rules["max_users"] * user_size)
    rules["item_bytes"] = max(budget, rules["max_items"] * item_size)
    if not train:
        # A reader maps what a trainer with more memory may have written, and holds only the growth in its own.
        for name in ("users", "items"):
            rules[f"max_{name}"] += m.core[name]
        for name in ("user_bytes", "item_bytes"):
            rules[name] += 2 * sum(
                array.nbytes for array in (m.users, m.histories, m.user_id_bytes, m.items, m.listings)
            )


def attend(m: Tables, settings: ModelSettings) -> None:
    """Due before every event. What it does depends on the events so far, never on how they were batched."""
    core = m.core
    while (state := room.fullness(m))[0]:
        if state[1]:
            expiry.evict_users(m)
        elif state[2]:
            expiry.evict_items(m)
        elif m.rules["train"] and core["clock"] > core["expiry_due"]:
            expiry.expire_by_age(m, settings)
        elif m.rules["train"] and core["counted"] >= core["sort_due"]:
            _sort(m)
        else:
            room.grow(m)


def _sort(m: Tables) -> None:
    """Often while the stream is young, and later about every n ln n draws from the n items ranked."""
    core = m.core
    samplers.sort(m)
    ranked = max(2, int(core["sorted_items"]))
    longest = max(LEAST_SORT_PERIOD, int(ranked * math.log(ranked)), int(core["items"]) if core["categories"] else 0)
    core["sort_due"] = core["counted"] + np.clip(core["counted"] // 6, 64, longest)
    if core["categories"]:
        categories.renew_stand_ins(m)
