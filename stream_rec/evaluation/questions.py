"""Which clicks of a log are asked about, and the groups that they are reported in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_rec.errors import InputError
from stream_rec.evaluation.log import Log, Numbers

COLD_CLICKS = 2
"""A cold item has at most so many earlier clicks."""


@dataclass(frozen=True)
class Questions:
    """For each of `clicks`: knowing every earlier event, list `k` items for the user."""

    clicks: Numbers
    k: int
    repeats: bool
    """Whether an item that the user already had can be asked about and listed."""

    @classmethod
    def choose(cls, log: Log, count: int, k: int, warm_up: float, repeats: bool) -> Self:
        """Up to `count`, evenly spread over the log after its first `warm_up` share."""
        pairs = log.clicks.users * len(log.item_ids) + log.clicks.items
        eligible = np.arange(len(log)) if repeats else np.sort(np.unique(pairs, return_index=True)[1])
        eligible = eligible[eligible >= np.floor(len(log) * warm_up)]
        if not len(eligible):
            raise InputError("no click after the warm-up is new to its user; lower --warm-up or set model.repeats")
        return cls(eligible[np.linspace(0, len(eligible) - 1, min(count, len(eligible))).astype(int)], k, repeats)

    def segments(self, log: Log) -> dict[str, NDArray[np.bool_]]:
        """A new user has no earlier click. Head items are the fewest that make up half of the log's clicks."""
        clicks = log.clicks
        new = clicks.places[self.clicks] == clicks.by_user.starts[clicks.users[self.clicks]]
        counts = np.diff(clicks.by_item.starts)
        by_count = np.argsort(-counts, kind="stable")
        head_items = by_count[: np.searchsorted(counts[by_count].cumsum(), len(log) / 2) + 1]
        head = np.isin(clicks.items[self.clicks], head_items)
        earlier_clicks = (
            np.argsort(clicks.by_item.clicks)[self.clicks] - clicks.by_item.starts[clicks.items[self.clicks]]
        )
        return {
            "all": np.ones_like(new),
            "new users": new,
            "returning users": ~new,
            "head items": head,
            "tail items": ~head,
            "cold items": earlier_clicks <= COLD_CLICKS,
        }
