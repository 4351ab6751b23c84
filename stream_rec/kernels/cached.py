"""Finds out that a kernel is not cached, before any time or memory goes into compiling it."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class NotCachedError(Exception):
    """A kernel is missing from the cache, and another process could put it there."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, started: Any) -> None:
        folder = started.data["dispatcher"].stats.cache_path
        if threading.current_thread() is self._thread and folder and os.access(folder, os.W_OK):
            raise NotCachedError

    def on_end(self, ended: Any) -> None:
        pass


def cached_only() -> AbstractContextManager[Any]:
    """Makes this thread raise NotCachedError instead of compiling a kernel for a cache that can be written to."""
    refusing: AbstractContextManager[Any] = event.install_listener("numba:compile", _Refusal())
    return refusing
