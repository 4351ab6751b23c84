"""Turns the messages of one topic into events."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.errors import InputError
from stream_rec.settings.paths import Path
from stream_rec.settings.source import RegistrySettings, SourceSettings
from stream_rec.source.inspection import InspectedSource
from stream_rec_consumers.diagnosis import CHECK_SAMPLE_SIZE, SAMPLE_BYTES, SAMPLE_SIZE, AcceptanceMonitor, diagnose
from stream_rec_consumers.fields.messages import Message, MessageValues, PlainMessage
from stream_rec_consumers.fields.values import Integers, Rows, Values
from stream_rec_consumers.formats.format import DecoderPaused, Format, MessageBatch
from stream_rec_consumers.formats.json import JsonFormat
from stream_rec_consumers.formats.tsv import TsvFormat
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.outcomes import Decoded, Outcome, Outcomes
from stream_rec_consumers.own_messages import own_rows, read_own
from stream_rec_consumers.suggestions.unmapped import UnmappedFields, usable

if TYPE_CHECKING:
    from stream_rec_consumers.formats.registry.schemas import Schemas

__all__ = ["Decoded", "Decoder", "DecoderPaused", "Message", "PlainMessage"]

FORMATS = {"json": JsonFormat, "tsv": TsvFormat}
_EVIDENCE_ON_RESUMING = 20


class Decoder:
    """For one thread. A call has a fixed cost, so give it thousands of messages when there are that many."""

    def __init__(self, settings: SourceSettings, topic: str, *, resumed: bool = False) -> None:
        """A `resumed` topic has been learnt from before, so its next few messages alone do not stop it."""
        self._mapper = mapper_for(settings, settings.mapping_for(topic), topic)
        self._parser = MessageParser(self._mapper, self._mapper.paths_read())
        self._monitor = AcceptanceMonitor(self._mapper, is_file=False)
        self._evidence = _EVIDENCE_ON_RESUMING if resumed else 1
        self._first: list[Message] | None = []
        """The first messages, until there are enough to judge the mapping by."""
        self._first_bytes = 0
        self._inspected = isinstance(settings, InspectedSource)
        if isinstance(settings, InspectedSource):
            sample = partial(self._parser.sample, self._first)
            settings.offer(topic, partial(diagnose, self._mapper, sample, is_file=False))

    def decode(self, messages: Sequence[Message]) -> Decoded:
        """Blocks while a new schema is fetched, and raises DecoderPaused if that fails.

        Raises InputError if most of the first messages hold event types, times or returns that are not mapped.
        """
        batch = self._parser.batch(messages)
        if not len(own := own_rows(batch.packed)):
            return self._map(batch)
        decoded = Decoded.blank(len(messages), self._mapper.explanations)
        if len(others := np.setdiff1d(np.arange(len(messages)), own, assume_unique=True)):
            decoded = decoded.updated(others, self._map(self._parser.batch([messages[row] for row in others.tolist()])))
        bodies = list(map(batch.bodies.__getitem__, own.tolist()))
        read = read_own(bodies, lambda rows: _arrival_times(messages, own[rows]), decoded.explanations)
        return decoded.updated(own, read) if len(others) else read

    def _map(self, batch: MessageBatch) -> Decoded:
        messages, values = batch.messages, self._parser.values(batch)
        decoded = self._mapper.map(values, batch.outcomes, batch.errors, partial(_arrival_times, messages))
        if self._inspected:
            self._keep(messages, CHECK_SAMPLE_SIZE)
            return decoded
        if self._first is not None and len(rows := np.flatnonzero(usable(decoded.outcomes))):
            enough = self._keep([messages[row] for row in rows[:SAMPLE_SIZE].tolist()], SAMPLE_SIZE)
            judged = enough or len(self._first) >= self._evidence
            sample = partial(self._parser.sample, self._first)
            if judged and (problem := UnmappedFields(self._mapper, sample).problem(is_file=False)):
                if len(self._first) > 1:
                    raise InputError(problem)
                # One message may be a stray. It is kept among the rejected, and the next one decides.
                decoded.outcomes[rows] = Outcome.UNMAPPED_FIELD
                errors = {**decoded.errors, int(rows[0]): problem}
                decoded = replace(decoded, events=decoded.events[:0], origins=decoded.origins[:0], errors=errors)
            self._first = None if enough else self._first
        self._monitor.observe(decoded, partial(self._parser.sample, messages[:SAMPLE_SIZE]))
        return decoded

    def conclude(self) -> None:
        """No message will follow: warns now if the few that came were of no use."""
        self._monitor.conclude()

    def _keep(self, messages: Sequence[Message], most: int) -> bool:
        """Adds to the first messages, and says whether they are enough."""
        assert self._first is not None
        for message in messages:
            if len(self._first) < most and self._first_bytes < SAMPLE_BYTES:
                self._first.append(message)
                self._first_bytes += len(message.value() or b"")
        return len(self._first) >= most or self._first_bytes >= SAMPLE_BYTES


class MessageParser:
    """Turns messages into values, of which only those at `paths` are sure to be built."""

    def __init__(self, mapper: Mapper, paths: Iterable[Path] | None) -> None:
        settings = mapper.settings
        self._max_bytes = settings.max_message_bytes
        self._schemas = _connect(settings.registry, mapper.topic) if settings.registry.url else None
        self._format = self._format_for(mapper.mapping.format, paths)

    def parse(self, messages: Sequence[Message], format: Format | None = None) -> tuple[MessageBatch, Values]:
        return (batch := self.batch(messages)), self.values(batch, format)

    def batch(self, messages: Sequence[Message]) -> MessageBatch:
        return MessageBatch.of(messages, self._max_bytes)

    def values(self, batch: MessageBatch, format: Format | None = None) -> Values:
        format = format or self._format
        bodies = format.parse(batch)
        batch.name_foreign_framing()
        return MessageValues(bodies, batch.messages, format.read_key, np.arange(len(batch.messages)))

    def sample(self, messages: Sequence[Message], format: str) -> tuple[Values, Outcomes]:
        """Builds all their fields, reading them in the named format."""
        batch, values = self.parse(messages, self._format_for(format, None))
        return values, batch.outcomes

    def _format_for(self, name: str, paths: Iterable[Path] | None) -> Format:
        listed = None if paths is None else list(paths)
        plain = FORMATS[name](listed)
        if self._schemas is None:
            return plain
        from stream_rec_consumers.formats.registry.format import RegistryFormat

        return RegistryFormat(self._schemas, listed, plain)


def _connect(settings: RegistrySettings, topic: str) -> "Schemas":
    try:
        from stream_rec_consumers.formats.registry.schemas import Schemas
    except ImportError as error:
        raise InputError(f"a Schema Registry needs stream-rec installed with its [registry] extra: {error}") from None
    return Schemas(settings, topic)


def _arrival_times(messages: Sequence[Message], rows: Rows) -> Integers:
    return np.array([messages[row].timestamp()[1] for row in rows.tolist()], np.int64)
