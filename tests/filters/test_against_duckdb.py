"""Generated expressions pass the same items as in DuckDB, one at a time and through the sketches."""

import random
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from stream_rec import Recommender
from stream_rec.filters.binding import bind
from stream_rec.filters.matching import matching

ITEMS = 900
START = datetime(2026, 3, 1)
POOLS = {
    "price": [29.9, 0.1 + 0.2, 0.3, -0.5, 0, 50, 1e-9, 1e15, *(cents / 100 for cents in range(99, 9000, 131))],
    "list_price": [29.9, 50.0, 10.5, 80.25],
    "stock": [0] * 20 + list(range(-3, 40)),
    "barcode": [2**53 + step for step in range(-2, 3)] + [2**63 - 1, 1 - 2**63, 7],
    "brand": ["acme", "Acme", "o'hara", "émile", "a", "ab", *(f"brand {number}" for number in range(60))],
    "organic": [True, False],
    "published": [START + timedelta(milliseconds=step * size) for step in range(9) for size in (1, 43_200_000)],
    "regions": ["de", "fr", "uk", *(f"r{number}" for number in range(50))],
    "sizes": list(range(36, 46)),
    "categories": ["kitchen", "garden", "toys", "books"],
}
LISTS = ["regions", "sizes", "categories"]
TYPES = {"price": pa.float64(), "published": pa.timestamp("ms")}


def draw_item(draw):
    item = {name: draw.choice(pool) for name, pool in POOLS.items()}
    item |= {name: draw.sample(POOLS[name][: draw.choice([4, 60])], draw.randrange(4)) for name in LISTS}
    return {name: None if name != "categories" and draw.random() < 0.15 else value for name, value in item.items()}


def literal(value):
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value.isoformat(' ')}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else f"{value:.17e}" if isinstance(value, float) else str(value)


class Expressions:
    def __init__(self, draw):
        self.draw, self.params = draw, {}

    def value(self, name):
        value = self.draw.choice(POOLS[name])
        if self.draw.random() < 0.04 and name not in LISTS:
            return "NULL"
        if name in ("stock", "price") and self.draw.random() < 0.3:
            return f"({literal(value)} {self.draw.choice('+-*')} 5e-1)"
        if name == "published" and self.draw.random() < 0.3:
            return f"{literal(value)} - INTERVAL 12 hours"
        if self.draw.random() < 0.3:
            self.params[key := f"p{len(self.params)}"] = value
            return f"${key}"
        return literal(value)

    def test(self):
        draw = self.draw
        name, negation = draw.choice(list(POOLS)), draw.choice(["", "NOT "])
        sign = draw.choice(["<", "<=", "=", "!=", "<>", ">=", ">"])
        if name in LISTS:
            missing = name != "categories" and draw.random() < 0.2
            return f"{name} IS {negation}NULL" if missing else f"{self.value(name)} {negation}IN {name}"
        return draw.choice(
            [
                lambda: f"{name} {sign} {self.value(name)}",
                lambda: f"{self.value(name)} {sign} {name}",
                lambda: f"{name} {negation}IN ({', '.join(self.value(name) for _ in range(draw.randint(1, 5)))})",
                lambda: f"{name} {negation}BETWEEN {self.value(name)} AND {self.value(name)}",
                lambda: f"{name} IS {negation}NULL",
                lambda: draw.choice(["organic", f"price {sign} list_price", f"stock {sign} price", "TRUE", "1 > 2"]),
            ]
        )()

    def expression(self, depth):
        draw = self.draw
        if not depth or draw.random() < 0.2:
            return self.test()
        text = self.expression(depth - 1)
        for _ in range(draw.randint(1, 2)):
            text += f" {draw.choice(['AND', 'OR', 'and not', 'OR NOT'])} {self.expression(depth - 1)}"
        return draw.choice(["({})", "NOT ({})", "{}"]).format(text)


@pytest.mark.parametrize("seed", range(2))
def test_generated_expressions_pass_the_same_items_while_the_catalogue_changes(seed):
    draw, model, items, database = random.Random(seed), Recommender(), {}, duckdb.connect()
    sizes = []
    for _ in range(3):
        for item in draw.sample(range(ITEMS), ITEMS // 2):
            values = draw_item(draw)
            if partial := item in items and draw.random() < 0.5:
                values = dict(draw.sample(sorted(values.items(), key=str), 3))
            items[item] = items.get(item, {}) | values
            change = model.update if partial else model.describe
            change(item, categories=values.pop("categories", None), attributes=values)
        columns = {name: pa.array([item[name] for item in items.values()], TYPES.get(name)) for name in POOLS}
        database.from_arrow(pa.table({"id": list(map(str, items)), **columns})).create(table := f"t{len(sizes)}")
        ids, rows = np.array(list(map(str, items))), model._ranker().item_rows(list(items))
        for _ in range(120):
            source = Expressions(draw)
            text = source.expression(draw.randrange(3))
            expected = {
                item for (item,) in database.execute(f"FROM {table} SELECT id WHERE {text}", source.params).fetchall()
            }
            where = bind(model._model, text, source.params)
            assert set(ids[matching(model._model, where, rows)]) == expected, (text, source.params)
            assert set(ids[matching(model._model, ~where, rows)]) == set(ids) - expected, (text, source.params)
            found = model.trending(1000, where=text, params=source.params)
            assert {item for item, _ in found} == expected, (text, source.params)
            sizes.append(len(expected) / len(items))
    assert sum(0 < size < 1 for size in sizes) > len(sizes) / 2
