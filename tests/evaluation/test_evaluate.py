import json

import pytest
from click.testing import CliRunner

from stream_rec.cli.main import main
from stream_rec.simulator import Shop
from tests.support.click_logs import write_log


@pytest.fixture(scope="module")
def shop_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "shop.parquet"
    write_log(path, Shop(users=2000, items=1000), 40_000)
    return path


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def scores(*arguments):
    result = evaluate(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["scores"]


def csv(tmp_path, pairs):
    path = tmp_path / "clicks.csv"
    path.write_text("user_id,item_id\n" + "".join(f"{user},{item}\n" for user, item in pairs))
    return path


def test_configurations_and_baselines_answer_the_same_questions(shop_log):
    found = scores(shop_log, "--questions", 600, "--compare", "seed=3,model.negatives=4")
    assert list(found["all"]) == ["stream-rec", "seed=3,model.negatives=4", "trending", "co-visit"]
    assert {each["questions"] for each in found["all"].values()} == {600}
    assert found["all"]["stream-rec"] != found["all"]["seed=3,model.negatives=4"]
    assert found["all"]["stream-rec"]["hit_rate"]["value"] > found["all"]["trending"]["hit_rate"]["value"] + 0.1
    for halves in [("new users", "returning users"), ("head items", "tail items")]:
        counts = [found[segment]["trending"]["questions"] for segment in halves]
        assert sum(counts) == 600 and min(counts) > 0


def test_a_click_is_not_learnt_before_it_is_asked_about(tmp_path):
    every_item_once = csv(tmp_path, [(number % 7, f"item{number}") for number in range(300)])
    assert {each["hit_rate"]["value"] for each in scores(every_item_once)["all"].values()} == {0}


def test_stale_snapshots_cost_less_with_live_histories(shop_log):
    found = scores(shop_log, "--questions", 1000, "--snapshot-every", 3600)["all"]
    live, follower, frozen = (
        found[f"stream-rec{reader}"]["hit_rate"]["value"]
        for reader in ("", ", snapshots + live histories", ", snapshots alone")
    )
    assert follower > live - 0.03
    assert follower > frozen + 0.1


def test_the_table_and_the_chart_name_every_contestant(shop_log, tmp_path):
    result = evaluate(shop_log, "--limit", 5000, "--questions", 500, "-k", 5, "--chart", tmp_path / "chart.svg")
    assert result.output.startswith("5,000 clicks")
    assert "hit@5" in result.output and "nDCG@5" in result.output and "±" in result.output
    for name in ("stream-rec", "trending", "co-visit"):
        assert name in result.output and name in (tmp_path / "chart.svg").read_text()


def test_a_log_too_large_for_memory_is_cut_short_with_a_warning(shop_log, monkeypatch, caplog):
    monkeypatch.setattr("stream_rec.evaluation.log.memory_limit", lambda: 1 << 20)
    clicks = json.loads(evaluate(shop_log, "--questions", 10, "--json").stdout)["clicks"]
    assert clicks < 40_000
    assert f"only the first {clicks:,} events fit" in caplog.text


def test_with_repeats_on_repeated_clicks_are_asked_and_found(tmp_path):
    loyal = csv(tmp_path, [(number % 50, number % 50) for number in range(1000)])
    assert "new to its user" in evaluate(loyal).output
    found = scores(loyal, "-k", 3, "--set", "model.repeats=true")["all"]
    assert found["stream-rec"]["hit_rate"]["value"] > 0.9
    assert found["co-visit"]["hit_rate"]["value"] > 0.9


def test_a_log_of_one_click_gives_nulls_where_nothing_can_be_said(tmp_path):
    found = scores(csv(tmp_path, [("u", "a")]))
    assert found["all"]["trending"]["hit_rate"] == {"value": 0, "error": None}
    assert found["returning users"]["trending"]["hit_rate"]["value"] is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--compare", "los=bpr"], "did you mean model.loss"),
        (["--compare", "loss=gramian,sampler=uniform"], "draws no negatives"),
        (["--compare", "bpr"], "--compare takes KEY=VALUE"),
        (["--chart", "chart.doc"], ".png"),
        (["--chart", "absent/chart.png"], "no folder"),
        (["--snapshot-every", "60"], "needs the events' times"),
        (["--warm-up", "nan"], "--warm-up"),
    ],
)
def test_a_request_that_cannot_be_met_gets_one_line_with_the_cause(tmp_path, arguments, cause):
    result = evaluate(csv(tmp_path, [("u", "a"), ("u", "b")]), *arguments)
    assert result.exit_code == 1
    assert cause in result.output and result.output.count("\n") == 1
