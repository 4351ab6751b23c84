"""`Snapshot`: queries answered from the newest snapshot in a store."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Self

from pydantic import SecretStr

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.ranking.queries import Queries
from stream_rec.ranking.ranker import Ranker
from stream_rec.snapshot.manifest import Manifest
from stream_rec.snapshot.store import Store, open_store
from stream_rec.snapshot.watcher import Watcher

logger = logging.getLogger(__name__)


class Snapshot(Queries):
    """Has the query methods of `Recommender`. Thread-safe; every answer comes from one snapshot."""

    def __init__(self, store: Store) -> None:
        self._watcher = Watcher(store)
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self.refresh()

    @classmethod
    def open(
        cls,
        location: str | os.PathLike[str],
        *,
        follow: float | None = 2.0,
        s3: Mapping[str, str | SecretStr] | None = None,
    ) -> Self:
        """Opens a folder or `s3://bucket/prefix`; `s3` has options such as `endpoint`.

        A thread looks for a newer snapshot every `follow` seconds, unless that is None. Threads do not survive
        `fork`, so open after forking.
        """
        if follow is not None and not follow > 0:
            raise InputError("follow must be a number of seconds above 0, or None")
        snapshot = cls(open_store(location, s3))
        if follow is not None:
            arguments = (weakref.ref(snapshot), snapshot._closed, follow)
            threading.Thread(target=_follow, args=arguments, name="snapshot-follower", daemon=True).start()
        return snapshot

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def manifest(self) -> Manifest:
        return self._current.manifest

    def refresh(self) -> bool:
        """Moves to the newest sound snapshot, and says whether it did. After an error it holds what it held."""
        with self._refreshing:
            opened = self._watcher.open_newer()
            if opened is not None:
                self._current = opened
            return opened is not None

    def close(self) -> None:
        """Stops following. Queries still work."""
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ranker(self) -> Ranker:
        return self._current.model._ranker()


def _follow(reference: "weakref.ref[Snapshot]", closed: threading.Event, seconds: float) -> None:
    """Holds the snapshot only while refreshing it, so that dropping it ends this thread."""
    trouble = RateLimitedLog(logger, "staying on the last good snapshot")
    while not closed.wait(seconds) and (snapshot := reference()) is not None:
        try:
            snapshot.refresh()
        except Exception as error:  # nobody would notice if this thread died, and answers would go stale
            trouble.report(error)
        del snapshot
