"""One trainer for each state folder, and one for each place that is published to."""

import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stream_rec.errors import InputError, StreamRecError
from stream_rec.metrics import Metrics
from stream_rec.process.logs import RateLimitedLog
from stream_rec.runtime.state import State
from stream_rec.runtime.workers import Workers
from stream_rec.settings.storage import SnapshotSettings
from stream_rec.snapshot.errors import StoreError
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.locations import open_store
from stream_rec.snapshot.publisher import Publisher

logger = logging.getLogger(__name__)

_LOCK, _TRAINER_ID = "trainer.lock", "trainer.id"


class FolderBusyError(StreamRecError):
    """A trainer is running on the state folder."""


@contextmanager
def open_state(path: Path, settings: SnapshotSettings, workers: Workers, metrics: Metrics) -> Iterator[State]:
    """Makes this process the only trainer of the folder, and of the place that it publishes to."""
    folder = Folder(path)
    with ExitStack() as held:
        held.enter_context(_locked(folder))
        publisher = None
        if settings.publish is not None:
            place = open_store(settings.publish, settings.s3)
            if isinstance(place, Folder):
                _refuse_state_folder(place, folder)
            publisher = Publisher(place, _trainer_id(folder), settings, workers.stopping)
            held.enter_context(_leased(publisher, settings.lease_seconds, workers))
        yield State(folder, publisher, settings, workers, metrics)


def _refuse_state_folder(place: Folder, own: Folder) -> None:
    """Publishing prunes, so it would remove the other trainer's snapshots."""
    if place.path.resolve() == own.path.resolve():
        raise InputError("snapshot.publish is the state folder itself; readers can open that as it is")
    if os.path.exists(place.path / _LOCK):
        raise InputError(f"{place.location} is another trainer's state folder, as it holds {_LOCK}; publish elsewhere")


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    lock = FileLock(folder.path / _LOCK, blocking=False)
    with folder.translated_errors():
        folder.path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise FolderBusyError(
                f"another trainer is using {folder.location}; stop it, or give this one its own --state"
            ) from None
    try:
        folder.remove_partial_snapshots()
        yield
    finally:
        lock.release()


def _trainer_id(folder: Folder) -> str:
    """Lives and dies with the volume, so a restarted trainer gets its lease back at once."""
    if _TRAINER_ID not in folder.children(""):
        folder.write(_TRAINER_ID, secrets.token_hex(8).encode())
    return folder.read(_TRAINER_ID).decode(errors="replace")


@contextmanager
def _leased(publisher: Publisher, seconds: float, workers: Workers) -> Iterator[None]:
    trouble = RateLimitedLog(logger, "the place to publish to cannot be reached")
    done = threading.Event()

    def renew(call: Callable[[], None]) -> None:
        workers.beat()
        try:
            call()
        except StoreError as error:
            trouble.report(error)

    def keep_renewing() -> None:
        while not done.wait(min(seconds / 3, 60)):
            renew(publisher.hold_lease)

    renew(publisher.look)
    renewer = workers.start("lease", keep_renewing)
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(StoreError):
            publisher.release_lease()
