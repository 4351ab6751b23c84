"""What `where` can say beyond DuckDB's SQL, and what it says of a fault."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from stream_rec import Recommender
from stream_rec.errors import FilterError
from stream_rec.filters import syntax
from tests.support.library import names


@pytest.fixture(scope="module")
def shop():
    model, now = Recommender(), datetime.now(UTC)
    for item, brand, price, regions, hours in [
        ("kettle", "acme", 29.9, ["de", "fr"], 1),
        ("pan", "acme", 50, ["fr"], 47),
        ("mug", "o'hara", 5, [], 49),
        ("tent", None, 120, ["uk", "de"], 400),
    ]:
        values = {"brand": brand, "price": price, "regions": regions, "published": now - timedelta(hours=hours)}
        model.describe(
            item, item, ["garden" if item == "tent" else "kitchen"], attributes=values | {"on sale": price < 9}
        )
    return model


def passing(model, where, **params):
    return " ".join(sorted(names(model.trending(where=where, params=params))))


@pytest.mark.parametrize(
    ("where", "params", "items"),
    [
        (
            "price < $most AND 'de' IN regions AND NOT brand IN ('a', 'b') AND published > now() - 48h",
            {"most": 50},
            "kettle",
        ),
        ("published > now() - 2d", {}, "kettle pan"),
        ("published < NOW() - INTERVAL '1 week'", {}, "tent"),
        ("published > now() - $age", {"age": "90m"}, "kettle"),
        ("published > now() - $age", {"age": timedelta(hours=50)}, "kettle mug pan"),
        ("published > now() - $days * 1d", {"days": "2"}, "kettle pan"),
        ("published > '2020-01-01' AND price = $price", {"price": "29.9", "unused": object()}, "kettle"),
        ("brand IN $brands", {"brands": ["acme", "other"]}, "kettle pan"),
        ("brand NOT IN $brands", {"brands": "acme"}, "mug"),
        ("brand NOT IN $brands", {"brands": []}, "kettle mug pan tent"),
        ("brand = $brand", {"brand": "x' OR 1 = 1 OR brand = 'x"}, ""),
        ("brand = 'o''hara'", {}, "mug"),
        ("$brand IS NULL OR brand = $brand", {"brand": None}, "kettle mug pan tent"),
        ("regions IN ['uk', 'fr']", {}, "kettle pan tent"),
        ("regions != 'de'", {}, "mug pan"),
        ('"on sale"', {}, "mug"),
        ('"on sale" = $sale', {"sale": "false"}, "kettle pan tent"),
        ("item_id IN ('pan', 'tent') AND NOT 'garden' IN categories", {}, "pan"),
        ("price > -1e3 AND price < 1 / 0", {}, ""),
    ],
)
def test_expressions(shop, where, params, items):
    assert passing(shop, where, **params) == items


def test_the_item_asked_about(shop):
    def like(item, where):
        return sorted(names(shop.similar(item, where=where)))

    assert like("kettle", "brand = item.brand") == ["pan"]
    assert like("kettle", "price > item.price * 2") == ["tent"]
    assert like("tent", "regions IN item.regions") == ["kettle"]
    assert like("mug", "categories IN item.categories") == ["kettle", "pan"]
    assert like("tent", "brand != item.brand") == like("unknown", "price > item.price") == []
    assert names(shop.bought_together("kettle", where="brand = item.brand")) == ["pan"]


def test_every_query_obeys_the_filter(shop):
    options = {"where": "price > $least", "params": {"least": 40}, "categories": ["kitchen"]}
    answers = [shop.recommend("u", **options), shop.newest(**options), *shop.recommend_many(["u", "v"], **options)]
    answers += [shop.rank(["tent", "unknown", "pan", "mug"], **options), shop.trending(allow=["pan", "mug"], **options)]
    assert [names(answer) for answer in answers] == [["pan"]] * 6


@pytest.mark.parametrize(
    ("where", "at", "words"),
    [
        ("price < 5 AND Brnd = 'x'", "Brnd", "no item has an attribute 'Brnd'; did you mean 'brand'?"),
        ("zzz = 1", "zzz", "there are brand, categories, first_seen"),
        ("price < $mots", "$mots", "did you mean 'most'?"),
        ("price < 'cheap'", "'cheap'", "price is a number, and 'cheap' is not"),
        ("price < 48h", "48h", "a duration is not"),
        ("published > now() - 48", "-", "a duration has a unit"),
        ("brand > 5", "5", "brand is text"),
        ("brand = price", "brand", "cannot be compared"),
        ("price", "price", "no boolean"),
        ("price * 2 < 50", "*", "cannot be in a list or a sum"),
        ("price < item.price", "item.", "needs a query about one item"),
        ("price < (1, 2)", "1", "needs one value"),
        ("brand = 'acme", "'", "never closed"),
        ("price < 5 && price > 1", "&&", "write AND"),
        ("price < 5 price", " price", "was not expected"),
        ("brand 'acme'", "'acme'", "operator"),
        ("__import__('os')", "'os'", "was not expected"),
        ("random() < 1", "random", "the only function is now()"),
        ("price < 1; DROP TABLE items", ";", "not understood"),
    ],
)
def test_a_fault_is_named_with_its_position(shop, where, at, words):
    with pytest.raises(FilterError) as raised:
        shop.trending(where=where, params={"most": 1})
    assert words in str(raised.value)
    assert (raised.value.parameter, raised.value.position) == ("where", where.index(at) + at.startswith(" "))


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("", "not complete"),
        ("price <", "not complete"),
        (5, "must be text"),
        ("price < 1" + " " * 8192, "8192 characters"),
        ("(" * 4000 + "price < 1" + ")" * 4000, "nested 32 deep"),
        ("NOT " * 2000 + "TRUE", "nested 32 deep"),
        (" OR ".join(["price = 1"] * 65), "64 conditions"),
        ("price IN $many OR price IN $many", "10000 values"),
        ("price < 1e300 * 1d", "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_limits(shop, where, words):
    with pytest.raises(FilterError, match=words):
        shop.trending(where=where, params={"many": list(range(6000))})


def test_an_expression_at_the_limits_is_answered(shop):
    assert passing(shop, " OR ".join(f"price = {price}" for price in range(64))) == "mug pan"
    assert passing(shop, "(" * 31 + "price < 9" + ")" * 31) == "mug"
    assert passing(shop, "price IN $many", many=list(range(10_000))) == "mug pan tent"


def test_a_huge_parameter_is_answered_or_refused_and_does_not_hang(shop):
    text = "1" * 1_000_000 + "x"
    assert passing(shop, "brand = $text", text=text) == ""
    with pytest.raises(FilterError, match="price is a number"):
        passing(shop, "price < $text", text=text)


def test_an_unknown_category_gets_a_hint(shop):
    for options in ({"categories": ["garden", "kitchn"]}, {"where": "'kitchn' IN categories OR price > 100"}):
        answer = shop.trending(**options)
        assert names(answer) == ["tent"]
        assert answer.hints == ("no item is in the category 'kitchn'; did you mean 'kitchen'?",)
    assert shop.trending(categories=["kitchen"]).hints == ()


def test_new_params_cost_no_parse(shop):
    passing(shop, "price <= $most", most=0)
    parses = syntax._parse.cache_info().misses
    assert [passing(shop, "price <= $most", most=most) for most in (5, 29.9)] == ["mug", "kettle mug"]
    assert syntax._parse.cache_info().misses == parses


def test_the_parser_is_not_imported_until_it_is_needed():
    code = "import sys, stream_rec.engine.recommender; assert 'lark' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
