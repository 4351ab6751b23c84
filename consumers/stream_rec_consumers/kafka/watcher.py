"""Surveys the cluster on a thread of its own, so that a slow answer never holds up messages."""

import threading

from stream_rec_consumers.kafka.cluster import Cluster, Survey


class Watcher:
    def __init__(self, cluster: Cluster, seconds: float, first: Survey | None) -> None:
        self._cluster, self._seconds = cluster, min(seconds, threading.TIMEOUT_MAX)
        self.latest = first
        """None while the cluster does not answer."""
        self._news: list[Survey | Exception] = []
        self._asked = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="kafka-watcher", daemon=True).start()

    def take(self) -> Survey | Exception | None:
        return self._news.pop() if self._news else None

    def hurry(self) -> None:
        self._asked.set()

    def close(self) -> None:
        self._closed.set()
        self._asked.set()

    def _watch(self) -> None:
        while True:
            self._asked.wait(self._seconds)
            self._asked.clear()
            if self._closed.is_set():
                self._news.clear()
                return
            try:
                self.latest = self._cluster.survey()
                self._news[:] = [self.latest]
            except Exception as error:
                self.latest = None
                self._news[:] = [error]
            self._closed.wait(min(self._seconds, 0.5))
