"""Going back to a retained snapshot. It is saved again under a new number, so readers follow as they always do."""

import logging
import os
import time
from pathlib import Path

import msgspec

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import InputError, StreamRecError
from stream_rec.metrics import Metrics
from stream_rec.runtime.ownership import FolderBusyError, open_state
from stream_rec.runtime.state import State
from stream_rec.runtime.workers import Workers
from stream_rec.settings.root import Settings
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.contents import Checkpoint, load_snapshot
from stream_rec.snapshot.errors import DamagedError
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import Manifest, number_of

logger = logging.getLogger(__name__)

_REQUEST = "rollback.json"
_TRAINER_WAIT_SECONDS = 600


class Rollback(msgspec.Struct, frozen=True):
    target: str
    skip: list[tuple[int, int]]
    """Stretches of event time, in ms, whose clicks are not to be learnt again."""
    replay: bool
    """False goes on from where the newest snapshot had read to."""
    unskip: bool = False
    """Drops the stretches of earlier rollbacks."""


def find_target(folder: Folder, wanted: str | None) -> str:
    """The snapshot with that name or number, or else the newest one that the current model grew from."""
    manifests = list(readable_manifests(folder))
    for manifest in manifests:
        if wanted is None:
            if manifest.name <= (manifests[0].parent or ""):
                return manifest.name
        elif wanted == manifest.name or wanted.lstrip("0") == str(number_of(manifest.name)):
            return manifest.name
    missing = "earlier snapshot" if wanted is None else f"snapshot {wanted!r}"
    raise InputError(f"{folder.location} has no {missing}; `stream-rec inspect` lists those that it has")


def roll_back(path: Path, request: Rollback, settings: Settings) -> Manifest:
    """Does it here, or has the running trainer do it and waits. Returns the snapshot that results."""
    folder = Folder(path)
    before = max(folder.names())
    workers = Workers(settings.runtime.stuck_seconds)
    try:
        with open_state(path, settings.snapshot, workers, Metrics()) as state:
            _save_again(state, request)
            state.publish()
    except FolderBusyError:
        _ask_trainer(folder, request)
    for manifest in readable_manifests(folder):
        if manifest.name > before and manifest.parent == request.target:
            return manifest
    raise StreamRecError("the running trainer could not roll back; its log says why")


def is_requested(folder: Folder) -> bool:
    return os.path.exists(folder.path / _REQUEST)  # never raises: a failing disk must not stop training


def obey_request(state: State) -> None:
    """For the trainer, while it holds no model. If the rollback fails, it goes on from its newest snapshot."""
    if not is_requested(state.folder):
        return
    try:
        _save_again(state, msgspec.json.decode(state.folder.read(_REQUEST), type=Rollback))
    except (StreamRecError, ValueError) as error:
        logger.error("the rollback was not carried out: %s", error)
    state.folder.delete(_REQUEST)


def _ask_trainer(folder: Folder, request: Rollback) -> None:
    if not folder.create(_REQUEST, msgspec.json.encode(request)):
        raise StreamRecError(f"another rollback of {folder.location} is under way")
    deadline = time.monotonic() + _TRAINER_WAIT_SECONDS
    while is_requested(folder):
        if time.monotonic() > deadline:
            raise StreamRecError("the trainer has not answered; it will roll back when it next starts")
        time.sleep(0.1)


def _save_again(state: State, request: Rollback) -> None:
    try:
        target = state.folder.manifest(request.target)
        loaded = load_snapshot(state.folder, target, train=True)
    except DamagedError as error:
        raise DamagedError(f"snapshot {request.target} is damaged: {error}; choose another with --to") from error
    model = Recommender.restore(loaded.model, index=loaded.index)
    state.erase_forgotten(model, target)
    newest = next(readable_manifests(state.folder)).ledger
    ledger = msgspec.structs.replace(
        target.ledger if request.replay else newest,
        caught_up=newest.caught_up,
        skipped=sorted({*(() if request.unskip else newest.skipped), *request.skip}),
    )
    state.save(
        Checkpoint.of(model, model.lend(), loaded.recent_event_ids, ledger),
        model.use_index,
        parent=target.name,
        may_remove=False,
    )
    logger.info("rolled back to snapshot %s", target.name)
