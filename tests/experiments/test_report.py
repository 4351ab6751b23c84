import random

import msgspec
import pytest

from stream_rec import Placements, Recommender
from stream_rec.experiments.schema import Lift
from stream_rec.experiments.text import lines_of
from stream_rec.experiments.verdicts import judge_variant
from stream_rec.metrics import Metrics
from tests.support.outcomes import DAY, START, batch_of, request_id
from tests.support.serving import client_for, serving

PLACEMENTS = Placements({"home": {"variants": {"ours": {}, "own": {"holdout": True}}}})


def experiment(users, click_chances, logged=1.0):
    """Five days. The site logs that share of its own lists."""
    chance, events, model = random.Random(0), [], Recommender()
    for user in range(users):
        request, event = (
            request_id(PLACEMENTS, "home", user),
            {"user_id": str(user), "timestamp": START + 5 * DAY * user // users},
        )
        variant = request.split(".")[1]
        if variant == "ours" or chance.random() < logged:
            events.append(event | {"event_type": "impression", "items": ["x", "y"], "request_id": request})
        if chance.random() < click_chances[variant]:
            events.append(event | {"event_type": "click", "item_id": "x"})
        if chance.random() < 0.1:
            events.append(event | {"event_type": "purchase", "item_id": "z", "revenue": chance.expovariate(0.02)})
    model.apply(batch_of(events))
    return model


@pytest.fixture(scope="module")
def won():
    return experiment(5000, {"ours": 0.3, "own": 0.2})


def test_a_better_variant_is_named_with_its_lift_and_each_days_standing(won):
    (home,) = won.report().placements
    own, ours = home.variants
    assert (home.verdict, home.winner, home.control, ours.verdict) == ("winner", "ours", "own", "better")
    assert home.summary.startswith("ours beats own: click-through +")
    assert home.summary.endswith("No clear difference in conversion or revenue per user.")
    assert 0 < ours.lifts["click_through"].low < 0.5 < ours.lifts["click_through"].high
    assert own.rates["conversion"] == pytest.approx(0.1, abs=0.02) and own.credited_purchases == 0
    assert [str(day.day) for day in ours.days] == [f"2023-11-{day}" for day in range(15, 20)]
    users = [one.users + other.users for one, other in zip(own.days, ours.days, strict=True)]
    assert users == pytest.approx([1000, 2000, 3000, 4000, 5000], abs=120)
    assert [len(won.report(days=days).placements[0].variants[0].days) for days in (1, 2)] == [1, 2]
    assert "+" in next(line for line in lines_of(won.report()) if line.split()[:1] == ["lift"])


@pytest.mark.parametrize(
    ("users", "ours", "logged", "verdict", "winner", "words"),
    [
        (1, 0.9, 1, "too early", None, "not every variant"),
        (150, 0.9, 1, "too early", None, "Too early to tell ours from own."),
        (3000, 0.2, 1, "too early", None, "Too early to tell ours from own."),
        (3000, 0.05, 1, "winner", "own", "ours loses to own"),
        (3000, 0.9, 0.7, "split mismatch", None, "no result can be trusted"),
        (300, 0.9, 0, "split mismatch", None, "50.0% were never logged"),
    ],
)
def test_verdicts(users, ours, logged, verdict, winner, words):
    (home,) = experiment(users, {"ours": ours, "own": 0.2}, logged).report().placements
    assert (home.verdict, home.winner, home.split.ok) == (verdict, winner, logged == 1) and words in home.summary


def test_more_clicks_and_less_revenue_is_mixed_and_only_narrow_intervals_are_no_difference():
    rates = {"click_through": 0.1, "conversion": None, "revenue_per_user": 1.0}
    gain, loss, narrow = Lift(0.2, 0.1, 0.3), Lift(-0.2, -0.3, -0.1), Lift(0, -0.01, 0.01)
    for revenue, clicks, verdict in (
        (loss, gain, "mixed"),
        (narrow, narrow, "no difference"),
        (None, narrow, "too early"),
    ):
        assert (
            judge_variant(rates, {"click_through": clicks, "conversion": None, "revenue_per_user": revenue}) == verdict
        )


def test_http_gives_the_report_and_each_answers_request_id_and_variant(won):
    with serving(lambda: won, placements=PLACEMENTS) as server, client_for(server.address) as client:
        assert client.get("/v1/report").json() == msgspec.json.decode(msgspec.json.encode(won.report()))
        assert client.get("/v1/report?placement=cart").json()["placements"] == []
        plain = client.get("/v1/recommend?user=1").json()
        answers = [client.get(f"/v1/placements/home?user={user}").json() for user in range(20)]
    assert plain["request_id"].startswith("direct.") and "variant" not in plain
    kinds = {(each["variant"], each["holdout"], bool(each["items"]), each["request_id"][:9]) for each in answers}
    assert kinds == {("ours", False, True, "home.ours"), ("own", True, False, "home.own.")}


def test_metrics_have_only_the_variants_that_the_settings_name(won):
    metrics, ours = Metrics(), won.report().placements[0].variants[1]
    metrics.report_ready(won.report(days=1), PLACEMENTS.variants())
    values = metrics.read()
    assert values["placement_users"]["home", "ours"] == ours.users
    assert values["experiment_lift_ratio"]["home", "ours", "click_through", "low"] == ours.lifts["click_through"].low
    assert values["experiment_verdict"] == {("home", "own", "control"): 1, ("home", "ours", "better"): 1}
    metrics.report_ready(won.report(days=1), Placements({"home": {}}).variants())
    assert not metrics.read()["placement_users"]
