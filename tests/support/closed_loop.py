"""The simulated shop with its loop closed: the model makes lists, users react, and the model learns from that."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_rec import Recommender
from stream_rec.events import Kind
from stream_rec.ranking.exploration import places_to_explore
from stream_rec.simulator import START_MS, Shop
from stream_rec.simulator.reactions import Reactions

DAY, K, STEP, STEPS_A_FEED = 86_400_000, 10, 10, 20
"""Each step has so many clicks of browsing, and then shows their users a list of K."""
CLICKS_TO_BE_FOUND = 2
GOOD_APPEAL = 1.6
"""One item in five has more."""


class Size(NamedTuple):
    days: int = 20
    clicks_a_day: int = 4000
    users: int = 2000
    items: int = 1000
    new_items_a_day: int = 6


class Outcome(NamedTuple):
    clicks: float
    """Expected, for each list of the run's second half."""
    tried: float
    """The share of new items with 100 impressions in their first day."""
    good_clicks: float
    """For each good new item, from lists, on its days 2 to 5."""
    good_over_others: float
    """Their impressions on those days, against those of another new item."""
    items_in_use: float
    """exp(entropy) of the second half's impressions by item."""


def by_model(**options):
    return lambda model, users, on_sale, draw: [
        [item for item, _ in answer] for answer in model.recommend_many(users, K, **options)
    ]


def at_random(share):
    """Gives the same places as `explore` does to any item on sale."""

    def policy(model, users, on_sale, draw):
        lists = by_model()(model, users, on_sale, draw)
        for items in lists:
            for place in places_to_explore(share, K, draw.integers(1, 2**31)):
                if (item := on_sale[draw.integers(len(on_sale))]) not in items:
                    items.insert(place - 1, item)
        return [items[:K] for items in lists]

    return policy


def run(policy, size, seed=0, impressions=True, hidden=False):
    """With `impressions` false, the model is told only of the clicks.

    With `hidden`, browsing finds a new item only once it has had CLICKS_TO_BE_FOUND in lists, as where a shop's pages
    are sorted by popularity.
    """
    life = size.clicks_a_day * size.items // size.new_items_a_day
    shop, model = Shop(seed, users=size.users, items=size.items, item_life=life), Recommender(effort="fast")
    reactions, draw, steps_a_day = Reactions(shop, seed), np.random.default_rng(seed), size.clicks_a_day // STEP
    born, on_sale, shown, clicked, late, late_lists = {}, [], Counter(), Counter(), Counter(), 0
    chosen_ever = Counter()
    for step in range(steps := size.days * steps_a_day):
        time = START_MS + step * DAY // steps_a_day
        if step % STEPS_A_FEED == 0:
            on_sale = _feed(model, shop.catalogue(), on_sale, time)
            born = dict.fromkeys(on_sale, step) | born
        clicks = shop.clicks(STEP)
        if hidden:
            found = [
                born.get(item) == 0 or chosen_ever[item] >= CLICKS_TO_BE_FOUND for item in clicks.items.to_pylist()
            ]
            clicks = clicks.take(np.flatnonzero(found))
        model.apply(replace(clicks, times=np.full(len(clicks), time)))
        users = list(dict.fromkeys(clicks.users.to_pylist()))
        lists = policy(model, users, on_sale, draw)
        if step == steps // 2:
            reactions.expected_clicks = 0
        events = reactions.to(users, lists, time)
        chosen = events.take(np.flatnonzero(events.kinds == Kind.CLICK))
        model.apply(events if impressions else chosen)
        chosen_ever.update(chosen.items.to_pylist())
        for counts, items in ((shown, chain(*lists)), (clicked, chosen.items.to_pylist())):
            counts.update((item, (step - born.get(item, step)) // steps_a_day) for item in items)
        if step >= steps // 2:
            late.update(chain(*lists))
            late_lists += len(lists)

    new = [item for item, step in born.items() if steps_a_day <= step < steps]
    later = min(5, size.days // 2)
    grown = [item for item in new if born[item] < steps - later * steps_a_day]
    good = reactions.appeal(grown) > GOOD_APPEAL
    later_shown, later_clicked = (
        np.array([sum(counts[item, day] for day in range(1, later)) for item in grown]) for counts in (shown, clicked)
    )
    shares = np.array(list(late.values())) / late.total()
    return Outcome(
        reactions.expected_clicks / late_lists,
        np.mean([shown[item, 0] >= 100 for item in new if born[item] < steps - steps_a_day]),
        later_clicked[good].mean(),
        later_shown[good].mean() / later_shown[~good].mean(),
        np.exp(-(shares * np.log(shares)).sum()),
    )


def _feed(model, catalogue, before, time):
    """Lists the items that have come, and removes those that have gone."""
    now, known = catalogue.items.to_pylist(), set(before)
    new = np.flatnonzero([item not in known for item in now])
    model.apply(replace(catalogue.take(new), times=np.full(len(new), time)))
    for item in sorted(known.difference(now)):
        model.remove(item)
    return now
