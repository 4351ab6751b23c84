"""Training on more than one core.

The thread that takes in the clicks posts mini-batches to the others, and trains one itself when all are busy. They
share the weights with no lock (Hogwild), so the weights differ from run to run. Histories and counts do not.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stream_rec.kernels.atomics import observe, publish
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.model import step
from stream_rec.model.tables import Array, Tables, allocate, stored_arrays

INBOX = 4
"""Mini-batches that may wait for one thread. More would let the trends move on before they are trained."""
POSTED, TAKEN, CLOSED, COUNTERS = 0, 16, 1, 32
"""A thread's counters. What it writes is in another cache line than what it reads."""


@inline
def _copy_batch(m: Tables, member: int, number: int, posting: bool) -> None:
    first = (member * INBOX + number % INBOX) * m.rules.batch
    for index in range(m.rules.batch):
        if posting:
            m.inboxes[first + index] = m.examples[index]
        else:
            m.examples[index] = m.inboxes[first + index]


@inline
def train_somewhere(m: Tables) -> None:
    for member in range(m.work.crew):
        posted = m.counters[member * COUNTERS + POSTED]
        if posted - observe(m.counters, member * COUNTERS + TAKEN) < INBOX:
            _copy_batch(m, member, posted, True)
            publish(m.counters, member * COUNTERS + POSTED, posted + 1)
            return
    step.train(m)


@lean_kernel
def _serve(m: Tables, member: int) -> None:
    taken, closed = 0, False
    while not closed:
        closed = observe(m.counters, member * COUNTERS + CLOSED) != 0
        while taken < observe(m.counters, member * COUNTERS + POSTED):
            _copy_batch(m, member, taken, False)
            taken += 1
            publish(m.counters, member * COUNTERS + TAKEN, taken)
            step.train(m)


@lean_kernel
def _close(counters: Array) -> None:
    for first in range(0, len(counters), COUNTERS):
        publish(counters, first + CLOSED, 1)


class Crew:
    """`members` are empty models with the same settings, which lend their scratch space."""

    def __init__(self, m: Tables, members: list[Tables]) -> None:
        self._tables, self._members = m, members
        self._pool = ThreadPoolExecutor(len(members), "training")
        self._shared = [*stored_arrays(len(m.work["context"]), 1).keys() - {"examples"}, "rules", "inboxes", "counters"]
        m.inboxes = allocate(len(members) * INBOX * len(m.examples), m.examples.dtype)
        m.counters = allocate(len(members) * COUNTERS, m.counters.dtype)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """No array may be replaced meanwhile. On leaving, all that was posted has been trained."""
        m = self._tables
        for member in self._members:
            for name in self._shared:
                if getattr(member, name) is not getattr(m, name):
                    setattr(member, name, getattr(m, name))
        m.counters[:], m.work["crew"] = 0, len(self._members)
        shifts = []
        try:
            shifts += [self._pool.submit(_serve, member, number) for number, member in enumerate(self._members)]
            yield
        finally:
            m.work["crew"] = 0
            _close(m.counters)
            for shift in shifts:
                shift.result()
