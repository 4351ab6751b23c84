import gc
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stream_rec import InputError, Snapshot, StreamRecError
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.errors import StoreError
from stream_rec.snapshot.locations import open_store
from stream_rec.snapshot.store import key_of
from tests.support.broker import eventually, free_ports
from tests.support.s3 import SECRET, s3_options
from tests.support.states import trainer


def reader(place, follow=None):
    return Snapshot.open(place["snapshot.publish"], follow=follow, s3=place["snapshot.s3"])


def store_of(place):
    return open_store(place["snapshot.publish"], place["snapshot.s3"])


def test_threads_get_no_failed_or_mixed_answer_while_snapshots_come_and_go(tmp_path, place):
    done = threading.Event()
    with trainer(tmp_path / "state", place | {"snapshot.keep": 2}) as live:
        users = live.learn()[:3]
        expected = {live.save(): live.model.recommend_many(users)}
        with reader(place, follow=0.01) as snapshot, ThreadPoolExecutor(3) as pool:

            def ask():
                answers = []
                while not done.wait(0.002):
                    answers.append(snapshot.recommend_many(users))
                return answers

            askers = [pool.submit(ask) for _ in range(3)]
            try:
                for _ in range(4):
                    name = live.step()
                    expected[name] = live.model.recommend_many(users)
                    eventually(lambda name=name: snapshot.name == name)
            finally:
                done.set()
    given = [answers for asker in askers for answers in asker.result()]
    assert len({answers[0].snapshot for answers in given}) > 2
    assert all(answers == expected[answers[-1].snapshot] for answers in given)


def test_a_reader_survives_the_removal_of_the_snapshot_that_it_holds(tmp_path, place):
    with trainer(tmp_path / "state", place) as live:
        user = live.learn()[0]
        name = live.save()
    snapshot = reader(place)
    store_of(place).remove_snapshot(name)
    assert not list(readable_manifests(store_of(place))) and not snapshot.refresh()
    assert snapshot.recommend(user) == live.model.recommend(user)


def test_a_reader_stays_on_its_snapshot_while_the_new_one_is_damaged_or_half_uploaded(tmp_path, place):
    with trainer(tmp_path / "state", place) as live:
        good = live.step()
        snapshot = reader(place)
        store_of(place).write(key_of(live.step(), "items.faiss"), b"not an index")
        store_of(place).delete(key_of(live.step(), "manifest.json"))
        assert not snapshot.refresh() and snapshot.recommend("u").snapshot == good == reader(place).name
        better = live.step()
    assert snapshot.refresh() and snapshot.name == better


def test_a_reader_maps_its_files_and_needs_none_that_only_training_uses(tmp_path, place):
    with trainer(tmp_path / "state", place) as live:
        user = live.learn()[0]
        name = live.save()
    files = live.state.saved.files
    unneeded = [file for file, entry in files.items() if not entry.for_queries]
    assert any(file.startswith("model.") for file in unneeded)
    for file in unneeded:
        store_of(place).delete(store_of(place).locate(live.state.saved, file))
    snapshot = reader(place)
    assert snapshot.recommend(user) == live.model.recommend(user)
    if place["snapshot.s3"] == {} and sys.platform == "linux":
        mapped = {region.path.rpartition("/")[2] for region in psutil.Process().memory_maps() if name in region.path}
        assert {"items.faiss", max(files.keys() - unneeded, key=lambda file: files[file].size)} <= mapped


def test_a_reader_follows_a_folder_that_was_emptied_and_trained_anew(tmp_path):
    with trainer(tmp_path) as old:
        old.step(), old.step()
    snapshot = Snapshot.open(tmp_path, follow=None)
    shutil.rmtree(tmp_path)
    with trainer(tmp_path) as new:
        name = new.step(500)
    assert snapshot.refresh() and snapshot.name == name


def test_a_reader_that_is_dropped_ends_its_thread(tmp_path):
    with trainer(tmp_path) as live:
        live.step(100)
    before = set(threading.enumerate())
    snapshot = Snapshot.open(tmp_path, follow=0.01)
    (follower,) = set(threading.enumerate()) - before
    del snapshot
    gc.collect()
    follower.join(10)
    assert not follower.is_alive()


def test_an_empty_place_is_named(place):
    with pytest.raises(StreamRecError, match="holds no complete snapshot"):
        reader(place)


def test_a_wrong_secret_gets_one_line_that_does_not_show_it(bucket):
    with pytest.raises(StoreError, match=r"^cannot use s3://\S+: the server answered SignatureDoesNotMatch$"):
        reader(bucket | {"snapshot.s3": bucket["snapshot.s3"] | {"secret_access_key": "hunter2"}})


@pytest.mark.parametrize(
    ("url", "extra", "expected"),
    [
        ("ftp://127.0.0.1/a", {}, "not at ftp:// addresses"),
        (f"s3://key:{SECRET}@models/a", {}, "not in the address"),
        ("s3://models/a", {"endpont": "x"}, "endpont"),
    ],
)
def test_a_bad_address_or_option_is_refused(url, extra, expected):
    with pytest.raises(InputError, match=expected) as caught:
        Snapshot.open(url, s3=s3_options(*free_ports(1)) | extra)
    assert SECRET not in str(caught.value)


def test_querying_a_snapshot_imports_no_kafka_client_and_no_http_server(tmp_path):
    with trainer(tmp_path) as live:
        live.step(100)
    script = "import sys, stream_rec; assert stream_rec.Snapshot.open(sys.argv[1]).recommend('u'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert not {"confluent_kafka", "stream_rec_consumers", "uvicorn", "starlette"} & set(modules.stdout.split())


def test_a_reader_whose_snapshot_is_gone_does_not_step_back_to_an_older_one(tmp_path):
    with trainer(tmp_path) as live:
        user = live.learn()[0]
        live.save()
        live.model.forget(user)
        held = live.step(1)
    snapshot = Snapshot.open(tmp_path, follow=None)
    shutil.rmtree(tmp_path / "snapshots" / held)
    assert not snapshot.refresh() and snapshot.name == held and snapshot.history(user) == []


def test_a_download_that_a_killed_reader_left_is_removed_and_nothing_else(tmp_path, bucket, monkeypatch):
    with trainer(tmp_path / "state", bucket) as live:
        live.step(100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("stream-rec-download-left", "stream-rec-notes"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / "stream-rec-download-running").touch()
    reader(bucket)
    assert sorted(os.listdir(tmp_path)) == ["state", "stream-rec-download-running", "stream-rec-notes"]


def test_threads_that_share_a_snapshot_need_no_lock_and_get_the_answers_of_one(tmp_path):
    with trainer(tmp_path) as live:
        users = live.learn()[:40]
        live.model.describe("pan", categories=["kitchen"])
        live.step()
    snapshot, alone = (Snapshot.open(tmp_path, follow=None) for _ in range(2))

    def ask(model, number):
        filters = {"categories": ["kitchen"]} if number % 3 == 0 else {}
        return model.recommend_many(users, 10 + number, **filters), model.recommend(users[0], recent=["pan"])

    with ThreadPoolExecutor(4) as pool, snapshot.turns():  # held by this thread, and no query waits for it
        found = list(pool.map(ask, [snapshot] * 60, range(60), timeout=300))
    assert found == [ask(alone, number) for number in range(60)]
