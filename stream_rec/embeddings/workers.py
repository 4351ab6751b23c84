"""Training on more than one core.

The thread that takes in the clicks posts mini-batches to the others, and trains one itself when all are busy. They
share the weights with no lock (Hogwild), so the weights differ from run to run. Histories and counts do not.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stream_rec.embeddings import step
from stream_rec.embeddings.batch import EXAMPLE
from stream_rec.kernels.atomics import observe, publish
from stream_rec.kernels.bundle import Array, Record
from stream_rec.kernels.jit import inline, lean_kernel
from stream_rec.store.component import Component, allocate, transient
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch

INBOX = 4
"""Mini-batches that may wait for one thread. More would let the trends move on before they are trained."""
POSTED, TAKEN, CLOSED, COUNTERS = 0, 16, 1, 32
"""A thread's counters. What it writes is in another cache line than what it reads."""


class Inboxes(Component):
    """The threads' scratch spaces share these two arrays."""

    name = "inboxes"
    examples: Array = transient(EXAMPLE)
    counters: Array = transient("i8")
    state: Record = transient({"workers": "i8"}, None)


@inline
def _copy_batch(s: Scratch, worker: int, number: int, posting: bool) -> None:
    own, posted = s.batch.examples, s.inboxes.examples
    first = (worker * INBOX + number % INBOX) * len(own)
    for index in range(len(own)):
        if posting:
            posted[first + index] = own[index]
        else:
            own[index] = posted[first + index]


@inline
def train_or_post(m: Model, s: Scratch) -> None:
    """Hands the full mini-batch to a worker that has room, or else trains on it here."""
    counters = s.inboxes.counters
    for worker in range(s.inboxes.state.workers):
        posted = counters[worker * COUNTERS + POSTED]
        if posted - observe(counters, worker * COUNTERS + TAKEN) < INBOX:
            _copy_batch(s, worker, posted, True)
            publish(counters, worker * COUNTERS + POSTED, posted + 1)
            return
    step.train(m, s.batch)


@lean_kernel
def _work(m: Model, s: Scratch, worker: int) -> None:
    counters, taken, closed = s.inboxes.counters, 0, False
    while not closed:
        closed = observe(counters, worker * COUNTERS + CLOSED) != 0
        while taken < observe(counters, worker * COUNTERS + POSTED):
            _copy_batch(s, worker, taken, False)
            taken += 1
            publish(counters, worker * COUNTERS + TAKEN, taken)
            step.train(m, s.batch)


@lean_kernel
def _close(counters: Array) -> None:
    for first in range(0, len(counters), COUNTERS):
        publish(counters, first + CLOSED, 1)


class TrainingThreads:
    """Has a worker for each scratch space in `others`. `own` is that of the thread which takes in the clicks."""

    def __init__(self, m: Model, own: Scratch, others: list[Scratch]) -> None:
        self._model, self._inboxes, self._others = m, own.inboxes, others
        self._pool = ThreadPoolExecutor(len(others), "training")
        examples = own.batch.examples
        posted, counters = (
            allocate(len(others) * INBOX * len(examples), examples.dtype),
            allocate(len(others) * COUNTERS, "i8"),
        )
        for s in (own, *others):
            s.inboxes.examples, s.inboxes.counters = posted, counters
        for s in others:
            s.batch.examples = allocate(len(examples), examples.dtype)
            s.fit(m)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lets the workers train. No array may be replaced meanwhile. On leaving, all that was posted is trained."""
        inboxes, jobs = self._inboxes, []
        inboxes.counters[:], inboxes.state["workers"] = 0, len(self._others)
        try:
            jobs += [self._pool.submit(_work, self._model, s, number) for number, s in enumerate(self._others)]
            yield
        finally:
            inboxes.state["workers"] = 0
            _close(inboxes.counters)
            for job in jobs:
                job.result()
