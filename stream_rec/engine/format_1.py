"""The one migration of a model stored in format 1: where each of today's columns lay in that format's arrays."""

import time
from collections.abc import Mapping

import numpy as np

from stream_rec.errors import InputError
from stream_rec.kernels.bundle import Array
from stream_rec.settings.model import ModelSettings
from stream_rec.store.component import CATEGORIES, ITEMS, USERS
from stream_rec.store.persistence import Arrays, Contents
from stream_rec.users.identity import certain_times

_COLUMNS = {
    "random": "core: random",
    "clock": "core: events now timed witnesses=timed agreed=clock first_agreed=clock_start earliest_lately",
    "users": "core: count=users added=new_users evicted=evicted_users; "
    "users: last_time latest_time=last_time seen_at arrival click_rate=heat; "
    "user_id_offsets: id_offsets; user_id_bytes: id_bytes",
    "histories": "core: end=history_end free_blocks; users: start length block_size; "
    "histories: item weight pause times",
    "identity": "core: erased_rows=erased_users refused; users: owner next_alias erased",
    "items": "core: count=items added=new_items evicted=evicted_items; items: status; "
    "item_id_offsets: id_offsets; item_id_bytes: id_bytes",
    "categories": "core: count=categories; category_id_offsets: id_offsets; category_id_bytes: id_bytes",
    "listings": "core: titles_end=listings_end memberships_end garbage=listings_waste; "
    "shelf: seen_at title_start=listing_start categories_start title_size=listing_size categories_size listed; "
    "listings: titles; memberships: memberships",
    "covisits": "covisits: items next near",
    "visits": "core: opening_share=opening usual_pause; items: opening",
    "trend": "core: weights=trend_weights totals=trend_totals factors=trend_scale ticks=tick; items: clicks tick",
    "recent": "core: count=counted; items: in_short_window in_long_window; window: window",
    "hot": "core: items=hot count=hot_count as_of=hot_as_of just_listed listed",
    "embeddings": "items: vector bias accumulator=energy context_accumulator=context_energy; contexts: context=vector",
    "training": "core: pending steps=trained refresh_due=sort_due gradient "
    "loss effective_sample_size item_norm context_norm; "
    "examples: context context_weights length item weight trend score=by_score product=by_product",
    "adaptive": "core: spread=factor_spread items=sorted_items; items: rank_slot; "
    "factor_orders: orders; ranked: top bottom",
    "geometric": "popularity_order: order",
    "gramians": "gramians: vector",
    "reranker": "core: weights=blend average=blend_average mean_square=blend_energy steps=blend_steps due=blend_due",
    "kernel": "kernel_tree: vector; kernel_vectors: copy=vector",
}
"""By component: `ARRAY: COLUMN COLUMN=FIELD ...`, where the field has the column's name unless it is given."""
_TOMBSTONES = {"forgotten": "forgotten", "withdrawn": "hidden"}
_RERANKER_INPUTS = {
    **dict.fromkeys(("product", "bias", "taste_product", "cosine", "opening", "norm", "trend", "time_since_click"), 1),
    "share_by_time_scale": 7,
    "last_click_product": 1,
    "evidence_strength": 8,
    "evidence_lift": 8,
}
TRAINING_ONLY = frozenset(
    {"examples", "factor_orders", "ranked", "popularity_order", "kernel_tree", "kernel_vectors", "gramians"}
)


def migrate(old: Mapping[str, Array], settings: ModelSettings) -> tuple[Arrays, Contents]:
    """Gives each column as an array of its own, most of them views of the old ones."""
    needed = {part.partition(":")[0].strip() for parts in _COLUMNS.values() for part in parts.split(";")}
    if missing := (needed | {*_TOMBSTONES.values()}) - TRAINING_ONLY - old.keys():
        raise InputError(f"the state lacks the array {min(missing)!r}")
    columns: dict[str, dict[str, Array | None]] = {name: {} for name in (*_COLUMNS, *_TOMBSTONES)}
    for component, parts in _COLUMNS.items():
        for array, _, names in (part.strip().partition(": ") for part in parts.split(";")):
            for column, _, field in (name.partition("=") for name in names.split()):
                held = old.get(array)
                columns[component][column] = held[field or column] if held is not None and held.dtype.names else held

    for table, kind in ((USERS, "user"), (ITEMS, "item"), (CATEGORIES, "category")):
        columns[table]["id_end"] = np.array(old[f"{kind}_id_offsets"][old["core"][table]])
    for component, array in _TOMBSTONES.items():  # they lay in the slots of a hash table
        entries = old[array][old[array]["hash"] != 0]
        columns[component] = {
            "count": np.array(len(entries), np.int64),
            "hash": entries["hash"],
            "time": entries["time"],
        }
    columns["embeddings"]["absolute"] = np.array(settings.sampler == "kernel")
    columns["embeddings"]["radius"] = np.array(0, np.float32)
    columns["neighbour_use"] = {"on": np.array(False)}
    columns["reranker"]["sees_own_clicks"] = np.array(True)
    _add_times(old, columns)
    names = "\n".join(f"{name}.{lane}" for name, width in _RERANKER_INPUTS.items() for lane in range(width))
    columns["reranker"]["input_names"] = np.frombuffer(names.encode(), np.uint8)

    arrays = {
        f"{name}.{key}": array for name, own in columns.items() for key, array in own.items() if array is not None
    }
    return arrays, {
        name: {"version": 1, "columns": {key: f"{name}.{key}" for key in own}} for name, own in columns.items()
    }


def _add_times(old: Mapping[str, Array], columns: dict[str, dict[str, Array | None]]) -> None:
    """Adds the times that format 1 lacked. Its clock could be moved to the future, and is then set back."""
    core, clock, machine_time = old["core"], columns["clock"], int(time.time() * 1000)
    clock["last_times"], clock["witnessed"] = core["last_times"][1:], np.minimum(core["last_times"][1:], machine_time)
    clock["present"] = np.array(min(int(core["now"]), machine_time))
    if max(core["clock"], core["earliest_lately"]) > machine_time:
        clock["agreed"] = clock["earliest_lately"] = clock["witnesses"] = np.array(0)
    columns["users"]["credible_time"] = np.minimum(old["users"]["last_time"], machine_time)
    forgotten = old["forgotten"]
    columns["forgotten"]["certain"] = certain_times(forgotten["time"][forgotten["hash"] != 0])
