"""The most recent rejected messages, as JSON Lines in the state folder."""

import logging
import re
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from stream_rec.process.logs import RateLimitedLog
from stream_rec.source import Rejection

logger = logging.getLogger(__name__)

VALUE_BYTES = 2048
_FILES = 8
_FILE_NAME = re.compile(r"[0-9]{19}\.jsonl")


class RejectionLog:
    """Bounded by size and by age. Files are named for when they began, and are deleted whole, never rewritten."""

    def __init__(self, folder: Path, max_bytes: int, max_seconds: float) -> None:
        self._folder, self._max_bytes, self._max_seconds = folder, max_bytes, max_seconds
        self._began_ns = self._written = 0
        self._lock = threading.Lock()
        self._trouble = RateLimitedLog(logger, "rejected messages are counted but not kept")

    def add(self, rejections: Sequence[Rejection]) -> None:
        """Never raises: a full disk must not stop training."""
        if not (rejections and self._max_bytes):
            return
        now = time.time()
        lines: list[bytes] = []
        size = 0
        for rejection in reversed(rejections):
            line = _line(rejection, now)
            if size + len(line) > self._max_bytes // _FILES:
                break
            lines.append(line)
            size += len(line)
        try:
            self._append(b"".join(reversed(lines)))
        except OSError as error:
            self._trouble.report(error)

    def prune(self) -> None:
        try:
            with self._lock:
                self._prune()
        except OSError as error:
            self._trouble.report(error)

    def _append(self, lines: bytes) -> None:
        with self._lock:
            full = self._written + len(lines) > self._max_bytes // _FILES
            if full or _age(self._began_ns) > self._max_seconds / _FILES:
                self._began_ns, self._written = time.time_ns(), 0
            self._folder.mkdir(exist_ok=True)
            with (self._folder / f"{self._began_ns:019}.jsonl").open("ab") as file:
                file.write(lines)
            if not self._written:
                self._prune()
            self._written += len(lines)

    def _prune(self) -> None:
        files = sorted((path for path in self._folder.glob("*") if _FILE_NAME.fullmatch(path.name)), reverse=True)
        for rank, path in enumerate(files):
            if rank >= _FILES or _age(int(path.stem)) > self._max_seconds:
                path.unlink()


def _age(time_ns: int) -> float:
    return (time.time_ns() - time_ns) / 1e9


def _line(rejection: Rejection, now: float) -> bytes:
    record = {
        "time": round(now, 3),
        "topic": rejection.topic,
        "partition": rejection.partition,
        "offset": rejection.offset,
        "reason": rejection.reason,
        "detail": rejection.detail.encode(errors="backslashreplace").decode(),
        "value": rejection.value[:VALUE_BYTES].decode(errors="backslashreplace"),
    }
    return msgspec.json.encode(record) + b"\n"
