"""A trainer's state folder and the place that it publishes to: resuming and saving."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import StreamRecError
from stream_rec.metrics import Metrics
from stream_rec.metrics.recorder import SnapshotStep
from stream_rec.process.allocator import trim_heap
from stream_rec.retrieval.index import ItemIndex
from stream_rec.runtime.workers import Workers
from stream_rec.settings.storage import SnapshotSettings
from stream_rec.snapshot.choosing import Damage, later_tombstones, newest_good, none_good
from stream_rec.snapshot.contents import Checkpoint, Lineage, Loaded, load_snapshot, write_snapshot
from stream_rec.snapshot.errors import DiskFullError, StoreError
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import FORMAT, Ledger, Manifest, new_name, number_of
from stream_rec.snapshot.publisher import Publisher
from stream_rec.snapshot.retention import keep_fallback, make_room, period_of, prune
from stream_rec.snapshot.store import Store

logger = logging.getLogger(__name__)


class State:
    """Made by `open_state`. One thread at a time may use it, but `publish` may run beside the rest."""

    def __init__(
        self,
        folder: Folder,
        publisher: Publisher | None,
        settings: SnapshotSettings,
        workers: Workers,
        metrics: Metrics,
    ) -> None:
        self.folder = folder
        self._stores: list[Store] = [folder] if publisher is None else [folder, publisher.store]
        self.saved: Manifest | None = None
        """The snapshot in the folder that the live model was last equal to."""
        self.unsaved_tombstones: NDArray[Any] | None = None
        """Those of a model that was given up for a rollback and could not be saved first."""
        self._parent: str | None = None
        self._damage: Damage = {}
        self._publisher, self._settings, self._workers, self._metrics = publisher, settings, workers, metrics

    def load_newest(self) -> Loaded | None:
        """From the folder, else from where it publishes. None only if neither has ever had a snapshot."""
        for store in self._stores:
            if (loaded := self._load_from(store)) is not None:
                manifest = loaded.manifest
                self.saved, self._parent = manifest if store is self.folder else None, manifest.name
                self._metrics.snapshot_ready(manifest.created, manifest.size, manifest.recall)
                logger.info("resuming from snapshot %s in %s", manifest.name, store.location)
                return loaded
        for store in self._stores:
            if store.names() and (store is self.folder or self._damage):
                raise StreamRecError(
                    f"{none_good(store, self._damage)}; restore a backup, or move it away to learn from the start"
                )
        return None

    def erase_forgotten(self, model: Recommender, origin: Manifest) -> bool:
        """Erases from a model just loaded everyone who is known to be forgotten. True if any was news to it."""
        before = model.tombstones()
        if self.unsaved_tombstones is not None:
            model.bury(self.unsaved_tombstones)
        for store in self._stores:
            with suppress(StoreError):
                if (tombstones := later_tombstones(store, origin)) is not None:
                    model.bury(tombstones)
        return not np.array_equal(before, model.tombstones())

    def holds(self, ledger: Ledger) -> bool:
        """Whether saving would add nothing. A snapshot numbered below the published ones can never replace them."""
        saved = self.saved
        if saved is None or saved.ledger != ledger or saved.format < FORMAT:
            return False
        if saved.holds_forgotten and self._base_is_due(saved, time.time()):
            return False  # only a whole snapshot lets the files with forgotten users go
        return saved.name in self.folder.names() and saved.name >= self._newest_published()

    def save(
        self,
        checkpoint: Checkpoint,
        use_index: Callable[[ItemIndex], None],
        parent: str | None = None,
        may_remove: bool = True,
        spare_core: bool = False,
    ) -> None:
        """Writes a snapshot, which blocks for seconds. After a StreamRecError the last good one is still there.

        It holds the changes since `saved` where it can. One with another `parent`, as after a rollback, is whole.
        It keeps to one core, unless there is a `spare_core`: then files are written while the index is built.
        """
        index = cache(lambda: self._build_index(checkpoint, use_index))
        if not spare_core:
            index()
        previous = self.saved
        whole = parent is not None or previous is None or self._base_is_due(previous, checkpoint.taken)
        lineage = Lineage(parent or self._parent, previous, whole)
        with self._step("write", StoreError):
            manifest = self._write(lineage, checkpoint, index, 1 + spare_core, may_remove)
        self.saved, self._parent = manifest, manifest.name
        seconds = time.time() - checkpoint.taken
        self._metrics.snapshot_ready(manifest.created, manifest.size, manifest.recall, seconds)
        logger.info("saved snapshot %s of %s events in %.1f s", manifest.name, f"{manifest.ledger.accepted:,}", seconds)

    def publish(self) -> None:
        if self._publisher is not None and self.saved is not None:
            with self._step("publish"):
                self._publisher.publish(self.folder, self.saved, self._damage, self._workers.beat)

    def prune(self) -> None:
        with self._step("prune"):
            self.folder.remove_partial_snapshots()
            prune(self.folder, self._settings, self._damage)
            if self.saved is not None:
                keep_fallback(self.folder, self.folder, self.saved, self._damage, self._workers.beat)

    def _base_is_due(self, previous: Manifest, now: float) -> bool:
        return period_of(previous.base_created, self._settings) != period_of(now, self._settings)

    def _build_index(self, checkpoint: Checkpoint, use_index: Callable[[ItemIndex], None]) -> ItemIndex:
        with self._step("index"):
            if checkpoint.stats.diverged or not checkpoint.model.finite():
                raise StreamRecError("the weights have diverged; restart to go on from the last good snapshot")
            index = ItemIndex.build(*checkpoint.model.index_inputs(), checkpoint.model.meta["settings"]["index"])
        use_index(index)
        trim_heap()  # the old index was freed in small pieces
        return index

    def _write(
        self, lineage: Lineage, checkpoint: Checkpoint, index: Callable[[], ItemIndex], threads: int, may_remove: bool
    ) -> Manifest:
        """A disk that old snapshots have filled would never take another, since only a new one retires them."""
        while True:
            try:
                return write_snapshot(self.folder, self._next_name(), lineage, checkpoint, index, threads)
            except DiskFullError:
                index()  # no room is made for a model that is refused
                if not may_remove or (removed := make_room(self.folder, self._damage)) is None:
                    raise
                logger.warning("%s is full, so snapshot %s was removed early", self.folder.location, removed)
                self._workers.beat()

    def _load_from(self, store: Store) -> Loaded | None:
        damage: Damage = {}
        loaded = newest_good(store, lambda manifest: load_snapshot(store, manifest, train=True), damage)
        self._damage |= damage
        if damage:
            self._metrics.snapshot_failed("open")
        return loaded

    def _newest_published(self) -> str:
        return "" if self._publisher is None else self._publisher.newest_seen

    def _next_name(self) -> str:
        newest = max([*self.folder.names(), self._newest_published()])
        return new_name(number_of(newest) + 1 if newest else 1)

    @contextmanager
    def _step(self, step: SnapshotStep, own_failure: type[StreamRecError] = StreamRecError) -> Iterator[None]:
        self._workers.beat()
        try:
            with self._metrics.stage(step):
                yield
        except own_failure:
            self._metrics.snapshot_failed(step)
            raise
