"""Compiles and caches the kernels that read messages: `python -m stream_rec_consumers.warmup`."""

import numpy as np

from stream_rec.events import EventBatch
from stream_rec.settings.paths import Each
from stream_rec.source.dedupe import Deduplicator
from stream_rec_consumers.fields.json_spans import JsonValues
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.files.checksums import hashes_of
from stream_rec_consumers.formats.registry.avro_columns import ColumnReader


def warm_up() -> None:
    Deduplicator(1).restore({"recent_event_ids": np.array([2], np.uint64)})
    ColumnReader({"type": "record", "name": "Click", "fields": []}, {}, []).read(Packed.of([b""]))
    values, sure = JsonValues.of_objects(Packed.of([b'{"ids": ["0"]}']), [])
    ids = find(values, [("ids", Each())], sure).values
    hashes_of(EventBatch(ids, ids, np.zeros(1, np.int64), np.ones(1, np.float32), np.zeros(1, np.uint8)))


if __name__ == "__main__":
    warm_up()
