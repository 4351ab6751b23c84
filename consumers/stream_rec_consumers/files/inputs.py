"""Finds the files that an address names, and what kind each is. Kinds go by content, since a pipe has no name."""

import bz2
import glob
import lzma
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import TextIOWrapper
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from stream_rec.errors import InputError

STDIN = Path("-")
_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 20
_READ_BY_DUCKDB = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_UNPACKED_FIRST: dict[bytes, Callable[[Path], IO[bytes]]] = {b"\xfd7zXZ\0": lzma.open}
_UNPACKED_FIRST |= {b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)}
_UNREADABLE = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"Obj\x01": "Avro"}


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    path: Path
    """A regular file: a copy, if the original was a pipe or packed in a way that DuckDB does not read."""
    compression: str | None
    head: bytes
    """The first bytes, unpacked."""
    folders: dict[str, str]
    """What Hive folders such as `event_type=view` say of every row."""


def expand(address: str) -> list[Path]:
    """A file, a folder, a glob or `-`, in order of name."""
    address = address.removeprefix("file://")
    path = Path(address).expanduser()
    if path == STDIN or (path.exists() and not path.is_dir()):
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() and address else str(path) if address else ""
    matches = map(Path, sorted(glob.glob(pattern, recursive=True)))
    if files := [match for match in matches if match.is_file() and not _is_bookkeeping(match, path)]:
        return files
    raise InputError(f"there is no file at {address!r}; for a topic, write kafka://HOST:PORT/TOPIC")


def _is_bookkeeping(file: Path, address: Path) -> bool:
    """Spark and Hadoop leave markers such as _SUCCESS beside their files, and second copies under _temporary."""
    folders = set(file.parent.parts) - set(address.parts)
    return file.name.startswith("_") or any(name.startswith("_") and "=" not in name for name in folders)


def open_input(path: Path, scratch: Path) -> Input:
    name = path.name if path != STDIN else "stdin"
    pairs = (unquote(folder).partition("=") for folder in path.parent.parts)
    folders = {column: value for column, equals, value in pairs if column and equals}
    if path == STDIN:
        # Unbuffered, since a thread that waits in a buffered read makes the interpreter abort on exit.
        path = _copy(open(sys.stdin.fileno(), "rb", buffering=0, closefd=False), scratch)  # noqa: SIM115
    elif not path.is_file():
        path = _copy(path.open("rb", buffering=0), scratch)
    with path.open("rb") as file:
        magic = file.read(16)
    for start, kind in _UNREADABLE.items():
        if magic.startswith(start):
            raise InputError(f"{name} is {kind}; unpack it, or save it as Parquet, CSV or JSON Lines")
    for start, unpack in _UNPACKED_FIRST.items():
        if magic.startswith(start):
            path = _copy(unpack(path), scratch)
    compression = next((kind for start, kind in _READ_BY_DUCKDB.items() if magic.startswith(start)), None)
    return Input(name, path, compression, _head(path, compression), folders)


@contextmanager
def as_plain_text(file: Input, encoding: str, scratch: Path) -> Iterator[Input]:
    """The file, or a copy, in UTF-8 and with one kind of line end: DuckDB reads nothing else."""
    if "\0" in file.head[:1000].decode(encoding, "replace"):
        raise InputError(f"{file.name} is not Parquet or {encoding} text; if it is UTF-16, set source.encoding=utf-16")
    if encoding == "utf-8" and not _mixes_line_ends(file):
        yield file
        return
    with NamedTemporaryFile("w", encoding="utf-8", errors="surrogateescape", dir=scratch) as copy:
        with TextIOWrapper(pa.input_stream(file.path, file.compression), encoding, "surrogateescape") as text:
            shutil.copyfileobj(text, copy, _BLOCK_BYTES)
        copy.flush()
        yield replace(file, path=Path(copy.name), compression=None, head=_head(Path(copy.name), None))


def _mixes_line_ends(file: Input) -> bool:
    with TextIOWrapper(pa.input_stream(file.path, file.compression), "latin-1", newline="") as text:
        while text.read(_BLOCK_BYTES) and not isinstance(text.newlines, tuple):
            pass
        return isinstance(text.newlines, tuple)


def _head(path: Path, compression: str | None) -> bytes:
    with pa.input_stream(path, compression) as stream:
        return bytes(stream.read(_HEAD_BYTES))


def _copy(source: IO[bytes], scratch: Path) -> Path:
    with source, NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(source, copy, _BLOCK_BYTES)
    return Path(copy.name)
