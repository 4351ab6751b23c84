"""What an impression costs beside a click, and what exploration does to the simulated shop with its loop closed."""

import argparse
import time
from dataclasses import replace

import numpy as np

from benchmarks.timing import alternate, print_table, seconds
from stream_rec import Recommender
from stream_rec.events import EventBatch, Kind
from stream_rec.simulator import Shop
from stream_rec.simulator.reactions import Reactions
from tests.support.closed_loop import Size, at_random, by_model, run

CLICKS, LENGTH, BATCH = 40_000, 20, 16_384


def traffic(shop: Shop, reactions: Reactions, request: str | None) -> EventBatch:
    """Each click is followed by a list of the items that others have just clicked, and by the clicks on that."""
    clicks = shop.clicks(CLICKS)
    users, items = clicks.users.to_pylist(), clicks.items.to_pylist()
    lists = [items[at - LENGTH - 50 : at - 50] if at >= LENGTH + 50 else items[-LENGTH:] for at in range(CLICKS)]
    shown = reactions.to(users, lists, 0, request and [f"{request}{at:08x}" for at in range(CLICKS)])
    after = np.cumsum((shown.kinds == Kind.SHOWN) & (shown.weights == 1)) - 1
    both = EventBatch.concat([clicks, replace(shown, times=clicks.times[after])])
    return both.take(np.argsort(np.concatenate([np.arange(CLICKS), after]), kind="stable"))


def nanoseconds(model: Recommender, events: EventBatch) -> float:
    parts = [events[start : start + BATCH] for start in range(0, len(events), BATCH)]
    return 1e9 * seconds(lambda: [model.apply(part) for part in parts], time.thread_time)


def cost(warm_up: int, with_ids: bool) -> tuple[float, float]:
    """Two mature models learn the same clicks, and one of them the impressions too. Gives the cost of one of each."""
    shop = Shop(users=100_000, items=20_000)
    told, reactions = Recommender(effort="fast"), Reactions(shop)
    for _ in range(warm_up // 100_000):
        told.apply(shop.clicks(100_000))
    request = told.trending().request_id[:-8] if with_ids else None
    plain, costs = Recommender.restore(told.export()), []
    told._model.click_model.state["steps"] = 10**6  # as mature as the rest, which takes millions of clicks on lists
    for _ in range(7):
        events = traffic(shop, reactions, request)
        clicks = replace(events.take(np.flatnonzero(events.kinds == Kind.CLICK)), requests=None)
        times = alternate({"all": lambda: nanoseconds(told, events), "clicks": lambda: nanoseconds(plain, clicks)}, 1)  # noqa: B023
        costs.append((times["clicks"] / len(clicks), (times["all"] - times["clicks"]) / (len(events) - len(clicks))))
    return tuple(np.median(costs[2:], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cost", "loop"])
    parser.add_argument(
        "--warm-up", type=int, default=1_500_000, help="clicks that are learnt before the cost is timed"
    )
    parser.add_argument("--days", type=int, default=Size().days)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--share", type=float, default=0.1, help="of places that explore")
    parser.add_argument("--hidden", action="store_true", help="browsing finds no new item until lists have")
    options = parser.parse_args()
    if options.part == "cost":
        costs = {name: cost(options.warm_up, ids) for name, ids in (("no", False), ("yes", True))}
        rows = [(name, click, impression, impression / click) for name, (click, impression) in costs.items()]
        print_table(["request ids", "ns a click", "ns an impression", "ratio"], rows)
        return
    policies = {
        "no impressions, no exploration": (by_model(), False),
        "no exploration": (by_model(), True),
        "random": (at_random(options.share), True),
        f"explore={options.share:g}": (by_model(explore=options.share), True),
    }
    size, seeds = Size(days=options.days), range(options.seeds)
    print_table(
        ["lists", "clicks a list", "new items tried", "clicks a good new item", "good / other", "items in use"],
        (
            (name, *np.mean([run(policy, size, seed, told, options.hidden) for seed in seeds], axis=0).tolist())
            for name, (policy, told) in policies.items()
        ),
    )


if __name__ == "__main__":
    main()
