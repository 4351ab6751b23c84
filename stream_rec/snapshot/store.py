"""A place that holds snapshots, as `snapshots/NAME/FILE`. One without hard links has `shared/FILE` too."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from stream_rec.snapshot.manifest import MANIFEST, NAME, Manifest, decode_manifest

SNAPSHOTS, SHARED = "snapshots", "shared"


def key_of(name: str, file: str) -> str:
    return f"{SNAPSHOTS}/{name}/{file}"


class Store(ABC):
    """Every method may block, and raises StoreError if the place cannot be used."""

    location: str
    remote = False
    """Files must be downloaded before they can be mapped."""

    def names(self) -> list[str]:
        """Oldest first. One that is being uploaded has no manifest yet."""
        return sorted(filter(NAME.fullmatch, self.children(SNAPSHOTS)))

    def manifest(self, name: str) -> Manifest:
        return decode_manifest(self.read(key_of(name, MANIFEST)), name)

    def locate(self, manifest: Manifest, file: str) -> str:
        """Gives the key of a snapshot's file. A copy in its own folder goes before the shared one."""
        own = key_of(manifest.name, file)
        return own if not manifest.files[file].shared or self.exists(own) else f"{SHARED}/{file}"

    @abstractmethod
    def reuse(self, manifest: Manifest, file: str, earlier: Manifest | None) -> bool:
        """Gives a snapshot its shared file without an upload. False unless the store has that file intact."""

    @abstractmethod
    def write_shared(self, manifest: Manifest, file: str, content: Path) -> None: ...

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def same_file(self, key: str, other: str) -> bool:
        """Whether damage to one is damage to the other."""

    @abstractmethod
    def children(self, prefix: str) -> list[str]:
        """The names of the files and folders directly under `prefix`; none if it does not exist."""

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def local_path(self, key: str) -> AbstractContextManager[Path]:
        """The file on a local disk. Open or map it before the context ends."""

    @abstractmethod
    def write(self, key: str, content: bytes | Path) -> None:
        """Atomic and durable."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Like `write`, but of several callers one wins: False if the key exists."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def remove_snapshot(self, name: str) -> None:
        """Once begun, it no longer counts as a snapshot, even if the process dies."""
