"""Messages as values: their bodies, with the key and the headers as two more fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from stream_rec.settings.paths import HEADER, KEY
from stream_rec_consumers.fields.objects import DictValues
from stream_rec_consumers.fields.values import Rows, Values


class Message(Protocol):
    """The methods of a confluent-kafka message. All but `value` are called only if the mapping needs them."""

    def value(self) -> bytes | None: ...

    def key(self) -> bytes | None: ...

    def headers(self) -> Any:
        """Pairs of a name and bytes, or None."""

    def timestamp(self) -> tuple[int, int]:
        """A kind, which is not used, and milliseconds since 1970; -1 if there is no time."""


@dataclass(slots=True)
class PlainMessage:
    """A `Message` for sources whose client has none of that shape."""

    body: bytes | None
    key_bytes: bytes | None = None
    header_pairs: list[tuple[str, bytes]] | None = None
    time: int = -1

    def value(self) -> bytes | None:
        return self.body

    def key(self) -> bytes | None:
        return self.key_bytes

    def headers(self) -> list[tuple[str, bytes]] | None:
        return self.header_pairs

    def timestamp(self) -> tuple[int, int]:
        return 1, self.time


def headers_of(message: Message) -> dict[str, bytes | None]:
    try:
        return dict(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # the client's two ways to say that a name is not UTF-8
        return {}


class MessageValues:
    def __init__(
        self, bodies: Values, messages: Sequence[Message], read_key: Callable[[Message], object], rows: Rows
    ) -> None:
        """`bodies` are those of these `rows` of the messages."""
        self._bodies, self._messages, self._read_key, self._rows = bodies, messages, read_key, rows
        self._outside: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self._bodies)

    def field(self, name: str) -> Values:
        if name not in (KEY, HEADER):
            return self._bodies.field(name)
        if name not in self._outside:
            messages = map(self._messages.__getitem__, self._rows.tolist())
            self._outside[name] = DictValues(list(map(self._read_key if name == KEY else headers_of, messages)))
        return self._outside[name]

    def elements(self) -> tuple[Values, Rows]:
        return self, np.arange(len(self))

    def take(self, rows: Rows) -> Values:
        return MessageValues(self._bodies.take(rows), self._messages, self._read_key, self._rows[rows])

    def scalars(self, as_ids: bool = False) -> pa.Array:
        return self._bodies.scalars(as_ids)

    def objects(self) -> list[Any]:
        return self._bodies.objects()
