"""Finds the files that an address names, and what kind each is. Kinds go by content, since a pipe has no name."""

import bz2
import glob
import lzma
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from stream_rec.errors import InputError

STDIN = Path("-")
_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 20
_MOST_NUL_SHARE = 0.05
_READ_BY_DUCKDB = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_UNPACKED_FIRST: dict[bytes, Callable[[Path], IO[bytes]]] = {b"\xfd7zXZ\0": lzma.open}
_UNPACKED_FIRST |= {b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)}
_UNREADABLE = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"Obj\x01": "Avro"}


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    content: Path | IO[bytes]
    """A regular file, or a nameless copy of a pipe or of what DuckDB does not read. A kill leaves no copy behind."""
    folders: dict[str, str]
    """What Hive folders such as `event_type=view` say of every row."""

    @property
    def path(self) -> Path:
        """For one reader at a time, since on macOS all readers of a copy share their place in it."""
        if isinstance(self.content, Path):
            return self.content
        self.content.seek(0)
        return Path(f"/dev/fd/{self.content.fileno()}")

    @property
    def magic(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(16)

    @property
    def compression(self) -> str | None:
        magic = self.magic
        return next((kind for start, kind in _READ_BY_DUCKDB.items() if magic.startswith(start)), None)

    def unpacked(self) -> pa.NativeFile:
        compression = self.compression
        return pa.input_stream(self.path, compression)

    def head(self) -> bytes:
        """The first bytes, unpacked."""
        with self.unpacked() as stream:
            return bytes(stream.read(_HEAD_BYTES))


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


def name_pattern(path: Path) -> str:
    """What the files of a series have in common: `clicks-*.csv` for `clicks-2024-05-01.csv`."""
    return re.sub(r"\d[\da-f-]*(?<![a-f-])", "*", glob.escape(path.stem)) + path.suffix


@contextmanager
def open_input(path: Path) -> Iterator[Input]:
    pairs = (unquote(folder).partition("=") for folder in path.parent.parts)
    folders = {column: value for column, equals, value in pairs if column and equals}
    file = Input(path.name if path != STDIN else "stdin", path, folders)
    with ExitStack() as copies:
        if path == STDIN or not path.is_file():
            # Unbuffered, since a thread that waits in a buffered read makes the interpreter abort on exit.
            with open(sys.stdin.fileno() if path == STDIN else path, "rb", 0, closefd=path != STDIN) as pipe:
                file = copies.enter_context(_copied(file, pipe))
        magic = file.magic
        for start, kind in _UNREADABLE.items():
            if magic.startswith(start):
                raise InputError(f"{file.name} is {kind}; unpack it, or save it as Parquet, CSV or JSON Lines")
        for start, unpack in _UNPACKED_FIRST.items():
            if magic.startswith(start):
                with unpack(file.path) as unpacked:
                    file = copies.enter_context(_copied(file, unpacked))
        yield file


@contextmanager
def as_plain_text(file: Input, encoding: str) -> Iterator[tuple[Input, int]]:
    """The file, or a copy, in UTF-8 and with one kind of line end, as DuckDB needs; and the number of its lines."""
    start = file.head()[:1000].decode(encoding, "replace")
    if start.count("\0") > len(start) * _MOST_NUL_SHARE:
        raise InputError(f"{file.name} is not Parquet or {encoding} text; if it is UTF-16, set source.encoding=utf-16")
    if encoding == "utf-8" and (lines := _count_lines(file)) is not None:
        yield file, lines
        return
    with TemporaryFile() as copy:
        with TextIOWrapper(file.unpacked(), encoding, "surrogateescape") as text:
            while block := text.read(_BLOCK_BYTES):
                copy.write(block.encode(errors="surrogateescape"))
        copy.flush()
        file = replace(file, content=copy)
        yield file, _count_lines(file) or 0


def _count_lines(file: Input) -> int | None:
    """None if they end in more than one way."""
    feeds, returns, pairs, last = 0, 0, 0, b"\n"
    with file.unpacked() as stream:
        while block := stream.read(_BLOCK_BYTES):
            feeds += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if returns or b"\r" in block:
                returns, pairs = returns + block.count(b"\r"), pairs + (last + block).count(b"\r\n")
            last = block[-1:]
    mixed = feeds and returns and not feeds == returns == pairs
    return None if mixed else max(feeds, returns) + (last not in b"\r\n")


@contextmanager
def _copied(file: Input, content: IO[bytes]) -> Iterator[Input]:
    with TemporaryFile() as copy:
        shutil.copyfileobj(content, copy, _BLOCK_BYTES)
        copy.flush()
        yield replace(file, content=copy)
