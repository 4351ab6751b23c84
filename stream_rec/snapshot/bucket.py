"""Snapshots in S3-compatible storage."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile, gettempdir
from typing import Any, ClassVar

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from stream_rec.errors import InputError, StreamRecError
from stream_rec.snapshot.errors import MissingFileError, StoreError
from stream_rec.snapshot.manifest import MANIFEST, Manifest
from stream_rec.snapshot.store import SHARED, Store, key_of

_RANGE_BYTES = 32 << 20
_PARTS_AT_ONCE = 4
_DOWNLOAD = "stream-rec-download-"
_ABANDONED_SECONDS = 600
_ERROR_CODE = re.compile(r"<Code>(\w+)</Code>")


class Bucket(Store):
    remote = True
    _first_process: ClassVar[int | None] = None
    """The S3 client's threads start once, and a process forked afterwards would wait for them for ever."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        if "@" in url.removeprefix("s3://").partition("/")[0]:
            raise InputError("put S3 credentials in the AWS_ variables or the snapshot.s3 settings, not in the address")
        self.location = url
        try:
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": True},  # used only if the endpoint itself says http://
                disable_bulk_delete=True,  # not every S3-compatible store has DeleteObjects
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                **options,
            )
        except (BaseError, ValueError, TypeError) as error:
            raise InputError(f"cannot open {url}: {_cause(error)}") from None

    def reuse(self, manifest: Manifest, file: str, earlier: Manifest | None) -> bool:
        """Trusts the store to keep an object's bytes. One that was overwritten lacks the checksum in its metadata."""
        entry = manifest.files[file]
        with suppress(MissingFileError), self._translated_errors():
            found = self._store.get(f"{SHARED}/{file}", options={"head": True})
            return (found.meta["size"], found.attributes.get("xxh3")) == (entry.size, entry.xxh3)
        return False

    def write_shared(self, manifest: Manifest, file: str, content: Path) -> None:
        metadata = {"xxh3": manifest.files[file].xxh3}
        with self._translated_errors():
            self._store.put(f"{SHARED}/{file}", content, attributes=metadata, max_concurrency=_PARTS_AT_ONCE)

    def exists(self, key: str) -> bool:
        with suppress(MissingFileError), self._translated_errors():
            self._store.head(key)
            return True
        return False

    def same_file(self, key: str, other: str) -> bool:
        return key == other

    def children(self, prefix: str) -> list[str]:
        with self._translated_errors():
            listing = self._store.list_with_delimiter(prefix)
        paths = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def read(self, key: str) -> bytes:
        with self._translated_errors():
            return bytes(self._store.get(key).bytes())

    @contextmanager
    def local_path(self, key: str) -> Iterator[Path]:
        _remove_abandoned_downloads()
        with self._translated_errors(), NamedTemporaryFile(prefix=_DOWNLOAD) as copy:
            size = self._store.head(key)["size"]
            for start in range(0, size, _RANGE_BYTES):  # in ranges, since the timeout is for a whole request
                copy.write(self._store.get_range(key, start=start, end=min(size, start + _RANGE_BYTES)))
            copy.flush()
            yield Path(copy.name)

    def write(self, key: str, content: bytes | Path) -> None:
        with self._translated_errors():
            self._store.put(key, content, max_concurrency=_PARTS_AT_ONCE)

    def create(self, key: str, content: bytes) -> bool:
        with self._translated_errors(), suppress(AlreadyExistsError):
            self._store.put(key, content, mode="create")
            return True
        return False

    def delete(self, key: str) -> None:
        with self._translated_errors():
            self._store.delete(key)

    def remove_snapshot(self, name: str) -> None:
        for file in sorted(self.children(key_of(name, "")), key=lambda file: file != MANIFEST):
            self.delete(key_of(name, file))

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        Bucket._first_process = Bucket._first_process or os.getpid()
        if Bucket._first_process != os.getpid():
            raise StreamRecError(
                f"cannot use {self.location}: this process was forked from one that had used S3, and the S3 client "
                "does not survive that; open snapshots only after forking, or start workers with 'spawn'"
            )
        try:
            yield
        except (BaseError, OSError) as error:
            kind = MissingFileError if isinstance(error, FileNotFoundError) else StoreError
            raise kind(f"cannot use {self.location}: {_cause(error)}") from None


def _remove_abandoned_downloads() -> None:
    """A kill leaves them behind, with users in them, and a pod's /tmp outlives its containers."""
    for path in Path(gettempdir()).glob(f"{_DOWNLOAD}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def _cause(error: Exception) -> str:
    """Of a server's reply only the code is kept: the rest can echo the access key and the session token."""
    code = _ERROR_CODE.search(str(error))
    return f"the server answered {code[1]}" if code else str(error).partition("\n")[0].partition("<?xml")[0]
