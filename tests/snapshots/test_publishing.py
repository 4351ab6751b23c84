import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from stream_rec import InputError, Snapshot
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.errors import StoreError
from stream_rec.snapshot.lease import Lease, LeaseError
from stream_rec.snapshot.locations import open_store
from tests.support.broker import free_ports
from tests.support.s3 import s3_options, s3_proxy
from tests.support.states import flip_bit, trainer

NEVER = threading.Event()


@contextmanager
def relay(port, to_port):
    """While open, the S3 server can be reached at `port` too."""

    def pump(source, sink):
        with suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", to_port))
                sockets.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    listener = socket.create_server(("127.0.0.1", port))
    sockets = [listener]
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        for end in sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def test_a_trainer_with_a_lost_volume_goes_on_from_what_it_published(tmp_path, place, store):
    with trainer(tmp_path / "lost", place) as old:
        user = old.learn()[0]
        published = old.save()
    with trainer(tmp_path / "new", place) as new:
        assert new.learner.ledger == old.learner.ledger
        assert new.model.recommend(user) == old.model.recommend(user)
        assert new.step() == store.names()[-1] > published


def test_a_trainer_whose_own_snapshots_are_all_damaged_uses_the_published_one(tmp_path, place):
    with trainer(tmp_path / "state", place) as old:
        flip_bit(tmp_path / "state/snapshots" / old.step() / "items.faiss")
    with trainer(tmp_path / "state", place) as new:
        assert new.learner.ledger.accepted == 1000


def test_a_model_on_its_first_catch_up_does_not_replace_a_published_one(tmp_path, place, store):
    with trainer(tmp_path / "old", place) as old:
        early = old.step(caught_up=False)
        assert store.names() == [early]
        old.step(caught_up=False)
        published = old.step()
    with trainer(tmp_path / "new") as new:
        new.step(caught_up=False)
    with trainer(tmp_path / "new", place) as new:
        new.step(caught_up=False)
        assert store.names()[-1] == published
        assert new.step() == store.names()[-1] > published


def test_a_second_trainer_is_refused_while_the_first_is_alive(tmp_path, place, store):
    place |= {"snapshot.lease_seconds": 2}
    with trainer(tmp_path / "first", place) as first:
        with pytest.raises(LeaseError, match="another trainer, on host"), trainer(tmp_path / "second", place):
            pass
        assert first.step() == store.names()[-1]


def test_a_silent_holder_is_outwaited_and_cannot_publish_when_it_wakes(store):
    silent, successor = Lease(store, "silent", 0.2), Lease(store, "successor", 600)
    silent.hold(NEVER)
    successor.hold(NEVER)
    with pytest.raises(LeaseError):
        silent.hold(NEVER)
    silent.release()
    successor.hold(NEVER)


def test_a_trainer_that_was_killed_gets_its_lease_back_without_waiting(store):
    Lease(store, "same volume", 600).hold(NEVER)
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(LeaseError):
        Lease(store, "another volume", 600).hold(cancelled)
    Lease(store, "same volume", 600).hold(cancelled)


def test_of_rivals_that_create_one_claim_exactly_one_wins(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda rival: store.create("publisher/claim", bytes([rival])), range(8)))
    assert sum(won) == 1 and store.read("publisher/claim") == bytes([won.index(True)])


def test_trainer_and_reader_outlast_an_outage_of_the_store(tmp_path, bucket, s3_port):
    (port,) = free_ports(1)
    bucket |= {"snapshot.s3": s3_options(port)}
    with ExitStack() as running:
        with relay(port, s3_port):
            live = running.enter_context(trainer(tmp_path, bucket))
            before = live.step()
            snapshot = Snapshot.open(bucket["snapshot.publish"], follow=None, s3=s3_options(port))
        with pytest.raises(StoreError):
            live.step()
        with pytest.raises(StoreError):
            snapshot.refresh()
        assert snapshot.recommend("u").snapshot == before
        assert live.metrics.read()["snapshot_failures_total"]["publish",] == 1
        with relay(port, s3_port):
            live.state.publish()
            assert snapshot.refresh() and snapshot.manifest.ledger.accepted == 2000
            running.close()


def test_an_empty_trainer_does_not_start_while_it_cannot_see_what_was_published(tmp_path):
    down = {"snapshot.publish": "s3://models/a", "snapshot.s3": s3_options(*free_ports(1))}
    with pytest.raises(StoreError, match="cannot use s3://models/a"), trainer(tmp_path, down):
        pass


def test_publishing_to_the_state_folder_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="itself"), trainer(tmp_path, {"snapshot.publish": str(tmp_path)}):
        pass


@pytest.mark.parametrize("own_snapshots", [1, 4])
def test_a_rebuilt_model_is_published_without_those_whom_the_old_one_had_forgotten(tmp_path, own_snapshots):
    place = {"snapshot.publish": str(tmp_path / "published")}
    with trainer(tmp_path / "old", place) as old:
        user = old.learn()[0]
        old.model.forget(user)
        old.save(), old.step(1)
    with trainer(tmp_path / "new") as new:
        new.learn()
        for _ in range(own_snapshots):
            new.save()
    with trainer(tmp_path / "new", place) as new:
        assert not new.model.knows_user(user)
        new.state.publish()
    assert Snapshot.open(tmp_path / "published", follow=None).history(user) == []


def test_a_model_with_no_item_does_not_replace_one_that_has_some(tmp_path):
    place = {"snapshot.publish": str(tmp_path / "published")}
    with trainer(tmp_path / "old", place) as old:
        published = old.step()
    with trainer(tmp_path / "wrong topic") as empty:
        empty.step(0)
    with trainer(tmp_path / "wrong topic", place) as empty:
        empty.step(0)
    assert Snapshot.open(tmp_path / "published", follow=None).name == published


def test_publishing_to_another_trainers_state_folder_is_refused(tmp_path):
    with trainer(tmp_path / "theirs") as theirs:
        theirs.step(100)
    with (
        pytest.raises(InputError, match="state folder"),
        trainer(tmp_path / "ours", {"snapshot.publish": str(tmp_path / "theirs")}),
    ):
        pass


def test_pruning_and_the_lease_work_on_a_store_with_no_bulk_delete(tmp_path, bucket, s3_port):
    with s3_proxy(s3_port) as proxy:
        bucket |= {"snapshot.s3": s3_options(proxy.port), "snapshot.keep": 2, "snapshot.keep_hours": 1e6}
        names = []
        for _ in range(2):
            with trainer(tmp_path, bucket) as live:
                names += live.step(100), live.step(100)
        store = open_store(bucket["snapshot.publish"], bucket["snapshot.s3"])
        assert [each.name for each in readable_manifests(store)] == [names[3], names[2], names[0]]
        assert store.children(f"snapshots/{names[1]}") == []
        assert store.children("publisher") == ["0000000002.json"]
