"""Puts edits of the settings file's placements in force while the process runs."""

import logging
import time
from collections.abc import Callable

from stream_rec.engine.queries import Queries
from stream_rec.errors import InputError
from stream_rec.placements import Placements
from stream_rec.runtime.workers import Workers
from stream_rec.settings.loading import load_settings
from stream_rec.settings.root import Origin

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
RETRY_SECONDS = 10
"""A refused edit may name an attribute whose feed is still on its way."""


class Reloader:
    """Compares the file's bytes, and so sees a write, a rename and Kubernetes' swap of a link alike."""

    def __init__(self, origin: Origin, placements: Placements, model: Callable[[], Queries | None]) -> None:
        self._origin, self._placements, self._model = origin, placements, model
        self._at_start: dict[str, object] = {}
        self._last_read: bytes | None = None
        self._handled: bytes | None = None
        self._retry_at = 0.0

    def run(self, workers: Workers) -> None:
        while not workers.stopping.wait(POLL_SECONDS):
            workers.beat()
            self.poll()

    def poll(self) -> None:
        """Acts on content that was read twice in a row, since a file that is being written may be valid but short."""
        try:
            content = self._origin.file.read_bytes()
        except OSError:
            content = b""
        settled, self._last_read = content == self._last_read, content
        refused = self._placements.refused
        if settled and (content != self._handled or (refused and time.monotonic() > self._retry_at)):
            self._handled, self._retry_at = content, time.monotonic() + RETRY_SECONDS
            try:
                self._reload(content)
            except Exception as error:  # no edit may stop a process that is serving
                if str(error) != refused:
                    logger.error("keeping the placements as they were: %s", error)
                self._placements.refused = str(error)

    def _reload(self, content: bytes) -> None:
        placements, before = self._placements, self._placements.settings
        if before and not content.strip():
            raise InputError(f"the settings file {self._origin.file} is empty or cannot be read")
        settings = load_settings(*self._origin, content)
        placements.replace(settings.placements, self._model())
        if settings.placements != before:
            logger.info("placements reloaded: %s", ", ".join(settings.placements) or "none")
        others = settings.model_dump(exclude={"placements"})
        self._at_start = self._at_start or others
        if changed := [f"[{section}]" for section in others if others[section] != self._at_start[section]]:
            logger.warning("the changes to %s in the settings file need a restart", ", ".join(changed))
