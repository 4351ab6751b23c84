"""Snapshots in a folder. They share files by hard links, so each one's own folder is whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_rec.snapshot.errors import DiskFullError, MissingFileError, StoreError
from stream_rec.snapshot.files import checksum
from stream_rec.snapshot.manifest import NAME, FileEntry, Manifest
from stream_rec.snapshot.store import SNAPSHOTS, Store, key_of

_PARTIAL = ".partial"
_ERRORS = {errno.ENOENT: MissingFileError, errno.ENOSPC: DiskFullError, errno.EDQUOT: DiskFullError}


class Folder(Store):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.location = str(path)
        self._verified: dict[str, tuple[int, int, int]] = {}
        """By checksum: the inode, size and time of change of a file when it was found to have that checksum."""

    def reuse(self, manifest: Manifest, file: str, earlier: Manifest | None) -> bool:
        entry, own = manifest.files[file], key_of(manifest.name, file)
        in_use = {each.xxh3 for each in manifest.files.values()}
        self._verified = {xxh3: version for xxh3, version in self._verified.items() if xxh3 in in_use}
        if self._is_intact(own, entry):
            return True
        if earlier is None or file not in earlier.files or not self._is_intact(self.locate(earlier, file), entry):
            return False
        with self.local_path(own) as path:
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            self.link(self.locate(earlier, file), path)
            _sync(path, path.parent)
        return True

    def write_shared(self, manifest: Manifest, file: str, content: Path) -> None:
        self.write(key_of(manifest.name, file), content)

    def link(self, key: str, target: Path) -> None:
        """Makes a hard link to the file, or a copy where the file system allows none."""
        with self.local_path(key) as source:
            try:
                os.link(source, target)
            except OSError:
                shutil.copyfile(source, target)

    def exists(self, key: str) -> bool:
        return os.path.exists(self.path / key)

    def same_file(self, key: str, other: str) -> bool:
        with suppress(MissingFileError), self.translated_errors():
            return os.path.samefile(self.path / key, self.path / other)
        return False

    def children(self, prefix: str) -> list[str]:
        with suppress(MissingFileError), self.translated_errors():
            return os.listdir(self.path / prefix)
        return []

    def read(self, key: str) -> bytes:
        with self.local_path(key) as path:
            return path.read_bytes()

    @contextmanager
    def local_path(self, key: str) -> Iterator[Path]:
        with self.translated_errors():
            yield self.path / key

    def write(self, key: str, content: bytes | Path) -> None:
        with self._draft(key, content) as draft:
            draft.replace(self.path / key)

    def create(self, key: str, content: bytes) -> bool:
        with self._draft(key, content) as draft, suppress(FileExistsError):
            os.link(draft, self.path / key)
            return True
        return False

    def delete(self, key: str) -> None:
        with self.translated_errors():
            (self.path / key).unlink(missing_ok=True)

    def remove_snapshot(self, name: str) -> None:
        with self.translated_errors():
            (self.path / SNAPSHOTS / name).rename(self.path / SNAPSHOTS / (name + _PARTIAL))
        self.remove_partial_snapshots()

    def remove_partial_snapshots(self) -> None:
        """Only the folder's one writer may call this."""
        for child in self.children(SNAPSHOTS):
            if child.endswith(_PARTIAL) and NAME.fullmatch(child.removesuffix(_PARTIAL)):
                path = self.path / SNAPSHOTS / child
                with self.translated_errors():
                    path.unlink() if path.is_symlink() else shutil.rmtree(path)

    @contextmanager
    def new_snapshot(self, name: str) -> Iterator[Path]:
        """A folder to fill. One rename makes it the snapshot `name`; after an error nothing of it is left."""
        partial = self.path / SNAPSHOTS / (name + _PARTIAL)
        try:
            with self.translated_errors():
                partial.mkdir(parents=True)
                yield partial
                _sync(*partial.iterdir(), partial)
                partial.rename(partial.with_name(name))
                _sync(partial.parent, self.path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = _ERRORS.get(error.errno or 0, StoreError)
            raise kind(f"cannot use {error.filename or self.location}: {error.strerror}") from error

    def _is_intact(self, key: str, entry: FileEntry) -> bool:
        """Reads a file again only if it was touched, since the folder may be on the network."""
        with suppress(MissingFileError), self.local_path(key) as path:
            status = path.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if self._verified.get(entry.xxh3) == version or checksum(path) == entry.xxh3:
                self._verified[entry.xxh3] = version
                return True
        return False

    @contextmanager
    def _draft(self, key: str, content: bytes | Path) -> Iterator[Path]:
        draft = self.path / f"{key}.{secrets.token_hex(4)}{_PARTIAL}"
        with self.translated_errors():
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                if isinstance(content, Path):
                    shutil.copyfile(content, draft)
                else:
                    draft.write_bytes(content)
                _sync(draft)
                yield draft
                _sync(draft.parent)
            finally:
                draft.unlink(missing_ok=True)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
