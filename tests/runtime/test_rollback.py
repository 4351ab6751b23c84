import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from stream_rec import Snapshot
from stream_rec.cli.main import main
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.folder import Folder
from tests.support.broker import eventually
from tests.support.service import get, local_settings, message, running
from tests.support.states import files_holding, flip_bit, trainer

NOON = 1_704_110_400_000  # 2024-01-01T12:00Z


def rollback(*arguments):
    return CliRunner().invoke(main, ["rollback", *map(str, arguments)])


def test_readers_follow_a_rollback_and_forgotten_users_stay_forgotten(tmp_path):
    state, published = tmp_path / "state", tmp_path / "published"
    with trainer(state, {"snapshot.publish": str(published)}) as live:
        live.model.learn(["ada-lovelace"], ["a"], [NOON])
        user = live.learn()[0]
        target, history = live.save(), live.model.history(user)
        live.model.forget("ada-lovelace", NOON + 1)
        live.step(), live.step()
    readers = [Snapshot.open(place, follow=None) for place in (state, published)]
    assert f"rolled back to {target}" in rollback(state, "--to", 1, f"--set=snapshot.publish={published}").output
    for reader in readers:
        assert reader.refresh() and reader.manifest.ledger.accepted == 1000
        assert (reader.history(user), reader.history("ada-lovelace")) == (history, [])
    assert files_holding(state / "snapshots" / readers[0].name, "ada-lovelace") == []
    with trainer(state) as resumed:
        resumed.model.learn(["ada-lovelace"], ["b"], [NOON])
        assert not resumed.model.knows_user("ada-lovelace")


def test_a_running_trainer_rolls_back_and_replays_all_but_the_skipped_clicks(broker, topic, tmp_path):
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings())
    with running(sidecar):
        (target,) = eventually(Folder(tmp_path).names)
        victim = sidecar.model.trending()[0].item
        later = [message("ada", "a", NOON - 1), message("eve", "a", NOON - 1)]
        later += [message("bot", victim, NOON), message("eve", None, NOON + 1, "forget")]
        broker.produce(topic, [*later, message("ada", "b", NOON + 3_600_000)], keys=["one partition"] * 5)
        eventually(lambda: sidecar.ledger.accepted == 2005)
        assert sidecar.model.knows_user("bot")
        result = rollback(tmp_path, "--to", target, "--skip", "2024-01-01T12:00Z", "2024-01-01T13:00Z")
        assert result.exit_code == 0, result.output
        eventually(lambda: sidecar.ready.is_set() and sidecar.model.history("ada") == ["a", "b"])
        assert not sidecar.model.knows_user("bot") and not sidecar.model.knows_user("eve")
        assert (sidecar.ledger.accepted, sidecar.ledger.skipped_clicks) == (2005, 1)
        assert get(sidecar.servers.address, "/v1/trending").is_success


def test_without_replay_the_old_model_goes_on_from_the_newest_offsets(tmp_path):
    with trainer(tmp_path) as live:
        live.step()
        events = live.model.stats().events
        live.step()
    assert rollback(tmp_path, "--no-replay").exit_code == 0
    with trainer(tmp_path) as resumed:
        assert (resumed.model.stats().events, resumed.learner.ledger.position) == (events, live.learner.ledger.position)


def test_a_fallback_after_a_rollback_passes_over_the_abandoned_snapshots(tmp_path):
    with trainer(tmp_path) as live:
        target, _ = live.step(), live.step()
    rollback(tmp_path)
    flip_bit(tmp_path / "snapshots" / Folder(tmp_path).names()[-1] / "items.faiss")
    assert Snapshot.open(tmp_path, follow=None).name == target


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--to", "7"], "has no snapshot '7'"),
        (["--to", "1"], "is damaged: items.faiss fails its checksum"),
        (["--skip", "noon", "later"], "write times such as"),
        (["--skip", "2024-01-02", "2024-01-01"], "FROM must be before TO"),
    ],
)
def test_a_rollback_that_cannot_be_done_says_why_and_changes_nothing(tmp_path, arguments, expected):
    with trainer(tmp_path) as live:
        names = [live.step(100), live.step(100)]
    flip_bit(tmp_path / "snapshots" / names[0] / "items.faiss")
    result = rollback(tmp_path, *arguments)
    assert result.exit_code and expected in result.output
    assert Folder(tmp_path).names() == names


@pytest.mark.parametrize("fault", ["diverged weights", "the store is down"])
def test_a_trainer_that_cannot_save_or_publish_still_rolls_back_and_runs_on(broker, topic, tmp_path, fault):
    state, place = tmp_path / "state", tmp_path / "published"
    sidecar = Sidecar(broker.url(topic), state, local_settings({"snapshot.publish": str(place)}))
    with running(sidecar) as ended:
        eventually(lambda: list(place.glob("snapshots/*/manifest.json")))
        (target,), old = Folder(state).names(), sidecar.model
        broker.produce(topic, [message("eve", "a")])
        eventually(lambda: sidecar.ledger.accepted == 2001)
        old.forget("eve")  # not in the topic, so no replay can hide its loss
        if fault == "diverged weights":
            old._model.embeddings.contexts["context"][7, 3] = np.nan
        else:
            place.rename(tmp_path / "away"), place.touch()
        Folder(state).create("rollback.json", json.dumps({"target": target, "skip": [], "replay": True}).encode())
        eventually(lambda: ended.done() or (sidecar.ready.is_set() and sidecar.model is not old))
        assert not ended.done()
        assert next(readable_manifests(Folder(state))).parent == target
        assert sidecar.model.tombstones().tolist() == old.tombstones().tolist()
        if place.is_file():
            place.unlink(), (tmp_path / "away").rename(place)


def test_rolling_back_a_restored_backup_keeps_forgotten_those_whom_the_published_model_forgot(tmp_path):
    published = tmp_path / "published"
    with trainer(tmp_path / "lost", {"snapshot.publish": str(published)}) as live:
        user = live.learn()[0]
        live.save()
        shutil.copytree(tmp_path / "lost/snapshots", tmp_path / "state/snapshots")
        live.model.forget(user)
        live.step(1)
    assert rollback(tmp_path / "state", "--to", 1, f"--set=snapshot.publish={published}").exit_code == 0
    snapshot = Snapshot.open(published, follow=None)
    assert snapshot.manifest.ledger.accepted == 1000 and snapshot.history(user) == []


def test_a_stretch_skipped_by_mistake_is_shown_and_can_be_taken_back(tmp_path):
    def stretches():
        return json.loads(CliRunner().invoke(main, ["inspect", str(tmp_path), "--json"]).stdout)["skipped"]

    with trainer(tmp_path) as live:
        live.step(100), live.step(100)
    rollback(tmp_path, "--skip", "2024-01-01T12:00Z", "2042-01-01T13:00Z")
    assert stretches() == [["2024-01-01T12:00:00+00:00", "2042-01-01T13:00:00+00:00"]]
    rollback(tmp_path, "--unskip", "--skip", "2024-01-01T12:00Z", "2024-01-01T13:00Z")
    assert stretches() == [["2024-01-01T12:00:00+00:00", "2024-01-01T13:00:00+00:00"]]
