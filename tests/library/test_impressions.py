"""Shown lists: what is counted and learnt from them, and that they keep the model's promises."""

from itertools import pairwise

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.errors import InputError
from stream_rec.events import Kind
from stream_rec.signals.click_rates import MEMORIES
from tests.support.library import START, Event, batch_of, clubs, differing_arrays, holds_text, names, restarted

DAY = 86_400_000
CLUB = [f"0-{number}" for number in range(20)]


def tick(model, time):
    """Moves the stream's clock, which takes the clicks of several users."""
    model.learn([f"clock-{number}" for number in range(4)], ["clock"] * 4, [time] * 4)


def shop(**settings):
    model = clubs(Recommender(**settings))
    model.learn(["ann", "bob"], CLUB[:1] * 2, [START] * 2)
    tick(model, START)
    return model


def place(model, user, item):
    return names(model.recommend(user, 80)).index(item)


def shown_rows(user, items, time):
    return [Event(Kind.SHOWN, user, item, time, at) for at, item in enumerate(items, 1)]


def site(lists, attention, chances=None, seed=0):
    """Lists of eight of 40 items in a random order. Users click elsewhere too, where all items are alike."""
    draw, events = np.random.default_rng(seed), []
    chances = np.full(40, 0.15) if chances is None else chances
    for number in range(lists):
        user, time, items = f"user-{draw.integers(lists // 3)}", START + 60_000 * number, draw.permutation(40)[:8]
        events.append(Event(Kind.CLICK, user, f"item-{draw.integers(40)}", time))
        events += shown_rows(user, [f"item-{item}" for item in items], time)
        clicked = items[draw.random(8) < chances[items] * attention]
        events += [Event(Kind.CLICK, user, f"item-{item}", time + 1000) for item in clicked]
    return events


def fed(events, **settings):
    model = Recommender(**settings)
    model.apply(batch_of(events))
    return model


def counts(model, item):
    return model._model.click_rates.rows[model._ranker().item_rows([item])[0]]


def test_what_a_user_keeps_ignoring_sinks_for_that_user_alone_and_comes_back_in_time():
    model = shop()
    first = names(model.recommend("ann"))[0]
    for _ in range(10):
        model.shown("ann", [first], START)
    assert place(model, "ann", first) >= 15
    assert names(model.rank(CLUB[1:], "ann"))[-1] == first
    assert place(model, "bob", first) < 10
    tick(model, START + 30 * DAY)
    assert place(model, "ann", first) < 10


def test_a_click_clears_what_was_ignored():
    model = shop(repeats=True)
    for _ in range(10):
        model.shown("ann", [CLUB[5]], START)
    model.learn(["ann"], [CLUB[5]], [START])
    assert [(each.item, each.ignored) for each in model.user("ann").shown] == [(CLUB[5], 0)]


def test_what_is_held_on_a_user_lists_what_they_were_shown():
    model = shop()
    model.shown("ann", CLUB[1:3], START)
    model.shown("ann", [CLUB[3], CLUB[1], CLUB[3]], START)
    held = model.user("ann").shown
    assert model.stats().impressions == 5
    assert [(each.item, each.place) for each in held] == [(CLUB[2], 2), (CLUB[3], 1), (CLUB[1], 2)]
    assert [each.ignored for each in held] == pytest.approx([0.71, 1, 1.71], abs=0.02)
    assert held[0].time.timestamp() == START // 1000


def test_trending_takes_no_notice_of_impressions():
    model = shop()
    before = model.trending(user="ann")
    model.shown("ann", names(before), START)
    assert model.trending(user="ann") == before


@pytest.mark.parametrize("power", [0, 1])
def test_the_attention_that_places_get_is_learnt_from_the_stream(power):
    attention = np.arange(1.0, 9) ** -power
    learnt = fed(site(6000, attention))._model.click_rates.state["attention"][:8]
    assert np.abs(np.log(learnt / attention)).max() < 0.35


def test_of_items_with_as_many_clicks_the_one_that_needed_fewer_impressions_comes_first():
    draw, events = np.random.default_rng(0), []
    shares = np.repeat([4.0, 1.0], 20) / 100
    for number in range(15_000):
        user, time = f"user-{number}", START + 60_000 * number
        items = draw.choice(40, 4, replace=False, p=shares)
        events += [Event(Kind.CLICK, user, "door", time), *shown_rows(user, [f"item-{item}" for item in items], time)]
        events += [
            Event(Kind.CLICK, user, f"item-{item}", time) for item in items if draw.random() < 0.002 / shares[item]
        ]
    rarely_shown = {f"item-{item}" for item in range(20, 40)}
    with_lists, without = fed(events), fed([event for event in events if event.kind == Kind.CLICK])
    assert len(rarely_shown & set(names(with_lists.recommend(recent=["door"])))) >= 18
    assert len(rarely_shown & set(names(with_lists.rank([f"item-{item}" for item in range(40)], k=20)))) >= 18
    assert len(rarely_shown & set(names(without.recommend(recent=["door"])))) <= 15


def test_counts_decay_by_the_clock_as_the_formula_says():
    model, shown_at = shop(), [0, 600, 4000, 90_000]
    model.learn([f"reader-{at}" for at in shown_at], CLUB[4:8], [START] * 4)
    for at in shown_at:
        tick(model, START + 1000 * at)
        model.shown(f"reader-{at}", [CLUB[3]], START + 1000 * at)
    model.learn([f"reader-{shown_at[-1]}", "reader-0"], [CLUB[3]] * 2, [START + 1000 * shown_at[-1]] * 2)
    expected = np.exp((np.array(shown_at) - shown_at[-1]) / np.array(MEMORIES)[:, None]).sum(axis=1)
    held = counts(model, CLUB[3])
    assert held["impressions"] == 4
    assert held["exposure"] == pytest.approx(expected, rel=1e-3)
    assert held["clicks"] == pytest.approx(np.ones(4), rel=1e-3), "a click a day after its impression is not credited"


def test_a_list_that_arrives_after_the_click_on_it_is_credited():
    model = shop()
    model.learn(["ann"], [CLUB[2]], [START + 5000])
    model.shown("ann", CLUB[1:4], START + 1000)
    assert [counts(model, item)["clicks"][-1] > 0.5 for item in CLUB[1:4]] == [False, True, False]


@pytest.mark.parametrize(("on_time", "late", "seconds", "clicks"), [(0, 3, 5, 1), (1, 2, 5, 1), (0, 1, 7200, 0)])
def test_late_lists_credit_a_click_once_and_only_within_the_hour(on_time, late, seconds, clicks):
    model = shop()
    for _ in range(on_time):
        model.shown("ann", CLUB[1:4], START)
    model.learn(["ann"], [CLUB[2]], [START + 1000 * seconds])
    for _ in range(late):
        model.shown("ann", CLUB[1:4], START + 1000)
    assert counts(model, CLUB[2])["clicks"][-1] == pytest.approx(clicks, abs=0.2)


@pytest.mark.parametrize("bots", ["one that has clicked", "fresh ids"])
def test_a_flood_of_impressions_does_not_sink_an_item_for_everyone(bots):
    model = fed(site(3000, 1))
    first = names(model.recommend("user-1"))[0]
    before = dict(model.recommend("user-1", 40))
    ids = ["user-2"] * 20_000 if bots == "one that has clicked" else [f"bot-{number}" for number in range(20_000)]
    model.apply(batch_of([Event(Kind.SHOWN, bot, first, START + 180_000_000, 1) for bot in ids]))
    assert counts(model, first)["impressions"] > 20_000
    assert dict(model.recommend("user-1", 40))[first] > before[first] - 0.2


def test_an_impression_makes_no_item_known():
    model = shop()
    model.shown("ann", ["banner", CLUB[1]], START)
    assert "banner" not in names(model.recommend("ann", 1000))


def test_a_forget_erases_the_impressions_and_refuses_them_again():
    model = shop()
    model.shown("only-looked", CLUB, START + 1000)
    model.shown("bob", CLUB[:3], START + 1000)
    bobs = model.recommend("bob")
    model.forget("only-looked")
    model.shown("only-looked", CLUB, START + 1000)
    assert not holds_text(model, "only-looked")
    assert model.recommend("bob") == bobs
    model.forget("bob")
    assert not model._model.impressions.logs[:2].view(np.uint8).any()


@pytest.mark.parametrize("own_lists", [0, 3])
def test_a_merge_joins_the_impressions(own_lists):
    merged, direct = shop(), shop()
    for number in range(6):
        merged.shown("ann" if number < own_lists else "phone", CLUB[number : number + 4], START)
        direct.shown("ann", CLUB[number : number + 4], START)
    merged.merge("phone", "ann", START)
    assert merged._model.impressions.state["count"] == 1
    assert dict(merged.recommend("ann", 19)) == pytest.approx(dict(direct.recommend("ann", 19)), abs=0.15)
    assert dict(merged.recommend("ann", 19)) != pytest.approx(dict(shop().recommend("ann", 19)), abs=0.5)


def test_batching_and_a_restart_change_no_bit_through_evictions_forgets_and_merges():
    events, draw = site(900, 1), np.random.default_rng(1)
    for at in sorted(draw.integers(0, len(events), 60), reverse=True):
        other = f"user-{draw.integers(300)}" if at % 2 else ""
        events.insert(at, Event(Kind.MERGE if other else Kind.FORGET, events[at].user, other, events[at].time))
    limits, batch = {"max_users": 100, "max_items": 36}, batch_of(events)
    whole, pieces = fed(events, **limits), Recommender(**limits)
    cuts = [0, *sorted(draw.integers(0, len(events), 1500)), len(events)]
    for number, (start, stop) in enumerate(pairwise(cuts)):
        pieces.apply(batch[start:stop])
        pieces = pieces if number % 300 else restarted(pieces)
    assert whole._model.click_model.state["steps"] > 100
    assert min(whole.stats().evicted_users, whole.stats().evicted_items) > 0
    assert differing_arrays(whole, pieces) == []
    own = whole._model.impressions
    count = int(own.state["count"])
    assert own.rows["log"][own.logs["user"][:count]].tolist() == list(range(1, count + 1))


def test_the_logs_stay_within_their_limit_and_those_who_click_keep_theirs():
    model = shop()
    own = model._model.impressions
    own.limit["logs"] = 50
    model.shown("ann", CLUB[1:3], START)
    anns = names(model.recommend("ann"))
    model.apply(batch_of([Event(Kind.SHOWN, f"bot-{number}", CLUB[9], START, 1) for number in range(2000)]))
    assert own.state["count"] == 50
    assert names(model.recommend("ann")) == anns != names(shop().recommend("ann"))


def test_a_replica_counts_impressions_and_trains_nothing():
    replica = restarted(shop(), train=False)
    first = names(replica.recommend("ann"))[0]
    for _ in range(10):
        replica.shown("ann", [first, CLUB[0]], START)
    replica.learn(["ann"], [CLUB[0]], [START])
    assert place(replica, "ann", first) >= 10
    assert replica._model.click_model.state["steps"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ann", "kettle"), "must be a list"),
        (("ann", ["kettle", None]), "an id must be text"),
        (("", ["kettle"]), "the user at position 0 is missing"),
        (("ann", range(1001)), "1000 at most"),
        (("ann", ["kettle"], "noon"), "timestamps must be"),
        (("ann", ["kettle"], None, 7), "a request id must be"),
    ],
)
def test_a_bad_list_is_refused_and_changes_nothing(arguments, message):
    model = Recommender()
    with pytest.raises(InputError, match=message):
        model.shown(*arguments)
    model.shown("ann", [])
    assert differing_arrays(model, Recommender()) == []
