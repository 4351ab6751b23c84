"""The source behind a path, a glob or `-`."""

from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from tempfile import TemporaryDirectory
from threading import Event, Thread

import duckdb

from stream_rec.errors import InputError
from stream_rec.process.limits import cpu_limit, memory_limit
from stream_rec.source import Delivery, Lag, Position, Reading
from stream_rec_consumers.files.history import History
from stream_rec_consumers.files.inputs import expand

_SORT_MEMORY = range(128 << 20, 2 << 30)
_MOST_THREADS = 4


class FileSource:
    """Reads on a thread of its own, so that `poll` keeps its timeout while a large file is decoded or sorted."""

    def __init__(self, reading: Reading) -> None:
        paths = expand(reading.url)
        try:
            self._scratch = TemporaryDirectory(prefix="stream-rec-", ignore_cleanup_errors=True)
        except OSError as error:
            raise InputError(f"reading files needs a temporary folder; set TMPDIR ({error})") from None
        self._database = _connect(self._scratch.name)
        self._stop = Event()
        self._history = History(reading, self._database, Path(self._scratch.name), self._stop)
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
        with suppress(duckdb.ConnectionException):  # closed before
            self._database.interrupt()
        self._reader.join(3)
        if not self._reader.is_alive():
            self._database.close()
        self._scratch.cleanup()


def _connect(scratch: str) -> duckdb.DuckDBPyConnection:
    memory = min(max(memory_limit() // 8, _SORT_MEMORY.start), _SORT_MEMORY.stop)
    return duckdb.connect(
        config={
            "memory_limit": f"{memory}B",
            "threads": min(cpu_limit(), _MOST_THREADS, memory // _SORT_MEMORY.start),
            "temp_directory": f"{scratch}/sort",
            "autoinstall_known_extensions": False,
        }
    )
