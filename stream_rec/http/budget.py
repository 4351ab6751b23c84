"""A bound on the memory that slow clients hold between them."""

from collections.abc import Callable

Disconnect = Callable[[], None]


class ByteBudget:
    """Past its limit it disconnects whoever has held bytes for longest, so a prompt client is never turned away.

    A client is known by the function that disconnects it. For one thread.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._total = limit, 0
        self._held: dict[Disconnect, int] = {}

    def hold(self, client: Disconnect, size: int) -> None:
        """Records that the client now holds so many bytes."""
        self._total += size - self._held.get(client, 0)
        self._held[client] = size
        while self._total > self._limit and len(self._held) > 1:
            oldest = next(iter(self._held))
            self.release(oldest)
            oldest()

    def release(self, client: Disconnect) -> None:
        self._total -= self._held.pop(client, 0)
