"""Finds the store that an address names."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr

from stream_rec.errors import InputError
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.store import Store


def open_store(location: str | os.PathLike[str], s3: Mapping[str, str | SecretStr] | None = None) -> Store:
    scheme, separator, _ = os.fspath(location).partition("://")
    if not separator:
        return Folder(Path(location))
    if scheme != "s3":
        raise InputError(f"snapshots are kept in a folder or at s3://bucket/prefix, not at {scheme}:// addresses")
    from stream_rec.snapshot.bucket import Bucket

    options = {
        key: text.get_secret_value() if isinstance(text, SecretStr) else text for key, text in (s3 or {}).items()
    }
    return Bucket(os.fspath(location), options)
