import json
import os
import resource
import subprocess
import sys
import threading

import pytest

from stream_rec import Snapshot, StreamRecError
from stream_rec.runtime import feed
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.lease import LeaseError
from stream_rec.snapshot.publisher import Publisher
from stream_rec.source import Tally
from tests.support.broker import eventually
from tests.support.service import (
    ANY_PORTS,
    FIRST_COMPILE_SECONDS,
    Command,
    get,
    local_settings,
    message,
    messages,
    metric,
    running,
)
from tests.support.states import trainer


def newest(path):
    folder = Folder(path)
    return folder.manifest(folder.names()[-1]) if folder.names() else None


def interpose(monkeypatch, before_poll):
    """The real source, with `before_poll` run ahead of each poll."""

    def open_source(reading, real=feed.open_source):
        source = real(reading)
        poll = source.poll
        source.poll = lambda timeout: before_poll() or poll(timeout)
        return source

    monkeypatch.setattr(feed, "open_source", open_source)


def test_a_restart_learns_only_what_is_new_and_keeps_the_rejected_message(broker, topic, shop, tmp_path):
    Sidecar(broker.url(topic), tmp_path, local_settings(), until_end=True).run()
    broker.produce(topic, [b"{half", message("u", "i", event_type="hover"), *messages(shop.clicks(500))])
    for _ in range(2):
        Sidecar(broker.url(topic), tmp_path, local_settings(), until_end=True).run()
    ledger = newest(tmp_path).ledger
    assert (ledger.accepted, sum(ledger.rejected.values()), sum(ledger.ignored.values())) == (2500, 1, 1)
    assert sum(ledger.position["offsets"][topic].values()) == 2502
    assert len(Folder(tmp_path).names()) == 2
    (kept,) = [json.loads(path.read_text()) for path in (tmp_path / "rejections").iterdir()]
    assert (kept["topic"], kept["value"], kept["reason"]) == (topic, "{half", *ledger.rejected)


def test_a_first_run_with_the_wrong_mapping_does_not_use_up_the_topic(broker, topic, tmp_path):
    Sidecar(broker.url(topic), tmp_path, local_settings({"source.mapping.user": "uid"}), until_end=True).run()
    assert newest(tmp_path).ledger.accepted == 0
    Sidecar(broker.url(topic), tmp_path, local_settings(), until_end=True).run()
    assert (newest(tmp_path).ledger.accepted, newest(tmp_path).ledger.rejected) == (2000, {})


def test_a_click_changes_the_live_answer_with_no_snapshot_in_between(broker, topic, tmp_path):
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings())
    with running(sidecar):
        caught_up = eventually(lambda: newest(tmp_path))

        def answer():
            return get(sidecar.servers.address, "/v1/recommend", user="ada").json()

        first = answer()["items"][0]["item"]
        broker.produce(topic, [message("ada", first)])
        eventually(lambda: answer()["personal"])
        assert first not in [scored["item"] for scored in answer()["items"]]
        assert newest(tmp_path) == caught_up
    assert newest(tmp_path).ledger.accepted == 2001


def test_training_and_queries_go_on_while_a_snapshot_is_written(broker, topic, tmp_path, monkeypatch):
    writing, release = threading.Event(), threading.Event()

    def slow_disk(self, name, real=Folder.new_snapshot):
        writing.set()
        release.wait(30)
        return real(self, name)

    monkeypatch.setattr(Folder, "new_snapshot", slow_disk)
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings())
    with running(sidecar):
        assert writing.wait(30)
        broker.produce(topic, [message("ada", "new")])
        eventually(lambda: sidecar.model.history("ada") == ["new"], 20)
        assert newest(tmp_path) is None
        release.set()
    assert [Folder(tmp_path).manifest(name).ledger.accepted for name in Folder(tmp_path).names()] == [2000, 2001]


def test_a_stuck_reader_fails_healthz_and_does_not_hold_up_the_last_snapshot(broker, topic, tmp_path, monkeypatch):
    free = threading.Event()
    free.set()
    interpose(monkeypatch, lambda: free.wait(60) and None)
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings({"runtime.stuck_seconds": 1.5}))
    with running(sidecar):
        eventually(lambda: newest(tmp_path))
        broker.produce(topic, [message("ada", "new")])
        eventually(lambda: sidecar.ledger.accepted == 2001)
        eventually(lambda: get(sidecar.servers.metrics_address, "/healthz").is_success)
        free.clear()
        eventually(lambda: "reader thread has been stuck" in get(sidecar.servers.metrics_address, "/healthz").text)
    free.set()
    assert newest(tmp_path).ledger.accepted == 2001


def test_a_dead_reader_fails_the_health_check_and_ends_the_run_after_saving(broker, topic, tmp_path, monkeypatch):
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings())
    interpose(monkeypatch, lambda: 1 / 0 if sidecar.ledger.accepted == 2000 else None)
    with pytest.raises(ZeroDivisionError):
        sidecar.run()
    assert sidecar.workers.why_unhealthy() == "the reader thread has died"
    assert newest(tmp_path).ledger.accepted == 2000


def test_a_source_that_cannot_be_opened_leaves_no_snapshot(tmp_path):
    with pytest.raises(StreamRecError, match=r"absent\.csv"):
        Sidecar(str(tmp_path / "absent.csv"), tmp_path / "state", local_settings()).run()
    assert newest(tmp_path / "state") is None


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_command_outlasts_a_full_disk_and_saves_on_sigterm(broker, topic, shop, tmp_path):
    with Command("run", broker.url(topic), "--state", tmp_path, "--snapshot-every", 0.1) as command:
        command.wait_ready()
        good = eventually(lambda: (manifest := newest(tmp_path)) and manifest.ledger.caught_up and manifest)
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(command.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
        broker.produce(topic, messages(shop.clicks(100)))
        eventually(lambda: metric(command.metrics_address, "snapshot_failures_total", step="write"))
        broker.produce(topic, [message("ada", "new")])
        eventually(lambda: get(command.address, "/v1/recommend", user="ada").json()["personal"])
        assert get(command.metrics_address, "/healthz").is_success
        assert Snapshot.open(tmp_path, follow=None).name == good.name
        resource.prlimit(command.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert command.terminate() == 0
        assert "File too large" in command.log()
    assert newest(tmp_path).ledger.accepted == 2101
    assert sorted(os.listdir(tmp_path / "snapshots")) == Folder(tmp_path).names()


def test_the_command_exits_by_its_deadline_though_the_disk_hangs(tmp_path):
    hanging_disk = "import os, runpy, time; os.fsync = lambda _: time.sleep(600); runpy.run_module('stream_rec')"
    (tmp_path / "clicks.jsonl").write_bytes(message("ada", "mug"))
    options = [f"--set={key}={value}" for key, value in (ANY_PORTS | {"runtime.stop_seconds": 0.2}).items()]
    command = [sys.executable, "-c", hanging_disk, "run", "clicks.jsonl", "--state", "state", *options]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: list(tmp_path.glob("state/snapshots/*/*")), FIRST_COMPILE_SECONDS)
            process.terminate()
            assert process.wait(30) == 1 and "replays from the last snapshot" in process.stderr.read()
        finally:
            process.kill()
    Sidecar(str(tmp_path / "clicks.jsonl"), tmp_path / "state", local_settings()).run()
    assert newest(tmp_path / "state").ledger.accepted == 1 and len(os.listdir(tmp_path / "state/snapshots")) == 1


def test_a_trainer_whose_lease_is_taken_saves_and_stops(broker, topic, tmp_path):
    place = tmp_path / "published"
    settings = local_settings({"snapshot.publish": str(place), "snapshot.lease_seconds": 0.3})
    sidecar = Sidecar(broker.url(topic), tmp_path / "state", settings)
    with pytest.raises(LeaseError, match="another trainer"), running(sidecar) as ended:
        eventually(lambda: list(place.glob("snapshots/*/manifest.json")))
        broker.produce(topic, [message("ada", "new")])
        eventually(lambda: sidecar.ledger.accepted == 2001)
        Folder(place).create("publisher/0000000002.json", b"")
        eventually(ended.done)
    assert (newest(tmp_path / "state").ledger.accepted, newest(place).ledger.accepted) == (2001, 2000)


def test_a_model_rebuilt_elsewhere_reaches_the_published_place_though_the_topic_is_quiet(broker, topic, tmp_path):
    place = {"snapshot.publish": str(tmp_path / "published")}
    with trainer(tmp_path / "old", place) as old:
        old.step(100), old.step(100)
    for settings in (local_settings(), local_settings(place)):
        Sidecar(broker.url(topic), tmp_path / "new", settings, until_end=True).run()
    assert newest(tmp_path / "published").ledger.accepted == 2000


def test_the_last_snapshot_does_not_wait_for_a_store_that_hangs(broker, topic, tmp_path, monkeypatch):
    hanging, release = threading.Event(), threading.Event()
    monkeypatch.setattr(Publisher, "publish", lambda *_: (hanging.set(), release.wait(60)))
    settings = local_settings({"snapshot.publish": str(tmp_path / "published")})
    sidecar = Sidecar(broker.url(topic), tmp_path / "state", settings)
    with running(sidecar):
        try:
            assert hanging.wait(30)
            broker.produce(topic, [message("ada", "new")])
            eventually(lambda: sidecar.ledger.accepted == 2001)
            sidecar.stop()
            eventually(lambda: newest(tmp_path / "state").ledger.accepted == 2001, 10)
        finally:
            release.set()


def test_snapshots_that_were_deleted_on_a_quiet_topic_are_written_again_at_the_stop(broker, topic, tmp_path):
    with running(Sidecar(broker.url(topic), tmp_path, local_settings())):
        eventually(lambda: newest(tmp_path))
        (tmp_path / "snapshots").rename(tmp_path / "gone")
    assert newest(tmp_path).ledger.accepted == 2000


def test_a_message_counted_just_after_its_snapshot_does_not_look_unsaved_all_night(broker, topic, tmp_path):
    sidecar = Sidecar(broker.url(topic), tmp_path, local_settings({"snapshot.every": 0.1}))
    with running(sidecar):
        eventually(lambda: (manifest := newest(tmp_path)) and manifest.ledger.caught_up)
        sidecar.metrics.count(Tally(accepted=1))
        eventually(lambda: sidecar.metrics.read()["unsaved_seconds"][()] == 0, 10)
