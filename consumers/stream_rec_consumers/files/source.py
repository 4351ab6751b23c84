"""The source behind a path, a glob or `-`."""

from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread

import pyarrow as pa

from stream_rec.source import Delivery, Lag, Position, Reading
from stream_rec_consumers.files.history import History
from stream_rec_consumers.files.inputs import expand


class FileSource:
    """Reads on a thread of its own, so that `poll` keeps its timeout while a large file is decoded or sorted."""

    def __init__(self, reading: Reading) -> None:
        paths = expand(reading.url)
        self._stop = Event()
        self._history = History(reading, self._stop)
        self._ready: Queue[Delivery | Exception] = Queue(4)
        self._delivered = 0
        self.finished = False
        self._reader = Thread(target=self._read, args=(paths,), name="file-reader", daemon=True)
        self._reader.start()

    def _read(self, paths: list[Path]) -> None:
        try:
            for delivery in self._history.deliveries(paths):
                if not self._hand_over(delivery):
                    return
        except Exception as error:
            self._hand_over(error)
        finally:
            pa.default_memory_pool().release_unused()  # only this thread can give back what it has freed

    def _hand_over(self, result: Delivery | Exception) -> bool:
        while not self._stop.is_set():
            with suppress(Full):
                self._ready.put(result, timeout=0.1)
                return True
        return False

    def poll(self, timeout: float) -> Delivery | None:
        try:
            result = self._ready.get(not self.finished, timeout)
        except Empty:
            return None
        if isinstance(result, Exception):
            raise result
        self._delivered += result.tally.accepted + result.tally.ignored.total() + result.tally.rejected.total()
        self.finished = result.caught_up
        return result

    def lag(self) -> list[Lag]:
        return []

    def progress(self) -> tuple[int, int | None]:
        return self._delivered, self._history.total

    def commit(self, position: Position) -> None:
        """No tool watches a file's lag."""

    def close(self) -> None:
        self._stop.set()
        self._reader.join(3)
