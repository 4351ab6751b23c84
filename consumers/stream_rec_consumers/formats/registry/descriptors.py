"""Protobuf descriptors from a registry's schemas, which come serialized or as text."""

import re
import subprocess
import sys
from base64 import b64decode
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  Loads Confluent's own built-in files.
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from stream_rec_consumers.formats.format import DecoderPaused
from stream_rec_consumers.formats.registry.schemas import RegisteredSchema

_MAIN_FILE = "stream-rec-message.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)["']""")
_GOOGLE_FILE = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_MAP_ENTRY = re.compile(r"(\bmessage\s+(\w+)\s*\{\s*)option\s+map_entry\s*=\s*true\s*;")
"""Confluent spells a map out as a message with this option, which protoc lets nobody but itself set."""
_COMPILE_SECONDS = 60


def load(schema: RegisteredSchema) -> tuple[Any, Any]:
    """A pool with the schema and all that it imports, and the schema's own file."""
    sources = schema.references | {_MAIN_FILE: schema.text}
    texts = {name: source for name, source in sources.items() if not _BASE64.fullmatch(source)}
    files = {name: FileDescriptorProto.FromString(b64decode(sources[name])) for name in sources.keys() - texts.keys()}
    imports = [name for text in texts.values() for name in _IMPORT.findall(text)]
    for name, file in files.items():
        file.name = name
        imports += file.dependency
    for name in set(imports) - sources.keys():
        _add_built_in(name, files)
    if texts:
        files |= _compiled(texts, files)
    pool = descriptor_pool.DescriptorPool()
    _add_to_pool(pool, _MAIN_FILE, dict(files))
    return pool, files[_MAIN_FILE]


def _add_built_in(name: str, files: dict[str, Any]) -> None:
    """Adds a file that schemas import with no reference. If there is none, the file that needs it is refused."""
    with suppress(ImportError, KeyError):
        if google := _GOOGLE_FILE.fullmatch(name):
            import_module(f"{google[1].replace('/', '.')}_pb2")
        file = FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
        for needed in files.setdefault(name, file).dependency:
            _add_built_in(needed, files)


def _add_to_pool(pool: Any, name: str, left: dict[str, Any]) -> None:
    if (file := left.pop(name, None)) is not None:
        for needed in file.dependency:
            _add_to_pool(pool, needed, left)
        pool.Add(file)


def _compiled(texts: dict[str, str], imported: dict[str, Any]) -> dict[str, Any]:
    try:
        with TemporaryDirectory(prefix="stream-rec-") as folder:
            files = _run_protoc(Path(folder).resolve(), texts, imported)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DecoderPaused(f"a Protobuf schema cannot be compiled in the temporary folder: {error}") from None
    for name, text in texts.items():
        _mark_maps(files[name].message_type, {entry for _, entry in _MAP_ENTRY.findall(text)})
    return files


def _run_protoc(folder: Path, texts: dict[str, str], imported: dict[str, Any]) -> dict[str, Any]:
    for name, text in texts.items():
        if not (path := (folder / "in" / name).resolve()).is_relative_to(folder / "in"):
            raise ValueError(f"{name!r} is not a relative file name")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_MAP_ENTRY.sub(r"\1", text), encoding="utf-8")
    (folder / "imported").write_bytes(FileDescriptorSet(file=imported.values()).SerializeToString())
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iin", "--descriptor_set_in=imported", "-oout"]
    command += [f"in/{name}" for name in texts]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_COMPILE_SECONDS)
    if done.returncode:
        raise ValueError("; ".join(re.findall(r"^in/(.*)", done.stderr, re.MULTILINE)) or done.stderr.strip())
    return {file.name: file for file in FileDescriptorSet.FromString((folder / "out").read_bytes()).file}


def _mark_maps(messages: Any, entries: set[str]) -> None:
    for message in messages:
        if message.name in entries:
            message.options.map_entry = True
        _mark_maps(message.nested_type, entries)
