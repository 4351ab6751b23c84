"""Many messages end to end, for kernels to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

PADDING = 64


@dataclass(frozen=True, slots=True)
class Packed:
    text: NDArray[np.uint8]
    """Followed by PADDING zeros."""
    offsets: NDArray[np.int64]
    """Message i is `text[offsets[i] : offsets[i + 1]]`, and is empty if it was None."""

    @classmethod
    def of(cls, bodies: Sequence[bytes | None]) -> Self:
        pieces: list[Any] = [b"", *bodies, bytes(PADDING)]
        try:
            text = b"".join(pieces)
        except TypeError:
            return cls.of([body or b"" for body in bodies])
        return cls(np.frombuffer(text, np.uint8), np.fromiter(map(len, pieces), np.int64, len(bodies) + 1).cumsum())

    def is_utf8(self) -> bool:
        """Each message on its own."""
        if self.text.max() < 0x80:
            return True
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.text)]
        try:
            pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers).validate(full=True)
        except pa.ArrowInvalid:
            return False
        return True
