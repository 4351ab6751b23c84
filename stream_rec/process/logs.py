"""Logs go to standard error: plain lines on a terminal, one JSON object a line elsewhere."""

import logging
import sys
import time

_REPEAT_SECONDS = 300


def printable(text: str) -> str:
    """Escapes control characters. Ids and titles come from the topic, and must not move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class RateLimitedLog:
    """Logs a fault that is retried every few seconds, but only once in five minutes."""

    def __init__(self, logger: logging.Logger, consequence: str) -> None:
        self._logger, self._consequence = logger, consequence
        self._quiet_until = float("-inf")

    def report(self, error: Exception | str) -> None:
        if time.monotonic() > self._quiet_until:
            self._logger.warning("%s: %s", self._consequence, error)
            self._quiet_until = time.monotonic() + _REPEAT_SECONDS


class _TerminalFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def configure_logging(level: int | str = logging.INFO) -> None:
    """Replaces the root logger's handlers. A record's `extra` becomes fields of its JSON."""
    from pythonjsonlogger.json import JsonFormatter

    handler = logging.StreamHandler(sys.stderr)
    if sys.stderr.isatty():
        handler.setFormatter(_TerminalFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    else:
        renamed = {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=renamed, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("stream_rec", "stream_rec_consumers"):
        logging.getLogger(package).setLevel(level)
