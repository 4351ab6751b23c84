"""`items.arrow`: each item's id, FAISS label and context vector, for programs in other languages."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.engine.state import ModelState
from stream_rec.snapshot.files import Write

_BATCH_ROWS = 4096
_LARGEST_CODE = 127


class _Sink(io.RawIOBase):
    def __init__(self, write: Write) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        return self._write(piece)


def save_item_table(state: ModelState, write: Write) -> None:
    """Writes an Arrow IPC file. Vectors are int8 with a scale, since not every language has float16."""
    dim = state.meta["settings"]["dim"]
    columns = {"id": pa.string(), "label": pa.int32(), "context": pa.list_(pa.int8(), dim), "scale": pa.float32()}
    schema, first = pa.schema(columns), 0
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(pa.PythonFile(_Sink(write), "w"), schema, options=options) as writer:
        for text, offsets, vectors in state.item_contexts(_BATCH_ROWS):
            count = len(vectors)
            ids = pa.StringArray.from_buffers(count, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text))
            labels = np.arange(first, first + count, dtype=np.int32)
            codes, scales = _quantised(vectors)
            contexts = pa.FixedSizeListArray.from_arrays(_column(codes, pa.int8()), dim)
            batch = [ids, _column(labels, pa.int32()), contexts, _column(scales, pa.float32())]
            writer.write_batch(pa.RecordBatch.from_arrays(batch, schema=schema))
            first += count


def _column(numbers: NDArray[Any], kind: pa.DataType) -> pa.Array:
    """Wraps the numbers without `pa.array`, which first imports pandas if that is installed."""
    return pa.Array.from_buffers(kind, numbers.size, [None, pa.py_buffer(numbers)])


def _quantised(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    with np.errstate(all="ignore"):  # diverged weights are refused by the index's thread
        scales = np.abs(vectors).max(axis=1) / _LARGEST_CODE
        steps = vectors / np.maximum(scales, np.finfo(np.float32).tiny)[:, None]
        return np.rint(steps, out=steps).astype(np.int8), scales
