"""Opens each new snapshot of a store for queries."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from stream_rec.engine.recommender import Recommender
from stream_rec.settings.model import ModelSettings
from stream_rec.snapshot.arrays import Downloads
from stream_rec.snapshot.choosing import Damage, later_tombstones, newest_good, none_good
from stream_rec.snapshot.contents import Loaded, load_snapshot
from stream_rec.snapshot.errors import NoSnapshotError
from stream_rec.snapshot.manifest import Manifest
from stream_rec.snapshot.store import Store

_RETRY_DAMAGED_SECONDS = 60
"""What looked damaged may have been a copy in progress."""


class Opened(NamedTuple):
    manifest: Manifest
    model: Recommender


class Watcher:
    """For one thread at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: Manifest | None = None
        self._downloads: Downloads | None = {} if store.remote else None
        self._damage: Damage = {}
        self._damage_expires = 0.0

    @property
    def damaged(self) -> set[str]:
        return set(self._damage)

    def open_newer(self, adjust: Callable[[dict[str, Any]], ModelSettings] | None = None) -> Opened | None:
        """None if there is none since the last call. `adjust` turns the stored settings into those to use."""
        if time.monotonic() > self._damage_expires:
            self._damage, self._damage_expires = {}, time.monotonic() + _RETRY_DAMAGED_SECONDS
        store, held = self._store, None if self._held is None else self._held.name
        loaded = newest_good(store, self._load_unless_older, self._damage, held)
        if loaded is None:
            if self._held is None:
                raise NoSnapshotError(none_good(store, self._damage))
            return None
        settings = None if adjust is None else adjust(loaded.model.meta["settings"])
        model = Recommender.restore(loaded.model, settings, train=False, index=loaded.index, name=loaded.manifest.name)
        if self._damage and (tombstones := later_tombstones(store, loaded.manifest)) is not None:
            model.bury(tombstones)
        self._held = loaded.manifest
        return Opened(loaded.manifest, model)

    def _load_unless_older(self, found: Manifest) -> Loaded | None:
        """A lower name with a later date is no step back: the folder was emptied, and numbering began again."""
        held = self._held
        if held is not None and found.name < held.name and found.created < held.created:
            return None
        return load_snapshot(self._store, found, train=False, downloads=self._downloads)
