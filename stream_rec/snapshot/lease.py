"""The right to publish to a place, which one trainer holds at a time.

A claim is the file `publisher/NUMBER.json`. It is made by an exclusive create, so of two rivals one wins, and the
highest number holds the lease. The holder keeps rewriting its claim. A rival watches for that: no clocks are compared.
"""

import re
import secrets
import socket
import threading
import time
from contextlib import suppress

import msgspec

from stream_rec.errors import StreamRecError
from stream_rec.snapshot.errors import MissingFileError
from stream_rec.snapshot.store import Store

_CLAIMS = "publisher"
_CLAIM_FILE = re.compile(r"[0-9]{10}\.json")


class LeaseError(StreamRecError):
    """Another trainer publishes to the place."""


class _Claim(msgspec.Struct, frozen=True):
    trainer: str
    host: str
    seconds: float
    """How long the claim stands unless rewritten; 0 once given up."""
    beat: str


class Lease:
    def __init__(self, store: Store, trainer: str, seconds: float) -> None:
        self._store, self._trainer, self._seconds = store, trainer, seconds
        self._number: int | None = None
        self._lock = threading.Lock()

    def hold(self, cancel: threading.Event) -> None:
        """Takes or renews the lease, or raises LeaseError. Blocks while a silent holder's claim runs out."""
        with self._lock:
            if self._number is None:
                self._take(cancel)
            elif (latest := self._latest()) > self._number:
                raise self._refusal(self._read(latest))
            else:
                self._store.write(_key(self._number), self._claim(self._seconds))

    def release(self) -> None:
        with self._lock:
            if self._number is not None and self._number == self._latest():
                self._store.write(_key(self._number), self._claim(0))
            self._number = None

    def _take(self, cancel: threading.Event) -> None:
        latest = self._latest()
        claim = self._read(latest)
        if claim is not None and claim.trainer != self._trainer:
            self._wait_for_expiry(latest, claim, cancel)
        if not self._store.create(_key(latest + 1), self._claim(self._seconds)) or self._latest() > latest + 1:
            raise self._refusal(self._read(self._latest()))
        self._number = latest + 1
        if latest:
            self._store.delete(_key(latest))

    def _wait_for_expiry(self, number: int, claim: _Claim, cancel: threading.Event) -> None:
        deadline = time.monotonic() + claim.seconds
        while time.monotonic() < deadline:
            cancelled = cancel.wait(min(1, claim.seconds / 10))
            now = self._read(number)
            if now is not None and now.seconds == 0:
                return
            if cancelled or now != claim:
                raise self._refusal(claim)

    def _latest(self) -> int:
        return max((int(file[:10]) for file in self._store.children(_CLAIMS) if _CLAIM_FILE.fullmatch(file)), default=0)

    def _read(self, number: int) -> _Claim | None:
        with suppress(MissingFileError, ValueError):
            return msgspec.json.decode(self._store.read(_key(number)), type=_Claim)
        return None

    def _claim(self, seconds: float) -> bytes:
        return msgspec.json.encode(_Claim(self._trainer, socket.gethostname(), seconds, secrets.token_hex(8)))

    def _refusal(self, holder: _Claim | None) -> LeaseError:
        who = "another trainer" if holder is None else f"another trainer, on host {holder.host!r},"
        return LeaseError(f"{who} publishes to {self._store.location}; stop it, or give this one its own place")


def _key(number: int) -> str:
    return f"{_CLAIMS}/{number:010}.json"
