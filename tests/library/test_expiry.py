"""The clock, expiry and bounded memory."""

import logging
import time
from dataclasses import replace

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.events import Kind, Listing
from stream_rec.settings.model import ModelSettings
from tests.support.library import (
    DAY,
    START,
    clubs,
    differing_arrays,
    knows_item,
    names,
    numbered,
    restarted,
    stored_size,
)

HOUR = DAY // 24
YEAR_2099 = 4_070_908_800_000


def pass_days(model, first, last):
    """Fifty regulars click ten items in turn, once an hour."""
    hours = np.arange(24 * first, 24 * last)
    model.learn([f"regular-{hour % 50}" for hour in hours], hours % 10, START + hours * HOUR)


def test_users_and_items_expire_by_age_and_are_counted():
    model = Recommender(user_days=30, item_days=60)
    model.describe("on sale")
    model.learn(["ann", "regular-0"], ["old", "old"], [START] * 2)
    model.merge("cookie", "ann")
    pass_days(model, 0, 29)
    assert model.history("cookie") == ["old"]
    pass_days(model, 29, 59)
    assert not model.knows_user("ann") and not model.knows_user("cookie") and model.has_seen("regular-0", "old")
    pass_days(model, 59, 64)
    assert not knows_item(model, "old") and model.history("regular-0") == ["0"]
    assert knows_item(model, "on sale")
    assert (model.stats().expired_users, model.stats().expired_items, model.stats().evicted_users) == (2, 1, 0)


@pytest.mark.parametrize("wrong", [0, 1000, -5000, START + 900 * DAY, YEAR_2099])
@pytest.mark.parametrize("day", [0, 40], ids=["first", "later"])
@pytest.mark.parametrize("fan_out", [1, 50])
def test_one_wrongly_dated_message_is_learnt_and_expires_nothing_and_freezes_nothing(wrong, day, fan_out):
    model = Recommender(user_days=30, item_days=30)
    pass_days(model, 0, day)
    model.learn(["odd"] * fan_out, [f"odd-{number}" for number in range(fan_out)], [wrong] * fan_out)
    pass_days(model, day, day + 5)
    assert len(model.history("odd")) == fan_out
    assert (model.stats().expired_users, model.stats().expired_items) == (0, 0)
    model.learn(["ann"], ["a"], [START + (day + 5) * DAY])
    pass_days(model, day + 5, day + 40)
    assert not model.knows_user("ann") and model.knows_user("regular-0")


def crowd_of(model, first, users, times):
    model.learn(first + np.arange(users), np.arange(users) % 30, times + np.arange(users))


def test_by_default_nothing_expires():
    model = Recommender()
    crowd_of(model, 0, 200, START - 9000 * DAY)
    crowd_of(model, 200, 200, START)
    model.learn(range(400, 500), ["live"] * 100, int(time.time() * 1000) + np.arange(100))
    assert (model.stats().users, model.stats().items) == (500, 31)


@pytest.mark.parametrize("ids", [["device"] * 200, range(1000, 1200)], ids=["one device", "a fleet"])
def test_clocks_ahead_of_the_machine_expire_nothing(ids):
    model, now = Recommender(user_days=30, item_days=30), int(time.time() * 1000)
    crowd_of(model, 0, 100, now - 29 * DAY)
    model.learn(ids, ["odd"] * 200, now + 400 * DAY + np.arange(200))
    crowd_of(model, 100, 100, now - HOUR)
    assert (model.stats().expired_users, model.stats().expired_items) == (0, 0)


def test_one_device_that_is_ahead_of_an_old_log_expires_nothing():
    model = Recommender(user_days=30, item_days=30)
    pass_days(model, 0, 5)
    model.learn(["device"] * 200, np.arange(200), START + 400 * DAY + np.arange(200))
    pass_days(model, 5, 6)
    assert (model.stats().expired_users, model.stats().expired_items) == (0, 0)


def test_expiry_follows_the_brokers_time_and_a_later_replay_gives_the_same_bits(monkeypatch):
    def replay(machine_days):
        monkeypatch.setattr(time, "time", lambda: (START + machine_days * DAY) / 1000)
        model = Recommender(user_days=30)
        for day in (0, 29, 32):
            batch = numbered(Kind.CLICK, 100 * day + np.arange(100), np.arange(100) % 7)
            received = START + day * DAY + np.arange(100)
            model.apply(replace(batch, times=received + 400 * DAY, received=received))
            assert model.stats().expired_users == (100 if day == 32 else 0)
        return model

    assert differing_arrays(replay(33), replay(900)) == []


@pytest.mark.parametrize("before", [None, 3650])
def test_a_lowered_setting_applies_at_once_and_is_logged(before, caplog):
    model = Recommender(user_days=before)
    model.learn(["ann"], ["old"], [START])
    pass_days(model, 0, 40)
    with caplog.at_level(logging.INFO, "stream_rec"):
        later = restarted(model, ModelSettings(user_days=30, item_days=30))
    assert not later.knows_user("ann") and not knows_item(later, "old") and later.stats().users == 50
    assert caplog.messages == ["expired 1 users with no click for 30 days", "expired 1 items with no click for 30 days"]


def test_items_in_stock_are_evicted_last_and_the_log_says_so(caplog):
    model, in_stock = Recommender(max_items=400), [f"stocked-{number}" for number in range(390)]
    for item in in_stock:
        model.describe(item)
    for number in range(500):
        model.learn([number, number], [f"invented-{number}", f"sold-out-{number}"])
        model.describe(f"sold-out-{number}", available=False)
    assert all(knows_item(model, item) for item in in_stock) and model.stats().evicted_items > 900
    assert [message.partition(":")[0] for message in caplog.messages] == ["the model is full of items"]


def test_each_model_keeps_to_the_memory_that_it_is_given():
    small, large = (Recommender(memory_mb=megabytes).stats() for megabytes in (200, 800))
    assert large.max_users == pytest.approx(4 * small.max_users, rel=0.01)
    assert large.max_items == pytest.approx(4 * small.max_items, rel=0.01)


def test_a_catalogue_that_all_but_fills_the_model_gives_up_little_to_invented_ids():
    model = Recommender(max_items=10_000)
    model.apply(numbered(Kind.DESCRIBE, "", np.arange(9990), [Listing()] * 9990))
    model.learn(range(3000), [f"invented-{number}" for number in range(3000)])
    assert sum(knows_item(model, item) for item in range(9990)) >= 9900


def test_a_late_click_or_a_login_does_not_let_an_active_user_expire():
    model = Recommender(user_days=30, item_days=30)
    pass_days(model, 0, 2)
    model.learn(["ann", "ann"], ["new", "new"], [START + 100 * DAY, START])
    model.merge("cookie", "bob", START + 100 * DAY)
    pass_days(model, 100, 103)
    assert model.history("ann") == ["new"] and model.knows_user("bob") and model.knows_user("cookie")


def test_late_events_are_learnt_and_do_not_age_their_users():
    model = Recommender(user_days=30, negatives=2)  # a mini-batch of one
    pass_days(model, 0, 100)
    trained = model.stats().trained
    model.learn([f"regular-{number}" for number in range(5)], ["late"] * 5, START + np.arange(5))
    assert model.stats().trained >= trained + 5
    pass_days(model, 100, 103)
    assert model.has_seen("regular-4", "late") and model.stats().expired_users == 0


def test_a_model_from_which_everything_has_expired_learns_on():
    model = Recommender(user_days=1, item_days=1)
    model.learn(range(64), np.arange(64) % 8, START + np.arange(64))
    model.learn(range(100, 164), ["only"] * 64, START + 9 * DAY + np.arange(64))
    assert names(model.trending()) == ["only"]
    assert {item[0] for item in names(clubs(model).recommend(recent=["3-0", "3-1"], k=5))} == {"3"}


def test_past_the_limits_those_longest_idle_go_and_are_counted():
    model = Recommender(max_users=100, max_items=50)
    for number in range(1000):
        model.learn([number, f"fan-{number}", "regular"], [number, "staple", "staple"])
        assert model.stats().users <= 100 and model.stats().items <= 50
    stats = model.stats()
    assert (stats.users + stats.evicted_users, stats.items + stats.evicted_items) == (2001, 1001)
    assert (stats.new_users, stats.new_items) == (2001, 1001)
    assert model.history("regular") == ["staple"]
    assert all(model.history(number) == [str(number)] for number in range(960, 1000))


def test_a_history_keeps_the_latest_distinct_items():
    model = Recommender(max_history=20)
    model.learn(["ann"] * 102, [*range(100), 85, 3])
    assert model.history("ann") == list(map(str, [81, 82, 83, 84, *range(86, 100), 85, 3]))


def test_a_reused_row_inherits_nothing():
    model = clubs(Recommender(max_items=96, max_users=1024))
    for item in names(model.trending(100)):
        model.describe(item, "old title", ["old category"])
    clubs(model, seed=1)
    for number in range(30):
        model.merge(f"visitor-{number}", f"newcomer-{number}")
        model.describe(f"new-{number}")
    fresh = [f"new-{number}" for number in range(30) if knows_item(model, f"new-{number}")]
    assert fresh and model.stats().evicted_items and model.stats().evicted_users
    assert model.titles(fresh) == [None] * len(fresh)
    assert not set(fresh) & set(names(model.trending(100, categories=["old category"])))
    assert not any(set(fresh) & set(model.history(user)) for user in range(1000))
    assert not any(model.history(f"newcomer-{number}") for number in range(30))

    arrays = model.export().arrays
    offsets, text = arrays["items.id_offsets"], arrays["items.id_bytes"]
    row = next(row for row in range(96) if text[offsets[row] : offsets[row + 1]].tobytes() == b"new-29")
    item, count = arrays["items.rows"][row], model.stats().items
    assert {field for field in item.dtype.names if item[field].any()} - {"vector", "clicks", "tick"} == {"listed"}
    assert not item["clicks"][:-1].any() and not arrays["embeddings.contexts"][row]["context"].any()
    assert (arrays["covisits.rows"]["items"][row] == -1).all()
    pending = arrays["training.examples"][: arrays["training.state"]["pending"]]
    hot = arrays["hot.state"]["items"][: arrays["hot.state"]["count"]]
    mentions = arrays["covisits.rows"]["items"][:count], arrays["recent.window"], arrays["adaptive.orders"], hot
    assert not any(row in rows for rows in (*mentions, pending["item"], pending["context"]))


ENDLESS = {
    "ids": lambda new: numbered(Kind.CLICK, new // 3, new),
    "listings": lambda new: numbered(Kind.DESCRIBE, "", new % 50, [Listing("title" * 9, ("a", "b"))] * len(new)),
    "categories": lambda new: numbered(Kind.DESCRIBE, "", new % 50, [Listing("", (str(name),)) for name in new]),
    "aliases": lambda new: numbered(Kind.MERGE, "ann", new),
    "chained merges": lambda new: numbered(Kind.MERGE, new + 1, new),
    "devices changing hands": lambda new: numbered(Kind.MERGE, new // 1000 + 10**9, new % 1000),
}


@pytest.mark.parametrize("events", ENDLESS.values(), ids=ENDLESS)
def test_the_state_goes_flat_under_an_endless_stream(events):
    model, sizes = Recommender(max_users=2000, max_items=2000), []
    for start in range(0, 120_000, 4000):
        model.apply(events(np.arange(start, start + 4000)))
        sizes.append(stored_size(model))
    assert max(sizes[15:]) < 1.1 * max(sizes[:15])


@pytest.mark.parametrize("kind", [Kind.FORGET, Kind.MERGE, Kind.REMOVE])
def test_tombstones_stop_at_a_million(kind):
    model, ids = Recommender(max_users=1000, max_items=50_000), np.arange(1_120_000)
    model.forget("ann", START)
    model.apply(numbered(kind, ids if kind == Kind.FORGET else "ann", ids))
    entries = model.export().arrays["withdrawn.entries" if kind == Kind.REMOVE else "forgotten.entries"]
    assert 900_000 < np.count_nonzero(entries["hash"]) <= 1_000_001


def test_a_user_forgotten_again_and_again_leaves_no_trail_in_the_id_table():
    """Each look-up would walk that trail, which is quadratic."""
    model, rounds = Recommender(), np.arange(20_000)
    stream = numbered(Kind.CLICK, "ann", rounds % 5)
    stream.kinds[1::2] = Kind.FORGET
    stream.times[:] += rounds
    model.apply(stream)
    assert (model.stats().new_users, model.stats().users) == (10_000, 0)
    assert not model._model.users.id_slots.any()


def test_by_default_long_ids_and_histories_are_evicted_to_fit_the_memory_limit(monkeypatch):
    monkeypatch.setattr("stream_rec.process.limits.memory_limit", lambda: 400 << 20)
    model, budget = Recommender(), 16 << 20  # the least that a side is given
    ids = [f"{number:1000}" for number in range(25_000)]
    model.learn(ids, ids)
    stats = model.stats()
    assert stats.evicted_users and stats.evicted_items and stats.users < stats.max_users
    assert stored_size(model) < 2.2 * budget
