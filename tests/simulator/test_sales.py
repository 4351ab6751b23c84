from collections import defaultdict

import msgspec
import numpy as np

from stream_rec.events import EventBatch, EventType, Kind, Listing
from stream_rec.simulator import Shop
from stream_rec.simulator.sales import BRANDS, REGIONS, SellingShop


def test_the_views_are_the_plain_shops_clicks():
    events = SellingShop(3).events(2000)
    views = events.take(np.flatnonzero((events.kinds == Kind.CLICK) & (events.types == EventType.VIEW)))
    clicks = Shop(3).clicks(2000)
    assert views.users == clicks.users and views.items == clicks.items and (views.times == clicks.times).all()


def test_every_item_is_described_before_its_first_event_and_orders_cost_what_is_listed():
    shop, listed, orders, restocked = SellingShop(items=200, item_life=20_000), {}, defaultdict(list), 0
    events = EventBatch.concat([shop.catalogue(), shop.events(0), *(shop.events(500) for _ in range(40))])
    columns = events.kinds, events.items.to_pylist(), events.listings.to_pylist()
    for kind, item, text, order, revenue in zip(*columns, events.orders, events.revenue, strict=True):
        if kind == Kind.DESCRIBE:
            listing = msgspec.json.decode(text, type=Listing)
            assert listing.available == (listing.attributes["stock"] > 0)
            restocked += listing.partial
            listed.setdefault(item, listing)
        elif kind == Kind.CLICK:
            assert listed[item].title
            assert revenue == (listed[item].attributes["price"] if order else 0)
            orders[order].append(item)
    assert len(listed) > 350 and restocked > 1000 and len(orders) > 500
    assert set(events.types) == set(EventType)
    assert {listing.attributes["brand"] for listing in listed.values()} == set(BRANDS)
    assert {region for listing in listed.values() for region in listing.attributes["regions"]} == set(REGIONS)
