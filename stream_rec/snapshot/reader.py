"""`Snapshot`: queries answered from the newest snapshot in a store."""

import logging
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Self

from pydantic import SecretStr

from stream_rec.engine.queries import Queries
from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.ranking.ranker import Ranker
from stream_rec.snapshot.locations import open_store
from stream_rec.snapshot.manifest import Manifest
from stream_rec.snapshot.store import Store
from stream_rec.snapshot.watcher import Watcher

logger = logging.getLogger(__name__)


class Snapshot(Queries):
    """Has the query methods of `Recommender`. Thread-safe; every answer comes from one snapshot."""

    def __init__(self, store: Store) -> None:
        self._store, self._watcher = store, Watcher(store)
        self._follow_seconds: float | None = None
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self.refresh()
        with _forking:
            _open_snapshots.add(self)

    @classmethod
    def open(
        cls,
        location: str | os.PathLike[str],
        *,
        follow: float | None = 2.0,
        s3: Mapping[str, str | SecretStr] | None = None,
    ) -> Self:
        """Opens a folder or `s3://bucket/prefix`; `s3` has options such as `endpoint`.

        A thread looks for a newer snapshot every `follow` seconds, unless that is None. After a `fork`, the child
        goes on following a folder. It cannot follow S3, and logs an error that says so.
        """
        if follow is not None and not follow > 0:
            raise InputError("follow must be a number of seconds above 0, or None")
        snapshot = cls(open_store(location, s3))
        snapshot._follow_seconds = follow
        snapshot._start_following()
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
                opened.model._ranker().freeze()
                self._current = opened
            return opened is not None

    def close(self) -> None:
        """Stops following. Queries still work."""
        self._follow_seconds = None
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ranker(self) -> Ranker:
        return self._current.model._ranker()

    def _start_following(self) -> None:
        if self._follow_seconds is not None:
            arguments = (weakref.ref(self), self._closed, self._follow_seconds)
            threading.Thread(target=_follow, args=arguments, name="snapshot-follower", daemon=True).start()

    def _resume_in_child(self) -> None:
        """Replaces the locks that other threads held at the fork, and the thread that followed."""
        self._refreshing, self._closed = threading.Lock(), threading.Event()
        self.turns().reset()
        self._ranker().model.sketches.reset_after_fork()
        if self._store.remote and self._follow_seconds is not None:
            logger.error(
                "this process stays on snapshot %s: %s cannot be followed after a fork, so open it after forking",
                self.name,
                self._store.location,
            )
        self._start_following()


def _follow(reference: "weakref.ref[Snapshot]", closed: threading.Event, seconds: float) -> None:
    """Holds the snapshot only while refreshing it, so that dropping it ends this thread."""
    trouble = RateLimitedLog(logger, "staying on the last good snapshot")
    while not closed.wait(seconds) and (snapshot := reference()) is not None:
        try:
            snapshot.refresh()
        except Exception as error:  # nobody would notice if this thread died, and answers would go stale
            trouble.report(error)
        del snapshot


_open_snapshots: "weakref.WeakSet[Snapshot]" = weakref.WeakSet()
_forking = threading.Lock()
_held_over_fork = ExitStack()


def _before_fork() -> None:
    """Waits for refreshes of folders, so that the child inherits none half done. It never refreshes from S3."""
    _forking.acquire()
    for snapshot in _open_snapshots:
        if not snapshot._store.remote:
            _held_over_fork.enter_context(snapshot._refreshing)


def _after_fork() -> None:
    _held_over_fork.close()
    _forking.release()


def _after_fork_in_child() -> None:
    _after_fork()
    if _open_snapshots:
        sys.modules["faiss"].omp_set_num_threads(1)  # a search would wait for OpenMP threads that the child lacks
    for snapshot in _open_snapshots:
        snapshot._resume_in_child()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
