"""Reads a source once, from start to end, leaving no trace."""

import logging
from collections import Counter
from collections.abc import Generator
from contextlib import closing

from stream_rec.errors import InputError
from stream_rec.events import EventBatch
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
from stream_rec.source.dedupe import Deduplicator

logger = logging.getLogger(__name__)


def events_of(url: str, settings: SourceSettings) -> Generator[EventBatch, None, None]:
    """The events that a trainer would learn. Raises InputError if there are none."""
    deduplicator, rejected, found = Deduplicator(settings.duplicate_window), Counter[str](), False
    with closing(open_source(Reading(url, settings, until_end=True, passive=True))) as source:
        while not source.finished:
            if delivery := source.poll(1.0):
                rejected += delivery.tally.rejected
                if len(events := deduplicator.filter(delivery).events):
                    found = True
                    yield events
    if not found:
        raise InputError("the source holds no usable event; `stream-rec check` shows what its rows become")
    if rejected:
        logger.warning("%d rows were rejected (%s); `stream-rec check` says why", rejected.total(), ", ".join(rejected))
