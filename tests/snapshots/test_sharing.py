"""Snapshots that share files: what is written, sent and fetched, and what damage, pruning and backups do to them."""

import errno
import os
import shutil
import time

import pytest

from stream_rec import Snapshot
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.files import verified
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.locations import open_store
from stream_rec.snapshot.retention import make_room
from tests.support.s3 import s3_options, s3_proxy
from tests.support.states import flip_bit_in_place, trainer

HOUR = 3600


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stands still at the start of a quarter of `keep_hours` until `clock[0]` is moved."""
    now = [time.time() // (6 * HOUR) * 6 * HOUR]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def reader(place):
    return Snapshot.open(place["snapshot.publish"], follow=None, s3=place["snapshot.s3"])


def largest_base(manifest):
    bases = [file for file, entry in manifest.files.items() if entry.for_queries and manifest.name not in file]
    return max((file for file in bases if manifest.files[file].shared), key=lambda file: manifest.files[file].size)


def harm(store, key):
    """Damages a file for every snapshot that shares it, and keeps its size."""
    if store.remote:
        store.write(key, store.read(key)[:-1] + b"\xa5")
    else:
        flip_bit_in_place(store.path / key)


def contents_of(store):
    keys = [f"shared/{file}" for file in store.children("shared")]
    keys += [f"snapshots/{name}/{file}" for name in store.names() for file in store.children(f"snapshots/{name}")]
    return b"".join(map(store.read, keys))


def bytes_on_disk(folder):
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.glob("snapshots/*/*")}.values())


def test_after_a_restart_only_changes_are_written_and_published_to_a_folder(tmp_path):
    settings = {"snapshot.publish": str(tmp_path / "published"), "snapshot.keep": 9}
    with trainer(tmp_path / "state", settings) as live:
        live.step(5000), live.step(1)
    before = [bytes_on_disk(tmp_path / folder) for folder in ("state", "published")]
    with trainer(tmp_path / "state", settings) as live:
        live.step(2)
    saved = live.state.saved
    for folder, earlier in zip(("state", "published"), before, strict=True):
        assert bytes_on_disk(tmp_path / folder) - earlier == saved.new_size + len(saved.encode())
    assert saved.new_size < saved.size / 5


def test_only_changes_are_sent_to_s3_and_fetched_from_it(tmp_path, bucket, s3_port):
    with s3_proxy(s3_port) as proxy:
        bucket |= {"snapshot.s3": s3_options(proxy.port)}
        with trainer(tmp_path, bucket) as live:
            live.step(5000), live.step(1)
        snapshot = reader(bucket)
        with trainer(tmp_path, bucket) as live:
            for _ in range(2):
                proxy.sent = 0
                user = live.learn(2)[0]
                live.save()
                saved, proxy.fetched = live.state.saved, 0
                assert snapshot.refresh() and snapshot.recommend(user) == live.model.recommend(user)
                overhead = 2 * len(saved.encode())
                assert max(proxy.sent, proxy.fetched) < saved.new_size + overhead < saved.size / 4


def test_a_base_damaged_under_a_running_trainer_is_not_built_on(tmp_path, caplog):
    with trainer(tmp_path) as live:
        live.step(), live.step(1)
        folder, damaged = live.state.folder, live.state.saved
        harm(folder, folder.locate(damaged, largest_base(damaged)))
        live.step(1)
    assert largest_base(damaged) not in verified(folder, live.state.saved).files
    assert "fails its checksum" in caplog.text


@pytest.mark.parametrize("snapshots", [2, 6])
def test_a_damaged_base_leaves_a_snapshot_to_fall_back_to(tmp_path, place, store, snapshots):
    with trainer(tmp_path / "state", place) as live:
        first, *_ = [live.step(1000), *(live.step(1) for _ in range(snapshots - 1))]
    for each in (live.state.folder, store):
        harm(each, each.locate(live.state.saved, largest_base(live.state.saved)))
    assert reader(place).name == first
    with trainer(tmp_path / "state", place) as again:
        assert again.learner.ledger.accepted == 1000
        assert again.step(9) == reader(place).name


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize("quiet", [False, True])
def test_a_published_base_that_is_damaged_or_lost_is_restored(tmp_path, place, store, lost, quiet):
    with trainer(tmp_path / "state", place) as live:
        live.step(), live.step(1), live.step(1)
        key = store.locate(live.state.saved, largest_base(live.state.saved))
        store.delete(key) if lost else harm(store, key)
        live.state.publish() if quiet else live.step(1)
    assert reader(place).name == verified(store, live.state.saved).name


def test_a_snapshot_is_published_whole_though_the_ones_before_it_never_were(tmp_path, place, store):
    with trainer(tmp_path / "state", place) as live:
        live.step()
        for _ in range(3):
            live.learn(1)
            live.state.save(live.learner.checkpoint(), live.model.use_index)
        live.state.publish()
    assert reader(place).name == verified(store, live.state.saved).name


@pytest.mark.parametrize("quiet", [False, True])
def test_a_user_in_a_shared_base_is_gone_within_keep_hours_of_being_forgotten(tmp_path, place, store, clock, quiet):
    with trainer(tmp_path / "state", place | {"snapshot.keep": 9}) as live:
        live.model.learn(["ada-lovelace"], ["a"])
        live.step()
        live.model.forget("ada-lovelace")
        clock[0] += 1
        live.step(1)
        assert live.state.saved.holds_forgotten and b"ada-lovelace" in contents_of(store)
        for _ in range(8):
            clock[0] += 3 * HOUR
            if not quiet:
                live.learn(1)
            if not live.state.holds(live.learner.ledger):
                live.save()
            live.state.publish(), live.state.prune()
    for each in (live.state.folder, store):
        assert b"ada-lovelace" not in contents_of(each)
        assert all(verified(each, manifest) for manifest in readable_manifests(each))
    needed = {file for manifest in readable_manifests(store) for file in manifest.files}
    assert set(store.children("shared")) <= needed


def test_a_copy_of_one_snapshots_folder_is_a_whole_backup(tmp_path):
    with trainer(tmp_path / "lost") as live:
        user = live.learn()[0]
        name = [live.save(), live.step(1), live.step(1)][-1]
    shutil.copytree(tmp_path / "lost/snapshots" / name, tmp_path / "state/snapshots" / name)
    shutil.rmtree(tmp_path / "lost")
    with trainer(tmp_path / "state") as restored:
        assert restored.model.recommend(user) == live.model.recommend(user)


def test_a_copy_of_a_bucket_is_a_state_folder(tmp_path, bucket):
    with trainer(tmp_path / "lost", bucket) as live:
        user = live.learn()[0]
        name = [live.save(), live.step(1), live.step(1)][-1]
    store, copy = open_store(bucket["snapshot.publish"], bucket["snapshot.s3"]), Folder(tmp_path / "state")
    for prefix in ("shared", f"snapshots/{name}"):
        for file in store.children(prefix):
            copy.write(f"{prefix}/{file}", store.read(f"{prefix}/{file}"))
    with trainer(copy.path) as restored:
        assert restored.model.recommend(user) == live.model.recommend(user)
        restored.step(1)
        assert verified(copy, restored.state.saved).new_size < restored.state.saved.size / 2


def test_a_file_system_without_hard_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with trainer(tmp_path) as live:
        live.step(), live.step(1)
    assert largest_base(verified(live.state.folder, live.state.saved))


def test_making_room_keeps_the_snapshot_that_shares_nothing_with_the_newest(tmp_path):
    with trainer(tmp_path, {"snapshot.keep": 9}) as live:
        names = [live.step(), *(live.step(1) for _ in range(3))]
    assert [make_room(live.state.folder, ()) for _ in range(3)] == [*names[1:3], None]
