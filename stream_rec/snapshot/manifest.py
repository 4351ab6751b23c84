"""`manifest.json`: what a snapshot holds, how far the stream had been read, and the checksum of every file."""

import re
import secrets
from collections import Counter
from typing import Annotated, Any

import msgspec
import xxhash

from stream_rec.snapshot.errors import DamagedError, NewerFormatError
from stream_rec.snapshot.format_1 import migrate_manifest
from stream_rec.source import Delivery, Position

FORMAT = 2
MANIFEST = "manifest.json"
INDEX = "items.faiss"
ITEM_TABLE = "items.arrow"
TOMBSTONES = "tombstones.npy"

NAME = re.compile(r"[0-9]{10}-[0-9a-f]{8}")
"""A snapshot's number, then a random part, so that no name is used twice even if a folder is emptied."""
SHARED_FILE = re.compile(rf"[\w.]+-{NAME.pattern}\.(npy|changes)")

FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\Z")]


def new_name(number: int) -> str:
    return f"{number:010}-{secrets.token_hex(4)}"


def number_of(name: str) -> int:
    return int(name[:10])


def shared_file(array: str, snapshot: str, suffix: str) -> str:
    """Names a file after the snapshot that writes it, so that no other content ever has that name."""
    return f"{array}-{snapshot}.{suffix}"


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    """The account of the stream that a model has been fed, in messages."""

    model_id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    """Given to an empty model and kept for life."""
    accepted: int = 0
    ignored: dict[str, int] = {}
    rejected: dict[str, int] = {}
    missed: int = 0
    position: Position = {}
    caught_up: bool = False
    """The model has reached the end of its source at least once."""
    skipped: list[tuple[int, int]] = []
    """Stretches of event time, in ms, whose clicks a rollback has ruled out."""
    skipped_clicks: int = 0

    @property
    def messages(self) -> int:
        return self.accepted + sum(self.ignored.values()) + sum(self.rejected.values())

    def after(self, delivery: Delivery) -> "Ledger":
        tally = delivery.tally
        return msgspec.structs.replace(
            self,
            accepted=self.accepted + tally.accepted,
            ignored=dict(Counter(self.ignored) + tally.ignored),
            rejected=dict(Counter(self.rejected) + tally.rejected),
            missed=self.missed + tally.missed,
            position=delivery.position,
            caught_up=self.caught_up or delivery.caught_up,
        )


class FileEntry(msgspec.Struct, frozen=True):
    size: int
    xxh3: str
    for_queries: bool
    shared: bool = False
    """Later snapshots may use it too."""


class StoredArray(msgspec.Struct, frozen=True):
    files: list[FileName]
    """The base, then its changes in order."""
    length: int | None
    """In elements. None stands for that of the base."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    parent: str | None
    """The snapshot that this one grew from. Any between the two were abandoned by a rollback."""
    created: float
    """Seconds since 1970."""
    base_created: float
    """When the last whole snapshot was taken. No file of this one is older."""
    holds_forgotten: bool
    """Someone was forgotten since then, and may still be in a shared file."""
    tombstones_id: str
    """Equal in two snapshots only if they have forgotten the same users."""
    users: int
    items: int
    evicted: dict[str, int] = {}
    expired: dict[str, int] = {}
    """The `users` and `items` that the model has dropped in its life: at a limit, and for age."""
    refused_values: dict[str, int] = {}
    """By attribute: the values that were of the wrong type or past a limit."""
    hidden_items: int = 0
    """Those kept off lists because the catalogue does not list them."""
    exact_index: bool
    recall: float
    half_tail_probes: int = 0
    tail_probes: int = 0
    ledger: Ledger
    model: dict[str, Any]
    arrays: dict[str, StoredArray]
    files: dict[FileName, FileEntry]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.files.values())

    @property
    def new_size(self) -> int:
        """The bytes that no earlier snapshot has."""
        return sum(entry.size for file, entry in self.files.items() if self.name in file or not entry.shared)

    def encode(self) -> bytes:
        body = msgspec.json.format(msgspec.json.encode(self), indent=1)
        return msgspec.json.encode(_Envelope(FORMAT, xxhash.xxh3_64_hexdigest(body), msgspec.Raw(body)))


class _Envelope(msgspec.Struct):
    format: int
    xxh3: str = ""
    snapshot: msgspec.Raw = msgspec.Raw()


def decode_manifest(text: bytes, name: str) -> Manifest:
    try:
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.format > FORMAT:
            raise NewerFormatError(
                f"snapshot {name} is in format {envelope.format} and this version reads up to format {FORMAT}; "
                "upgrade stream-rec"
            )
        if envelope.format < 1 or envelope.xxh3 != xxhash.xxh3_64_hexdigest(envelope.snapshot):
            raise DamagedError(f"{MANIFEST} fails its checksum")
        fields = msgspec.json.decode(envelope.snapshot)
        manifest = msgspec.convert(migrate_manifest(fields) if envelope.format == 1 else fields, Manifest)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamagedError(f"{MANIFEST} cannot be read: {error}") from error
    if manifest.name != name:
        raise DamagedError(f"{MANIFEST} belongs to snapshot {manifest.name}")
    return manifest
