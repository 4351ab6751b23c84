"""Which snapshots stay, and that one of them does not depend on the files of the newest."""

import logging
import time
from collections.abc import Callable, Collection
from functools import partial

from stream_rec.settings.storage import SnapshotSettings
from stream_rec.snapshot.choosing import readable_manifests
from stream_rec.snapshot.errors import DiskFullError
from stream_rec.snapshot.files import open_checked
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import SHARED_FILE, Manifest
from stream_rec.snapshot.store import SHARED, Store, key_of

logger = logging.getLogger(__name__)

_MILESTONES = 4


def period_of(moment: float, settings: SnapshotSettings) -> float:
    """Numbers the quarters of `keep_hours`. The first snapshot of each is written whole, and retained."""
    return moment // (settings.keep_hours * 3600 / _MILESTONES)


def retained(newest_first: list[Manifest], settings: SnapshotSettings, now: float) -> set[str]:
    """The newest few, and the first of each quarter of `keep_hours`.

    Past `keep_hours` a snapshot stays only if it is the newest, or is among the newest few and has no forgotten user
    in its files. One whose base holds a forgotten user is as old as that base.
    """

    def is_young(manifest: Manifest) -> bool:
        age = now - (manifest.base_created if manifest.holds_forgotten else manifest.created)
        # One that a wrong clock dated far ahead would otherwise stay until then.
        return abs(age) < settings.keep_hours * 3600

    def is_clean(manifest: Manifest) -> bool:
        return not manifest.holds_forgotten and manifest.tombstones_id == newest_first[0].tombstones_id

    milestones = {period_of(manifest.created, settings): manifest for manifest in filter(is_young, newest_first)}
    latest = [manifest for manifest in newest_first[: settings.keep] if is_young(manifest) or is_clean(manifest)]
    return {manifest.name for manifest in (*newest_first[:1], *milestones.values(), *latest)}


def prune(store: Store, settings: SnapshotSettings, damaged: Collection[str] = ()) -> None:
    """Removes old, damaged and half-uploaded snapshots, but none that is newer than the newest sound one."""
    manifests = list(readable_manifests(store))
    keep = retained([manifest for manifest in manifests if manifest.name not in damaged], settings, time.time())
    if not keep:
        return
    removed = [name for name in store.names() if name not in keep and name < max(keep)]
    for name in removed:
        store.remove_snapshot(name)
    needed = {file for manifest in manifests if manifest.name not in removed for file in manifest.files}
    for file in store.children(SHARED):
        if SHARED_FILE.fullmatch(file) and file not in needed:
            store.delete(f"{SHARED}/{file}")


def keep_fallback(
    store: Store, source: Folder, newest: Manifest, damaged: Collection[str], beat: Callable[[], None]
) -> None:
    """Gives the oldest snapshot its own copies, from `source`, if all share a file with the newest.

    Otherwise damage to that one file would leave none to fall back to. It is needed once, until the next whole one.
    """
    ancestors = _ancestors(store, newest, damaged)
    if not ancestors or any(not _common_files(newest, each) for each in ancestors):
        return
    oldest = ancestors[-1]
    try:
        for file in _files_stored_once(store, newest, oldest):
            open_checked(source, newest, file, partial(store.write, key_of(oldest.name, file)))
            beat()
    except DiskFullError:
        logger.warning("%s has no room for a second copy of the files that its snapshots share", store.location)


def make_room(store: Store, damaged: Collection[str]) -> str | None:
    """Removes the oldest snapshot, but never the last good one or its fallback. Returns its name, if there was one."""
    sound = [manifest for manifest in readable_manifests(store) if manifest.name not in damaged]
    if not sound:
        return None
    newest, ancestors = sound[0], _ancestors(store, sound[0], damaged)
    independent = [each for each in ancestors if not _files_stored_once(store, newest, each)]
    fallback = [*independent, *ancestors, *sound[1:], newest][0]
    for name in store.names():
        if name < newest.name and name != fallback.name:
            store.remove_snapshot(name)
            return name
    return None


def _ancestors(store: Store, newest: Manifest, damaged: Collection[str]) -> list[Manifest]:
    """The snapshots that a reader would fall back to, newest first."""
    line = [newest]
    for manifest in readable_manifests(store):
        if manifest.name <= (line[-1].parent or ""):
            line.append(manifest)
    return [manifest for manifest in line[1:] if manifest.name not in damaged]


def _common_files(one: Manifest, other: Manifest) -> list[str]:
    return [file for file, entry in one.files.items() if entry.shared and file in other.files]


def _files_stored_once(store: Store, one: Manifest, other: Manifest) -> list[str]:
    common = _common_files(one, other)
    return [file for file in common if store.same_file(store.locate(one, file), store.locate(other, file))]
