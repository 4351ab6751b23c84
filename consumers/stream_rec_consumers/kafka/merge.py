"""Interleaves the backlogs of partitions by time."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.events import EventBatch
from stream_rec.source import Tally
from stream_rec_consumers.kafka.backlog import Backlog, Run
from stream_rec_consumers.kafka.chunk import Refused
from stream_rec_consumers.outcomes import tally_of

NO_HORIZON = int(np.iinfo(np.int64).max)
MOST_MESSAGES = 32_768
"""About as many go into one delivery, so that the trainer can stop for a snapshot in between."""


class Merged(NamedTuple):
    events: EventBatch
    tally: Tally
    refused: list[Refused]
    messages: int


def merge(backlogs: Collection[Backlog], horizon: int) -> Merged:
    """Takes the earliest of the messages that are due by `horizon` out of their backlogs."""
    runs = _earliest_runs(backlogs, horizon)
    if not runs:
        return Merged(EventBatch.empty(), Tally(), [], 0)
    parts, turns, outcomes, refused = [], [], [], []
    for backlog, chunk, stop in runs:
        decoded, start = chunk.decoded, chunk.delivered
        rows = decoded.rows_of(start, stop)
        parts.append(decoded.events[rows])
        turns.append(chunk.turns[decoded.origins[rows]])
        outcomes.append(decoded.outcomes[start:stop])
        refused += [each for each in chunk.refused if start <= each.index < stop]
        backlog.advance(stop)
    events = EventBatch.concat(parts)
    if runs[0].backlog is not runs[-1].backlog:
        # Stable, so that a partition keeps its order and the rows of a message stay together.
        events = events.take(np.concatenate(turns).argsort(kind="stable"))
    return Merged(events, tally_of(np.concatenate(outcomes)), refused, sum(map(len, outcomes)))


def _earliest_runs(backlogs: Collection[Backlog], horizon: int) -> list[Run]:
    runs = [run for backlog in backlogs for run in _up_to(MOST_MESSAGES, backlog.due(horizon))]
    turns = [run.turns for run in runs]
    if sum(map(len, turns)) < MOST_MESSAGES:
        return runs
    nearer = int(np.partition(np.concatenate(turns), MOST_MESSAGES - 1)[MOST_MESSAGES - 1])
    # Equal times can bring more than were asked for.
    return list(_up_to(2 * MOST_MESSAGES, (run for backlog in backlogs for run in backlog.due(nearer))))


def _up_to(messages: int, runs: Iterator[Run]) -> Iterator[Run]:
    while messages > 0 and (run := next(runs, None)) is not None:
        messages -= len(run.turns)
        yield run
