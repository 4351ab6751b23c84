"""A setting on the command line is honoured or refused. From a file or the environment, each command takes its own."""

import json

import pytest
from click.testing import CliRunner

from stream_rec.cli.applicable import HONOURED, refuse_inapplicable
from stream_rec.cli.main import main
from stream_rec.errors import InputError
from stream_rec.settings.declarations import declarations, section_of
from stream_rec.settings.root import Settings
from tests.support.service import Command, get
from tests.support.states import trainer

KEYS = [key for key, field in declarations(Settings) if section_of(field) is None]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings") / "state"
    with trainer(folder) as live:
        live.step(5000)
        live.model.learn(["ada"], ["mug"])
        live.step()
    return folder


def run(*arguments, env=None):
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


def items(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)["items"]


@pytest.mark.parametrize("command", ["recommend", "trending"])
def test_a_query_honours_repeats_from_a_flag_a_shared_file_and_the_environment(state, tmp_path, command):
    (shared := tmp_path / "all.toml").write_text("[model]\nrepeats = true\nnegatives = 4\n[snapshot]\nevery = 9")
    query = command, state, "--user=ada", "--allow=mug"
    assert items(*query) == []
    assert items(*query, "--set=model.repeats=true")
    assert items(*query, "--config", shared)
    assert items(*query, env={"STREAM_REC_MODEL__REPEATS": "true", "STREAM_REC_HTTP__AUTH": "false"})
    assert items(*query, "--set=model.repeats=true", "--exclude-seen") == []


def test_a_query_honours_long_tail_and_blend(state):
    query = "recommend", state, "--user=user-1"
    assert items(*query, "--set=model.long_tail=1") == items(*query, "--long-tail=1") != items(*query)
    assert items(*query, "--set=model.blend=false") != items(*query)


def test_a_replica_answers_as_the_query_command_does_under_the_same_settings(state):
    settings = "--set=model.repeats=true", "--set=model.long_tail=0.5", "--set=model.blend=false"
    with Command("serve", state, *settings) as replica:
        served = get(replica.wait_ready().address, "/v1/recommend", user="user-1").json()["items"]
    assert served == items("recommend", state, "--user=user-1", *settings)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("recommend {state} --set model.negatives=4", "model.negatives has no effect on `recommend`; it applies to"),
        ('similar {state} --item mug --set model={{"seed":1}}', "model.seed has no effect"),
        ("trending {state} --set model.dim=32", "the stored model has dim = 64"),
        ("vector {state} --item mug --set model.long_tail=1", "no effect on `vector`"),
        ("inspect {state} --set model.repeats=true", "no effect on `inspect`"),
        ("rollback {state} --set model.max_users=100", "no effect on `rollback`"),
        ("check {state}/absent --set model.repeats=true", "no effect on `check`"),
        ("evaluate {state}/absent --set snapshot.every=1", "no effect on `evaluate`"),
        ("serve {state} --set snapshot.every=1", "no effect on `serve`"),
        ("serve {state} --set source.mapping.preset=segment", "without --source"),
        ("demo --set snapshot.publish={state}/copy", "no effect on `demo`"),
        ("demo --set source.mapping.user=who", "without FILE"),
        ("run - --state {state} --set snapshot.follow_seconds=1", "it applies to `serve`"),
        ("inspect {state} --set model.repeat=true", "did you mean model.repeats?"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_in_one_line(state, line, expected):
    result = run(*line.format(state=state).split())
    assert result.exit_code == 1 and expected in result.stderr and len(result.output.splitlines()) == 1


def test_every_command_declares_real_settings_and_every_setting_has_a_command():
    assert sorted(HONOURED) == sorted(main.list_commands(None))
    assert {each for honoured in HONOURED.values() for each in honoured} <= {key for key, _ in declarations(Settings)}
    for key in KEYS:
        try:
            refuse_inapplicable("run", {}, {key: 1})
        except InputError:
            refuse_inapplicable("serve", {"source": None}, {key: 1})
