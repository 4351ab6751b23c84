"""A model of 400 items with attributes. User u clicks only the items of club u % 4, which has two brands."""

import numpy as np

from stream_rec import Recommender

ITEMS = [f"{club}-{number}" for club in range(4) for number in range(100)]
TAGS = ["red", "blue", "wool", "silk", "new", "old", "big", "small"]


def _catalogue():
    draw = np.random.default_rng(0)
    for item in ITEMS:
        attributes = {
            "brand": f"brand-{item[0]}{draw.integers(2)}",
            "price": int(draw.integers(1, 100)),
            "sale": bool(draw.random() < 0.1),
            "tags": draw.choice(TAGS, draw.choice([1, 1, 2, 6]), replace=False).tolist(),
            "maker": int(draw.integers(60)),
        }
        yield item, {name: value for name, value in attributes.items() if name != "maker" or value < 55}


ATTRIBUTES = dict(_catalogue())
SOLD_OUT = set(ITEMS[3::17])


def small_shop(order=ITEMS, **options):
    return stock(Recommender(effort="fast", **options), order)


def stock(model, order=ITEMS):
    """`order` decides the items' rows."""
    for item in order:
        model.describe(
            item, categories=[f"club-{item[0]}"], available=item not in SOLD_OUT, attributes=ATTRIBUTES[item]
        )
    return click(model, 20_000)


def click(model, clicks, seed=0):
    draw = np.random.default_rng(seed)
    users, numbers = draw.integers(0, 2500, clicks), (100 * draw.random(clicks) ** 2).astype(int)
    model.learn(users, [f"{user % 4}-{number}" for user, number in zip(users, numbers, strict=True)])
    return model
