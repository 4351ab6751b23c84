"""The model's counts and signs of health."""

import math
from dataclasses import dataclass

from stream_rec.catalogue.fields import refused_values
from stream_rec.embeddings.batch import NEGATIVE_KINDS
from stream_rec.store.component import ITEMS, USERS
from stream_rec.store.model import Model


@dataclass(frozen=True, slots=True)
class ModelStats:
    """Counts are totals over the model's life. The floats are recent means, and NaN before any training."""

    events: int
    trained: int
    """Examples. A click gives none, one or two."""
    users: int
    items: int
    max_users: int
    max_items: int
    new_users: int
    new_items: int
    evicted_users: int
    evicted_items: int
    """At a limit of count or memory."""
    expired_users: int
    expired_items: int
    """By `user_days` and `item_days`."""
    impressions: int
    """Items in shown lists."""
    crowd_clicks: int
    """Clicks of a crowd of fresh ids, which changed only those ids' own histories."""
    forgotten: int
    refused: int
    """Clicks of forgotten users, which count among the events."""
    refused_values: dict[str, int]
    """Attributes' values that were of the wrong type or past a limit, by name. "" is for names that were refused."""
    hidden_items: int
    """Items that are kept off lists because the catalogue does not list them."""
    loss: float
    effective_sample_size: float
    gradient: dict[str, float]
    """The size of dL/ds for one negative, by the kind of sampler that drew it. Kinds not in use are left out."""
    item_norm: float
    context_norm: float
    memory_bytes: int
    diverged: bool


def read_stats(m: Model) -> ModelStats:
    """Reads the figures. It needs no lock: each is one that the model has held."""
    training, users, items = m.training.state, m.users.state, m.items.state
    means = {name: float(training[name]) for name in ("loss", "effective_sample_size", "item_norm", "context_norm")}
    return ModelStats(
        events=int(m.clock.state["events"]),
        trained=int(training["steps"] * m.config.values["batch"]),
        users=int(users["count"] - m.identity.state["erased_rows"]),
        items=len(m.items),
        max_users=m.capacity.max_rows(USERS),
        max_items=m.capacity.max_rows(ITEMS),
        new_users=int(users["added"]),
        new_items=int(items["added"]),
        evicted_users=int(users["evicted"]),
        evicted_items=int(items["evicted"]),
        expired_users=int(users["expired"]),
        expired_items=int(items["expired"]),
        impressions=int(m.impressions.state["total"]),
        crowd_clicks=int(m.crowds.state["muted"]),
        forgotten=len(m.forgotten),
        refused=int(m.identity.state["refused"]),
        refused_values=refused_values(m),
        hidden_items=m.coverage.hidden(m),
        **{name: mean if training["steps"] else math.nan for name, mean in means.items()},
        gradient={kind: float(size) for kind, size in zip(NEGATIVE_KINDS, training["gradient"], strict=True) if size},
        memory_bytes=m.capacity.bytes_held(),
        diverged=not math.isfinite(sum(means.values()) + float(m.reranker.weights.sum())),
    )
