"""Snapshots in a folder."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_rec.snapshot.errors import DiskFullError, MissingFileError, StoreError
from stream_rec.snapshot.manifest import NAME
from stream_rec.snapshot.store import SNAPSHOTS, Store

_PARTIAL = ".partial"
_ERRORS = {errno.ENOENT: MissingFileError, errno.ENOSPC: DiskFullError, errno.EDQUOT: DiskFullError}


class Folder(Store):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.location = str(path)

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
