"""JSON objects. Each message is read alone, so none can spill into the next, and only mapped fields are built."""

from collections.abc import Iterable

import msgspec
import numpy as np

from stream_rec.settings.paths import Path
from stream_rec_consumers.fields.json_spans import MOST_TEXT, JsonValues
from stream_rec_consumers.fields.mixed import MixedValues
from stream_rec_consumers.fields.objects import DictValues, StructValues
from stream_rec_consumers.fields.projection import STRING, object_parser, parse_each
from stream_rec_consumers.fields.values import Rows, Values
from stream_rec_consumers.formats import connect
from stream_rec_consumers.formats.format import Format, MessageBatch
from stream_rec_consumers.outcomes import Outcome

MAX_DEPTH = 500

_FOLD_BRACKETS = 0x20
"""The one bit by which [ and ] differ from { and }."""


class JsonFormat(Format):
    def __init__(self, paths: Iterable[Path] | None) -> None:
        """With no `paths`, every field is built."""
        self._paths = None if paths is None else tuple(paths)
        self._decode = msgspec.json.Decoder(dict).decode if self._paths is None else object_parser(self._paths)
        names = frozenset(tuple(step for step in path if isinstance(step, str)) for path in self._paths or ())
        self._names: frozenset[Path] | None = None if self._paths is None else names
        self._reads_payload = self._paths is None or any(path[:1] == (connect.PAYLOAD,) for path in names)

    def parse(self, batch: MessageBatch) -> Values:
        values = self._parse_plain(batch)
        if not self._reads_payload or connect.DECIMAL.encode() not in batch.packed.text.tobytes():
            return values
        envelopes = [connect.with_decimals(body or b"", self._names) for body in batch.bodies]
        converted = np.array([envelope is not None for envelope in envelopes])
        if not converted.any():
            return values
        plain, others = np.flatnonzero(~converted), np.flatnonzero(converted)
        return MixedValues([(plain, values.take(plain)), (others, DictValues(envelopes).take(others))], len(converted))

    def _parse_plain(self, batch: MessageBatch) -> Values:
        """Fields are picked straight from the bytes. msgspec has the last word on a message that may be broken."""
        if self._paths is None or len(batch.packed.text) > MOST_TEXT or not batch.packed.is_utf8():
            return self._as_objects(batch, np.arange(len(batch.bodies)))
        values, sure = JsonValues.of_objects(batch.packed, self._paths)
        if sure.all():
            return values
        plain, others = np.flatnonzero(sure), np.flatnonzero(~sure)
        objects = self._as_objects(batch, others)
        if batch.outcomes[others].all():
            return values
        return MixedValues([(plain, values.take(plain)), (others, objects)], len(sure))

    def _as_objects(self, batch: MessageBatch, rows: Rows) -> Values:
        listed = rows.tolist()
        for row in listed:
            if (body := batch.bodies[row]) and len(body) > 2 * MAX_DEPTH and _is_too_deep(body):
                batch.refuse(row, Outcome.TOO_DEEP, f"it is nested over {MAX_DEPTH} levels deep")
        objects, failures = parse_each(self._decode, list(map(batch.bodies.__getitem__, listed)))
        for at, error in failures.items():
            batch.refuse(listed[at], Outcome.MALFORMED, _explain(batch.bodies[listed[at]], error))
        return DictValues(objects) if self._paths is None else StructValues(objects)


def _explain(body: bytes | None, error: Exception) -> str:
    if body and body[0] == 0:
        return "it is not JSON and starts like a Schema Registry message; set source.registry.url"
    return str(error)


def _is_too_deep(body: bytes) -> bool:
    if body.count(b"{") + body.count(b"[") <= MAX_DEPTH:
        return False
    folded = np.frombuffer(STRING.sub(b"", body), np.uint8) | _FOLD_BRACKETS
    return bool(np.cumsum((folded == ord("{")).astype(np.int32) - (folded == ord("}"))).max(initial=0) > MAX_DEPTH)
