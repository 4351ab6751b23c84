import pytest

from stream_rec import InputError, Recommender
from stream_rec.ranking.cursor import MAX_PAGED
from tests.support.library import names
from tests.support.small_shop import ITEMS, SOLD_OUT, click, small_shop


def pages_of(ask):
    pages = [ask(None)]
    while pages[-1].cursor is not None:
        pages.append(ask(pages[-1].cursor))
    return pages


def test_pages_give_every_item_once_from_replicas_with_other_rows_that_learn_meanwhile():
    replicas, asked = [small_shop(), small_shop(order=ITEMS[::-1], index="approximate")], []

    def ask(cursor):
        asked.append(cursor)
        return click(replicas[len(asked) % 2], 500, len(asked)).recommend(recent=["0-1"], k=25, cursor=cursor)

    listed = [item for page in pages_of(ask) for item in names(page)]
    assert sorted(listed) == sorted(set(ITEMS) - SOLD_OUT - {"0-1"})


def test_on_a_still_model_pages_follow_the_long_list(model):
    pages = pages_of(lambda cursor: model.recommend(0, 30, allow=ITEMS, cursor=cursor))
    assert [found for page in pages for found in page] == model.recommend(0, 1000, allow=ITEMS)


def test_a_pin_counts_its_place_over_all_pages(model):
    best = model.recommend(0)[0].item
    pages = pages_of(lambda cursor: model.recommend(0, 10, pin={best: 15, "3-99": 1}, cursor=cursor))
    listed = [item for page in pages for item in names(page)]
    assert (listed[0], listed[14]) == ("3-99", best) and len(set(listed)) == len(listed)


def test_rank_pages_through_unknown_and_sold_out_candidates_too(model):
    candidates = [*ITEMS[:25], "new-1", "new-2", "new-3", "new-4"]
    pages = pages_of(lambda cursor: model.rank(candidates, 0, 3, cursor=cursor, fields=["price"], explain=True))
    assert [item for page in pages for item in names(page)] == names(model.rank(candidates, 0))
    assert all(len(page) == len(page.fields) == len(page.reasons) for page in pages)


def test_a_cursor_is_bounded():
    model = Recommender(effort="fast")
    model.learn(range(1500), range(1500))
    pages = pages_of(lambda cursor: model.trending(250, cursor=cursor))
    assert len({item for page in pages for item in names(page)}) == MAX_PAGED + 250
    assert len(pages[-2].cursor) == 5339


def test_a_garbled_cursor_is_refused(model):
    good = model.recommend(0, 5).cursor
    changed = good[:3] + ("A" if good[3] != "A" else "B") + good[4:]
    for bad in (changed, good[:-1], good[:16], good + "AAAA", "é", "a b", "A" * 1_000_000, 7, good.encode()):
        with pytest.raises(InputError, match="cursor is garbled"):
            model.recommend(0, cursor=bad)
    with pytest.raises(InputError, match="one user"):
        model.recommend_many([0, 1], cursor=good)
