"""State folders that release 0.1.0 wrote, beside what it said of them. `scripts/format_fixture.py` made both."""

import errno
import json
import tarfile
import time
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from stream_rec import Snapshot
from stream_rec.cli.main import main
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.simulator import START_MS
from stream_rec.snapshot import arrays
from stream_rec.snapshot.errors import DiskFullError
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.locations import open_store
from tests.support.service import local_settings
from tests.support.states import flip_bit, trainer

MODELS = ["softmax", "full-softmax", "bpr", "logistic", "gramian", "kernel", "geometric"]
HOUR = 3_600_000
LATER = START_MS + 2 * HOUR
"""When ada, bob, cookie, eve and mallory clicked. The rollback of `softmax` skips the second hour from then."""


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Gives a model's state folder and what the release said of it. Its input is in the current folder."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)

    def state_and_expectations(name):
        expected = json.loads((tmp_path / f"{name}.json").read_text())
        expected["settings"]["snapshot.keep_hours"] = 1e6  # the fixture gets older by the day
        return tmp_path / name, expected

    return state_and_expectations


def assert_holds(model, expected):
    assert {user: model.history(user) for user in expected["histories"]} == expected["histories"]
    assert model.titles(list(expected["titles"])) == list(expected["titles"].values())
    for item, vector in expected["item_vectors"].items():
        assert model.item_vector(item) == pytest.approx(vector, abs=1e-4), item
        assert model.item_share(item) == pytest.approx(expected["item_shares"][item], abs=1e-6), item
    for user, vector in expected["user_vectors"].items():
        assert model.user_vector(user) == pytest.approx(vector, abs=1e-4), user


def assert_counts(model, expected):
    assert {name: getattr(model.stats(), name) for name in expected["counts"]} == expected["counts"]
    assert [[each["hash"], each["time"]] for each in model.tombstones()] == expected["tombstones"]


def stored_ledger(state):
    return json.loads(max(state.glob("snapshots/*/manifest.json")).read_text())["snapshot"]["ledger"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("snapshots/*/*")}


@pytest.mark.parametrize("name", MODELS)
def test_a_reader_gives_the_answers_that_the_release_gave(released, name):
    state, expected = released(name)
    snapshot = Snapshot.open(state, follow=None)
    for method, arguments, answer in expected["answers"]:
        # That release chose a short list from fewer candidates, so its items are compared with each other.
        found = getattr(snapshot, method)(**arguments | {"allow": [item for item, _ in answer]})
        assert getattr(snapshot, method)(**arguments)[0].score >= answer[0][1] - 1e-3
        assert [item for item, _ in found] == [item for item, _ in answer], (method, arguments)
        assert dict(found) == pytest.approx(dict(answer), abs=1e-3), (method, arguments)


@pytest.mark.parametrize("name", MODELS)
def test_nothing_is_lost_in_opening_or_in_saving_again_and_the_original_stays(released, name):
    state, expected = released(name)
    original, ledger = contents(state), stored_ledger(state)
    assert_holds(Snapshot.open(state, follow=None), expected)
    for _ in range(2):
        with trainer(state, expected["settings"] | {"snapshot.keep": 5}) as live:
            assert_holds(live.model, expected)
            assert_counts(live.model, expected)
            assert json.loads(msgspec.json.encode(live.learner.ledger)).items() >= ledger.items()
            newest = live.state.folder.names()[-1]
            assert live.save() > newest
        assert_holds(Snapshot.open(state, follow=None), expected)
    newest_original = {path: content for path, content in original.items() if expected["snapshot"] in path.parts}
    assert contents(state).items() >= newest_original.items()


@pytest.mark.parametrize("name", MODELS)
def test_a_trainer_goes_on_learning(released, name):
    state, expected = released(name)
    with trainer(state, expected["settings"]) as live:
        live.step(500)
        stats = live.model.stats()
    assert stats.trained > expected["counts"]["trained"] and not stats.diverged
    assert stats.events == expected["counts"]["events"] + 500


def test_positions_the_dedupe_window_merges_tombstones_and_skipped_stretches_still_apply(released):
    state, expected = released("softmax")
    before = stored_ledger(state)
    rows = [
        f"event-1501,ada,repeated,{LATER + 20}",
        f"new-1,cookie,merged,{LATER + 21}",
        f"new-2,eve,forgotten,{LATER}",
        f"new-3,mallory,forgotten,{LATER + 22}",
        f"new-4,bot,skipped,{LATER + HOUR}",
        f"new-5,bob,gone,{LATER + 23}",
    ]
    Path("more.csv").write_text("\n".join(["id,user_id,item_id,timestamp", *rows, ""]))
    settings = local_settings(expected["settings"] | {"source.overlap": "learn"})  # the state has read a topic too
    sidecar = Sidecar("*.csv", state, settings, until_end=True)
    sidecar.run()
    model, ledger = sidecar.model, sidecar.ledger
    assert (ledger.accepted, ledger.ignored, ledger.skipped_clicks) == (before["accepted"] + 5, {"duplicate": 1}, 1)
    assert ledger.position["offsets"] == {"clicks": {"0": 7, "1": 9}}
    assert model.history("ada") == [*expected["histories"]["ada"], "merged"]
    assert not any(map(model.knows_user, ["eve", "mallory", "bot"]))
    assert not {"gone", "kettle"} & dict(model.trending(1000)).keys()


def test_a_fallback_passes_over_what_the_release_had_rolled_back_and_keeps_its_users_forgotten(released):
    state, expected = released("softmax")
    target, _, newest = Folder(state).names()
    with trainer(state, expected["settings"] | {"snapshot.keep": 5}) as live:
        live.model.forget("bob", LATER + 3 * HOUR)
        migrated = live.save()
    for name in (newest, migrated):
        flip_bit(state / "snapshots" / name / "items.faiss")
    snapshot = Snapshot.open(state, follow=None)
    assert snapshot.name == target and snapshot.history("ada") == expected["histories"]["ada"]
    assert not any(map(snapshot.knows_user, ["eve", "mallory", "bob", "bot"]))


def test_a_rollback_reaches_a_snapshot_of_the_release(released):
    state, expected = released("bpr")
    with trainer(state, expected["settings"]) as live:
        live.step(100)
    result = CliRunner().invoke(main, ["rollback", str(state), "--to", expected["snapshot"]])
    assert result.exit_code == 0, result.output
    assert_holds(Snapshot.open(state, follow=None), expected)


def test_what_the_release_published_serves_a_reader_and_a_trainer_with_a_new_volume(released, tmp_path, place):
    state, expected = released("softmax")
    store = open_store(place["snapshot.publish"], place["snapshot.s3"])
    for path in state.glob("snapshots/*/*"):
        store.write(path.relative_to(state).as_posix(), path)
    snapshot = Snapshot.open(place["snapshot.publish"], follow=None, s3=place["snapshot.s3"])
    assert_holds(snapshot, expected)
    with trainer(tmp_path / "new", expected["settings"] | place) as live:
        assert_counts(live.model, expected)
        migrated = live.save()
    assert snapshot.refresh() and snapshot.name == migrated
    assert_holds(snapshot, expected)
    assert store.manifest(expected["snapshot"]).name in store.names()


def test_a_snapshot_of_the_release_is_published_as_it_is(released, place):
    state, expected = released("bpr")
    with trainer(state, expected["settings"] | place) as live:
        live.state.publish()
    assert_holds(Snapshot.open(place["snapshot.publish"], follow=None, s3=place["snapshot.s3"]), expected)


@pytest.mark.parametrize("forgets", [False, True])
def test_an_old_original_stays_after_the_migration_unless_it_holds_a_forgotten_user(released, monkeypatch, forgets):
    state, expected = released("bpr")
    next_week = Folder(state).manifest(expected["snapshot"]).created + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    with trainer(state, expected["settings"] | {"snapshot.keep_hours": 24}) as live:
        assert not live.state.holds(live.learner.ledger)
        if forgets:
            live.model.forget("bob")
        migrated = live.save()
    assert Folder(state).manifest(migrated).format == 2
    assert Folder(state).names() == ([migrated] if forgets else [expected["snapshot"], migrated])


def test_a_migration_that_finds_the_disk_full_leaves_the_original(released, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    state, expected = released("bpr")
    original = contents(state)
    monkeypatch.setattr(arrays, "write_file", refuse)
    with trainer(state, expected["settings"]) as live, pytest.raises(DiskFullError):
        live.save()
    assert contents(state) == original


def test_stored_titles_and_categories_become_tokens(released):
    state, expected = released("softmax")
    title = expected["titles"]["mug"]  # the kettle has a title too, but is unavailable
    with trainer(state, expected["settings"]) as live:
        live.model.describe("newcomer", title)
        alike = live.model.titles([each.item for each in live.model.similar("newcomer", 1)])
    assert alike == [title]
