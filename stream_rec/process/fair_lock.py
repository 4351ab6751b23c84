"""The lock between training and queries."""

from threading import Lock, get_ident


class FairLock:
    """A plain lock goes back to the thread that just released it, so a busy trainer would starve every query.

    Reentrant, so that a server can answer several queries in one turn.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Frees the lock whoever holds it, for a forked child, in which the holder does not exist."""
        self._next_in_line, self._inside = Lock(), Lock()
        self._holder = self._last_holder = self._depth = 0
        self.in_a_row = 0
        """How often one thread has taken the lock since another did."""

    def __enter__(self) -> None:
        if self._holder != (thread := get_ident()):
            with self._next_in_line:
                self._inside.acquire()
            self.in_a_row = self.in_a_row + 1 if thread == self._last_holder else 0
            self._holder = self._last_holder = thread
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._holder = 0
            self._inside.release()
