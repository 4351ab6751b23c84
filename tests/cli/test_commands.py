import json
import os
import pty
import re
import shlex
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from stream_rec import Snapshot
from stream_rec.cli.main import main
from stream_rec.simulator import Shop
from tests.support.service import ANY_PORTS, Command, messages
from tests.support.states import flip_bit, trainer

HOSTILE = "evil\x1b[2J\nline"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "state"
    with trainer(folder) as live:
        live.model.learn(["ada", "ada", "bob", "bob", "bob"], ["007", "mug", "007", "pan", HOSTILE])
        live.model.describe("pan", title="Copper pan", categories=["kitchen"])
        live.step(), live.step()
    return folder


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "ask"),
    [
        ("recommend --user ada -k 5", lambda model: model.recommend("ada", 5)),
        ("recommend --recent 007 --recent pan", lambda model: model.recommend(recent=["007", "pan"])),
        ("recommend --user ada --recent pan", lambda model: model.recommend("ada", recent=["pan"])),
        ("recommend --user ada --category kitchen", lambda model: model.recommend("ada", categories=["kitchen"])),
        ("recommend --user ada --long-tail 1", lambda model: model.recommend("ada", long_tail=1)),
        (
            "recommend --user ada --allow mug --allow pan --deny pan --include-seen",
            lambda model: model.recommend("ada", allow=["mug"], include_seen=True),
        ),
        ("similar --item 007 -k 3", lambda model: model.similar("007", 3)),
        ("trending --user bob", lambda model: model.trending(user="bob")),
        ("rank mug pan --recent 007", lambda model: model.rank(["mug", "pan"], recent=["007"])),
    ],
)
def test_a_query_gives_what_the_library_gives(state, line, ask):
    command, *options = line.split()
    expected = ask(Snapshot.open(state, follow=None))
    printed = json.loads(run(command, state, *options, "--json").stdout)
    assert expected and printed.pop("request_id").startswith("direct.")
    assert printed == {
        "cursor": expected.cursor,
        "items": [{"item": item, "score": score} for item, score in expected],
        "personal": expected.personal,
        "snapshot": expected.snapshot,
    }


def test_many_users_get_an_answer_each(state):
    answers = json.loads(run("recommend", state, "--user=ada", "--user=nobody", "--json").stdout)["answers"]
    assert [answer["personal"] for answer in answers] == [True, False]


def test_vectors_are_the_librarys(state):
    snapshot = Snapshot.open(state, follow=None)
    for option, expected in (("--item=pan", snapshot.item_vector("pan")), ("--user=ada", snapshot.user_vector("ada"))):
        assert json.loads(run("vector", state, option, "--json").stdout) == {"vector": expected.tolist()}


def test_plain_output_has_titles_and_one_harmless_line_an_item(state):
    lines = run("rank", state, "pan", HOSTILE, "--titles").stdout.splitlines()
    assert sorted(line.split(maxsplit=1)[1] for line in lines) == ["evil\\x1b[2J\\nline", "pan  Copper pan"]


def test_inspect_describes_the_newest_sound_snapshot_and_names_a_damaged_one(tmp_path):
    with trainer(tmp_path) as live:
        good, stats, bad = live.step(), live.model.stats(), live.step()
    flip_bit(tmp_path / "snapshots" / bad / "items.faiss")
    report = json.loads(run("inspect", tmp_path, "--json").stdout)
    expected = {"snapshot": good, "events": 1000, "rejected": 0, "users": stats.users, "items": stats.items}
    assert expected.items() <= report.items() and report["offsets"] == {"clicks": {"0": 1000}}
    assert f"damaged   {bad}: items.faiss fails its checksum" in run("inspect", tmp_path).stdout


def test_inspect_shows_a_stretch_that_is_skipped_for_good(tmp_path):
    with trainer(tmp_path) as live:
        live.step(), live.step()
    assert run("rollback", tmp_path, "--skip", "2024-05-01", "9999-12-31T23:00-05:00").exit_code == 0
    assert "from 2024-05-01T00:00:00+00:00 up to 10000-01-01T04:00:00+00:00" in run("inspect", tmp_path).stdout


def test_a_model_in_which_nothing_expires_can_be_read_back(tmp_path):
    (log := tmp_path / "clicks.csv").write_text("user_id,item_id\nada,mug\n")
    with Command("run", log, "--state", tmp_path, "--set=model.user_days=inf", "--set=model.item_days=inf") as command:
        assert command.process.wait() == 0, command.log()
    assert "mug" in run("trending", tmp_path).stdout


def test_a_run_learns_parquet_times_that_have_nanoseconds(tmp_path):
    """In a process of its own, where Arrow has no pandas to hand them to."""
    times = pa.array([1_700_000_000_123_456_789] * 2, pa.timestamp("ns"))
    table = pa.table({"user_id": ["ada", None], "item_id": ["mug", "pan"], "timestamp": times})
    pq.write_table(table, log := tmp_path / "clicks.parquet")
    with Command("run", log, "--state", tmp_path) as command:
        assert command.process.wait() == 0, command.log()
    summary = json.loads(run("inspect", tmp_path, "--json").stdout)
    assert (summary["events"], summary["rejected"]) == (1, 1)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("recommend {state}/absent --user ada", "holds no complete snapshot"),
        ("inspect {state}/absent", "holds no complete snapshot"),
        ("vector {state} --item unheard-of", "unheard-of"),
        ("recommend {state} -k -1", "k"),
        ("run - --state {state} --set snapshot.evry=1", "did you mean snapshot.every?"),
        ("run - --state {state} --snapshot-every soon", "setting snapshot.every"),
    ],
)
def test_a_mistake_gets_one_line(state, line, expected):
    result = run(*line.format(state=state).split())
    assert result.exit_code == 1 and expected in result.stderr and len(result.output.splitlines()) == 1


def test_help_lists_every_command_and_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "stream_rec", "--help"], capture_output=True, text=True, check=True
    )
    assert all(f"\n  {name} " in shown.stdout for name in ("demo", "run", "serve", "inspect", "evaluate", "check"))
    assert not re.findall(r"\b(numpy|numba|pydantic|pyarrow|confluent_kafka)\b", shown.stderr)


def test_a_run_in_a_terminal_shows_progress(tmp_path):
    (tmp_path / "clicks.jsonl").write_bytes(b"\n".join(messages(Shop().clicks(3000))))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [sys.executable, "-m", "stream_rec", "run", tmp_path / "clicks.jsonl", "--state", tmp_path / "state"]
    with subprocess.Popen(
        [*command, *(f"--set={key}={at}" for key, at in ANY_PORTS.items())], stderr=terminal
    ) as child:
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                shown += chunk
    assert child.returncode == 0 and b"learning" in shown and b"3.00k" in shown
    assert b"of 3,000 events" in shown


def test_the_query_examples_in_the_docs_run(state, monkeypatch):
    monkeypatch.chdir(state.parent)
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    examples = re.findall(r"^stream-rec ((?:recommend|similar|trending|rank|vector|inspect) .*)$", page, re.MULTILINE)
    assert len(examples) >= 6
    for example in examples:
        result = run(*shlex.split(example, comments=True))
        assert result.exit_code == 0 and result.stdout, example


def test_rank_marks_what_is_sold_out(tmp_path):
    with trainer(tmp_path) as live:
        live.model.describe("pan", available=False)
        live.step()
    assert run("rank", tmp_path, "pan", "mug").stdout.splitlines()[1].split()[1:] == ["pan", "(unavailable)"]
    items = json.loads(run("rank", tmp_path, "pan", "mug", "--json").stdout)["items"]
    assert [(each["item"], each.get("available")) for each in items] == [("mug", None), ("pan", False)]


def test_inspect_shows_what_was_evicted_and_what_a_lowered_setting_expired_with_no_new_event(tmp_path):
    log = tmp_path / "clicks.csv"
    log.write_text("user_id,item_id,timestamp\n" + "".join(f"u{n},i{n % 7},{10**9 + 86400 * n}\n" for n in range(400)))
    for setting in ("model.max_users=300", "model.user_days=30"):
        with Command("run", log, "--state", tmp_path / "state", f"--set={setting}") as command:
            assert command.process.wait() == 0, command.log()
    report = json.loads(run("inspect", tmp_path / "state", "--json").stdout)
    evicted, expired = report["evicted"]["users"], report["expired"]["users"]
    assert evicted >= 100 and report["users"] <= 30 + 16 + 1 and evicted + expired + report["users"] == 400
    assert f"expired   {expired} users and 0 items, for age" in run("inspect", tmp_path / "state").stdout
