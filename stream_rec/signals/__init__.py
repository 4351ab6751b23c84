"""What is counted about items as clicks arrive: trends, recent clicks, co-visits, and how visits begin."""

from typing import Any, NamedTuple

from stream_rec.kernels.bundle import Array


class Click(NamedTuple):
    """What a component's `on_click` is told."""

    item: int
    """The item's row."""
    history: Array
    """The user's clicks before this one, oldest first."""
    pause: int
    """The code of the time since the last of them."""
    weight: Any
    """The event's own weight."""
    user_weight: Any
    """From 0 to 1: how far this user's click may shape what others see."""
    ticks: Any
    """What it counts for in the trends: less for a user who clicks often, or who may be one of a crowd."""
    repeat: bool
    """The item is in the history already."""


class Event(NamedTuple):
    """What a component's `on_event` is told."""

    user: int
    """The row that holds the user's history."""
    item: int
    user_hash: Any
    """Of the id that the event came with, which may be an alias."""
    type: int
    """An `EventType`."""
    order: Any
    """A hash of the order's id, or 0."""
    revenue: Any
    weight: Any
    time: int
    """In milliseconds: the event's own if that can be used, or else the stream's."""
    row: int
    """Its place in the columns that `apply_user_events` was given."""
