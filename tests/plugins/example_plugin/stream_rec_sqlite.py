"""Reads JSON messages from the table `outbox(id INTEGER PRIMARY KEY, body)` of sqlite://PATH."""

import sqlite3
import time

from stream_rec.errors import InputError
from stream_rec.source import Delivery, Rejection
from stream_rec_consumers.decoder import Decoder, PlainMessage


class SqliteSource:
    def __init__(self, reading):
        path = reading.url.removeprefix("sqlite://")
        try:
            self._database = sqlite3.connect(f"file:{path}?mode=ro", uri=True, check_same_thread=False)
            (self._end,) = self._database.execute("SELECT coalesce(max(id), 0) FROM outbox").fetchone()
        except sqlite3.Error as error:
            raise InputError(f"cannot read the outbox of {path}: {error}") from None
        self._decoder = Decoder(reading.settings, "outbox")
        self._position = reading.position
        self._until_end = reading.until_end
        self._delivered = 0
        self.finished = False

    def poll(self, timeout):
        last = self._position.get("sqlite", 0)
        query = "SELECT id, CAST(body AS BLOB) FROM outbox WHERE id > ? ORDER BY id LIMIT 8192"
        rows = self._database.execute(query, [last]).fetchall()
        if not rows:
            self.finished = self._until_end
            time.sleep(timeout)
            return None
        decoded = self._decoder.decode([PlainMessage(body) for _, body in rows])
        rejections = [
            Rejection("outbox", 0, rows[index][0], reason, detail, rows[index][1])
            for index, reason, detail in decoded.rejections()
        ]
        self._position = self._position | {"sqlite": rows[-1][0]}
        self._delivered += len(rows)
        return Delivery(decoded.events, decoded.tally(), self._position, rejections, rows[-1][0] >= self._end)

    def lag(self):
        return []

    def progress(self):
        return self._delivered, None

    def commit(self, position):
        """Nobody watches this source's lag."""

    def close(self):
        self._database.close()
