"""The model's arrays. Users, items and categories are rows, numbered densely from 0."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_rec.kernels.bundle import Bundle
from stream_rec.model import layout
from stream_rec.model.layout import FEATURES, HIDDEN, LINE, MAX_CANDIDATES, Record

Array = NDArray[Any]

WINDOW = 1 << 15
RANKS = 192
BLEND_NEGATIVES = 32


class Tables(Bundle):
    core: Record
    rules: Record

    # Users: nothing here is needed to train on another machine's users.
    user_id_slots: Array
    user_id_offsets: Array
    user_id_bytes: Array
    users: Array
    histories: Array
    forgotten: Array

    # Items
    item_id_slots: Array
    item_id_offsets: Array
    item_id_bytes: Array
    items: Array
    contexts: Array
    covisits: Array
    window: Array

    # The catalogue
    shelf: Array
    listings: Array
    memberships: Array
    hidden: Array
    category_id_slots: Array
    category_id_offsets: Array
    category_id_bytes: Array
    categories: Array

    # Samplers and losses
    examples: Array
    factor_orders: Array
    ranked: Array
    popularity_order: Array
    kernel_tree: Array
    kernel_vectors: Array
    gramians: Array

    # Scratch: a training step scores its examples against slots; a query scores candidates.
    work: Record
    visit: Array
    query: Array
    embedded: Array
    slot_items: Array
    slot_kinds: Array
    slot_offsets: Array
    slot_draws: Array
    slot_gradients: Array
    slot_biases: Array
    slot_squares: Array
    inboxes: Array
    counters: Array
    marks: Array
    candidates: Array
    candidate_scores: Array
    evidence: Array
    features: Array
    activations: Array
    shortlist: Array
    shortlist_scores: Array

    # What speeds a search up, and is made anew after a restart
    rosters: Array
    members: Array
    moved_since_index: Array
    moved_since_export: Array


def allocate(size: int | tuple[()], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line. Pages take no memory until they are written."""
    length = int(np.prod(size)) * np.dtype(dtype).itemsize
    raw = np.zeros(length + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + length].view(dtype).reshape(size)


def resized(array: Array, size: int, kept: int) -> Array:
    """A new array of `size` elements that starts with the first `kept` of this one."""
    fresh = allocate(size, array.dtype)
    fresh[:kept].view(np.uint8)[:] = array[:kept].view(np.uint8)  # as bytes: numpy copies records field by field
    return fresh


def stored_arrays(dim: int, batch: int) -> dict[str, Array]:
    """Those of an empty model."""
    id_parts = {"slots": (1024, "u8"), "offsets": (1, "i8"), "bytes": (0, "u1")}
    shapes: dict[str, tuple[Any, Any]] = {
        "core": ((), layout.core(dim)),
        **{f"{kind}_id_{part}": id_parts[part] for kind in ("user", "item", "category") for part in id_parts},
        "users": (0, layout.USER),
        "histories": (0, layout.CLICK),
        "forgotten": (16, layout.TOMBSTONE),
        "items": (0, layout.item(dim)),
        "contexts": (0, layout.vector(dim)),
        "covisits": (0, layout.COVISITS),
        "window": (WINDOW, "i4"),
        "shelf": (0, layout.SHELF),
        "listings": (0, "u1"),
        "memberships": (0, "i4"),
        "hidden": (16, layout.TOMBSTONE),
        "categories": (0, layout.vector(dim)),
        "examples": (batch, layout.EXAMPLE),
        "factor_orders": (2 * dim * RANKS, "i4"),
        "ranked": (1, layout.ranked(dim)),
        "popularity_order": (0, "i4"),
        "kernel_tree": (0, layout.vector(dim)),
        "kernel_vectors": (0, layout.vector(dim)),
        "gramians": (0, layout.vector(dim)),
    }
    return {name: allocate(*shape) for name, shape in shapes.items()}


def slot_arrays(slots: int, batch: int) -> dict[str, Array]:
    slots += batch + LINE
    slots += -slots % LINE
    return {
        "slot_items": allocate(slots, "i4"),
        "slot_kinds": allocate(slots, "i4"),
        **{f"slot_{name}": allocate(slots, "f4") for name in ("offsets", "draws")},
        "slot_gradients": allocate(slots * batch, "f4"),
        "slot_biases": allocate(slots, "f4"),
        "slot_squares": allocate(slots, "f4"),
    }


def scratch_arrays(dim: int, batch: int, negatives: int, longest_visit: int) -> dict[str, Array]:
    return {
        "rules": allocate((), layout.RULES),
        "work": allocate((), layout.work(dim)),
        "visit": allocate(longest_visit, layout.CLICK),
        "query": allocate(1, layout.EXAMPLE),
        "embedded": allocate(batch, layout.embedded(dim)),
        **slot_arrays(max(negatives, BLEND_NEGATIVES) + 1, batch),
        "inboxes": allocate(0, layout.EXAMPLE),
        "counters": allocate(0, "i8"),
        "marks": allocate(0, "i2"),
        "candidates": allocate(MAX_CANDIDATES, "i4"),
        "candidate_scores": allocate(MAX_CANDIDATES, "f4"),
        "evidence": allocate(MAX_CANDIDATES * 8, "f4"),
        "features": allocate(MAX_CANDIDATES * FEATURES, "f4"),
        "activations": allocate(MAX_CANDIDATES * HIDDEN, "f4"),
        "shortlist": allocate(MAX_CANDIDATES, "i4"),
        "shortlist_scores": allocate(MAX_CANDIDATES, "f4"),
        "rosters": allocate(0, [("link", "i8"), ("size", "i8")]),
        "members": allocate(0, [("link", "u4"), ("item", "i4")]),
        "moved_since_index": allocate(0, "i4"),
        "moved_since_export": allocate(0, "i4"),
    }
