import random
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from stream_rec import Placements, Recommender
from stream_rec.outcomes.arms import MOST_ARMS
from stream_rec.outcomes.request_ids import Label, new_request_id
from tests.support.library import differing_arrays, restarted
from tests.support.outcomes import DAY, MINUTE, START, batch_of, counted_in, counted_in_sql, request_id, site_events

A, B = Label("home", "a", "0123abcd", 5000, True).text(), Label("home", "b", "0123abcd", 5000).text()


def fed(events, **options):
    model = Recommender(**options)
    model.apply(batch_of(events))
    return model


def counts(model):
    return counted_in(msgspec.to_builtins(model.report()))


def shown(user, minute, label, items=("x",)):
    event = {"event_type": "impression", "user_id": user, "timestamp": START + minute * MINUTE}
    return event | {"items": items, "request_id": new_request_id(label)}


def did(kind, user, minute, item="x", **rest):
    return {"event_type": kind, "user_id": user, "timestamp": START + minute * MINUTE, "item_id": item, **rest}


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_sql_through_late_events_logins_and_forgets(seed):
    events = site_events(2000, seed)
    expected = counted_in_sql(events)
    assert all(expected["home", "own"].values())
    assert counts(fed(events)) == expected


def test_batching_and_restarts_change_no_bit():
    batch, chance, start = batch_of(site_events(1500, 3)), random.Random(0), 0
    whole, model = Recommender(), Recommender()
    whole.apply(batch)
    while start < len(batch):
        model.apply(batch[start : (start := start + chance.choice([1, 3, 50, 700]))])
        model = restarted(model) if chance.random() < 0.15 else model
    assert differing_arrays(whole, model) == []
    assert restarted(model, train=False).report() == whole.report()


def test_the_sums_of_squares_are_those_of_the_users():
    model = fed(site_events(2000, 4))._model
    users = model.participants.held[model.participants.held["arm"] == 0]
    totals, shown, clicks = model.arms.totals[0], users["impressions"], users["clicks"]
    expected = {"impressions_squared": shown**2, "clicks_squared": clicks**2, "clicks_by_impressions": shown * clicks}
    expected |= {"clickers": clicks > 0, "spenders": users["revenue"] > 0, "revenue_squared": users["revenue"] ** 2}
    for name, values in expected.items():
        assert totals[name].sum() == pytest.approx(values.sum())


def test_evicted_users_count_once_and_can_still_be_forgotten():
    events = [event for event in site_events(2000, 5) if "device" not in str(event)]
    model = fed(events, max_users=128)
    assert model.stats().evicted_users > 500
    assert counts(model) == counted_in_sql(events)


def test_a_forget_leaves_nothing_of_the_user():
    events = [shown("anon", 0, A), did("click", "anon", 1), did("purchase", "ann", 2, revenue=9.0), shown("ann", 3, B)]
    model = fed([*events, did("merge", "ann", 4, "anon")])
    held = model.user("anon").outcomes
    assert (held.logged_impressions, held.logged_events) == (2, 2)
    assert [(each.variant, each.clicks, each.revenue) for each in held.placements] == [("a", 1, 9.0)]
    model.forget("ann")
    model.apply(batch_of(events))
    arrays = model.export().arrays
    for name in (
        "impression_log.entries",
        "event_log.entries",
        "participants.entries",
        "log_heads.entries",
        "arms.totals",
    ):
        assert not arrays[name].view(np.uint8).any(), name


def test_a_rollback_does_not_bring_a_forgotten_user_back():
    model = fed([shown("ann", 0, A), shown("bob", 0, A)])
    earlier = restarted(model)
    model.forget("ann")
    earlier.bury(model.tombstones())
    assert counts(earlier)["home", "a"]["users"] == 1


def test_expired_users_leave_the_tables_and_stay_in_the_totals():
    later = [did("click", f"user-{number}", 5 * 24 * 60 + number) for number in range(100)]
    model = fed([shown("ann", 0, A), *(did("click", f"u{number}", 1) for number in range(40)), *later], user_days=2)
    assert model.user("ann").outcomes.placements == [] and counts(model)["home", "a"]["users"] == 1


def test_purchases_count_until_a_week_after_the_last_list_whatever_a_stray_date_says():
    stray = shown("eve", 0, A) | {"timestamp": int(np.datetime64("now", "ms").astype(int)) + 400 * DAY}
    purchases = [did("purchase", "ann", days * 24 * 60, "y", revenue=1.0) for days in (-1, 6, 8)]
    assert counts(fed([shown("ann", 0, A), stray, *purchases]))["home", "a"]["revenue"] == 1


def test_a_click_with_its_request_id_may_come_before_the_very_first_list():
    list_ = shown("ann", 5, A)
    model = Recommender()
    model.learn(["ann", "ann"], ["x", "y"], [START, START], requests=[list_["request_id"], None])
    model.shown("ann", ["x", "y"], list_["timestamp"], list_["request_id"])
    assert model.report().placements[0].variants[0].rates["click_through"] == 0.5


def test_a_model_with_no_request_ids_holds_nothing():
    model = fed([did("purchase", "ann", 0), shown("ann", 1, A) | {"request_id": ""}, did("click", "ann", 2)])
    assert model.report().placements == []
    assert not len(model._model.log_heads) and not model._model.event_log.state["written"]


def test_junk_ids_are_counted_and_forged_ones_cannot_push_out_an_experiment():
    real = [shown(f"user-{number}", 0, (A, B)[number % 2]) for number in range(10)]
    good = real[0]["request_id"]
    junk = ["7", "é" * 60, "x" * 1000, good[:-1], good.replace("home", "hone"), good.upper(), "." * 50]
    junk.append(new_request_id(Label("home", "third", "0123abcd", 100).text()))
    forged = [shown("eve", 1, Label(f"fake{number}", "v").text()) for number in range(1000)]
    forged.append(shown("eve", 1, Label("<b>\n", "é").text()))
    model = fed([*real, *(real[0] | {"request_id": each} for each in junk), *forged, *real])
    report = model.report()
    assert report.unreadable_request_ids == len(junk) and len(report.placements) <= MOST_ARMS
    assert all(each.placement.isalnum() for each in report.placements)
    assert [(each.users, each.lists) for each in model.report("home").placements[0].variants] == [(5, 10), (5, 10)]


def crowd(first, count, labels):
    template = batch_of([shown("user", 0, label) for label in labels])
    users = pa.array(np.arange(first, first + count)).cast(pa.string())
    return replace(template.take(np.arange(count) % len(labels)), users=users)


def test_when_memory_is_full_a_plain_placement_starts_again_and_then_the_experiment_closes_with_its_result():
    model = Recommender(memory_mb=64, max_users=1000)
    most = int(model._model.outcome_limits.most["participants"])
    model.apply(crowd(0, most // 2, [A, B]))
    model.apply(crowd(0, most // 2 + 100, [Label("cart").text()]))
    cart, home = model.report().placements
    assert cart.variants[0].users <= 101 and not home.closed
    model.apply(crowd(most, most, [A, B]))
    (home,) = model.report("home").placements
    assert home.closed and home.split.ok and most - 101 <= sum(each.users for each in home.variants) <= most
    assert len(model._model.participants) <= 101
    assert model._model.capacity.bytes_held("users") < model._model.capacity.own_bytes("users")


@pytest.mark.parametrize("memory_mb", [64, 1000])
def test_the_logs_survive_a_change_of_memory(memory_mb):
    model = Recommender(memory_mb=300, max_users=30_000)
    for _ in range(int(model._model.impression_log.limits["size"]) // 20_000 + 1):
        model.apply(crowd(0, 20_000, [A, B]))
    model.apply(batch_of([shown("ann", 0, A)]))
    model = restarted(model, model.settings.model_copy(update={"memory_mb": memory_mb}))
    model.apply(batch_of([shown("ann", 0, A, ["y"]), did("click", "ann", 1)]))
    assert counts(model)["home", "a"]["clicks"] == 1


def test_a_model_that_gets_less_memory_closes_its_experiment_and_goes_on_learning():
    model = Recommender(memory_mb=1000, max_users=50_000)
    model.apply(crowd(0, 250_000, [A, B]))
    model = restarted(model, model.settings.model_copy(update={"memory_mb": 64}))
    model.learn(["ann"], ["x"])
    (home,) = model.report().placements
    assert model.knows_user("ann") and home.closed and sum(each.users for each in home.variants) == 250_000
    assert len(model._model.log_heads) <= model._model.impression_log.limits["size"] + 1


def test_changed_shares_begin_a_new_experiment_and_the_old_one_keeps_its_report():
    old, new = (Placements({"home": {"variants": {"a": {"share": share}, "b": {}}}}) for share in (0.9, 0.5))
    model = Recommender()
    for placements, users in ((old, 300), (new, 200), (old, 1)):
        for user in range(users):
            model.shown(user, ["x"], START, request_id(placements, "home", user))
    runs = model.report().placements
    assert [(run.latest, run.split.ok, sum(each.users for each in run.variants)) for run in runs] == [
        (True, True, 200),
        (False, True, 300),
    ]
