"""The simulated shop with brands, prices, regions, stock, carts and orders. Its clicks are those of `Shop`.

A click may lead to the cart, and that to an order. An order often also holds the item's accessory, which lies on
another shelf and is not viewed, and one of the buyer's own staples. Visitors take no notice of stock or regions.
"""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events import EventBatch, EventType, Kind, Listing
from stream_rec.events.batch import TYPE_WEIGHTS
from stream_rec.kernels.jit import kernel
from stream_rec.simulator.shop import (
    COLOURS,
    Shop,
    _colour_of,
    _generation,
    _neighbour,
    _on_sale,
    _Plan,
    _shelf_of,
    _some_item,
    _some_shelf,
    _trait,
)

BRANDS = ("alder", "birk", "corvo", "dunlin", "elm & co", "fjell", "gannet", "halcyon", "isola", "juniper")
REGIONS = {"de": 0.85, "fr": 0.75, "uk": 0.6, "us": 0.5}
"""With the share of the items that are sold there."""
_BRAND, _PRICE, _REGION, _STOCK, _COMPANION = range(9, 14)
"""Traits."""
_SOLD_OUT_SHARE, _MOST_STOCK, _STOCK_CHANGES_A_LIFE = 0.06, 60, 10
_DISLIKED, _CARTED, _ORDERED, _REMOVED, _RETURNED = 0.003, 0.07, 0.6, 0.3, 0.04
"""Of clicks, of clicks, of carts, of the other carts, and of orders."""
_WITH_ACCESSORY, _WITH_STAPLE = 0.5, 0.3
_WEIGHTS = np.array([TYPE_WEIGHTS.get(each, 1) for each in EventType], np.float32)


class SellingShop(Shop):
    """Takes the arguments of `Shop`."""

    def __init__(self, seed: int = 0, **options: Any) -> None:
        super().__init__(seed, **options)
        self._sales_random, self._orders = np.random.default_rng([seed, 1]), 0
        self._listed = _on_sale(self._plan, 0)
        self._stock = _stock_of(self._plan, self._listed, 0)

    def catalogue(self) -> EventBatch:
        """Each item on sale now, with a title, categories, `brand`, `colour`, `price`, `regions` and `stock`."""
        return self._described(np.arange(self._plan.items))

    def events(self, count: int) -> EventBatch:
        """The catalogue's changes during the next `count` clicks, and then those clicks with what they lead to."""
        clicks = self.clicks(count)
        listed, stock = self._listed, self._stock
        self._listed = _on_sale(self._plan, self.clicked)
        self._stock = _stock_of(self._plan, self._listed, self.clicked)
        new = np.flatnonzero(self._listed != listed)
        restocked = np.flatnonzero((self._stock != stock) & (self._listed == listed))
        updates = [Listing.update(available=n > 0, attributes={"stock": n}) for n in self._stock[restocked].tolist()]
        changes = [
            self._catalogue_rows(Kind.REMOVE, listed[new], [None] * len(new)),
            self._catalogue_rows(Kind.DESCRIBE, listed[restocked], updates),
            *([self._described(new)] if len(new) else []),
        ]
        return EventBatch.concat([*changes, self.with_sales(clicks)])

    def with_sales(self, events: EventBatch) -> EventBatch:
        """Gives the events, with after each click the carts, orders, dislikes and returns that it leads to."""
        clicks = np.flatnonzero(events.kinds == Kind.CLICK)
        chances = self._sales_random.random((len(clicks), 5))
        acting = chances[:, 0] < _DISLIKED + _CARTED
        sales = [
            (row, *sale)
            for row, own_chances in zip(clicks[acting].tolist(), chances[acting].tolist(), strict=True)
            for sale in self._sales(_serial(events.users[row]), _serial(events.items[row]), own_chances)
        ]
        rows, items, types, orders = np.array(sales, np.int64).reshape(-1, 4).T.copy()
        added = replace(
            events.take(rows),
            items=self._item_ids(items),
            weights=_WEIGHTS[types],
            types=types.astype(np.uint8),
            orders=orders.astype(np.uint64),
            revenue=np.where(orders, [_price_of(self._plan, item) for item in items], 0.0),
            requests=None,
        )
        order = np.argsort(np.concatenate([np.arange(len(events)), rows]), kind="stable")
        return EventBatch.concat([events, added]).take(order)

    def accessory(self, item: str) -> str:
        """Gives the item that half of this one's orders also hold."""
        serial = _accessory_of(self._plan, _serial(item), self.clicked)
        return str(self._item_ids(np.array([serial]))[0])

    def _sales(self, user: int, item: int, chances: list[float]) -> list[tuple[int, EventType, int]]:
        """Gives the item, type and order number of each event that follows a click which is acted on."""
        first, ordered, with_accessory, with_staple, undone = chances
        if first < _DISLIKED:
            return [(item, EventType.DISLIKE, 0)]
        if ordered >= _ORDERED:
            return [(item, EventType.CART, 0), *[(item, EventType.CART_REMOVAL, 0)] * (undone < _REMOVED)]
        self._orders += 1
        lines = [item]
        if with_accessory < _WITH_ACCESSORY:
            lines.append(_accessory_of(self._plan, item, self.clicked))
        if with_staple < _WITH_STAPLE:
            lines.append(_staple_of(self._plan, user, with_staple / _WITH_STAPLE, self.clicked))
        purchases = [(line, EventType.PURCHASE, self._orders) for line in dict.fromkeys(lines)]
        return [(item, EventType.CART, 0), *purchases, *[(item, EventType.RETURN, self._orders)] * (undone < _RETURNED)]

    def _described(self, slots: NDArray[np.int64]) -> EventBatch:
        plan, items = self._plan, _on_sale(self._plan, self.clicked)[slots]
        listings = []
        for item, listing, stock in zip(
            items.tolist(), self._listings(items), _stock_of(plan, items, self.clicked).tolist(), strict=True
        ):
            attributes = {
                "brand": BRANDS[_brand_of(plan, item)],
                "colour": COLOURS[_colour_of(plan, item)],
                "price": _price_of(plan, item),
                "regions": [
                    name for at, (name, share) in enumerate(REGIONS.items()) if _trait(plan, _REGION, item, at) < share
                ]
                or ["de"],
                "stock": stock,
            }
            plain = msgspec.json.decode(listing.as_py(), type=Listing)
            listings.append(msgspec.structs.replace(plain, available=stock > 0, attributes=attributes))
        return self._catalogue_rows(Kind.DESCRIBE, items, listings)

    def _catalogue_rows(self, kind: Kind, items: NDArray[np.int64], listings: list[Any]) -> EventBatch:
        encoded = [b"" if listing is None else msgspec.json.encode(listing) for listing in listings]
        return self._about_items(kind, items, pa.array(encoded, pa.binary()))


def _serial(name: object) -> int:
    return int(str(name).rpartition("-")[2])


@kernel
def _brand_of(plan: _Plan, item: int) -> int:
    """Gives one of the four brands on the item's shelf."""
    choice = int(4 * _trait(plan, _BRAND, item, 0) ** 2)
    return (int(_trait(plan, _BRAND, _shelf_of(plan, item), 1) * len(BRANDS)) + 3 * choice) % len(BRANDS)


@kernel
def _price_of(plan: _Plan, item: int) -> float:
    """Gives a shelf's usual price of 10 to 150, times 0.5 to 2."""
    usual = 10 * 15 ** _trait(plan, _PRICE, _shelf_of(plan, item), 1)
    return (100 * int(usual * 4 ** (_trait(plan, _PRICE, item, 0) - 0.5)) + 90) / 100


@kernel
def _stock_of(plan: _Plan, items: NDArray[np.int64], now: int) -> NDArray[np.int64]:
    stock = np.zeros(len(items), np.int64)
    for at in range(len(items)):
        item = items[at]
        period = _generation(plan, _STOCK, item, 1 + plan.item_life // _STOCK_CHANGES_A_LIFE, now)
        chance = _trait(plan, _STOCK, item, 1 + period)
        stock[at] = (chance >= _SOLD_OUT_SHARE) + int(_MOST_STOCK * chance**2)
    return stock


@kernel
def _accessory_of(plan: _Plan, item: int, now: int) -> int:
    shelf = _neighbour(plan, _shelf_of(plan, item), _trait(plan, _COMPANION, item, 0))
    return _some_item(plan, shelf, _trait(plan, _COMPANION, item, 1) ** 0.5, now)


@kernel
def _staple_of(plan: _Plan, user: int, chance: float, now: int) -> int:
    """Gives one of the three items that the user orders again and again."""
    staple = 2 + 2 * int(3 * chance**2)
    shelf = _some_shelf(plan, _trait(plan, _COMPANION, user, staple))
    return _some_item(plan, shelf, _trait(plan, _COMPANION, user, staple + 1), now)
