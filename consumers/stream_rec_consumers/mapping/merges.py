"""Keeps down the merges that events imply. Every event after a login holds both ids, and says the same again."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stream_rec.events import SAME_MESSAGE, EventBatch
from stream_rec_consumers.fields.search import starts_of
from stream_rec_consumers.fields.values import Rows
from stream_rec_consumers.outcomes import Mask


def are_changes(anonymous: pa.StringArray, users: pa.StringArray, periods: Rows) -> Mask:
    """Which pairs differ from the one before with that anonymous id. An erasure or a merge starts a new period.

    Nothing is remembered between batches, so a replay loses no merge, and the model ignores one that it knows.
    """
    devices, owners = (column.dictionary_encode().indices.to_numpy() for column in (anonymous, users))
    order = np.argsort(devices, kind="stable")
    changes = np.empty(len(order), np.bool_)
    changes[order] = starts_of(devices[order]) | starts_of(owners[order]) | starts_of(periods[order])
    return changes


def with_merges(events: EventBatch, rows: Rows, merges: EventBatch, merge_rows: Rows) -> tuple[EventBatch, Rows]:
    """Puts each merge before the events of its record."""
    if events.event_ids is not None:
        # A merge among events that share an id must not part them.
        following = np.append(events.event_ids, np.uint64(0))[np.searchsorted(rows, merge_rows)]
        merges = replace(merges, event_ids=np.where(following == SAME_MESSAGE, following, np.uint64(0)))
    together = np.concatenate([merge_rows, rows])
    order = np.argsort(together, kind="stable")
    return EventBatch.concat([merges, events]).take(order), together[order]
