"""A hash of each event. Their sum stands for a set of events, whatever their order and however they are batched."""

import numpy as np
from numpy.typing import NDArray

from stream_rec.events import EventBatch
from stream_rec.kernels.jit import lean_kernel
from stream_rec_consumers.fields.search import bytes_of
from stream_rec_consumers.fields.values import Hashes

_MINUTE = 60_000
"""Another export of the same events may cut their times to this."""
_ODD = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, the usual multiplier of a multiplicative hash."""


def hashes_of(events: EventBatch) -> Hashes:
    hashes = np.empty(len(events), np.uint64)
    if len(events):
        times, weights = np.ascontiguousarray(events.times), np.ascontiguousarray(events.weights).view(np.uint32)
        _hash(*bytes_of(events.users), *bytes_of(events.items), times, weights, hashes)
    return hashes


def added(checksum: int, hashes: Hashes) -> int:
    """Keeps 48 bits, which any reader of JSON holds exactly."""
    return (checksum + int(hashes.sum())) % 2**48


@lean_kernel
def _hash(
    users: NDArray[np.uint8],
    user_starts: NDArray[np.int32],
    items: NDArray[np.uint8],
    item_starts: NDArray[np.int32],
    times: NDArray[np.int64],
    weights: NDArray[np.uint32],
    hashes: Hashes,
) -> None:
    for row in range(len(hashes)):
        user, item = np.uint64(times[row] // _MINUTE) * _ODD, np.uint64(weights[row]) * _ODD
        for at in range(np.uint32(user_starts[row]), np.uint32(user_starts[row + 1])):
            user = (user ^ np.uint64(users[at])) * _ODD
        for at in range(np.uint32(item_starts[row]), np.uint32(item_starts[row + 1])):
            item = (item ^ np.uint64(items[at])) * _ODD
        both = ((user ^ (user >> np.uint64(32))) * _ODD + item) * _ODD
        hashes[row] = both ^ (both >> np.uint64(32))
