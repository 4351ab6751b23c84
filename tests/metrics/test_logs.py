import json
import os
import pty
import subprocess
import sys

PROGRAM = r"""
import logging
from stream_rec.process.logs import configure_logging
configure_logging()
logging.getLogger("some_library").info("chatter")
logging.getLogger("stream_rec.runtime").info("bad id %s", 'a"\n\x1b[2J', extra={"offset": 7})
"""


def test_logs_are_one_json_object_a_line_when_not_on_a_terminal():
    (line,) = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True).stderr.splitlines()
    record = json.loads(line)
    assert record.pop("time").endswith("+00:00")
    assert record == {
        "level": "INFO",
        "logger": "stream_rec.runtime",
        "message": 'bad id a"\n\x1b[2J',
        "offset": 7,
    }


def test_logs_on_a_terminal_are_plain_and_cannot_steer_it():
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=terminal, check=True)
    shown = os.read(screen, 1000).decode()
    os.close(screen)
    os.close(terminal)
    assert shown.endswith('INFO    bad id a"\\n\\x1b[2J\r\n') and shown.count("\n") == 1
