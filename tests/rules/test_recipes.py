"""Runs the blocks of docs/recipes.md as they are written, but for the address."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from stream_rec import Placements
from tests.support.programs import program
from tests.support.service import get
from tests.support.serving import serving
from tests.support.small_shop import ATTRIBUTES, ITEMS, SOLD_OUT, click
from tests.support.states import trainer

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "recipes.md").read_text()
NODE_MODULES = ROOT / "tests" / "typescript" / "node_modules"
NOW = datetime.now(UTC)
BOUGHT = {"0-2", "0-4"}


def blocks(language, text=PAGE):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def _catalogue():
    kettle = json.loads(blocks("json")[0])
    for number, item in enumerate(ITEMS):
        more = {
            "regions": [["de"], ["fr"], ["de", "fr"]][number % 3],
            "shops": [["main"], ["outlet"]][number % 2],
            "campaign": "spring" if number % 50 == 49 else "none",
            "published": NOW - timedelta(hours=number % 100 * 1.9 + 0.5),
            "brand": ATTRIBUTES[item]["brand"].replace("brand-01", "acme"),
        }
        categories = [["kitchen", "garden", "toys", "books"][int(item[0])]]
        yield item, ATTRIBUTES[item] | more | {"categories": categories, "available": item not in SOLD_OUT}
    yield kettle.pop("item_id"), kettle | {"published": NOW - timedelta(days=7)}
    yield "mug", kettle | {"price": 5, "published": NOW - timedelta(days=7)}
    yield "descaler", kettle | {"price": 4, "published": NOW - timedelta(days=7)}


CATALOGUE = dict(_catalogue())


class Shop:
    def __init__(self, folder, address):
        self.folder, self.address = folder, address

    def block(self, recipe, language):
        (found,) = blocks(language, PAGE.split(f"\n## {recipe}\n")[1].split("\n## ")[0])
        return found.replace("127.0.0.1:8080", self.address)

    def run(self, *command):
        local = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        done = subprocess.run(command, cwd=self.folder, env=os.environ | local, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def lists(self, recipe):
        """Runs each curl line, and gives the listed items with their attributes."""
        program("curl")
        bodies = [json.loads(self.run("bash", "-c", line)) for line in self.block(recipe, "sh").splitlines()]
        assert all("items" in body for body in bodies), bodies
        listed = [{each["item"]: CATALOGUE[each["item"]] for each in body["items"]} for body in bodies]
        assert all(item["available"] for each in listed for item in each.values())
        return listed


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    (folder / "shop.toml").write_text("\n".join(blocks("toml")))
    with trainer(folder / "state") as live:
        model = live.model
        for item, known in CATALOGUE.items():
            attributes = {
                name: value for name, value in known.items() if name not in ("title", "categories", "available")
            }
            model.describe(
                item, known.get("title", item), known["categories"], known["available"], attributes=attributes
            )
        click(model, 20_000)
        for order in range(1, 40):
            model.learn([f"buyer-{order}"] * 2, ["kettle", "descaler"], types=["purchase"] * 2, orders=[order] * 2)
        model.learn(["ann"] * 3, [*sorted(BOUGHT), "0-5"], types=["purchase", "purchase", "view"])
        live.step(1)
        with serving(lambda: model, placements=Placements.load(folder / "shop.toml")) as server:
            yield Shop(folder, server.address)


def most_alike(items, attribute):
    return max(Counter(str(CATALOGUE[item][attribute]) for item in items).values())


def test_home_page(shop):
    (home,) = shop.lists("Home page")
    assert len(home) == 12 and most_alike(home, "brand") == 2 and not BOUGHT & home.keys()
    assert all("de" in item["regions"] for item in home.values())
    assert sum(item["campaign"] == "spring" for item in home.values()) >= 2


def test_product_page(shop):
    alternatives, upgrades = shop.lists("Product page")
    assert len(alternatives) == 6 and all(14.95 <= item["price"] <= 59.8 for item in alternatives.values())
    assert len(upgrades) == 3 and all(item["brand"] == "acme" and item["price"] > 29.9 for item in upgrades.values())
    assert "kettle" not in alternatives


def test_cart(shop):
    (cart,) = shop.lists("Cart")
    assert len(cart) == 4 and next(iter(cart)) == "descaler" and not {"kettle", "mug", *BOUGHT} & cart.keys()
    assert all(item["price"] < 30 for item in cart.values())


def test_category_page(shop):
    (page,) = shop.lists("Category page")
    assert len(page) == 24 and next(iter(page)) == "kettle"
    assert all(item["categories"] == ["kitchen"] for item in page.values())


def test_news(shop):
    (news,) = shop.lists("News")
    assert len(news) == 8 and most_alike(news, "categories") == 3
    assert all(item["published"] > NOW - timedelta(hours=48) for item in news.values())


def test_email(shop):
    shop.run("bash", "-c", shop.block("E-mail", "sh"))
    rows = [row for row in pq.read_table(shop.folder / "email.parquet").to_pylist() if row["user"] == "ann"]
    items = [row["item"] for row in rows]
    assert len(items) == 5 and most_alike(items, "brand") == 1 and not BOUGHT & set(items)


def test_paging(shop, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    exec(shop.block("Paging", "python"), made := {})
    kitchen = [name for name, item in CATALOGUE.items() if item["available"] and item["categories"] == ["kitchen"]]
    assert sorted(made["items"]) == sorted(kitchen)


def test_two_shops(shop):
    for name, listed in zip(["main", "outlet"], shop.lists("Two shops"), strict=True):
        assert len(listed) == 20 and all(item["shops"] == [name] for item in listed.values())


WRONG_AND_RIGHT_CALLS = """
const other = createClient<paths>();
export const typed = async () => {
  await other.POST("/v1/recommend", { body: {} });
  await other.POST("/v1/user-vector", { body: { user: 7 } });
  await other.GET("/v1/trending", { params: { query: { boost: { "price < 5": 2 }, exclude: "seen" } } });
  // @ts-expect-error: `item` is required
  await other.POST("/v1/similar", { body: { k: 3 } });
  // @ts-expect-error: `k` is a number
  await other.POST("/v1/recommend", { body: { k: "3" } });
};
console.log(JSON.stringify(await homeRow("ann", "unused")));
"""


def test_the_typescript_call_checks_against_openapi_and_runs(shop):
    node, generator, tsc = program("node"), *(program(name) for name in ("openapi-typescript", "tsc"))
    (shop.folder / "node_modules").symlink_to(NODE_MODULES)
    (shop.folder / "package.json").write_text('{"type": "module"}')
    (shop.folder / "openapi.json").write_text(get(shop.address, "/openapi.json").text)
    (shop.folder / "home.ts").write_text(shop.block("From TypeScript", "ts") + WRONG_AND_RIGHT_CALLS)
    shop.run(generator, "openapi.json", "-o", "stream-rec.d.ts")
    shop.run(tsc, "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "home.ts")
    assert json.loads(shop.run(node, "home.js")) == list(*shop.lists("Home page"))
