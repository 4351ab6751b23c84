"""Copies a trainer's snapshots to the place that replicas read."""

import logging
import threading
from collections.abc import Callable, Collection
from functools import partial

from stream_rec.settings.storage import SnapshotSettings
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.files import open_checked
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.lease import Lease
from stream_rec.snapshot.manifest import MANIFEST, Manifest
from stream_rec.snapshot.retention import keep_fallback, prune
from stream_rec.snapshot.store import Store, key_of

logger = logging.getLogger(__name__)


class Publisher:
    """Methods raise StoreError while the place is down, and LeaseError if another trainer has it."""

    def __init__(self, store: Store, trainer: str, settings: SnapshotSettings, cancel: threading.Event) -> None:
        self.store, self._settings, self._cancel = store, settings, cancel
        self._lease = Lease(store, trainer, settings.lease_seconds)
        self.newest_seen = ""
        """The highest name in the place. Readers would overlook a snapshot that sorted below it."""

    def hold_lease(self) -> None:
        self._lease.hold(self._cancel)

    def release_lease(self) -> None:
        self._lease.release()

    def look(self) -> None:
        self.hold_lease()
        self.newest_seen = max(self.store.names(), default="")

    def publish(self, folder: Folder, manifest: Manifest, damaged: Collection[str], beat: Callable[[], None]) -> None:
        """Uploads what the place lacks of the snapshot. The manifest goes last, and makes it visible.

        If the snapshot is there already, shared files that have been lost or overwritten since are restored.
        """
        self.look()
        published = next(readable_manifests(self.store), None)
        is_new = published is None or self._replaces(manifest, published)
        is_current = is_new or (published is not None and published.name == manifest.name)
        for file, entry in manifest.files.items():
            if entry.shared and is_current and not self.store.reuse(manifest, file, published):
                open_checked(folder, manifest, file, partial(self.store.write_shared, manifest, file))
            elif not entry.shared and is_new:
                self._copy(folder, key_of(manifest.name, file))
            beat()
        if is_new:
            self.hold_lease()
            self._copy(folder, key_of(manifest.name, MANIFEST))
            logger.info("published snapshot %s to %s", manifest.name, self.store.location)
        prune(self.store, self._settings, damaged)
        if is_current:
            keep_fallback(self.store, folder, manifest, damaged, beat)

    def _copy(self, folder: Folder, key: str) -> None:
        with folder.local_path(key) as path:
            self.store.write(key, path)

    def _replaces(self, ours: Manifest, published: Manifest) -> bool:
        if ours.name <= published.name:
            return False
        if published.items and not ours.items:
            logger.warning("%s keeps its model, since this one has no item to recommend", self.store.location)
            return False
        is_same_first_catch_up = ours.ledger.model_id == published.ledger.model_id and not published.ledger.caught_up
        if not (ours.ledger.caught_up or is_same_first_catch_up):
            logger.info("%s keeps its model until this one has caught up", self.store.location)
            return False
        return True
