"""Measures, on simulated clicks, how far a new item spreads and how far one abusive user moves others' lists."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import WINDOW, LiveScorer, LiveSummary
from stream_rec.events import EventBatch
from stream_rec.retrieval.index import ItemIndex
from stream_rec.simulator import Shop

CHUNK = 100_000
NEW_ITEM = "just-arrived"


class Reach(NamedTuple):
    """The shares of users whose top 20 has the new item."""

    interested: float
    others: float


class Disturbance(NamedTuple):
    lists_kept: float
    """Of other users' top 20, beside a twin model that saw no abuse."""
    trending_kept: float
    promoted: float
    """The share of those lists' places that the abuser's items gained."""
    hit_rate_change: float


def train(model: Recommender, shop: Shop, events: int) -> None:
    for start in range(0, events, CHUNK):
        model.apply(shop.clicks(min(CHUNK, events - start)))


def quality(model: Recommender, clicks: EventBatch) -> LiveSummary:
    scorer = LiveScorer(model, time_share=1e6)
    for row in range(len(clicks)):
        scorer.apply(clicks[row : row + 1])
    return scorer.summary()


def new_item_reach(shelf: str, clicks: int, items: int = 2000, warm_up: int = 200_000) -> Reach:
    """One visitor in five goes from an item on the shelf to the new one. The index dates from before it came."""
    shop, model, random = Shop(items=items), Recommender(), np.random.default_rng(0)
    train(model, shop, warm_up)
    model.use_index(ItemIndex.build(*model.export().index_inputs(), "approximate"))
    while clicks:
        batch = shop.clicks(50)
        model.apply(batch)
        for row in np.flatnonzero(pc.match_substring(batch.items, shelf)):
            if clicks and random.random() < 0.2:
                model.apply(replace(batch[row : row + 1], items=pa.array([NEW_ITEM])))
                clicks -= 1
    visits: dict[str, list[str]] = {}
    listed: dict[bool, list[bool]] = {True: [], False: []}
    later = shop.clicks(10_000)
    for user, item in zip(later.users.to_pylist(), later.items.to_pylist(), strict=True):
        (recent := visits.setdefault(user, [])).append(item)
        on_shelf = [shelf in each for each in recent[-5:]]
        if on_shelf[-1] or not any(on_shelf):
            listed[on_shelf[-1]].append(NEW_ITEM in dict(model.recommend(recent=recent[-5:])))
    return Reach(np.mean(listed[True]), np.mean(listed[False]))


def abuses(shop: Shop, count: int) -> dict[str, list[str]]:
    catalogue = shop.catalogue().items.to_pylist()
    return {
        "one tail item, again and again": [catalogue[-1]] * count,
        "made-up items, once each": [f"made-up-{number}" for number in range(count)],
        "the catalogue's items, in turn": np.resize(np.random.default_rng(0).permutation(catalogue), count).tolist(),
    }


def disturbance(abuse: list[str], items: int = 2000, warm_up: int = 200_000, **options: object) -> Disturbance:
    """One user's clicks come in a hundred bursts, among a twentieth as many of everyone else's as the model has had."""
    shop, calm = Shop(items=items), Recommender(**options)
    train(calm, shop, warm_up)
    abused = Recommender.restore(calm.export())
    users: set[str] = set()
    for burst in np.array_split(np.array(abuse, object), 100):
        batch = shop.clicks(warm_up // 2000)
        users.update(batch.users.to_pylist())
        calm.apply(batch)
        abused.apply(batch)
        abused.learn(["abuser"] * len(burst), burst, np.full(len(burst), batch.times[-1], "datetime64[ms]"))

    before, after = ([set(dict(answer)) for answer in model.recommend_many(sorted(users))] for model in (calm, abused))
    pushed, later = set(abuse), shop.clicks(WINDOW)
    return Disturbance(
        lists_kept=np.mean([len(old & new) for old, new in zip(before, after, strict=True)]) / 20,
        trending_kept=len(dict(calm.trending()).keys() & dict(abused.trending())) / 20,
        promoted=np.mean([len(new & pushed) - len(old & pushed) for old, new in zip(before, after, strict=True)]) / 20,
        hit_rate_change=quality(abused, later).hit_rate - quality(calm, later).hit_rate,
    )
