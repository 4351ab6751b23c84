"""The events of a file on their way to a topic, compared with what the topic holds already."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_rec.events import EventBatch, Kind
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Delivery, Reading, Rejection, Tally, open_source
from stream_rec.source.dedupe import Deduplicator
from stream_rec.source.own import message_starts

Hashes = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
"""Between the ids of events that are alike."""


def read_to_end(url: str, settings: SourceSettings) -> Iterator[Delivery]:
    """Gives what a trainer would learn, and leaves no trace."""
    duplicates = Deduplicator(settings.duplicate_window)
    with closing(open_source(Reading(url, settings, until_end=True, passive=True))) as source:
        while not source.finished:
            if delivery := source.poll(0.1):
                yield duplicates.filter(delivery)


class Outgoing:
    """Holds a file's events in a temporary file that has no name, and a fingerprint of each in memory.

    An event with a time is known by its content, in whichever file or message it is. One with none is known by all that
    comes before it, so only the same file, or a longer one, repeats it.
    """

    def __init__(self) -> None:
        self.tally = Tally()
        self.first_rejection: Rejection | None = None
        self.items: set[str] = set()
        """Those that the file describes or removes."""
        self.user_events = 0
        self._file, self._batches = TemporaryFile(), 0  # noqa: SIM115
        self._distinct = np.empty(0, np.uint64)
        """The fingerprints, ascending."""
        self._span = np.iinfo(np.int64).max, 0

    def read(self, url: str, settings: SourceSettings) -> None:
        parts, chained = [], np.zeros(1, np.uint64)
        for delivery in read_to_end(url, settings):
            self._count(delivery)
            if not len(events := delivery.events):
                continue
            pickle.dump(events, self._file)
            self._batches += 1
            self.items.update(events.items.filter(about_items(events)).to_pylist())
            events = events.take(np.flatnonzero(~about_items(events)))
            prints, timed = _fingerprints(events), events.times > 0
            chained = chained[-1] + np.append(np.uint64(0), prints).cumsum()
            parts.append(np.where(timed, prints, chained[1:] + _STEP))
            times = events.times[timed]
            self._span = times.min(initial=self._span[0]), times.max(initial=self._span[1])
        prints = np.concatenate([self._distinct, *parts])
        self.user_events = len(prints)
        self._distinct, self._places, counts = np.unique(prints, return_inverse=True, return_counts=True)
        self._held, self._by_id = np.zeros(len(counts), np.uint64), np.zeros(len(counts), np.bool_)
        """How often the topic has an event with each fingerprint, and whether it has one with that as its id."""
        self._repeats = np.empty(len(prints), np.uint64)
        """For each event, how many before it have its fingerprint."""
        self._repeats[self._places.argsort(kind="stable")] = np.arange(len(prints)) - (counts.cumsum() - counts).repeat(
            counts
        )

    def compare(self, held: EventBatch) -> None:
        """Notes which of the file's events are among these of the topic."""
        if not self.user_events:
            return
        first, last = self._span[0] // 1000, self._span[1] // 1000
        near = held.take(np.flatnonzero((first <= held.times // 1000) & (held.times // 1000 <= last)))
        np.add.at(self._held, self._find(_fingerprints(near)), 1)
        if held.event_ids is not None:
            self._by_id[self._find(held.event_ids)] = True

    def unsent(self) -> Iterator[EventBatch]:
        """The events that the topic lacks, each with an id by which a trainer would drop a second copy."""
        self._file.seek(0)
        done = 0
        for _ in range(self._batches):
            events: EventBatch = pickle.load(self._file)
            rows = np.flatnonzero(~about_items(events))
            places, repeats = (column[done : done + len(rows)] for column in (self._places, self._repeats))
            done += len(rows)
            ids, held = np.zeros(len(events), np.uint64), np.zeros(len(events), np.bool_)
            ids[rows] = self._distinct[places] + repeats * _STEP
            held[rows] = repeats < np.maximum(self._held[places], self._by_id[places])
            starts = message_starts(events)
            held = held[starts].repeat(np.diff(starts, append=len(events)))
            if not held.all():
                yield replace(events, event_ids=ids).take(np.flatnonzero(~held))

    def close(self) -> None:
        self._file.close()

    def _find(self, prints: Hashes) -> NDArray[np.intp]:
        places = np.minimum(self._distinct.searchsorted(prints), len(self._distinct) - 1)
        found: NDArray[np.intp] = places[self._distinct[places] == prints]
        return found

    def _count(self, delivery: Delivery) -> None:
        self.tally.accepted += delivery.tally.accepted
        self.tally.ignored += delivery.tally.ignored
        self.tally.rejected += delivery.tally.rejected
        self.first_rejection = self.first_rejection or next(iter(delivery.rejections), None)


def about_items(events: EventBatch) -> NDArray[np.bool_]:
    return np.isin(events.kinds, (Kind.DESCRIBE, Kind.REMOVE))


def _fingerprints(events: EventBatch) -> Hashes:
    """Goes by whole seconds, since an export may cut the times that the topic has."""
    codes = (np.maximum(events.times, 0) // 1000 * 256 + events.kinds) * 256 + (
        0 if events.types is None else events.types
    )
    texts = pc.binary_join_element_wise(events.users, events.items, pa.array(codes).cast(pa.string()), "\0")
    return np.fromiter(map(xxh3_64_intdigest, texts.view(pa.binary()).to_numpy(False)), np.uint64, len(events))
