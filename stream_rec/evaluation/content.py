"""The catalogue as the content baseline sees it: a TF-IDF vector for each item of the log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.content.keys import ALL_ATTRIBUTES, FIELD_MASK, keys_of
from stream_rec.engine.listing import read_listings
from stream_rec.evaluation.log import Grouped, Log, Numbers, grouped
from stream_rec.events import Kind
from stream_rec.kernels.jit import kernel

_CLICKS_READ, _RECENCY = 10, 0.7
_MOST_POSTINGS = 20_000
"""A token of more items says little and is left out, so that a question about a large catalogue stays cheap."""


class ItemTokens(NamedTuple):
    """A sparse matrix of items by tokens, with rows of length 1. Entry e is `weights[e]` at `items[e]`, `tokens[e]`."""

    items: Numbers
    tokens: Numbers
    weights: NDArray[np.float64]
    item_starts: Numbers
    by_token: Grouped
    listed_at: Numbers
    """For each item, the first click that came after its listing."""
    noise: NDArray[np.float64]
    """A factor near 1 that breaks ties. Items are numbered by their first click, so their order would tell."""


def item_tokens(log: Log) -> ItemTokens:
    """Takes each item's last tokens. Items that are listed and never clicked are numbered after the log's own."""
    numbers = {item: number for number, item in enumerate(log.item_ids.to_pylist())}
    keys: dict[int, set[int]] = {}
    listed_at: dict[int, int] = {}
    clicks_before = 0
    for batch in log.between(0, len(log) - 1):
        described, clicks = batch.kinds == Kind.DESCRIBE, clicks_before + np.cumsum(batch.kinds == Kind.CLICK)
        names = batch.items.filter(described).to_pylist()
        for name, listing, click in zip(names, read_listings(batch), clicks[described].tolist(), strict=True):
            item, new = numbers.setdefault(name, len(numbers)), {*keys_of(listing)}
            kept = {key for key in keys.get(item, ()) if not _is_replaced(key & FIELD_MASK, new)}
            if own := kept | {key for key in new if key > FIELD_MASK}:
                listed_at.setdefault(item, click)
            keys[item] = own
        clicks_before = clicks[-1]
    sizes = np.array([len(keys.get(item, ())) for item in range(len(numbers))])
    flat = np.array([key for item in sorted(keys) for key in sorted(keys[item])], np.uint64)
    _, tokens, counts = np.unique(flat, return_inverse=True, return_counts=True)
    items, idf = np.repeat(np.arange(len(sizes)), sizes), np.log(len(listed_at) / counts)[tokens]
    weights = idf / np.sqrt(np.bincount(items, idf**2) + 1e-9)[items]
    times = np.array([listed_at.get(item, len(log)) for item in range(len(sizes))])
    starts, noise = np.concatenate([[0], sizes.cumsum()]), 1 + 1e-9 * np.random.default_rng(0).random(len(sizes))
    return ItemTokens(items, tokens, weights, starts, grouped(tokens), times, noise)


def _is_replaced(field: int, keys: set[int]) -> bool:
    return field in keys or (field > ALL_ATTRIBUTES and ALL_ATTRIBUTES in keys)


@kernel
def add_likeness(
    catalogue: ItemTokens, history: NDArray[np.int32], now: int, sums: NDArray[np.float64], found: Numbers
) -> int:
    """Adds to `sums` each listed item's cosines to the last clicks, lists those items in `found`, and counts them."""
    count, by_token = 0, catalogue.by_token
    for back, clicked in enumerate(history[::-1][:_CLICKS_READ]):
        if catalogue.listed_at[clicked] > now:
            continue
        for own in range(catalogue.item_starts[clicked], catalogue.item_starts[clicked + 1]):
            token, weight = catalogue.tokens[own], catalogue.weights[own] * _RECENCY**back
            entries = by_token.clicks[by_token.starts[token] : by_token.starts[token + 1]]
            for entry in entries if len(entries) <= _MOST_POSTINGS else entries[:0]:
                item = catalogue.items[entry]
                if weight > 0 and catalogue.listed_at[item] <= now:
                    if sums[item] == 0:
                        found[count], count = item, count + 1
                    sums[item] += weight * catalogue.weights[entry]
    return count
