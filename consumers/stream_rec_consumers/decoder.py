"""Turns the messages of one topic into events."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.errors import InputError
from stream_rec.settings.paths import Path
from stream_rec.settings.source import RegistrySettings, SourceSettings
from stream_rec_consumers.diagnosis import SAMPLE_SIZE, Watchman
from stream_rec_consumers.fields.messages import Message, MessageValues, PlainMessage
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.formats.format import Batch, DecoderPaused, Format
from stream_rec_consumers.formats.json import JsonFormat
from stream_rec_consumers.formats.tsv import TsvFormat
from stream_rec_consumers.mapping.mapper import Times
from stream_rec_consumers.mapping.roles import mapper_for
from stream_rec_consumers.outcomes import Decoded, Outcomes

if TYPE_CHECKING:
    from stream_rec_consumers.formats.registry.schemas import Schemas

__all__ = ["Decoded", "Decoder", "DecoderPaused", "Message", "PlainMessage"]

FORMATS = {"json": JsonFormat, "tsv": TsvFormat}


class Decoder:
    """For one thread. A call has a fixed cost, so give it thousands of messages when there are that many."""

    def __init__(self, settings: SourceSettings, topic: str, *, one_of_many: bool = False) -> None:
        self._max_bytes = settings.max_message_bytes
        self._schemas = _connect(settings.registry, topic) if settings.registry.url else None
        self._mapper = mapper_for(settings, settings.mapping_for(topic), topic, one_of_many)
        self._format = self._format_for(self._mapper.mapping.format, chain.from_iterable(self._mapper.paths.values()))
        self._watchman = Watchman(self._mapper)

    def decode(self, messages: Sequence[Message]) -> Decoded:
        """Blocks while a new schema is fetched, and raises DecoderPaused if that fails."""
        batch, values = self._parse(messages, self._format)
        decoded = self._mapper.map(values, batch.outcomes, batch.errors, partial(_arrival_times, messages))
        self._watchman.observe(decoded, partial(self._sample, messages[:SAMPLE_SIZE]))
        return decoded

    def conclude(self) -> None:
        """No message will follow: warns now if the few that came were of no use."""
        self._watchman.conclude()

    def _parse(self, messages: Sequence[Message], format: Format) -> tuple[Batch, Values]:
        batch = Batch.of(messages, self._max_bytes)
        bodies = format.parse(batch)
        batch.name_foreign_framing()
        return batch, MessageValues(bodies, messages, format.read_key, np.arange(len(messages)))

    def _sample(self, messages: Sequence[Message], format: str) -> tuple[Values, Outcomes]:
        batch, values = self._parse(messages, self._format_for(format, None))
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


def _arrival_times(messages: Sequence[Message], rows: Rows) -> Times:
    return np.array([messages[row].timestamp()[1] for row in rows.tolist()], np.int64)
