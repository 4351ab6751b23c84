import errno
import gc
import json
import os
import time
import weakref
from contextlib import suppress

import faiss
import msgspec
import numpy as np
import pytest

from stream_rec import InputError, Snapshot, StreamRecError
from stream_rec.runtime.ownership import FolderBusyError
from stream_rec.settings.storage import SnapshotSettings
from stream_rec.snapshot import arrays
from stream_rec.snapshot.errors import DamagedError, NewerFormatError, StoreError
from stream_rec.snapshot.files import verified
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import decode_manifest
from stream_rec.snapshot.retention import retained
from tests.support.states import files_holding, flip_bit, trainer, truncate


def fail_writes(monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(arrays, "write_file", refuse)  # permissions would not stop root


def failed_steps(live):
    return {step: count for (step,), count in live.metrics.read()["snapshot_failures_total"].items() if count}


def test_a_resumed_trainer_ends_with_the_same_bits_as_one_that_never_stopped(tmp_path):
    with trainer(tmp_path / "steady") as steady:
        steady.learn(3001)
    for count in (1003, 997, 1001):
        with trainer(tmp_path / "stopped") as stopped:
            stopped.step(count)
    expected, found = steady.model.export().arrays, stopped.model.export().arrays
    assert [name for name in expected if expected[name].tobytes() != found[name].tobytes()] == []
    assert stopped.learner.ledger.accepted == 3001


def test_a_snapshot_answers_as_the_model_did_and_its_index_opens_with_plain_faiss(tmp_path):
    with trainer(tmp_path) as live:
        users = live.learn(3000)
        name = live.save()
    snapshot = Snapshot.open(tmp_path, follow=None)
    for user in (*users[:20], "nobody"):
        assert snapshot.recommend(user) == live.model.recommend(user)
    assert snapshot.recommend(users[0]).snapshot == snapshot.name == name
    assert faiss.read_index(str(tmp_path / "snapshots" / name / "items.faiss")).ntotal == snapshot.manifest.items


@pytest.mark.parametrize("harm", [flip_bit, truncate, os.unlink])
@pytest.mark.parametrize("file", ["manifest.json", "items.faiss", "the largest array"])
def test_a_damaged_file_sends_the_trainer_to_the_snapshot_before(tmp_path, harm, file):
    with trainer(tmp_path) as first:
        good, bad = first.step(), tmp_path / "snapshots" / first.step()
    harm(bad / file if "." in file else max(bad.glob("*.npy"), key=os.path.getsize))
    with trainer(tmp_path) as second:
        assert second.learner.ledger.position == {"offsets": {"clicks": {"0": 1000}}}
        replayed = second.step()
    assert Folder(tmp_path).names() == [good, replayed]


def test_no_flipped_bit_of_a_manifest_goes_unnoticed(tmp_path):
    with trainer(tmp_path) as first:
        name = first.step(100)
    text = (tmp_path / "snapshots" / name / "manifest.json").read_bytes()
    for place in range(len(text)):
        flipped = bytearray(text)
        flipped[place] ^= 1 << place % 8
        with pytest.raises((DamagedError, NewerFormatError)):
            decode_manifest(bytes(flipped), name)


@pytest.mark.parametrize("harm", [flip_bit, os.unlink])
def test_with_no_sound_snapshot_the_trainer_stops_and_changes_nothing(tmp_path, harm):
    with trainer(tmp_path) as first:
        names = [first.step(), first.step()]
    for name in names:
        harm(tmp_path / "snapshots" / name / "manifest.json")
    with pytest.raises(StreamRecError, match="restore a backup, or move it away"), trainer(tmp_path):
        pass
    assert Folder(tmp_path).names() == names


def test_a_newer_format_is_refused_by_number_though_an_older_snapshot_is_there(tmp_path):
    with trainer(tmp_path) as first:
        first.step()
        path = tmp_path / "snapshots" / first.step() / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(NewerFormatError, match="format 3 and this version reads up to format 2"), trainer(tmp_path):
        pass
    with pytest.raises(NewerFormatError):
        Snapshot.open(tmp_path)


def test_a_setting_that_does_not_fit_the_stored_model_is_named_and_an_unset_one_follows_it(tmp_path):
    with trainer(tmp_path, {"model.loss": "bpr"}) as first:
        first.step()
    with pytest.raises(InputError, match=r"has dim = \d+, but .* ask for 496"), trainer(tmp_path, {"model.dim": 496}):
        pass
    with trainer(tmp_path, {"model.long_tail": 0.5}) as second:
        assert (second.model.settings.loss, second.model.settings.long_tail) == ("bpr", 0.5)


def test_a_second_trainer_on_one_folder_is_refused(tmp_path):
    with trainer(tmp_path), pytest.raises(FolderBusyError, match="another trainer is using"), trainer(tmp_path):
        pass


@pytest.mark.parametrize("spare_core", [False, True])
def test_a_read_only_disk_leaves_the_last_good_snapshot_and_no_litter(tmp_path, monkeypatch, spare_core):
    with trainer(tmp_path) as live:
        good = live.step()
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="Read-only file system"):
            fail_writes(patch, errno.EROFS)
            live.state.save(live.learner.checkpoint(), live.model.use_index, spare_core=spare_core)
        assert os.listdir(tmp_path / "snapshots") == [good]
        assert failed_steps(live) == {"write": 1}
        assert live.step() > good


def test_only_the_last_checkpoint_shares_the_models_memory(tmp_path):
    with trainer(tmp_path) as live:
        live.step()
        for last in (False, True):
            items = live.learner.checkpoint(last).model.arrays["items.rows"]
            assert np.shares_memory(items, live.model._model.items.rows) == last


@pytest.mark.parametrize("spare_core", [False, True])
@pytest.mark.parametrize("full", [False, True])
def test_diverged_weights_are_not_saved_and_no_room_is_made_for_them(tmp_path, monkeypatch, spare_core, full):
    with trainer(tmp_path) as live:
        good = [live.step(100) for _ in range(3)]
        checkpoint = live.learner.checkpoint()
        checkpoint.model.arrays["embeddings.contexts"]["context"][7, 3] = np.nan
        if full:
            fail_writes(monkeypatch, errno.ENOSPC)
        with pytest.raises(StreamRecError, match="diverged"):
            live.state.save(checkpoint, live.model.use_index, spare_core=spare_core)
        assert failed_steps(live) == {"index": 1}
    assert sorted(os.listdir(tmp_path / "snapshots")) == good


@pytest.mark.parametrize("spare_core", [False, True])
@pytest.mark.parametrize("failing", ["index", "write"])
def test_a_failed_save_lets_go_of_its_copy_of_the_model_at_once(tmp_path, monkeypatch, failing, spare_core):
    with trainer(tmp_path) as live:
        live.learn(100)
        checkpoint = live.learner.checkpoint()
        copy = weakref.ref(checkpoint.model.arrays["items.rows"])
        if failing == "index":
            checkpoint.model.arrays["items.rows"]["bias"][0] = np.nan
        else:
            fail_writes(monkeypatch, errno.ENOSPC)
        gc.disable()
        try:
            with suppress(StreamRecError):
                live.state.save(checkpoint, live.model.use_index, spare_core=spare_core)
            del checkpoint
            assert failed_steps(live) == {failing: 1} and copy() is None
        finally:
            gc.enable()


def test_a_spare_core_changes_no_file_and_all_are_synced_before_the_rename(tmp_path, monkeypatch):
    synced = set()

    def note(descriptor):
        if not Folder(tmp_path).names():
            synced.add(os.fstat(descriptor).st_ino)

    with trainer(tmp_path, {"model.index": "approximate"}) as live:
        live.learn(3000)
        checkpoint = live.learner.checkpoint()
        monkeypatch.setattr(os, "fsync", note)
        live.state.save(checkpoint, live.model.use_index, spare_core=True)
        first = verified(live.state.folder, live.state.saved)
        live.state.save(checkpoint, live.model.use_index)
    assert live.state.saved.files == first.files
    path = tmp_path / "snapshots" / first.name
    assert synced >= {each.stat().st_ino for each in (path, *path.iterdir())}


def test_a_batch_that_was_learnt_in_part_is_not_saved(tmp_path, monkeypatch):
    with trainer(tmp_path) as live:
        good = live.step()
        monkeypatch.setattr(live.model, "apply", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            live.learn()
        with pytest.raises(StreamRecError, match="in the middle of a batch"):
            live.save()
    assert Folder(tmp_path).names() == [good]


def test_pruning_removes_old_and_half_written_snapshots_and_nothing_else(tmp_path):
    others = [tmp_path / path for path in ("notes.txt", "snapshots/backup/a", "snapshots/mine.partial/b")]
    for path in (*others, tmp_path / "snapshots/0000000009-0123abcd.partial/items.faiss"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    with trainer(tmp_path, {"snapshot.keep": 2, "snapshot.keep_hours": 1e6}) as live:
        names = [live.step(100) for _ in range(5)]
    assert sorted(os.listdir(tmp_path / "snapshots")) == [names[0], *names[-2:], "backup", "mine.partial"]
    assert all(path.exists() for path in others)


def test_retention_over_days_keeps_a_few_snapshots_that_reach_back_most_of_a_day(tmp_path):
    with trainer(tmp_path) as live:
        live.step(100)
    kept = []
    for now in range(0, 3 * 86400, 300):
        fields = {"created": now, "base_created": now - now % (6 * 3600), "tombstones_id": str(now // 5000)}
        fields["holds_forgotten"] = fields["base_created"] // 5000 != now // 5000
        kept.insert(0, msgspec.structs.replace(live.state.saved, name=f"{now:010}", **fields))
        names = retained(kept, SnapshotSettings(), now)
        kept = [manifest for manifest in kept if manifest.name in names]
        assert len(kept) <= 3 + 4 and kept[0].created == now
        assert min(now, 18 * 3600) <= now - kept[-1].created < 24 * 3600


def test_a_forgotten_user_leaves_the_disk_by_pruning_and_no_snapshot_is_rewritten(tmp_path, monkeypatch):
    with trainer(tmp_path / "state", {"snapshot.publish": str(tmp_path / "published")}) as live:
        live.model.learn(["ada-lovelace"] * 2, ["a", "b"])
        live.step()
        holding = {path: path.read_bytes() for path in files_holding(tmp_path, "ada-lovelace")}
        live.model.forget("ada-lovelace")
        live.step()
        assert holding and holding == {path: path.read_bytes() for path in holding}
        assert live.state.holds(live.learner.ledger)
        tomorrow = time.time() + 24 * 3600
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert not live.state.holds(live.learner.ledger)
        newest = live.save()
        assert live.state.holds(live.learner.ledger)
    assert files_holding(tmp_path, "ada-lovelace") == []
    assert Folder(tmp_path / "state").names() == Folder(tmp_path / "published").names() == [newest]


def test_old_snapshots_stay_for_a_rollback_if_nobody_was_forgotten(tmp_path, monkeypatch):
    with trainer(tmp_path) as live:
        names = [live.step(), live.step()]
        next_week = time.time() + 7 * 86400
        monkeypatch.setattr(time, "time", lambda: next_week)
        live.state.prune()
    assert Folder(tmp_path).names() == names


def test_a_forgotten_user_does_not_come_back_through_a_fallback(tmp_path):
    with trainer(tmp_path) as first:
        user = first.learn()[0]
        first.save()
        first.model.forget(user)
        flip_bit(tmp_path / "snapshots" / first.step(1) / "items.faiss")
    assert Snapshot.open(tmp_path, follow=None).history(user) == []
    with trainer(tmp_path) as second:
        assert second.learner.ledger.accepted == 1000 and not second.model.knows_user(user)


def test_a_snapshot_dated_in_the_future_by_a_wrong_clock_does_not_keep_a_forgotten_user(tmp_path, monkeypatch):
    with trainer(tmp_path) as live:
        live.model.learn(["ada-lovelace"], ["a"])
        next_year = time.time() + 365 * 86400
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: next_year)
            live.step()
        live.model.forget("ada-lovelace")
        live.step()
    assert files_holding(tmp_path, "ada-lovelace") == []


def test_a_backup_that_was_linked_into_the_folder_is_pruned_as_a_link(tmp_path):
    with trainer(tmp_path / "backup") as old:
        name = old.step(100)
    (tmp_path / "state/snapshots").mkdir(parents=True)
    (tmp_path / "state/snapshots" / name).symlink_to(tmp_path / "backup/snapshots" / name)
    with trainer(tmp_path / "state") as live:
        newest = live.step(100)
        live.state.folder.remove_snapshot(name)
    assert os.listdir(tmp_path / "state/snapshots") == [newest]
    assert Snapshot.open(tmp_path / "backup", follow=None).name == name
