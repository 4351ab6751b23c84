import json
import shutil

import pytest

from stream_rec import InputError
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.sidecar import Sidecar
from tests.support.broker import eventually, free_ports
from tests.support.service import Command, get, local_settings, message, messages, metric, running
from tests.support.states import flip_bit, trainer


def test_a_replica_follows_clicks_deletions_and_the_catalogue_without_training(broker, topic, shop, tmp_path):
    catalogue = broker.create_topic()
    url = broker.url(topic, catalogue)
    settings = local_settings({f"source.topics.{catalogue}.role": "catalogue"})
    Sidecar(url, tmp_path, settings, until_end=True).run()
    later = shop.clicks(500)
    broker.produce(topic, messages(later), keys=later.users.to_pylist())
    replica = Replica(str(tmp_path), settings, url)
    with running(replica):
        first, user = replica.model, later.users[0].as_py()
        assert first.history(user)
        trained, hidden = first.stats().trained, first.trending()[0].item
        broker.produce(topic, [message(user, event_type="forget"), message("ada", hidden)], keys=[user, "ada"])
        broker.produce(catalogue, [json.dumps({"item_id": hidden, "available": False}).encode()], keys=[hidden])
        eventually(lambda: first.history("ada") == [hidden] and not first.knows_user(user))
        eventually(lambda: hidden not in dict(first.trending()))
        assert first.stats().trained == trained

        sidecar = Sidecar(url, tmp_path, settings, until_end=True)
        sidecar.run()
        eventually(lambda: replica.model is not first)
        for someone in set(later.users.to_pylist()):
            assert first.history(someone) == replica.model.history(someone) == sidecar.model.history(someone)
        broker.produce(topic, [message("ada", "next")], keys=["ada"])
        eventually(lambda: replica.model.history("ada") == [hidden, "next"])


def test_a_replica_waits_alive_but_unready_for_the_first_snapshot_and_counts_a_damaged_one(tmp_path):
    replica = Replica(str(tmp_path / "published"), local_settings())
    with running(replica, wait=False), trainer(tmp_path / "state") as live:
        probes = replica.servers.metrics_address
        assert (get(probes, "/healthz").status_code, get(probes, "/readyz").status_code) == (200, 503)
        good, bad = live.step(), live.step()
        flip_bit(tmp_path / "state/snapshots" / bad / "items.faiss")
        (tmp_path / "published").symlink_to(tmp_path / "state")
        eventually(lambda: get(probes, "/readyz").is_success)
        assert get(replica.servers.address, "/v1/trending").json()["snapshot"] == good
        assert metric(probes, "snapshot_failures_total", step="open") == 1


def test_the_command_answers_from_the_snapshot_while_kafka_is_away(tmp_path):
    with trainer(tmp_path) as live:
        user = live.learn()[0]
        live.save()
    away = f"kafka://127.0.0.1:{free_ports(1)[0]}/clicks"
    with Command("serve", tmp_path, "--source", away, "--set=source.kafka.wait_seconds=0.2") as command:
        answer = get(command.wait_ready().address, "/v1/recommend", user=user).json()
        assert [scored["item"] for scored in answer["items"]] == [item for item, _ in live.model.recommend(user)]
        assert command.terminate() == 0 and "waiting for Kafka" in command.log()


def test_a_replica_given_an_address_that_no_source_reads_stops_before_it_is_ready(tmp_path):
    with trainer(tmp_path) as live:
        live.step(100)
    replica = Replica(str(tmp_path), local_settings(), "kafak://127.0.0.1/clicks")
    with pytest.raises(InputError, match="no source reads kafak://"):
        replica.run()
    assert not replica.ready.is_set()


def test_a_replica_tries_a_snapshot_that_does_not_fit_ever_less_often(tmp_path, monkeypatch):
    with trainer(tmp_path, {"model.loss": "bpr"}) as live:
        good = live.step(100)
    replica, pauses = Replica(str(tmp_path), local_settings({"model.loss": "bpr"})), []
    wait = replica.workers.stopping.wait
    monkeypatch.setattr(replica.workers.stopping, "wait", lambda seconds: pauses.append(seconds) or wait(0.01))
    with running(replica):
        shutil.rmtree(tmp_path / "snapshots")
        with trainer(tmp_path) as other:
            other.step(100)
        eventually(lambda: 60 in pauses)
        assert max(pauses) == 60 and get(replica.servers.address, "/v1/trending").json()["snapshot"] == good
        shutil.rmtree(tmp_path / "snapshots")
        eventually(lambda: pauses[-1] == 0.05)
