"""The simulated shop's site: it asks a placement for lists, shows them, and logs what its visitors do."""

import time
from dataclasses import replace

import numpy as np

from stream_rec.engine.queries import Queries
from stream_rec.events import EventBatch, EventType, Kind
from stream_rec.placements import Placements
from stream_rec.simulator.reactions import Reactions
from stream_rec.simulator.sales import SellingShop

HOME = "home"
PLACEMENTS = {
    HOME: {"k": 8, "control": "trending", "variants": {"personal": {}, "trending": {"query": "trending"}}},
    "product": {"query": "similar", "k": 8, "max_per": {"brand": 2}, "fields": ["brand", "price"]},
    "cart": {"query": "bought_together", "fallback": "similar", "k": 4, "fields": ["price"]},
    "bargains": {"where": "price < $most", "params": {"most": 30}, "boost": {"stock > 40": 2}, "fields": ["price"]},
}
_LISTS_A_PIECE = 8
_MS_A_CLICK = 3200
"""The warm-up's clicks are dated so far apart, so that the report has about a week."""


class Storefront:
    def __init__(self, seed: int, warm_up_clicks: int) -> None:
        self.shop = SellingShop(seed)
        self._reactions = Reactions(self.shop, seed)
        self._warm_up_clicks, self._started = warm_up_clicks, _now()

    def browse(self, clicks: int) -> EventBatch:
        """Gives so many clicks, with the orders and the changes to the catalogue that go with them."""
        events = self.shop.events(clicks)
        is_click = events.kinds == Kind.CLICK
        ahead = (1 - is_click.cumsum() / is_click.sum()) * clicks
        times = self._time() - (ahead * _MS_A_CLICK * self._is_warming_up()).astype(np.int64)
        return replace(events, times=times)

    def show_lists(self, browsing: EventBatch, model: Queries, placements: Placements) -> EventBatch:
        """Shows the home placement to the latest visitors. Gives the impressions, and the clicks and orders on them."""
        if HOME not in placements.settings:
            return EventBatch.empty()
        visits = _latest_visits(browsing)
        with model.turns():
            # The model may be seconds behind, so the site passes on the clicks that it has just seen.
            answers = [
                placements.answer(model, HOME, user=user, recent=items, item=items[-1])
                for user, items in visits.items()
            ]
            lists = [[item for item, _ in (model.trending(8) if each.holdout else each)] for each in answers]
        if not any(lists):
            return EventBatch.empty()
        shown = self._reactions.to(list(visits), lists, self._time(), [each.request_id for each in answers])
        return self.shop.with_sales(shown)

    def _is_warming_up(self) -> bool:
        return self.shop.clicked <= self._warm_up_clicks

    def _time(self) -> int:
        ahead = self._warm_up_clicks - self.shop.clicked
        return self._started - ahead * _MS_A_CLICK if self._is_warming_up() else _now()


def _latest_visits(events: EventBatch) -> dict[str, list[str]]:
    """Gives the items that each of the last few visitors has viewed."""
    views = events.take(np.flatnonzero((events.kinds == Kind.CLICK) & (events.types == EventType.VIEW)))
    visits: dict[str, list[str]] = {}
    for user, item in zip(views.users.to_pylist(), views.items.to_pylist(), strict=True):
        visits[user] = [*visits.pop(user, ()), item]
    return dict(list(visits.items())[-_LISTS_A_PIECE:])


def _now() -> int:
    return int(time.time() * 1000)
