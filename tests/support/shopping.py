"""Typed events for a `Recommender`."""

import random

from stream_rec.events import EventType
from tests.support.library import START


class Shopper:
    """Sends one user's events, ten seconds apart."""

    def __init__(self, model, user, time=START):
        self.model, self.user, self.time = model, user, time

    def send(self, kind, *items, order=None):
        count = len(items)
        times = [self.time + 10_000 * step for step in range(1, count + 1)]
        self.model.learn([self.user] * count, list(items), times, types=[kind] * count, orders=[order] * count)
        self.time = times[-1]
        return self

    def view(self, *items):
        return self.send("view", *items)

    def cart(self, *items):
        return self.send("cart", *items)

    def purchase(self, *items, order=None):
        return self.send("purchase", *items, order=order)

    def dislike(self, *items):
        return self.send("dislike", *items)


def random_shopping(seed, count, users=20, items=40):
    """Rows of the arguments of `learn`, with every type of event."""
    draw = random.Random(seed)
    kinds = draw.choices([each.name.lower() for each in EventType], [8, 4, 4, 4, 1, 1], k=count)
    return [
        (
            f"u{draw.randrange(users)}",
            f"i{draw.randrange(items)}",
            START + 60_000 * at,
            1,
            kind,
            draw.choice([None, 1, 2]),
        )
        for at, kind in enumerate(kinds)
    ]
