"""Tokens, counts and postings, against plain sets."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.content.keys import FIELD_MASK, keys_of
from stream_rec.content.postings import LONGEST, MAX_TOKENS
from stream_rec.content.profile import SINGLE_CLICKS
from stream_rec.events import Kind, Listing
from tests.support.library import Event, batch_of, differing_arrays, numbered, restarted, stored_bytes


def token_rows(m, row):
    own = m.content.rows[row]
    return m.content.entries[own["start"] : own["start"] + own["size"]].tolist()


def posted(m, token, kind):
    own = m.tokens.rows[token]
    start = own["start"] + kind * own["room"]
    return m.token_postings.entries[start : start + own["lengths"][kind]].tolist()


def churn(seed, count):
    draw = random.Random(seed)
    for number in range(count):
        item, chance = f"item-{draw.randrange(150)}", draw.random()
        fields = {
            "title": f"word{draw.randrange(30)} word{draw.randrange(5)} only{number}",
            "categories": tuple(draw.sample("abcdef", draw.randrange(3))),
            "description": " ".join(f"prose{number}x{at}" for at in range(draw.randrange(20))),
            "vector": (draw.random(), draw.random(), -0.5) * draw.randrange(2),
            "attributes": {name: draw.choice(["x", "y", None, 4]) for name in draw.sample("pqr", 2)},
        }
        named = dict(draw.sample(sorted(fields.items()), draw.randrange(4)))
        if chance < 0.5:
            yield Event(Kind.CLICK, f"user-{draw.randrange(40)}", item)
        elif chance < 0.53:
            yield Event(Kind.REMOVE, "", item)
        else:
            yield Event(Kind.DESCRIBE, "", item, listing=Listing(**named) if chance < 0.7 else Listing.update(**named))


@pytest.mark.parametrize("max_items", [None, 100])
def test_tokens_counts_and_postings_follow_changes_and_evictions(max_items):
    model, known = Recommender(max_items=max_items), {}
    m = model._model
    for event in churn(0, 5000):
        added = int(m.items.state["added"])
        model.apply(batch_of([event]))
        if event.kind == Kind.REMOVE or m.items.state["added"] > added:
            known[event.item] = {}
        if (listing := event.listing) is not None:
            old = known[event.item] if listing.partial else {}
            named = {name: getattr(listing, name) for name in ("title", "categories", "description", "vector")}
            known[event.item] = old | {name: value for name, value in named.items() if value is not None}
            known[event.item]["attributes"] = old.get("attributes", {}) | listing.attributes
    assert m.tokens.state["added"] > 2 * len(m.tokens), "the garbage was compacted"
    keys, items_of = m.tokens.id_bytes[: 8 * len(m.tokens)].view(np.uint64), {}
    for row in range(len(m.items)):
        expected = {key for key in keys_of(Listing(**known[m.items.id_of(row)])) if key > FIELD_MASK}
        assert sorted(keys[token_rows(m, row)].tolist()) == sorted(expected)
        for token in token_rows(m, row):
            items_of.setdefault(token, []).append(row)
    for token in range(len(m.tokens)):
        items, own = items_of.get(token, []), m.tokens.rows[token]
        unclicked = [row for row in items if not model.item_share(m.items.id_of(row))]
        assert (own["items"], own["unclicked"]) == (len(items), len(unclicked))
        assert sorted(posted(m, token, 0)) == unclicked and sorted(posted(m, token, 0) + posted(m, token, 1)) == items


def test_batching_and_restarts_change_no_bit():
    events, whole, parts = list(churn(1, 5000)), Recommender(max_items=100), Recommender(max_items=100)
    whole.apply(batch_of(events))
    for start in range(0, len(events), 700):
        parts.apply(batch_of(events[start : start + 700]))
        parts = restarted(parts)
    assert not differing_arrays(whole, parts)


def test_the_profile_gives_the_tf_idf_cosine_to_each_last_click():
    draw, model = random.Random(0), Recommender()
    titles = [{f"w{int(60 * draw.random() ** 2)}" for _ in range(6)} for _ in range(1000)]
    model.apply(numbered(Kind.DESCRIBE, "", np.arange(1000), [Listing(" ".join(sorted(words))) for words in titles]))
    counts = Counter(word for words in titles for word in words)
    vectors = np.array(
        [[(word in words) * (math.log(1000 / n) + 0.1) for word, n in counts.items()] for words in titles]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    model.recommend(recent=range(SINGLE_CLICKS))
    m, profile = model._model, model._ranker().with_scratch(lambda m, s: s.profile)
    weights = profile.weights.reshape(len(profile.tokens), -1)[:, :SINGLE_CLICKS]
    found = [
        weights[profile.places[token_rows(m, row)]].sum(0) * m.content.rows[row]["inverse_norm"] for row in range(1000)
    ]
    np.testing.assert_allclose(found, vectors @ vectors[:SINGLE_CLICKS][::-1].T, rtol=0.1, atol=1e-6)


def test_a_full_list_keeps_the_newest_items_and_takes_a_clicked_one_back():
    model, count = Recommender(), 3 * LONGEST
    model.apply(numbered(Kind.DESCRIBE, "", np.arange(count), [Listing("same")] * count))
    m = model._model
    assert sorted(posted(m, 0, 0)) == list(range(count - LONGEST, count))
    model.learn(np.arange(count) // 4, range(count))
    assert len(posted(m, 0, 1)) == LONGEST and 5 not in posted(m, 0, 1) and not posted(m, 0, 0)
    model.learn([50], [5])
    assert 5 in posted(m, 0, 1)


def test_a_new_price_or_an_unchanged_listing_touches_no_token():
    def content():
        return {name: held for name, held in stored_bytes(model).items() if name.startswith(("content.", "token"))}

    model, listing = Recommender(), {"title": "Steel kettle", "description": "Boils", "vector": [1, 2]}
    for item in range(3):
        model.describe(item, **listing, attributes={"brand": "acme", "price": 30})
    before = content()
    model.update(1, available=False, attributes={"price": 25})
    model.describe(2, **listing, attributes={"brand": "acme", "price": 20})
    assert content() == before
    model.update(1, attributes={"brand": "other"})
    assert content() != before


def test_the_largest_listing_has_a_bounded_number_of_tokens():
    model, words = Recommender(), [f"w{at}" for at in range(256)]
    attributes, text = dict.fromkeys(words[:20], words[:20]), " ".join(words)
    for item in range(20):
        model.describe(item, text, words, description=text * 99, vector=range(5000), attributes=attributes)
    assert len(model._model.tokens) == MAX_TOKENS
    assert len(model.recommend(recent=range(15))) == 5
