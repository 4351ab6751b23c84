"""Compiles and caches the kernels that read messages: `python -m stream_rec_consumers.warmup`."""

import numpy as np

from stream_rec.settings.paths import Each
from stream_rec.source.dedupe import Deduplicator
from stream_rec_consumers.fields.json_spans import JsonValues
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.formats.registry.avro_columns import ColumnReader


def warm_up() -> None:
    Deduplicator(1).restore({"recent_event_ids": np.array([2], np.uint64)})
    ColumnReader({"type": "record", "name": "Click", "fields": []}, {}, []).read(Packed.of([b""]))
    values, sure = JsonValues.of_objects(Packed.of([b'{"ids": ["0"]}']), [])
    find(values, [("ids", Each())], sure)


if __name__ == "__main__":
    warm_up()
