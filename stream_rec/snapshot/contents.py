"""What is in a snapshot, written to its files and read back from them."""

import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from stream_rec.model.state import TRAINING_ONLY, ModelState
from stream_rec.model.stats import ModelStats
from stream_rec.process.limits import cpu_limit
from stream_rec.ranking.index import ItemIndex
from stream_rec.recommender import Recommender
from stream_rec.snapshot.files import Saver, Write, map_array, open_checked, read_array, save_array, write_file
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import INDEX, MANIFEST, TOMBSTONES, FileEntry, Ledger, Manifest
from stream_rec.snapshot.store import Store

Arrays = dict[str, NDArray[Any]]
_TRAILER = struct.Struct("<dqq")
"""In format 1, recall and the long-tail probes follow FAISS's own bytes."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A trainer's whole state at one place in the stream."""

    model: ModelState
    tombstones: NDArray[Any]
    recent_event_ids: Arrays
    ledger: Ledger
    stats: ModelStats
    taken: float

    @classmethod
    def of(cls, model: Recommender, state: ModelState, recent_event_ids: Arrays, ledger: Ledger) -> Self:
        return cls(state, model.tombstones(), recent_event_ids, ledger, model.stats(), time.time())


@dataclass(frozen=True, slots=True)
class Loaded:
    manifest: Manifest
    model: ModelState
    index: ItemIndex
    recent_event_ids: Arrays


def write_snapshot(
    folder: Folder, name: str, parent: str | None, checkpoint: Checkpoint, index: Callable[[], ItemIndex], threads: int
) -> Manifest:
    """`index` builds the index at its first call. With a second thread, the arrays are written meanwhile."""
    for_queries = {INDEX, *(f"model.{key}.npy" for key in checkpoint.model.arrays if key not in TRAINING_ONLY)}
    arrays = {
        TOMBSTONES: checkpoint.tombstones,
        **{f"model.{key}.npy": array for key, array in checkpoint.model.arrays.items()},
        **{f"dedupe.{key}.npy": array for key, array in checkpoint.recent_event_ids.items()},
    }
    savers: dict[str, Saver] = {
        INDEX: lambda write: _save_index(index(), write),
        **{file: partial(save_array, array) for file, array in arrays.items()},
    }
    with folder.new_snapshot(name) as path, ThreadPoolExecutor(threads) as pool:
        written = pool.map(write_file, (path / file for file in savers), savers.values())
        files = {file: FileEntry(*entry, file in for_queries) for file, entry in zip(savers, written, strict=True)}
        manifest = Manifest(
            name=name,
            parent=parent,
            created=checkpoint.taken,
            users=checkpoint.stats.users,
            items=checkpoint.stats.items,
            exact_index=index().exact,
            recall=index().recall,
            ledger=checkpoint.ledger,
            model=checkpoint.model.meta,
            files=files,
        )
        (path / MANIFEST).write_bytes(manifest.encode())
    return manifest


def load_snapshot(store: Store, manifest: Manifest, *, train: bool) -> Loaded:
    """To train, every array is read into memory. Otherwise only those that queries need are fetched, and mapped."""
    files = [file for file, entry in manifest.files.items() if file != INDEX and (train or entry.for_queries)]
    open_array = read_array if train else map_array
    with ThreadPoolExecutor(min(4, cpu_limit())) as pool:
        index = pool.submit(open_checked, store, manifest, INDEX, _open_index)
        opened = pool.map(lambda file: open_checked(store, manifest, file, open_array), files)
        arrays = dict(zip(files, opened, strict=True))
    return Loaded(manifest, ModelState(_part(arrays, "model"), manifest.model), index.result(), _part(arrays, "dedupe"))


def _save_index(index: ItemIndex, write: Write) -> None:
    index.save(write)
    write(_TRAILER.pack(index.recall, index.half_tail_probes, index.tail_probes))


def _open_index(path: Path) -> ItemIndex:
    with path.open("rb") as file:
        file.seek(path.stat().st_size - _TRAILER.size)
        return ItemIndex.open(path, *_TRAILER.unpack(file.read()))


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {file.split(".")[1]: array for file, array in arrays.items() if file.startswith(f"{prefix}.")}
