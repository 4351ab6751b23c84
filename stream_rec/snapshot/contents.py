"""What is in a snapshot, written to its files and read back from them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_rec.engine.recommender import Recommender
from stream_rec.engine.state import ModelState
from stream_rec.engine.stats import ModelStats
from stream_rec.process.limits import cpu_limit
from stream_rec.retrieval.index import ItemIndex
from stream_rec.snapshot import format_1
from stream_rec.snapshot.arrays import ArrayWriter, Downloads, load_array
from stream_rec.snapshot.errors import DamagedError, StoreError
from stream_rec.snapshot.files import Saver, open_checked, read_array, save_array, write_file
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.item_table import save_item_table
from stream_rec.snapshot.manifest import INDEX, ITEM_TABLE, MANIFEST, TOMBSTONES, FileEntry, Ledger, Manifest
from stream_rec.snapshot.store import Store

Arrays = dict[str, NDArray[Any]]

_MODEL, _DEDUPE = "model.", "dedupe."
_MAX_LOADING_THREADS = 4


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


@dataclass(frozen=True, slots=True)
class Lineage:
    """How a new snapshot stands to the earlier ones."""

    parent: str | None
    previous: Manifest | None
    """The snapshot in the same folder that it is compared with."""
    whole: bool
    """It may share no file with that one."""


def write_snapshot(
    folder: Folder, name: str, lineage: Lineage, checkpoint: Checkpoint, index: Callable[[], ItemIndex], threads: int
) -> Manifest:
    """Writes a snapshot and makes it visible in one step.

    `index` builds the index at its first call. With a second thread, the other files are written meanwhile.
    """
    model, previous = checkpoint.model, lineage.previous
    savers: dict[str, Saver] = {
        INDEX: lambda write: index().save(write),
        ITEM_TABLE: partial(save_item_table, model),
        TOMBSTONES: partial(save_array, checkpoint.tombstones),
    }
    arrays = {_MODEL + key: array for key, array in model.arrays.items()}
    arrays |= {_DEDUPE + key: array for key, array in checkpoint.recent_event_ids.items()}
    for_queries = [key.startswith(_MODEL) and model.for_queries(key.removeprefix(_MODEL)) for key in arrays]
    with folder.new_snapshot(name) as path, ThreadPoolExecutor(threads) as pool:
        saved = pool.map(write_file, [path / file for file in savers], savers.values())
        writer = ArrayWriter(folder, name, path, None if lineage.whole else previous)
        written = pool.map(writer.write, arrays, arrays.values(), for_queries)
        files = {file: FileEntry(*entry, file == INDEX) for file, entry in zip(savers, saved, strict=True)}
        stored = {}
        for key, each in zip(arrays, written, strict=True):
            stored[key] = each.array
            files |= each.files

        tombstones_id = _unchanged_tombstones_id(folder, previous, checkpoint.tombstones) or files[TOMBSTONES].xxh3
        base_created, holds_forgotten = checkpoint.taken, False
        if previous is not None and any(entry.shared and file in previous.files for file, entry in files.items()):
            base_created = previous.base_created
            holds_forgotten = previous.holds_forgotten or tombstones_id != previous.tombstones_id
        manifest = Manifest(
            name=name,
            parent=lineage.parent,
            created=checkpoint.taken,
            base_created=base_created,
            holds_forgotten=holds_forgotten,
            tombstones_id=tombstones_id,
            users=checkpoint.stats.users,
            items=checkpoint.stats.items,
            evicted={"users": checkpoint.stats.evicted_users, "items": checkpoint.stats.evicted_items},
            expired={"users": checkpoint.stats.expired_users, "items": checkpoint.stats.expired_items},
            refused_values=checkpoint.stats.refused_values,
            hidden_items=checkpoint.stats.hidden_items,
            exact_index=index().exact,
            recall=index().recall,
            half_tail_probes=index().half_tail_probes,
            tail_probes=index().tail_probes,
            ledger=checkpoint.ledger,
            model=model.meta,
            arrays=stored,
            files=files,
        )
        (path / MANIFEST).write_bytes(manifest.encode())
    return manifest


def load_snapshot(store: Store, manifest: Manifest, *, train: bool, downloads: Downloads | None = None) -> Loaded:
    """Reads every array into memory to `train`. Otherwise it fetches and maps only those that queries need.

    Files in `downloads` are not fetched again. It is left holding those of this snapshot.
    """
    if downloads is not None:
        for unused in downloads.keys() - manifest.files.items():
            del downloads[unused]
    keys = [key for key, array in manifest.arrays.items() if train or manifest.files[array.files[0]].for_queries]
    open_index = partial(
        ItemIndex.open,
        recall=manifest.recall,
        half_tail_probes=manifest.half_tail_probes,
        tail_probes=manifest.tail_probes,
    )
    with ThreadPoolExecutor(min(_MAX_LOADING_THREADS, cpu_limit())) as pool:
        index = pool.submit(
            open_checked, store, manifest, INDEX, format_1.open_index if manifest.format == 1 else open_index
        )
        loaded = pool.map(lambda key: load_array(store, manifest, key, not train, downloads), keys)
        arrays = dict(zip(keys, loaded, strict=True))
    return Loaded(manifest, ModelState(_part(arrays, _MODEL), manifest.model), index.result(), _part(arrays, _DEDUPE))


def _unchanged_tombstones_id(folder: Folder, previous: Manifest | None, tombstones: NDArray[Any]) -> str | None:
    """Gives the id of the previous tombstones if these are the same, though their records may have gained a field."""
    if previous is None:
        return None
    with suppress(DamagedError, StoreError):
        earlier = open_checked(folder, previous, TOMBSTONES, read_array)
        fields = set(earlier.dtype.names or ()) & set(tombstones.dtype.names or ())
        if all(np.array_equal(earlier[field], tombstones[field]) for field in fields):
            return previous.tombstones_id
    return None


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
