"""Logs go to standard error: plain lines on a terminal, one JSON object a line elsewhere."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter

from stream_rec.printable import printable


class _TerminalFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def configure_logging(level: int | str = logging.INFO) -> None:
    """Replaces the root logger's handlers. A record's `extra` becomes fields of its JSON."""
    handler = logging.StreamHandler(sys.stderr)
    if sys.stderr.isatty():
        handler.setFormatter(_TerminalFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    else:
        renamed = {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=renamed, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("stream_rec", "consumers"):
        logging.getLogger(package).setLevel(level)
