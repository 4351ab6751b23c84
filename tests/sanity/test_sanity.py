import pytest

from stream_rec import Recommender
from stream_rec.simulator import Shop
from tests.support.sanity import abuses, disturbance, new_item_reach

ABUSES = abuses(Shop(), 100_000)


def test_a_new_item_reaches_the_right_users_within_100_clicks_with_no_new_index():
    reach = new_item_reach("wool-scarf", clicks=100, warm_up=100_000)
    assert reach.interested > 0.9
    assert reach.others < 0.05


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", ABUSES)
def test_one_user_clicking_100_000_times_does_not_reshape_other_lists(name, repeats):
    found = disturbance(ABUSES[name], repeats=repeats)
    assert found.lists_kept > 0.85
    assert found.trending_kept >= 0.8
    assert found.promoted < 0.02
    assert found.hit_rate_change > -0.02


def test_an_item_that_only_a_muted_user_clicked_ranks_below_a_list_on_a_stream_of_many_new_items():
    model, clicks = Recommender(index="exact"), Shop(0, users=5000, items=20_000).clicks(100_000)
    model.apply(clicks)
    model.learn(["bot"] * 1500, [f"junk-{number}" for number in range(1500)])

    for user in clicks.users[-100:].to_pylist():
        assert model.rank(["junk-1400"], user)[0].score < model.recommend(user)[-1].score
