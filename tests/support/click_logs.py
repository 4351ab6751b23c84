"""Simulated click logs in Parquet."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stream_rec.simulator import Shop

SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "timestamp": pa.int64()})
CHUNK = 1_000_000


def write_log(path: Path, shop: Shop, events: int) -> None:
    with pq.ParquetWriter(path, SCHEMA, compression="zstd") as writer:
        for start in range(0, events, CHUNK):
            clicks = shop.clicks(min(CHUNK, events - start))
            writer.write_table(pa.table([clicks.users, clicks.items, clicks.times], SCHEMA))
