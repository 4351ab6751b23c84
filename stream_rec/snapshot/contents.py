"""What is in a snapshot, written to its files and read back from them."""

import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from numpy.typing import NDArray

from stream_rec.limits import cpu_limit
from stream_rec.model.state import TRAINING_ONLY, ModelState
from stream_rec.model.stats import ModelStats
from stream_rec.ranking.index import ItemIndex
from stream_rec.recommender import Recommender
from stream_rec.snapshot.files import Saver, map_array, open_checked, read_array, save_array, write_file
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import INDEX, MANIFEST, TOMBSTONES, FileEntry, Ledger, Manifest
from stream_rec.snapshot.store import Store

Arrays = dict[str, NDArray[Any]]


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
    def of(cls, model: Recommender, recent_event_ids: Arrays, ledger: Ledger, blank: Arrays | None = None) -> Self:
        return cls(model.export(blank), model.tombstones(), recent_event_ids, ledger, model.stats(), time.time())


@dataclass(frozen=True, slots=True)
class Loaded:
    manifest: Manifest
    model: ModelState
    index: ItemIndex
    recent_event_ids: Arrays


def write_snapshot(
    folder: Folder, name: str, parent: str | None, checkpoint: Checkpoint, building: Future[ItemIndex], pool: Executor
) -> Manifest:
    """The `pool` writes the files, the index last as it may not be built yet. If that fails, so does this."""
    for_queries = {INDEX, *(f"model.{key}.npy" for key in checkpoint.model.arrays if key not in TRAINING_ONLY)}
    arrays = {
        TOMBSTONES: checkpoint.tombstones,
        **{f"model.{key}.npy": array for key, array in checkpoint.model.arrays.items()},
        **{f"dedupe.{key}.npy": array for key, array in checkpoint.recent_event_ids.items()},
    }
    savers: dict[str, Saver] = {file: partial(save_array, array) for file, array in arrays.items()}
    savers[INDEX] = lambda write: building.result().save(write)
    with folder.new_snapshot(name) as path:
        writing = {file: pool.submit(write_file, path / file, save) for file, save in savers.items()}
        wait(writing.values())  # even after a failure, or the folder would be removed under a writer
        index = building.result()
        manifest = Manifest(
            name=name,
            parent=parent,
            created=checkpoint.taken,
            users=checkpoint.stats.users,
            items=checkpoint.stats.items,
            exact_index=index.exact,
            recall=index.recall,
            ledger=checkpoint.ledger,
            model=checkpoint.model.meta,
            files={file: FileEntry(*written.result(), file in for_queries) for file, written in writing.items()},
        )
        write_file(path / MANIFEST, lambda write: write(manifest.encode()))
    return manifest


def load_snapshot(store: Store, manifest: Manifest, *, train: bool) -> Loaded:
    """To train, every array is read into memory. Otherwise only those that queries need are fetched, and mapped."""
    files = [file for file, entry in manifest.files.items() if file != INDEX and (train or entry.for_queries)]
    open_array = read_array if train else map_array
    with ThreadPoolExecutor(min(4, cpu_limit())) as pool:
        index = pool.submit(open_checked, store, manifest, INDEX, ItemIndex.open)
        opened = pool.map(lambda file: open_checked(store, manifest, file, open_array), files)
        arrays = dict(zip(files, opened, strict=True))
    return Loaded(manifest, ModelState(_part(arrays, "model"), manifest.model), index.result(), _part(arrays, "dedupe"))


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {file.split(".")[1]: array for file, array in arrays.items() if file.startswith(f"{prefix}.")}
