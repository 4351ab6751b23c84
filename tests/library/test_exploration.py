"""Places that explore: who gets them, that they obey every rule, and what they do to the shop with its loop closed."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.errors import InputError
from stream_rec.ranking.exploration import places_to_explore
from tests.support.closed_loop import Size, at_random, by_model, run
from tests.support.library import START, clubs, names, restarted

HOUR = 3_600_000
NEW = [f"new-{club}-{number}" for club in range(4) for number in range(3)]


def tick(model, time):
    model.learn([f"clock-{number}" for number in range(4)], ["0-0"] * 4, [time] * 4)


@pytest.fixture
def model():
    """User u clicks in club u % 4, whose items share a word. Each club has three new items, of brands 0, 1 and 2."""
    model = Recommender()
    for club in range(4):
        for number in range(20):
            model.describe(f"{club}-{number}", f"club{club} thing", attributes={"brand": f"b{number}"})
    tick(clubs(model), START)
    for item in NEW:
        model.describe(item, f"club{item[4]} novelty", attributes={"brand": f"b{item[6]}"})
    return model


def explored(model, user, k=10, **options):
    answer = model.recommend(user, k, explain=True, **{"explore": 0.2} | options)
    kinds = [[reason.kind for reason in reasons] for reasons in answer.reasons]
    assert len(set(names(answer))) == len(answer)
    assert [score for _, score in answer] == sorted((score for _, score in answer), reverse=True)
    return {place: item for place, (item, _) in enumerate(answer, 1) if "exploration" in kinds[place - 1]}


def test_a_share_of_places_goes_to_the_new_items_that_suit_the_user(model):
    for user in range(20):
        tried, others = explored(model, user), names(model.recommend(user, 8))
        assert list(tried) == [5, 10]
        assert list(tried.values()) == [item for item in names(model.rank(NEW, user)) if item not in others][:2]


def test_the_other_places_keep_their_order(model):
    tried, plain = set(explored(model, 1).values()), names(model.recommend(1, 12))
    others = [item for item in names(model.recommend(1, 10, explore=0.2)) if item not in tried]
    assert others == [item for item in plain if item not in tried][:8]
    assert model.recommend(1, 10, explore=0) == model.recommend(1, 10)


@pytest.mark.parametrize(("share", "k"), [(0.02, 10), (0.1, 10), (0.25, 7), (0.5, 20)])
def test_the_share_holds_on_average(share, k):
    drawn = [places_to_explore(share, k, seed) for seed in range(1, 3000)]
    assert np.mean([len(places) for places in drawn]) == pytest.approx(share * k, rel=0.03)
    assert all(places == sorted(set(places)) and set(places) <= set(range(2, k + 1)) for places in drawn)


def test_exploration_obeys_filters_pins_and_caps(model):
    model.update("new-1-2", available=False)
    for user in range(1, 40, 4):
        assert "new-1-2" not in explored(model, user).values()
        assert {item[-1] for item in explored(model, user, where="brand <> 'b0'").values()} <= {"1", "2"}
        assert not set(explored(model, user, deny=NEW).values()) & set(NEW)
        assert "new-3-0" in explored(model, user, allow=["new-3-0", *(f"1-{n}" for n in range(20))]).values()
        assert not set(explored(model, user, boost={"brand = 'b0'": 0.5}).values()) & set(NEW[::3])
        pins = {"2-7": 2, "2-8": 5, "3-9": 9}
        answer = model.recommend(user, 10, explore=0.5, pin=pins, max_per={"brand": 1}, fields=["brand"])
        assert {item: names(answer).index(item) + 1 for item in pins} == pins
        assert len({fields["brand"] for fields in answer.fields}) == 10


def test_pages_repeat_no_item_and_a_restored_model_explores_alike(model):
    first = model.recommend(1, 10, explore=0.3)
    assert not set(names(first)) & set(names(model.recommend(1, 10, explore=0.3, cursor=first.cursor)))
    assert restarted(model).recommend(1, 10, explore=0.3) == first


def test_a_user_of_whom_nothing_is_known_is_not_explored_on(model):
    assert explored(model, "stranger") == {}


def test_a_new_item_is_owed_impressions_on_a_schedule_and_then_no_more(model):
    def is_due():
        return "new-3-0" in explored(model, 1, deny=set(NEW) - {"new-3-0"}).values()

    def show(times):
        for user in range(3, 3 + 4 * times, 4):
            model.shown(user, ["new-3-0"])

    assert is_due()
    show(10)
    assert not is_due()
    tick(model, START + 9 * HOUR)
    assert is_due()
    show(90)
    tick(model, START + 30 * HOUR)
    assert not is_due()


@pytest.mark.parametrize("share", [-0.1, 0.6, "much", float("nan"), True])
def test_a_bad_share_is_refused(share):
    with pytest.raises(InputError, match="explore must be"):
        Recommender().recommend("ann", explore=share)


def test_with_the_loop_closed_new_items_are_tried_at_little_cost():
    size = Size(days=4, clicks_a_day=1500, users=400, items=200, new_items_a_day=6)
    none, random, ours = (run(each, size) for each in (by_model(), at_random(0.1), by_model(explore=0.1)))
    assert ours.tried >= 0.9
    assert max(none.tried, random.tried) < ours.tried - 0.2
    assert ours.clicks > 0.95 * none.clicks
    assert ours.items_in_use > size.items / 2
