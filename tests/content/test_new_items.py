"""Items with no click are recommended by what the catalogue says of them."""

import numpy as np
import pytest

from stream_rec import InputError, Recommender
from stream_rec.engine.listing import read_listings
from stream_rec.events import Kind, Listing
from stream_rec.simulator import Shop
from tests.support.library import clubs, names, numbered, restarted

CENTRES = np.random.default_rng(0).normal(size=(5, 384))
JAPANESE = ["電気ケトル", "登山用リュック", "子供向け絵本", "有機緑茶"], ["新型", "人気の", "限定", "お徳用", "高級"]
KOREAN = ["전기주전자", "등산배낭", "그림책", "유기농녹차"], ["신형", "인기", "한정판", "대용량", "고급"]


def unspaced(nouns, adjectives):
    return lambda club, number: {"title": adjectives[number % 5] + nouns[club] + adjectives[number // 5 % 5]}


def near_centre(club, number):
    """As with a language model's vectors, all share a large common part."""
    return {"vector": CENTRES[4] + 0.7 * CENTRES[club] + np.random.default_rng([club, number]).normal(0, 0.3, 384)}


LISTINGS = {
    "title": lambda club, number: {"title": f"{['Kettle', 'Rucksack', 'Book', 'Tea'][club]} m{club}{number}"},
    "japanese": unspaced(*JAPANESE),
    "korean": unspaced(*KOREAN),
    "description": lambda club, number: {"description": f"<p>The best for {['cooks', 'hikers', 'kids', 'tea'][club]}"},
    "attribute": lambda club, number: {"attributes": {"brand": f"brand {club}", "price": number}},
    "vector": near_centre,
}


@pytest.mark.parametrize("listing", LISTINGS.values(), ids=LISTINGS)
@pytest.mark.parametrize("where", ["trainer", "replica"])
def test_a_new_item_goes_to_those_who_like_its_siblings_and_is_similar_to_them(listing, where):
    model = Recommender()
    for club in range(4):
        for number in range(20):
            model.describe(f"{club}-{number}", **listing(club, number))
    clubs(model)
    model = restarted(model, train=where == "trainer")
    for club in range(4):
        model.describe(f"{club}-new", **listing(club, 20))
    for club in range(4):
        assert all(item.startswith(f"{club}-") for item in names(model.similar(f"{club}-new", 10)))
        lists = [names(answer) for answer in model.recommend_many(range(club, 80, 4))]
        firsts = [next((item for item in items if item.endswith("new")), None) for items in lists]
        assert firsts.count(f"{club}-new") >= 18


def test_siblings_are_similar_before_any_click_and_follow_a_changed_title():
    model = Recommender()
    for number in range(200):
        model.describe(number, f"kind{number % 20} model{number}")
    assert {int(item) % 20 for item in names(model.similar(3, 9))} == {3}
    model.update(3, title="kind7")
    assert {int(item) % 20 for item in names(model.similar(3, 10))} == {7}


def test_content_candidates_pass_the_filters():
    model = Recommender()
    for number in range(300):
        model.describe(number, f"kind{number % 2}", [f"shelf{number % 50}"], available=number != 4)
    assert set(names(model.similar(0, 20, categories=["shelf4"], deny=[54]))) == {"104", "154", "204", "254"}


def test_200_new_products_reach_the_home_pages_of_those_who_browse_their_kind():
    shop, model = Shop(users=2000, items=2000), Recommender()
    catalogue = shop.catalogue()
    listings = dict(zip(catalogue.items.to_pylist(), read_listings(catalogue), strict=True))
    model.apply(catalogue)
    model.apply(clicks := shop.clicks(60_000))
    new = {f"new-{item}": listings[item] for item in list(listings)[::10]}
    model.apply(numbered(Kind.DESCRIBE, "", list(new), list(new.values())))
    users = sorted(set(clicks.users.to_pylist()))
    places = [
        (user, item)
        for user, answer in zip(users, model.recommend_many(users), strict=True)
        for item, _ in answer
        if item in new
    ]
    fitting = sum(
        any(listings.get(seen, Listing()).categories == new[item].categories for seen in model.history(user))
        for user, item in places
    )
    assert len({item for _, item in places}) > len(new) / 2
    assert len(places) < 0.15 * 20 * len(users)
    assert fitting > 0.9 * len(places)
    assert not set(names(model.trending())) & new.keys()


@pytest.mark.parametrize("vector", [[1, float("nan")], [float("inf")], ["a"], 5])
def test_a_vector_must_be_finite_numbers(vector):
    with pytest.raises(InputError, match="vector"):
        Recommender().describe("a", vector=vector)


def test_a_few_listings_among_many_clicked_items_keep_the_model_finite():
    model, draw = Recommender(effort="fast"), np.random.default_rng(0)
    model.learn(np.arange(20_000) // 10, np.arange(20_000)[::-1])
    for item in range(300):
        model.describe(item, f"kind{item % 10} model{item} common words")
    model.learn(np.arange(5000) // 10, draw.integers(5, size=5000) + 5 * draw.integers(4, size=5000))
    model.describe("new", "kind0 model0 common words")
    assert model.export().finite() and np.linalg.norm(model.item_vector("new")[:-1]) < 10
    assert "0" in names(model.similar("new", 3))
