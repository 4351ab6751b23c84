"""Writes and reads request ids: `PLACEMENT.VARIANT.` + run, share and check in 16 hex digits + `.` + 16 random ones.

All but the random end is the label, which is the same in every answer of one variant. It tells the trainer all that
the report needs, so replicas share nothing with it. The check tells our ids from others; it is no signature.
"""

import os
import random
import re
import zlib
from typing import Any, NamedTuple

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.store.component import NONE
from stream_rec.store.ids import Text, hash_of

ALL_USERS = 10_000
"""Shares are counted in parts of this."""
_CONTROL = 0x8000
_RUN_DIGITS, _SHARE_DIGITS, _CHECK_DIGITS = 8, 4, 4
_DIGITS = _RUN_DIGITS + _SHARE_DIGITS + _CHECK_DIGITS
RANDOM_END = 17
SHORTEST_LABEL, LONGEST_LABEL = len("p..") + _DIGITS, 2 * 33 + _DIGITS
_LABEL = re.compile(rb"([\w-]+)\.([\w-]*)\.([0-9a-f]{8})([0-9a-f]{4})[0-9a-f]{4}")
_DOT, _ZERO, _NINE, _A = b".09a"
_ADLER_MODULUS = 65521

_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


class Label(NamedTuple):
    placement: str
    variant: str = ""
    """Empty outside an experiment."""
    run: str = "0" * _RUN_DIGITS
    """Stands for the experiment's name, variants and shares. With another, counting starts again."""
    share: int = ALL_USERS
    control: bool = False

    def text(self) -> str:
        checked = f"{self.placement}.{self.variant}.{self.run}{self.share | _CONTROL * self.control:04x}"
        return f"{checked}{zlib.adler32(checked.encode()) >> 16:04x}"

    @classmethod
    def parse(cls, text: bytes) -> "Label | None":
        if not (match := _LABEL.fullmatch(text)):
            return None
        placement, variant, run, share = (part.decode() for part in match.groups())
        return cls(placement, variant, run, int(share, 16) % _CONTROL, int(share, 16) >= _CONTROL)


DIRECT = Label("direct")
"""The label of an answer that no placement gave."""


def new_request_id(label: str) -> str:
    return f"{label}.{_random.getrandbits(64):016x}"


@inline
def _hex_at(text: Array, start: int, digits: int) -> int:
    number = 0
    for at in range(start, start + digits):
        number = 16 * number + (text[at] - (_ZERO if text[at] <= _NINE else _A - 10))
    return number


@routine
def is_intact(label: Text) -> Any:
    """Compares the label's check with the upper half of the Adler-32 of the rest."""
    (text, start, stop), low, high = label, 1, 0
    if not SHORTEST_LABEL <= stop - start <= LONGEST_LABEL:
        return False
    for at in range(start, stop - _CHECK_DIGITS):
        low += text[at]
        high += low
    return high % _ADLER_MODULUS == _hex_at(text, stop - _CHECK_DIGITS, _CHECK_DIGITS)


@inline
def label_of(request: Text) -> Text:
    text, start, stop = request
    return text, start, max(start, stop - RANDOM_END)


@inline
def share_of(label: Text) -> int:
    return _hex_at(label[0], label[2] - _CHECK_DIGITS - _SHARE_DIGITS, _SHARE_DIGITS) % _CONTROL


@inline
def run_of(label: Text) -> Any:
    """Hashes the placement and the run. Gives that, and whether a variant is named."""
    (text, start, stop), dot = label, NONE
    for at in range(stop - _DIGITS - 1, start - 1, -1):
        dot = at if text[at] == _DOT else dot
    run = stop - _DIGITS
    return hash_of(text, start, dot) + hash_of(text, run, run + _RUN_DIGITS), dot < run - 2
