"""Forgetting and merging users."""

import time

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.events import Kind
from stream_rec.users.identity import MAX_IDS
from tests.support.library import DAY, START, differing_arrays, holds_text, numbered, restarted

IDS = ["ann@example.org", "anns-phone", "anns-laptop"]
ANN, PHONE, LAPTOP = IDS


@pytest.fixture
def model():
    model = Recommender()
    model.learn([PHONE, "bob", ANN, LAPTOP, "bob"], ["a", "b", "c", "d", "e"], START + np.arange(5))
    model.merge(PHONE, ANN)
    model.merge(LAPTOP, ANN)
    return model


def test_merged_ids_share_one_history_from_then_on(model):
    model.learn([PHONE, ANN], ["e", "a"], [START + 10] * 2)
    assert list(map(model.history, IDS)) == [["c", "d", "e", "a"]] * 3
    assert model.recommend(PHONE) == model.recommend(ANN)


def test_a_merge_that_is_repeated_reversed_or_of_an_id_with_itself_changes_nothing(model):
    before = restarted(model)
    for pair in ((PHONE, ANN), (ANN, PHONE), (PHONE, LAPTOP), (ANN, ANN)):
        model.merge(*pair)
    assert differing_arrays(model, before) == []


def test_another_login_on_a_shared_device_takes_none_of_the_first_users_history(model):
    model.merge(PHONE, "bob")
    model.learn([PHONE], ["f"])
    assert (model.history(ANN), model.history("bob")) == (["a", "c", "d"], ["b", "e", "f"])


def test_two_full_histories_merge_into_the_latest_clicks():
    model = Recommender(max_history=17)
    model.learn(["ann"] * 17 + ["visitor"] * 10, range(27), START + np.arange(27))
    model.merge("visitor", "ann")
    assert model.history("ann") == list(map(str, range(10, 27)))


def test_a_user_keeps_only_the_latest_aliases_and_the_others_are_counted():
    model = Recommender()
    model.learn(["ann"], ["a"])
    model.apply(numbered(Kind.MERGE, "ann", np.arange(1000)))
    assert [alias for alias in range(1000) if model.history(alias)] == list(range(1001 - MAX_IDS, 1000))
    assert (model.stats().users, model.stats().evicted_users) == (MAX_IDS, 1001 - MAX_IDS)
    model.forget("ann")
    assert (model.stats().users, model.stats().forgotten) == (0, MAX_IDS)


@pytest.mark.parametrize("name", [ANN, PHONE])
def test_forgetting_any_of_a_users_ids_erases_them_all_from_answers_and_exports(model, name):
    assert all(holds_text(model, name) for name in IDS)
    model.forget(name)
    for name in IDS:
        assert not (model.knows_user(name) or model.history(name) or model.recommend(name).personal)
        assert not holds_text(model, name)
    assert np.count_nonzero(model.export().arrays["histories.clicks"]["times"]) == len(model.history("bob")) == 2
    assert (model.stats().users, model.stats().forgotten) == (1, 3)


@pytest.mark.parametrize("dated", [None, START + 3, 0, 5000, np.datetime64("2099-01-01")])
def test_a_forgotten_users_earlier_events_are_refused_and_later_ones_learnt(model, dated):
    model.forget(ANN, dated)
    model = restarted(model)
    model.learn(IDS, ["new"] * 3, [START, START + 2, START + 3])
    model.learn(IDS, ["new"] * 3)
    assert not any(map(model.knows_user, IDS))
    assert (model.stats().refused, model.stats().items) == (6, 5)
    model.learn([ANN], ["b"], [START + DAY])
    assert (model.history(ANN), model.history(PHONE)) == (["b"], [])


@pytest.mark.parametrize("dated", [None, START, 5000])
def test_a_user_forgotten_before_their_history_file_is_read_stays_out(model, dated):
    model.forget("eve", dated)
    model.learn(["eve", "dan"], ["a", "a"], [START - 400 * DAY] * 2)
    assert (model.knows_user("eve"), model.knows_user("dan")) == (False, True)


def test_a_late_click_does_not_shorten_what_a_forget_covers():
    model = Recommender()
    model.learn(range(40), ["a"] * 40, START + np.arange(40))
    model.learn([10, 10, 10], ["b", "c", "d"], START - DAY + np.arange(3))
    model.forget(10)
    model.learn([10], ["a"], [START + 10])
    assert not model.knows_user(10)


def test_in_a_stream_with_no_times_a_forgotten_user_may_start_afresh():
    model = Recommender()
    model.learn(["ann"], ["a"])
    model.forget("ann")
    model.learn(["ann"], ["b"])
    assert model.history("ann") == ["b"]


def test_a_late_merge_into_a_forgotten_user_erases_the_anonymous_id(model):
    model.learn(["tablet"], ["a"], [START + 5])
    model.forget(ANN, START + 9)
    for device in ("tablet", "watch"):
        model.merge(device, ANN, START + 6)
        model.learn([device], ["b"], [START + 5])
    assert not any(map(model.knows_user, [ANN, "tablet", "watch"]))


def test_an_older_model_forgets_whom_a_later_one_did(model):
    older = restarted(model)
    model.forget(ANN)
    model.forget("eve")
    older.bury(model.tombstones())
    older.learn([ANN, "eve"], ["a", "a"], [START] * 2)
    assert not any(holds_text(older, name) or older.knows_user(name) for name in IDS)
    assert (older.history("bob"), older.knows_user("eve")) == (["b", "e"], False)
    assert (older.tombstones() == model.tombstones()).all()


def test_burying_spares_a_user_who_has_come_back_since(model):
    model.forget(ANN)
    model.learn([ANN], ["b"], [START + DAY])
    model.bury(model.tombstones())
    assert model.history(ANN) == ["b"]


def test_burying_spares_the_earlier_user_of_a_forgotten_users_device(model):
    older = restarted(model)
    model.merge(PHONE, "bob")
    model.forget("bob")
    older.bury(model.tombstones())
    assert list(map(older.history, [*IDS, "bob"])) == [["a", "c", "d"], [], ["a", "c", "d"], []]


def test_forgetting_many_users_leaves_every_other_one_findable():
    model, users = Recommender(), np.arange(5000)
    model.learn(users, users % 9)
    model.apply(numbered(Kind.FORGET, users[::2], ""))
    assert [user for user in range(5000) if model.knows_user(user)] == users[1::2].tolist()


def test_a_click_after_a_forget_is_learnt_though_other_users_clicks_have_run_ahead():
    model, start = Recommender(), 1_700_000_000
    model.learn([f"other-{n}" for n in range(40)], ["mug"] * 40, [start + 5000 + n for n in range(40)])
    model.learn(["ann"], ["tea"], [start])
    model.forget("ann", start + 10)
    model.learn(["ann", "ann"], ["tea", "pot"], [start, start + 20])
    assert model.history("ann") == ["pot"]


@pytest.mark.parametrize("present", [START, int(time.time() * 1000) - DAY], ids=["an old log", "live"])
@pytest.mark.parametrize("strays", [1, 32])
@pytest.mark.parametrize("whose", ["ann", "another"])
@pytest.mark.parametrize("dated", [False, True])
def test_a_stray_future_date_does_not_bar_a_return_and_its_click_stays_out(present, strays, whose, dated):
    model, stray_times = Recommender(), present + 400 * DAY + np.arange(strays)
    model.learn([*range(40), "ann"], ["a"] * 41, present + np.arange(41))
    model.learn([whose] * strays, np.arange(strays), stray_times)
    model.forget("ann", present + 100 if dated else None)
    model = restarted(model)
    model.learn(["ann"], ["a"], [present + 40])
    if whose == "ann":
        model.learn(["ann"] * strays, np.arange(strays), stray_times)
    assert not model.knows_user("ann")
    model.learn(["ann"], ["back"], [present + 60_000])
    assert model.history("ann") == ["back"]


def test_a_forget_dated_in_the_future_does_not_bar_a_return():
    model, present = Recommender(), int(time.time() * 1000) - DAY
    model.learn(["bob", "eve", "ann"], ["a"] * 3, present + np.arange(3))
    model.forget("ann", present + 400 * DAY)
    model.learn(["ann", "ann"], ["a", "back"], [present + 2, present + 60_000])
    assert model.history("ann") == ["back"]


def test_a_second_forget_reaches_an_older_model_though_a_stray_date_is_later():
    model = Recommender()
    model.learn(["bob", "ann", "ann"], ["a", "a", "b"], [START, START + 1, START + 400 * DAY])
    model.forget("ann", START + 10)
    model.learn(["ann"], ["back"], [START + DAY])
    older = restarted(model)
    assert older.history("ann") == ["back"]
    model.forget("ann", START + 2 * DAY)
    older.bury(model.tombstones())
    assert not older.knows_user("ann")


@pytest.mark.parametrize("dated", [None, START])
@pytest.mark.parametrize("step", [1000, DAY, 100 * DAY])
def test_a_forget_covers_the_latest_click_whichever_arrived_last(dated, step):
    model, times = Recommender(), START + step * np.array([3, 2, 1, 0])
    model.learn(["ann"] * 4, range(4), times)
    model.forget("ann", dated)
    model.learn(["ann"] * 4, range(4), times)
    assert not model.knows_user("ann")


@pytest.mark.parametrize("returned_as", [[ANN, "tablet"], ["tablet"], [ANN], [ANN, PHONE]])
def test_an_undated_merge_keeps_a_returned_users_new_clicks(model, returned_as):
    device = PHONE if PHONE in returned_as else "tablet"
    model.forget(ANN, START + 9)
    model.learn(returned_as, returned_as, START + DAY + np.arange(len(returned_as)))
    model.merge(device, ANN)
    assert model.history(ANN) == model.history(device) == returned_as


def test_merged_histories_are_the_two_in_order_with_each_item_at_its_last_click():
    random = np.random.default_rng(0)
    for _ in range(200):
        model = Recommender(max_history=32, blend=False)
        clicks = [random.integers(0, 50, random.choice([0, 1, 5, 60])).tolist() for _ in range(2)]
        order = random.permutation(["ann", "visitor"]).tolist()
        for number, (user, items) in enumerate(zip(order, clicks, strict=True)):
            model.learn([user] * len(items), items, [START + number] * len(items))
        both = model.history(order[0]) + model.history(order[1])
        model.merge("visitor", "ann")
        assert model.history("ann") == list(dict.fromkeys(reversed(both)))[:32][::-1]


@pytest.mark.parametrize("ahead", [[DAY // 12], [20 * DAY], [100 * DAY, 400 * DAY]])
@pytest.mark.parametrize("replayed_after", [0, 3 * DAY, 900 * DAY])
def test_stray_dates_are_judged_alike_live_and_in_a_replay(monkeypatch, ahead, replayed_after):
    monkeypatch.setattr(time, "time", lambda: (START + 60_000 + replayed_after) / 1000)
    model, strays = Recommender(), (["ann"] * len(ahead), range(len(ahead)), START + np.array(ahead))
    model.learn(range(5), ["a"] * 5, START + np.arange(5))
    model.learn(*strays)
    model.forget("ann", START + 10)
    model.learn(*strays)
    model.learn(["ann"], ["back"], [START + 60_000])
    assert model.history("ann") == ["back"]


def test_a_login_that_comes_again_does_not_bring_a_forgotten_user_back(model):
    model.merge("tablet", ANN, START + 8000)
    model.forget(ANN)
    model.merge("tablet", ANN, START + 8000)
    assert not model.knows_user(ANN) and not model.knows_user("tablet")
