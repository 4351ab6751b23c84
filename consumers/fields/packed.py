"""Many messages end to end, for kernels to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

PADDING = 64


@dataclass(frozen=True, slots=True)
class Packed:
    column: pa.LargeBinaryArray
    text: NDArray[np.uint8]
    """Followed by PADDING zeros."""
    offsets: NDArray[np.int64]
    """Message i is `text[offsets[i] : offsets[i + 1]]`, and is empty if it was None."""

    @classmethod
    def of(cls, bodies: Sequence[bytes | None]) -> Self:
        padded = pa.array([*bodies, bytes(PADDING)], pa.large_binary())
        _, offsets, text = padded.buffers()
        return cls(padded[:-1], np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int64, len(padded)))

    def is_utf8(self) -> bool:
        try:
            return bool(self.text.max() < 0x80 or self.column.cast(pa.large_string()))
        except pa.ArrowInvalid:
            return False
