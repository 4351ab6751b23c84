"""A small file system of the test's own, which really fills up and really turns read-only."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest

from stream_rec import Snapshot
from stream_rec.snapshot.errors import StoreError
from stream_rec.snapshot.folder import Folder
from tests.support.states import trainer


@contextmanager
def mounted(path, *arguments):
    if subprocess.run(["mount", *arguments, path], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def disk(tmp_path):
    with mounted(tmp_path, "-t", "tmpfs", "-o", "size=16m", "tmpfs"):
        yield tmp_path


def fill(disk):
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 16))


def test_on_a_full_disk_old_snapshots_make_room_but_not_the_one_that_shares_no_file(disk):
    with trainer(disk, {"snapshot.keep": 5}) as live:
        names = [live.step(1000), *(live.step(1) for _ in range(3))]
        fill(disk)
        newest = live.step(1)
    kept = Folder(disk).names()
    assert names[1] not in kept and kept[0] == names[0] and kept[-2:] == [names[-1], newest]


def test_a_full_disk_keeps_the_last_good_snapshot_and_its_fallback_and_a_trainer_starts_on_it(disk):
    with trainer(disk) as live:
        names = [live.step(100), live.step(100)]
        fill(disk)
        with pytest.raises(StoreError, match="No space left"):
            live.step(100)
    assert sorted(os.listdir(disk / "snapshots")) == names
    with trainer(disk) as again:
        (disk / "ballast").unlink()
        assert again.learner.ledger.accepted == 200 and again.step(100) > names[-1]


def test_a_disk_that_turns_read_only_is_counted_read_and_written_again_afterwards(disk):
    with trainer(disk, {"snapshot.keep": 2, "snapshot.keep_hours": 1e-9}) as live:
        live.step(100), live.step(100), live.learn(100)
        live.state.save(live.learner.checkpoint(), live.model.use_index)
        good = live.state.saved.name
        with mounted(disk / "snapshots", "-o", "bind,ro", disk / "snapshots"):
            for step in (live.step, live.state.prune):
                with pytest.raises(StoreError, match="Read-only file system"):
                    step()
            assert Snapshot.open(disk, follow=None).name == good
        failures = live.metrics.read()["snapshot_failures_total"]
        assert failures["write",] == failures["prune",] == 1
        assert live.step() > good
