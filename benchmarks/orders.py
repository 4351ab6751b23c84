"""Basket completion, buying again, and the ranking of viewed items, on real logs.

A log is Parquet in time order, with `user_id`, `item_id`, `timestamp` and `event_type`. Every question is asked in its
last 40%, before the model learns the answer. A log of purchases alone gets the first two tables, with one user's
purchases at one timestamp as an order; any other gets the third.
"""

from collections import Counter, defaultdict
from itertools import groupby, product
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq

from benchmarks.timing import print_table
from stream_rec import Recommender

K, FIRST_ASKED = 10, 0.6
CARTS = {"1 item": 1, "up to 4": 4, "all but one": None}
SIZE_POWERS, HALF_LIVES, LIFTS = (0, 0.5, 1), (np.inf, 0.5, 0.15), (0, 0.25, 0.5, 1)
"""Settings of the rules. A half-life is a share of all orders."""


class AssociationRules:
    """Exact rules of one antecedent, at every setting. An order counts for 1 / size^power, and fades."""

    def __init__(self, items: int, orders: int) -> None:
        self._settings, self._orders = list(product(SIZE_POWERS, HALF_LIVES)), orders
        self._pairs = np.zeros((len(self._settings), items, items), np.float32)
        self._counts = np.zeros((len(self._settings), items), np.float32)

    def learn(self, number: int, order: list[int]) -> None:
        for pairs, counts, (power, half_life) in zip(self._pairs, self._counts, self._settings, strict=True):
            weight = 2 ** (number / self._orders / half_life)
            pairs[np.ix_(order, order)] += weight / len(order) ** power
            counts[order] += weight

    def ranks(self, cart: list[int], target: int) -> np.ndarray:
        """Gives the target's place at each setting: by the confidences' sum, norm or maximum, towards lift."""
        confidence = self._pairs[:, cart] / (self._counts[:, cart, None] + 1)
        scores = np.stack(
            [confidence.sum(1), np.sqrt(np.einsum("sci,sci->si", confidence, confidence)), confidence.max(1)]
        )
        scores = np.stack([scores / (self._counts + 1) ** lift for lift in LIFTS]) + 1e-12 * self._counts
        scores[..., cart] = -1
        return (scores >= scores[..., [target]]).sum(-1).ravel()


def place_of(item: object, answer: list) -> float:
    return next((place for place, (listed, _) in enumerate(answer, 1) if listed == str(item)), np.inf)


def hit_and_mrr(places: list) -> str:
    """Where there are several settings, each figure is that of the best one."""
    hits = np.array(places) <= K
    return f"{hits.mean(0).max():.3f} / {(hits / np.array(places)).mean(0).max():.3f}"


def asked_among(count: int, questions: int) -> set[int]:
    late = np.arange(int(FIRST_ASKED * count), count)
    return set(np.random.default_rng(0).permutation(late)[:questions].tolist())


def judge_repeats(listed: list[int], repeats: set[int]) -> tuple[float, float]:
    """Gives recall and nDCG."""
    gains = 1 / np.log2(np.arange(K) + 2)
    found = np.array([item in repeats for item in listed])
    return found.sum() / len(repeats), gains[: len(found)] @ found / gains[: len(repeats)].sum()


def measure_orders(users: list, items: list[int], times: list, questions: int) -> None:
    rows = sorted(zip(times, users, items, strict=True), key=lambda row: row[:2])
    orders = [(*key, [*{row[2]: 0 for row in lines}]) for key, lines in groupby(rows, lambda row: row[:2])]
    model, rules = Recommender(repeats=True), AssociationRules(max(items) + 1, len(orders))
    asked, random = asked_among(len(orders), questions), np.random.default_rng(0)
    places, again, bought = defaultdict(list), defaultdict(list), defaultdict(Counter)
    for number, (time, user, order) in enumerate(orders):
        for name, size in CARTS.items() if number in asked and len(order) > 1 else ():
            target, *others = random.permutation(order).tolist()
            cart = others[:size]
            places["association rules, best setting", name].append(rules.ranks(cart, target))
            places["`bought_together`", name].append(place_of(target, model.bought_together(cart, k=K)))
            places["the same, given the user", name].append(place_of(target, model.bought_together(cart, user, K)))
        if number >= FIRST_ASKED * len(orders) and (repeats := bought[user].keys() & order):
            latest = list(reversed(bought[user]))
            again["most lately bought"].append(judge_repeats(latest[:K], repeats))
            again["most often bought"].append(
                judge_repeats(sorted(latest, key=lambda i: -bought[user][i])[:K], repeats)
            )
            again["`buy_again`"].append(judge_repeats([int(item) for item, _ in model.buy_again(user, K)], repeats))
        count = len(order)
        model.learn([user] * count, order, [time] * count, types=["purchase"] * count, orders=[number] * count)
        rules.learn(number, order)
        for item in order:
            bought[user][item] = bought[user].pop(item, 0) + 1

    methods = dict.fromkeys(method for method, _ in places)
    print_table(
        [f"hit@{K} / MRR@{K}, {len(next(iter(places.values()))):,} orders; cart of", *CARTS],
        [[method, *(hit_and_mrr(places[method, name]) for name in CARTS)] for method in methods],
    )
    print()
    print_table(
        [f"{len(again['`buy_again`']):,} orders with a repeat", f"recall@{K}", f"nDCG@{K}"],
        [[method, *np.mean(figures, 0)] for method, figures in again.items()],
    )


def measure_views(users: list, items: list[int], times: list, types: list[str], questions: int) -> None:
    model, repeating = Recommender(), Recommender(repeats=True)
    types = [kind if kind in ("cart", "purchase") else "view" for kind in types]
    places, learnt = defaultdict(list), 0
    purchases = [at for at in range(int(FIRST_ASKED * len(types)), len(types)) if types[at] == "purchase"]
    asked = {"next event": asked_among(len(types), questions), "next purchase": set(purchases[::4])}
    for at in sorted(set.union(*asked.values())):
        for each in (model, repeating):
            each.learn(users[learnt:at], items[learnt:at], times[learnt:at], types=types[learnt:at])
        user, learnt = users[at], at
        answers = {
            'exclude="seen"': model.recommend(user, K),
            "last viewed first": [(each.item, 0) for each in model.user(user).items[::-1] if not each.purchases],
            'exclude="purchased"': model.recommend(user, K, exclude="purchased"),
            "the same, `repeats` on": repeating.recommend(user, K, exclude="purchased"),
        }
        for (method, answer), name in product(answers.items(), asked):
            if at in asked[name]:
                places[method, name].append(place_of(items[at], answer))
    print_table(
        [f"hit@{K} / MRR@{K}", *(f"{name} ({len(rows):,})" for name, rows in asked.items())],
        [[method, *(hit_and_mrr(places[method, name]) for name in asked)] for method in answers],
    )


@click.command(help=__doc__)
@click.argument("logs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--questions", default=3000, show_default=True)
def main(logs: tuple[Path, ...], questions: int) -> None:
    for path in logs:
        log = pq.read_table(path)
        items = log["item_id"].combine_chunks().dictionary_encode().indices.to_pylist()
        users, times, types = (log[name].to_pylist() for name in ("user_id", "timestamp", "event_type"))
        print(f"\n{path.stem}\n")
        if set(types) == {"purchase"}:
            measure_orders(users, items, times, questions)
        else:
            measure_views(users, items, times, types, questions)


if __name__ == "__main__":
    main()
